//! The result cache for parts of jobs, such as the modules of a batch. A worker makes the keys, and
//! each leads to a blob, which many may share.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use kiln_proto::v1::{File, JobResult, Parts};
use kiln_proto::{BlobRef, Digest, Invalid, MAX_PART_KEYS, ProjectName};
use prost::Message;

use super::Queue;
use super::cache::CacheKey;
use crate::{Error, Result};

/// No part's key can be taken for a whole job's.
fn cache_keys(project: &ProjectName, keys: &[Bytes]) -> Result<Vec<CacheKey>, Invalid> {
    if keys.len() > MAX_PART_KEYS {
        return Err(Invalid::new(
            "keys",
            format!("must be at most {MAX_PART_KEYS}"),
        ));
    }
    let key = |key: &Bytes| CacheKey::within(project, Digest::of([b"part ", &key[..]].concat()));
    Ok(keys.iter().map(key).collect())
}

impl Queue {
    pub(crate) async fn find_parts(
        &self,
        project: &ProjectName,
        keys: Vec<Bytes>,
    ) -> Result<Vec<Parts>> {
        let stored_as = cache_keys(project, &keys)?;
        let hits = self.cached(stored_as.iter()).await?;
        let mut found: BTreeMap<BlobRef, Vec<Bytes>> = BTreeMap::new();
        for (key, stored_as) in keys.into_iter().zip(stored_as) {
            if let Some(file) = hits.get(&stored_as).and_then(|result| result.files.first()) {
                found.entry(file.checked_blob()?).or_default().push(key);
            }
        }
        // Retention then spares the blobs while the job makes use of them.
        let gone = (self.artifacts)
            .unrecorded(project, &Vec::from_iter(found.keys().copied()))
            .await?;
        found.retain(|blob, _| !gone.contains(blob));
        let parts = |(blob, keys): (BlobRef, _)| Parts {
            blob: Some(blob.into()),
            keys,
        };
        Ok(found.into_iter().map(parts).collect())
    }

    pub(crate) async fn keep_parts(&self, project: &ProjectName, parts: Parts) -> Result<()> {
        let blob = BlobRef::parse(parts.blob.as_ref())?;
        let keys: BTreeSet<_> = cache_keys(project, &parts.keys)?
            .iter()
            .map(|key| key.0)
            .collect();
        if !self
            .artifacts
            .unrecorded(project, &[blob])
            .await?
            .is_empty()
        {
            let fault = format!(
                "the blob {} is not in the store; upload it first",
                blob.digest
            );
            return Err(Error::Precondition(fault));
        }
        let result = JobResult {
            files: vec![File::new("parts", blob)],
            ..JobResult::default()
        };
        sqlx::query(sql!("cache_write"))
            .bind(Vec::from_iter(keys))
            .bind(result.encode_to_vec())
            .bind(vec![blob.digest.0])
            .execute(&self.pool)
            .await?;
        Ok(())
    }
}

//! What a worker does for a job's process while it runs, as the process has no way to the farm.

use std::path::Path;

use futures::{StreamExt, TryStreamExt, stream};
use kiln_client::{Client, Error, LocalBlob, Result};
use kiln_proto::v1::{Blob, Failure, Parts};
use kiln_proto::{BlobRef, MAX_PART_KEYS};

use crate::failures::{storage, unstored};
use crate::folders::{INPUTS, OUTPUTS};
use crate::input_cache::InputCache;
use crate::link::Link;
use crate::messages::{Answer, ChildRequest, Keep};

const FETCHES_AT_ONCE: usize = 8;

pub(crate) struct RequestHandler<'a> {
    pub link: &'a Link,
    pub project: &'a Client,
    pub inputs: &'a InputCache,
    pub scratch: &'a Path,
}

impl RequestHandler<'_> {
    pub(crate) async fn run(&self, child_request: ChildRequest) -> Answer {
        let (parts, failure) = match self.try_run(child_request).await {
            Ok(parts) => (parts, None),
            Err(failure) => (Vec::new(), Some(failure)),
        };
        Answer { parts, failure }
    }

    async fn try_run(&self, child_request: ChildRequest) -> Result<Vec<Parts>, Failure> {
        stream::iter(child_request.fetch)
            .map(|blob| self.fetch(blob))
            .buffer_unordered(FETCHES_AT_ONCE)
            .try_collect::<()>()
            .await
            .map_err(|error| storage("fetch an input", error))?;
        let mut parts = Vec::new();
        for keys in child_request.find.chunks(MAX_PART_KEYS) {
            let found = self.link.find_parts(self.project, keys).await;
            parts.extend(found.map_err(|error| storage("read the cache", error))?);
        }
        if let Some(keep) = child_request.keep {
            let kept = self.keep(keep).await;
            parts.push(kept.map_err(|error| unstored(error, self.scratch))?);
        }
        Ok(parts)
    }

    async fn fetch(&self, blob: Blob) -> Result<()> {
        let blob = BlobRef::parse(Some(&blob))?;
        let path = self.scratch.join(INPUTS).join(blob.digest.to_string());
        self.inputs.fetch(self.project, blob, &path).await
    }

    async fn keep(&self, Keep { output, keys }: Keep) -> Result<Parts> {
        let path = self.scratch.join(OUTPUTS).join(output);
        let file = tokio::task::spawn_blocking(move || LocalBlob::read(&path)).await;
        let file = file.map_err(|error| Error::Failed(error.to_string()))??;
        self.project.upload(std::slice::from_ref(&file)).await?;
        let parts = |keys: &[_]| Parts {
            blob: Some(file.blob.into()),
            keys: keys.to_vec(),
        };
        for keys in keys.chunks(MAX_PART_KEYS) {
            self.link.keep_parts(self.project, parts(keys)).await?;
        }
        Ok(parts(&[]))
    }
}

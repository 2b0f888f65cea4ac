//! What a worker does for a job's process while it runs, as the process has no way to the farm.

use std::path::Path;

use futures::{StreamExt, TryStreamExt, stream};
use kiln_client::{Error, LocalBlob, Result};
use kiln_proto::v1::{Blob, Parts};
use kiln_proto::{BlobRef, MAX_PART_KEYS};

use crate::folders::{INPUTS, OUTPUTS};
use crate::input_cache::InputCache;
use crate::link::Link;
use crate::messages::{Answer, Errand, Keep};

const FETCHES_AT_ONCE: usize = 8;

pub struct Errands<'a> {
    pub link: &'a Link,
    pub inputs: &'a InputCache,
    pub scratch: &'a Path,
}

impl Errands<'_> {
    pub async fn run(&self, errand: Errand) -> Answer {
        match self.try_run(errand).await {
            Ok(parts) => Answer { parts, error: None },
            Err(error) => Answer {
                parts: Vec::new(),
                error: Some(error.to_string()),
            },
        }
    }

    async fn try_run(&self, errand: Errand) -> Result<Vec<Parts>> {
        stream::iter(errand.fetch)
            .map(|blob| self.fetch(blob))
            .buffer_unordered(FETCHES_AT_ONCE)
            .try_collect::<()>()
            .await?;
        let mut parts = Vec::new();
        for keys in errand.find.chunks(MAX_PART_KEYS) {
            parts.extend(self.link.find_parts(keys).await?);
        }
        if let Some(keep) = errand.keep {
            parts.push(self.keep(keep).await?);
        }
        Ok(parts)
    }

    async fn fetch(&self, blob: Blob) -> Result<()> {
        let blob = BlobRef::parse(Some(&blob))?;
        let path = self.scratch.join(INPUTS).join(blob.digest.to_string());
        self.inputs.fetch(&self.link.client, blob, &path).await
    }

    async fn keep(&self, Keep { output, keys }: Keep) -> Result<Parts> {
        let path = self.scratch.join(OUTPUTS).join(output);
        let file = tokio::task::spawn_blocking(move || LocalBlob::read(&path)).await;
        let file = file.map_err(|error| Error::Failed(error.to_string()))??;
        self.link.client.upload(std::slice::from_ref(&file)).await?;
        let parts = |keys: &[_]| Parts {
            blob: Some(file.blob.into()),
            keys: keys.to_vec(),
        };
        for keys in keys.chunks(MAX_PART_KEYS) {
            self.link.keep_parts(parts(keys)).await?;
        }
        Ok(parts(&[]))
    }
}

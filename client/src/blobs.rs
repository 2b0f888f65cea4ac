//! Moving files to and from the store. They are streamed and verified, and never sent twice. Large
//! ones go straight to a bucket where they can, and otherwise through the coordinator.

mod direct;
mod kept;
pub(crate) mod partial;

use std::collections::HashSet;
use std::path::Path;

use futures::{StreamExt, TryStreamExt, future, stream};
use kiln_proto::v1::{DownloadBlobRequest, FindMissingBlobsRequest, UploadBlobRequest};
use kiln_proto::{BlobRef, CHUNK_BYTES, Digest};
use tokio_util::io::ReaderStream;
use tonic::{Code, Status};

use crate::bucket::{BucketClient, DirectError};
use crate::{Client, Error, LocalBlob, Result};
use partial::Partial;

const BLOBS_PER_REQUEST: usize = 1000;
pub(crate) const UPLOADS_AT_ONCE: usize = 4;

/// Names the file in the coordinator's refusal of it.
fn with_path(path: &Path, error: Error) -> Error {
    match error.code() {
        Some(Code::InvalidArgument) => Error::file(path, error),
        Some(Code::OutOfRange) => {
            Error::Refused(Status::out_of_range(format!("{}: {error}", path.display())))
        }
        _ => error,
    }
}

impl Client {
    /// Uploads those of the files that the store lacks, and returns how many bytes that took.
    pub async fn upload(&self, files: &[LocalBlob]) -> Result<u64> {
        let blobs: Vec<_> = files.iter().map(|file| file.blob).collect();
        let largest = files.iter().max_by_key(|file| file.blob.size);
        let mut missing = self.missing(&blobs).await.map_err(|error| match largest {
            Some(file) => with_path(&file.path, error),
            None => error,
        })?;
        let (mut uploads, mut sent) = (Vec::new(), 0);
        for file in files.iter().filter(|file| missing.remove(&file.blob)) {
            uploads.push(self.upload_one(file));
            sent += file.blob.size;
        }
        stream::iter(uploads)
            .buffer_unordered(UPLOADS_AT_ONCE)
            .try_collect::<()>()
            .await?;
        Ok(sent)
    }

    /// Finds out whether the store takes a file of this one's size, without reading it.
    pub async fn check_size(&self, path: &Path) -> Result<()> {
        let size = path.metadata().map_or(0, |metadata| metadata.len());
        let digest = Digest::of("");
        let answer = self.missing(&[BlobRef { digest, size }]).await;
        answer.map(drop).map_err(|error| with_path(path, error))
    }

    pub(crate) async fn missing(&self, blobs: &[BlobRef]) -> Result<HashSet<BlobRef>> {
        let mut missing = HashSet::new();
        for some in blobs.chunks(BLOBS_PER_REQUEST) {
            let request = || FindMissingBlobsRequest {
                blobs: some.iter().map(|&blob| blob.into()).collect(),
            };
            let find = || async { self.artifact_service().find_missing_blobs(request()).await };
            for blob in self.call(find).await?.missing {
                missing.insert(BlobRef::parse(Some(&blob))?);
            }
        }
        Ok(missing)
    }

    pub(crate) async fn upload_one(&self, file: &LocalBlob) -> Result<()> {
        let send = async {
            if let Some(direct) = self.direct_for(file.blob)
                && self.went_direct(direct, self.send_direct(direct, file).await)?
            {
                return Ok(());
            }
            self.with_retries(|| self.send(file)).await
        };
        send.await.map_err(|error| with_path(&file.path, error))
    }

    fn direct_for(&self, blob: BlobRef) -> Option<&BucketClient> {
        self.direct.as_deref().filter(|direct| direct.suits(blob))
    }

    /// Whether a direct transfer succeeded. If not, it goes through the coordinator.
    fn went_direct(&self, direct: &BucketClient, outcome: Result<(), DirectError>) -> Result<bool> {
        let cause = match outcome {
            Ok(()) => return Ok(true),
            Err(DirectError::Fatal(error)) => return Err(error),
            Err(DirectError::Failed(cause)) => Some(cause),
            Err(DirectError::Unreachable(cause)) => direct.suspend().then_some(cause),
            Err(DirectError::NotOffered) => {
                direct.suspend();
                None
            }
        };
        if let Some(cause) = cause {
            (self.warn)(&format!(
                "cannot use the bucket directly: {cause}; going through the coordinator"
            ));
        }
        Ok(false)
    }

    async fn send(&self, file: &LocalBlob) -> Result<()> {
        let content = tokio::fs::File::open(&file.path).await;
        let content = content.map_err(|error| Error::unreadable(&file.path, &error))?;
        let header = UploadBlobRequest {
            blob: Some(file.blob.into()),
            ..Default::default()
        };
        // A read error cuts the stream short, and the coordinator then refuses the content.
        let chunks = ReaderStream::with_capacity(content, CHUNK_BYTES)
            .filter_map(|chunk| future::ready(chunk.ok()))
            .map(|data| UploadBlobRequest { blob: None, data });
        let reply = self
            .artifact_service()
            .upload_blob(stream::iter([header]).chain(chunks))
            .await;
        self.reply(reply).map(drop)
    }

    /// Like [`Self::download`], for a scratch folder, where a killed process may leave a part.
    pub async fn fetch(&self, blob: BlobRef, path: &Path) -> Result<()> {
        if let Some(direct) = self.direct_for(blob) {
            let file = Partial::create(blob, path)?;
            if self.went_direct(direct, self.receive_direct(direct, file).await)? {
                return Ok(());
            }
        }
        self.with_retries(|| self.receive(blob, path)).await
    }

    async fn receive(&self, blob: BlobRef, path: &Path) -> Result<()> {
        let mut file = Partial::create(blob, path)?;
        let request = DownloadBlobRequest {
            blob: Some(blob.into()),
        };
        let mut chunks = self.reply(self.artifact_service().download_blob(request).await)?;
        while let Some(chunk) = chunks
            .message()
            .await
            .map_err(|status| self.explain(status))?
        {
            file.append(&chunk.data).await?;
        }
        let damaged = || {
            Error::Failed(format!(
                "{} does not match the digest and size asked for",
                path.display()
            ))
        };
        file.finish().await?.then_some(()).ok_or_else(damaged)
    }
}

//! Streaming content into the store, with only a few parts of it in memory.

use std::pin::pin;

use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{ObjectStoreExt, PutPayload, PutPayloadMut};

use super::{Backend, Bucket, Store, part_size};
use crate::Result;

/// S3 takes no smaller part.
const BUCKET_PART: u64 = 5 << 20;
const FOLDER_PART: u64 = 1 << 20;
const PARTS_IN_FLIGHT: usize = 3;

/// Cuts content into parts of exactly `size` bytes, and a smaller last one.
fn parts(
    content: impl Stream<Item = Result<Bytes>> + Unpin,
    size: u64,
) -> impl Stream<Item = Result<PutPayload>> {
    let size = usize::try_from(size).unwrap_or(usize::MAX);
    let start = (content.fuse(), Bytes::new());
    stream::try_unfold(start, move |(mut content, mut rest)| async move {
        let mut part = PutPayloadMut::new().with_block_size(256 << 10);
        while part.content_length() < size {
            if rest.is_empty() {
                let Some(chunk) = content.try_next().await? else {
                    break;
                };
                rest = chunk;
            }
            // A copy, since a tiny chunk can pin a large buffer.
            part.extend_from_slice(&rest.split_to(rest.len().min(size - part.content_length())));
        }
        Ok((!part.is_empty()).then(|| (part.freeze(), (content, rest))))
    })
}

impl Store {
    /// Writes `size` bytes durably. If `content` ends in an error, the object does not appear.
    /// `split` is told the id and part size of an S3 upload in parts, which outlives a crash.
    pub(crate) async fn write<F: Future<Output = Result<()>>>(
        &self,
        object: &str,
        size: u64,
        content: impl Stream<Item = Result<Bytes>> + Unpin,
        split: impl FnOnce(String, u64) -> F,
    ) -> Result<()> {
        let path = self.path(object);
        match &self.backend {
            Backend::Bucket(bucket) if size <= BUCKET_PART => {
                let whole = pin!(parts(content, u64::MAX)).try_next().await?;
                bucket.put_whole(&path, whole.unwrap_or_default()).await
            }
            Backend::Bucket(bucket) => {
                let (id, step) = (
                    bucket.begin_parts(&path).await?,
                    part_size(size, BUCKET_PART),
                );
                split(id.clone(), step).await?;
                write_parts(bucket, &path, &id, parts(content, step)).await
            }
            Backend::Folder(_) => {
                // Writing would make the folder anew if it had gone, and the file would be lost.
                self.check_marker().await?;
                // Dropping this removes the partial file.
                let mut upload = self.objects.put_multipart(&path).await?;
                let mut parts = pin!(parts(content, FOLDER_PART));
                while let Some(part) = parts.try_next().await? {
                    upload.put_part(part).await?;
                }
                upload.complete().await?;
                Ok(self.check_marker().await?)
            }
        }
    }
}

async fn write_parts(
    bucket: &Bucket,
    path: &Path,
    id: &str,
    parts: impl Stream<Item = Result<PutPayload>>,
) -> Result<()> {
    let sent = parts
        .enumerate()
        .map(|(index, part)| part.map(|part| bucket.put_part(path, id, index, part)))
        .try_buffered(PARTS_IN_FLIGHT);
    bucket.join_parts(path, id, sent.try_collect().await?).await
}

//! The content-addressed blob store. Bytes are streamed, and checked against their digest both on
//! the way in and on the way out.

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;
use bytesize::ByteSize;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use kiln_proto::{BlobRef, CHUNK_BYTES, Digest, Hasher, Invalid};
use object_store::path::Path;
use object_store::{GetResult, GetResultPayload, ObjectStore, ObjectStoreExt, WriteMultipart};
use sqlx::PgPool;
use tokio_util::io::ReaderStream;

use crate::columns::column;
use crate::{Error, Result};

/// Parts of one upload that may be in flight, at 5 MiB each.
const PARTS_IN_FLIGHT: usize = 2;

#[derive(Clone)]
pub struct Artifacts {
    pub pool: PgPool,
    pub store: Arc<dyn ObjectStore>,
    pub max_blob: ByteSize,
}

fn location(digest: Digest) -> Path {
    let hex = digest.to_string();
    Path::from(format!("sha256/{}/{hex}", &hex[..2]))
}

/// A local file's own stream reads 8 KiB at a time, each on another thread, so it is bypassed.
fn chunks(found: GetResult) -> BoxStream<'static, object_store::Result<Bytes>> {
    match found.payload {
        GetResultPayload::Stream(stream) => stream,
        GetResultPayload::File(file, _) => {
            ReaderStream::with_capacity(tokio::fs::File::from_std(file), CHUNK_BYTES)
                .map_err(|error| object_store::Error::Generic {
                    store: "folder",
                    source: error.into(),
                })
                .boxed()
        }
    }
}

impl Artifacts {
    /// Whether the blob is really in the store, so that it need not be uploaded.
    pub async fn contains(&self, blob: BlobRef) -> Result<bool> {
        self.check_size(blob)?;
        let touch = sqlx::query(sql!("blob_touch"))
            .bind(blob.digest.0)
            .bind(blob.size.cast_signed());
        if touch.execute(&self.pool).await?.rows_affected() == 0 {
            return Ok(false);
        }
        match self.store.head(&location(blob.digest)).await {
            Ok(meta) => Ok(meta.size == blob.size),
            Err(object_store::Error::NotFound { .. }) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    /// Those of `blobs` that have not been made durable. It asks only the database.
    pub async fn unrecorded(&self, blobs: &[BlobRef]) -> Result<HashSet<BlobRef>> {
        let mut missing: HashSet<_> = blobs.iter().copied().collect();
        if !missing.is_empty() {
            let query = sqlx::query_as(sql!("blobs_known")).bind(column(blobs, |b| b.digest.0));
            let known: Vec<([u8; 32], i64)> = query.fetch_all(&self.pool).await?;
            for (digest, size) in known {
                missing.remove(&BlobRef {
                    digest: Digest(digest),
                    size: size.cast_unsigned(),
                });
            }
        }
        Ok(missing)
    }

    /// Stores `content` durably. Nothing becomes visible unless all of it matches `blob`.
    pub async fn put(
        &self,
        blob: BlobRef,
        content: impl Stream<Item = Result<Bytes>> + Unpin,
    ) -> Result<()> {
        self.check_size(blob)?;
        let upload = self.store.put_multipart(&location(blob.digest)).await?;
        let mut writer = WriteMultipart::new(upload);
        if let Err(error) = write_verified(&mut writer, blob, content).await {
            if let Err(error) = writer.abort().await {
                tracing::warn!("cannot remove a broken upload: {error}");
            }
            return Err(error);
        }
        writer.finish().await?;
        let record = sqlx::query(sql!("blob_record"))
            .bind(blob.digest.0)
            .bind(blob.size.cast_signed());
        record.execute(&self.pool).await?;
        Ok(())
    }

    /// A blob's content. If it proves damaged, the stream ends in an error and the blob is
    /// forgotten, so that the next upload or run replaces it.
    pub async fn get(&self, digest: Digest) -> Result<impl Stream<Item = Result<Bytes>> + use<>> {
        let content = match self.store.get(&location(digest)).await {
            Err(object_store::Error::NotFound { .. }) => return Err(self.forget(digest).await),
            other => chunks(other?),
        };
        let start = (self.clone(), content, Hasher::default());
        Ok(stream::try_unfold(
            start,
            move |(this, mut content, mut hasher)| async move {
                if let Some(chunk) = content.try_next().await? {
                    hasher.update(&chunk);
                    Ok(Some((chunk, (this, content, hasher))))
                } else if hasher.finish().digest == digest {
                    Ok(None)
                } else {
                    Err(this.forget(digest).await)
                }
            },
        ))
    }

    async fn forget(&self, digest: Digest) -> Error {
        let query = sqlx::query(sql!("blob_forget")).bind(digest.0);
        match query.execute(&self.pool).await {
            Ok(done) if done.rows_affected() == 0 => Error::NotFound(format!("blob {digest}")),
            Ok(_) => Error::BlobLost(digest),
            Err(error) => error.into(),
        }
    }

    fn check_size(&self, blob: BlobRef) -> Result<(), Invalid> {
        if blob.size <= self.max_blob.0 {
            return Ok(());
        }
        let (size, limit) = (ByteSize(blob.size), self.max_blob);
        let problem = format!("is {size}, over the coordinator's max_blob of {limit}");
        Err(Invalid::new("the file", problem))
    }
}

async fn write_verified(
    writer: &mut WriteMultipart,
    blob: BlobRef,
    mut content: impl Stream<Item = Result<Bytes>> + Unpin,
) -> Result<()> {
    let mut hasher = Hasher::default();
    while let Some(chunk) = content.next().await.transpose()? {
        hasher.update(&chunk);
        if hasher.size() > blob.size {
            break;
        }
        writer.wait_for_capacity(PARTS_IN_FLIGHT).await?;
        writer.put(chunk);
    }
    if hasher.finish() != blob {
        let problem = "does not match its digest and size; did the file change meanwhile?";
        return Err(Invalid::new("the uploaded content", problem).into());
    }
    Ok(())
}

//! Blobs: content that is named by its digest. One is recorded in the database only once its object
//! is durable and verified, and it is verified again whenever it is read.
//!
//! A project has a blob only once it has uploaded all of the content. To any other project, that blob
//! is as missing as one that was never stored.

mod direct;
mod kept;
mod upload;
mod verifications;

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use bytesize::ByteSize;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use kiln_proto::{BlobRef, Digest, Hasher, ProjectName};

pub(crate) use upload::Discarded;

use crate::access::Scope;
use crate::columns::column;
use crate::database::Pool;
use crate::store::{Content, Store};
use crate::{Error, Result};

/// An uploader that sends nothing for this long is taken to have gone.
pub(crate) const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// How many objects one call looks at or deletes at a time.
const OBJECTS_AT_ONCE: usize = 16;

#[derive(Clone)]
pub(crate) struct Artifacts {
    pub pool: Pool,
    pub store: Arc<Store>,
    pub max_blob: ByteSize,
    pub verifications: Arc<verifications::Verifications>,
}

/// A blob, and the object that holds it or is going to.
#[derive(Clone, sqlx::FromRow)]
struct Stored {
    digest: [u8; 32],
    size: i64,
    object: String,
}

impl Stored {
    fn blob(&self) -> BlobRef {
        BlobRef {
            digest: Digest(self.digest),
            size: self.size.cast_unsigned(),
        }
    }
}

impl Artifacts {
    /// Those of `blobs` that are not really in the store, and so have to be uploaded.
    pub(crate) async fn missing(
        &self,
        project: &ProjectName,
        blobs: &[BlobRef],
    ) -> Result<HashSet<BlobRef>> {
        blobs.iter().try_for_each(|&blob| self.check_size(blob))?;
        let mut missing: HashSet<_> = blobs.iter().copied().collect();
        let look = |stored: Stored| async move {
            let whole = self.store.size(&stored.object).await? == Some(stored.blob().size);
            if !whole {
                self.forget(&stored).await?;
            }
            Result::<_>::Ok(whole.then(|| stored.blob()))
        };
        let recorded = stream::iter(self.touch(project, blobs).await?);
        let mut looks = recorded.map(look).buffer_unordered(OBJECTS_AT_ONCE);
        while let Some(found) = looks.try_next().await? {
            if let Some(blob) = found {
                missing.remove(&blob);
            }
        }
        Ok(missing)
    }

    /// Those of `blobs` that have not been made durable. It asks only the database. Retention
    /// spares the others for a while, in which the caller can commit its references to them.
    pub(crate) async fn unrecorded(
        &self,
        project: &ProjectName,
        blobs: &[BlobRef],
    ) -> Result<HashSet<BlobRef>> {
        let mut missing: HashSet<_> = blobs.iter().copied().collect();
        for stored in self.touch(project, blobs).await? {
            missing.remove(&stored.blob());
        }
        Ok(missing)
    }

    async fn touch(&self, project: &ProjectName, blobs: &[BlobRef]) -> Result<Vec<Stored>> {
        if blobs.is_empty() {
            return Ok(Vec::new());
        }
        let query = sqlx::query_as(sql!("blobs_touch"))
            .bind(column(blobs, |b| b.digest.0))
            .bind(project.as_str());
        Ok(query.fetch_all(&self.pool).await?)
    }

    async fn recorded(&self, scope: &Scope, digest: Digest) -> Result<Stored> {
        let query = sqlx::query_as(sql!("blob_get"))
            .bind(digest.0)
            .bind(scope.names());
        let stored = query.fetch_optional(&self.pool).await?;
        stored.ok_or_else(|| {
            Error::NotFound(format!(
                "blob {digest}; it was never stored in this project, or was lost or has expired"
            ))
        })
    }

    /// A blob's content. If it proves damaged, the stream ends in an error and the blob is
    /// forgotten, so that the next upload or run replaces it.
    pub(crate) async fn get(
        &self,
        scope: &Scope,
        digest: Digest,
    ) -> Result<impl Stream<Item = Result<Bytes>> + use<>> {
        let stored = self.recorded(scope, digest).await?;
        let content = self.read(&stored, None).await?;
        let (this, blob) = (self.clone(), stored.blob());
        Ok(verified(content, blob, async move {
            let failure = this.forget(&stored).await.err();
            failure.unwrap_or(Error::BlobLost(digest))
        }))
    }

    pub(crate) async fn size(&self, scope: &Scope, digest: Digest) -> Result<u64> {
        Ok(self.recorded(scope, digest).await?.blob().size)
    }

    /// A part of a blob, which cannot be checked against its digest.
    pub(crate) async fn get_range(
        &self,
        scope: &Scope,
        digest: Digest,
        range: Range<u64>,
    ) -> Result<Content> {
        self.read(&self.recorded(scope, digest).await?, Some(range))
            .await
    }

    async fn read(&self, stored: &Stored, range: Option<Range<u64>>) -> Result<Content> {
        let Some(content) = self.store.read(&stored.object, range).await? else {
            self.forget(stored).await?;
            return Err(Error::BlobLost(stored.blob().digest));
        };
        Ok(content)
    }

    async fn forget(&self, stored: &Stored) -> Result<()> {
        let query = sqlx::query(sql!("blob_forget"))
            .bind(stored.digest)
            .bind(&stored.object);
        if query.execute(&self.pool).await?.rows_affected() > 0 {
            tracing::warn!(
                object = stored.object,
                "a blob was lost or damaged in the store"
            );
        }
        Ok(())
    }

    fn check_size(&self, blob: BlobRef) -> Result<()> {
        let (size, limit) = (ByteSize(blob.size), self.max_blob);
        let refusal = Error::TooLarge { size, limit };
        (size <= limit).then_some(()).ok_or(refusal)
    }
}

/// Passes `content` on, and ends with the error that `mismatch` makes unless it is exactly `blob`.
fn verified(
    content: impl Stream<Item = Result<Bytes>> + Unpin,
    blob: BlobRef,
    mismatch: impl Future<Output = Error>,
) -> impl Stream<Item = Result<Bytes>> {
    let start = (content, Hasher::default(), mismatch);
    stream::try_unfold(
        start,
        move |(mut content, mut hasher, mismatch)| async move {
            match content.try_next().await? {
                Some(chunk) if hasher.size() + chunk.len() as u64 <= blob.size => {
                    hasher.update(&chunk);
                    // A reader that knows the size would take the last chunk as the sign of success.
                    if hasher.size() == blob.size && hasher.clone().finish() != blob {
                        return Err(mismatch.await);
                    }
                    Ok(Some((chunk, (content, hasher, mismatch))))
                }
                None if hasher.finish() == blob => Ok(None),
                _ => Err(mismatch.await),
            }
        },
    )
}

//! The life of an upload: it is noted in the database, written to an object of its own, verified,
//! and then recorded or discarded. So whatever a crash leaves in the store can be found again.

use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt, future, stream};
use kiln_proto::{BlobRef, Digest, Hasher, Invalid, ProjectName, TokenId};
use uuid::Uuid;

use super::{Artifacts, OBJECTS_AT_ONCE, Stored, verified};
use crate::access::Scope;
use crate::columns::column;
use crate::store::BLOBS;
use crate::{Error, Result};

/// How often a long upload tells retention that it has not been abandoned.
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(60);

#[derive(sqlx::FromRow)]
pub(super) struct Upload {
    #[sqlx(flatten)]
    pub stored: Stored,
    pub multipart_id: Option<String>,
    pub part_size: Option<i64>,
    pub etags: Option<Vec<String>>,
}

/// An object that is waiting to be deleted.
#[derive(Clone, sqlx::FromRow)]
pub(crate) struct Discarded {
    object: String,
    multipart_id: Option<String>,
    pub size: i64,
}

pub(super) fn mismatch() -> Error {
    let problem = "does not match its digest and size; did the file change meanwhile?";
    Invalid::new("the uploaded content", problem).into()
}

fn no_such_upload() -> Error {
    Error::NotFound("such upload under way; begin it again".into())
}

impl Artifacts {
    /// Stores `content` durably. Nothing becomes visible unless all of it matches `blob`.
    pub(crate) async fn put(
        &self,
        project: &ProjectName,
        blob: BlobRef,
        content: impl Stream<Item = Result<Bytes>> + Unpin,
    ) -> Result<()> {
        let object = self.begin(blob, None).await?;
        let content = pin!(verified(content, blob, future::ready(mismatch())));
        self.write(&object, blob.size, content).await?;
        self.record(project, &object, blob).await
    }

    /// Stores `size` bytes whose sender cannot tell their digest beforehand.
    pub(crate) async fn put_unnamed(
        &self,
        project: &ProjectName,
        size: u64,
        content: impl Stream<Item = Result<Bytes>> + Unpin,
    ) -> Result<BlobRef> {
        let digest = Digest([0; 32]);
        let object = self.begin(BlobRef { digest, size }, None).await?;
        let mut hasher = Hasher::default();
        let content = content.inspect_ok(|chunk| hasher.update(chunk));
        self.write(&object, size, content).await?;
        let blob = hasher.finish();
        if blob.size != size {
            self.discard(&object).await;
            return Err(mismatch());
        }
        let name = sqlx::query(sql!("upload_name"))
            .bind(&object)
            .bind(blob.digest.0);
        name.execute(&self.pool).await?;
        self.record(project, &object, blob).await.map(|()| blob)
    }

    async fn write(
        &self,
        object: &str,
        size: u64,
        content: impl Stream<Item = Result<Bytes>> + Unpin,
    ) -> Result<()> {
        let split = |id, part_size| self.split(object, id, part_size);
        let write = self.store.write(object, size, content, split);
        let written = self.keep_alive(object, None, write).await;
        if written.is_err() {
            self.discard(object).await;
        }
        written
    }

    /// Returns the name of the object to write.
    pub(super) async fn begin(&self, blob: BlobRef, owner: Option<TokenId>) -> Result<String> {
        self.check_size(blob)?;
        let hex = blob.digest.to_string();
        let object = format!("{BLOBS}/{}/{hex}.{}", &hex[..2], Uuid::now_v7().simple());
        sqlx::query(sql!("upload_begin"))
            .bind(&object)
            .bind(blob.digest.0)
            .bind(blob.size.cast_signed())
            .bind(owner.map(|token| token.0))
            .execute(&self.pool)
            .await?;
        Ok(object)
    }

    pub(super) async fn split(
        &self,
        object: &str,
        multipart_id: String,
        part_size: u64,
    ) -> Result<()> {
        sqlx::query(sql!("upload_split"))
            .bind(object)
            .bind(multipart_id)
            .bind(part_size.cast_signed())
            .execute(&self.pool)
            .await?;
        Ok(())
    }

    pub(super) async fn resume(
        &self,
        object: &str,
        owner: Option<TokenId>,
        etags: Option<Vec<String>>,
    ) -> Result<Upload> {
        let query = sqlx::query_as(sql!("upload_resume"))
            .bind(object)
            .bind(owner.map(|token| token.0))
            .bind(etags);
        query
            .fetch_optional(&self.pool)
            .await?
            .ok_or_else(no_such_upload)
    }

    pub(super) async fn keep_alive(
        &self,
        object: &str,
        owner: Option<TokenId>,
        work: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let until_discarded = async {
            loop {
                tokio::time::sleep(KEEPALIVE_INTERVAL).await;
                if let Err(error @ Error::NotFound(_)) = self.resume(object, owner, None).await {
                    return error;
                }
            }
        };
        tokio::select! {
            outcome = work => outcome,
            error = until_discarded => Err(error),
        }
    }

    /// Call this only for an object that has been verified.
    pub(super) async fn record(
        &self,
        project: &ProjectName,
        object: &str,
        blob: BlobRef,
    ) -> Result<()> {
        let query = sqlx::query_scalar(sql!("blob_record"))
            .bind(object)
            .bind(project.as_str());
        match query.fetch_optional(&self.pool).await? {
            Some::<String>(winner) if winner == object => Ok(()),
            Some(_) => {
                self.discard(object).await;
                Ok(())
            }
            // The upload is over: a repeated call has recorded it, or nothing ever will.
            None => match self.recorded(&Scope::Farm, blob.digest).await {
                Ok(stored) if stored.object == object => Ok(()),
                Ok(_) => Ok(self.store.delete(object, None).await?),
                Err(Error::NotFound(_)) => {
                    self.store.delete(object, None).await?;
                    Err(no_such_upload())
                }
                Err(error) => Err(error),
            },
        }
    }

    /// Gives an upload up, unless it has been recorded. Retention finishes what fails here.
    pub(super) async fn discard(&self, object: &str) {
        let attempt = async {
            let query = sqlx::query_as(sql!("upload_discard")).bind(object);
            self.purge(query.fetch_all(&self.pool).await?).await
        };
        if let Err(error) = attempt.await {
            tracing::debug!(object, "cannot remove an upload yet: {error}");
        }
    }

    /// Deletes discarded objects from the store, and then from the database.
    pub(crate) async fn purge(&self, objects: Vec<Discarded>) -> Result<()> {
        let query = sqlx::query(sql!("loose_objects_remove"));
        let query = query.bind(column(&objects, |loose| loose.object.clone()));
        let objects = objects
            .into_iter()
            .map(|loose| (loose.object, loose.multipart_id));
        self.delete(objects.collect()).await?;
        query.execute(&self.pool).await?;
        Ok(())
    }

    /// Deletes objects from the store, each with the id of any unfinished upload of its parts.
    pub(crate) async fn delete(&self, objects: Vec<(String, Option<String>)>) -> Result<()> {
        let delete = |(object, parts): (String, Option<String>)| async move {
            self.store.delete(&object, parts.as_deref()).await
        };
        let deletions = stream::iter(objects).map(delete);
        Ok(deletions
            .buffer_unordered(OBJECTS_AT_ONCE)
            .try_collect()
            .await?)
    }
}

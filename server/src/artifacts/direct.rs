//! Transfers that go straight between a client and the bucket, by presigned requests.
//!
//! A blob that fits one request is signed with its digest, which the store enforces. Any other is
//! sent in parts, and read back once they are joined, since S3 keeps no SHA-256 of the whole.
//! Either way no signed request can change the object after it has been verified.

use std::time::Duration;

use futures::{TryStreamExt, future};
use kiln_proto::v1::{DirectUpload, SignedRequest};
use kiln_proto::{BlobRef, Digest, Invalid, ProjectName, TokenId};

use super::upload::{Upload, mismatch};
use super::{Artifacts, verified};
use crate::access::Scope;
use crate::store::{Bucket, StoreError, part_size};
use crate::{Error, Result};

impl Upload {
    fn parts(&self) -> u64 {
        let size = self.stored.blob().size;
        self.part_size
            .map_or(1, |step| size.div_ceil(step.cast_unsigned()).max(1))
    }
}

impl Artifacts {
    /// The bucket and its part size, if it is open to direct transfers.
    fn direct(&self) -> Option<(&Bucket, u64)> {
        let bucket = self.store.bucket()?;
        Some((bucket, bucket.direct_part_size?))
    }

    fn bucket(&self) -> Result<&Bucket> {
        let unsuited = || Error::Precondition("this store takes no direct uploads".into());
        self.store.bucket().ok_or_else(unsuited)
    }

    pub(crate) async fn locate(
        &self,
        scope: &Scope,
        digest: Digest,
    ) -> Result<Option<SignedRequest>> {
        let Some((bucket, _)) = self.direct() else {
            return Ok(None);
        };
        let path = self.store.path(&self.recorded(scope, digest).await?.object);
        bucket.sign_get(&path).await.map(Some)
    }

    pub(crate) async fn begin_direct(
        &self,
        blob: BlobRef,
        owner: TokenId,
    ) -> Result<Option<DirectUpload>> {
        let Some((bucket, wanted)) = self.direct() else {
            return Ok(None);
        };
        let part_size = part_size(blob.size, wanted);
        let whole = blob.size <= part_size && bucket.checks_digests(&self.store.probe_path()).await;
        let object = self.begin(blob, Some(owner)).await?;
        if !whole {
            let id = bucket.begin_parts(&self.store.path(&object)).await?;
            self.split(&object, id, part_size).await?;
        }
        Ok(Some(DirectUpload {
            id: object,
            part_size,
        }))
    }

    pub(crate) async fn sign_part(
        &self,
        id: &str,
        owner: TokenId,
        index: u32,
    ) -> Result<SignedRequest> {
        let upload = self.resume(id, Some(owner), None).await?;
        if u64::from(index) >= upload.parts() {
            let problem = format!("must be less than the number of parts, {}", upload.parts());
            return Err(Invalid::new("part", problem).into());
        }
        let (bucket, path) = (self.bucket()?, self.store.path(id));
        match &upload.multipart_id {
            Some(multipart) => bucket.sign_part(&path, multipart, index).await,
            None => bucket.sign_whole(&path, upload.stored.blob().digest).await,
        }
    }

    /// Verifies and records the upload, and returns whether that was done within `wait`. If not, or
    /// if the store or the coordinator fails, it can be repeated.
    pub(crate) async fn finish_direct(
        &self,
        project: ProjectName,
        id: String,
        owner: TokenId,
        etags: Vec<String>,
        wait: Duration,
    ) -> Result<bool> {
        let (this, key) = (self.clone(), (id.clone(), owner));
        let verify = async move { this.verify_and_record(&project, &id, owner, etags).await };
        self.verifications.join(key, wait, verify).await
    }

    async fn verify_and_record(
        &self,
        project: &ProjectName,
        id: &str,
        owner: TokenId,
        etags: Vec<String>,
    ) -> Result<()> {
        let upload = self.resume(id, Some(owner), Some(etags)).await?;
        let error = match self.keep_alive(id, Some(owner), self.verify(&upload)).await {
            Ok(()) => return self.record(project, id, upload.stored.blob()).await,
            Err(Error::Store(StoreError::BadParts(cause))) => {
                Invalid::new("etags", format!("do not name whole parts: {cause}")).into()
            }
            Err(error @ Error::Invalid(_)) => error,
            Err(error) => return Err(error),
        };
        self.discard(id).await;
        Err(error)
    }

    pub(crate) async fn abort_direct(&self, id: &str, owner: TokenId) -> Result<()> {
        self.resume(id, Some(owner), None).await?;
        self.discard(id).await;
        Ok(())
    }

    async fn verify(&self, upload: &Upload) -> Result<()> {
        let (object, blob) = (&upload.stored.object, upload.stored.blob());
        let size = self.store.size(object).await?;
        let Some(multipart) = &upload.multipart_id else {
            return (size == Some(blob.size)).then_some(()).ok_or_else(mismatch);
        };
        // A repeated call finds the parts joined already.
        if size.is_none() {
            let etags = upload.etags.clone().unwrap_or_default();
            if etags.len() as u64 != upload.parts() {
                let problem = format!("must have one entry for each of {} parts", upload.parts());
                return Err(Invalid::new("etags", problem).into());
            }
            self.bucket()?
                .join_parts(&self.store.path(object), multipart, etags)
                .await?;
        }
        let content = self.store.read(object, None).await?.ok_or_else(mismatch)?;
        let content = verified(content, blob, future::ready(mismatch()));
        content.try_for_each(|_| future::ok(())).await
    }
}

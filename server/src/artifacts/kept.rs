//! Blobs that retention spares although no job refers to them.

use kiln_proto::v1::{KeepBlobRequest, KeptBlob, ListKeptBlobsResponse};
use kiln_proto::{BlobRef, Digest, ProjectName};

use super::Artifacts;
use crate::columns::{Time, timestamp};
use crate::{Error, Result};

const PAGE: usize = 1000;

impl Artifacts {
    pub(crate) async fn keep(
        &self,
        project: &ProjectName,
        request: &KeepBlobRequest,
    ) -> Result<()> {
        let blob = request.checked_blob()?;
        // This touches it, so that it outlasts a scan that has not seen the new row.
        if !self.unrecorded(project, &[blob]).await?.is_empty() {
            let what = format!("blob {}/{}; upload it first", blob.digest, blob.size);
            return Err(Error::NotFound(what));
        }
        let query = sqlx::query(sql!("blob_keep"))
            .bind(blob.digest.0)
            .bind(blob.size.cast_signed())
            .bind(&request.name)
            .bind(project.as_str());
        query.execute(&self.pool).await?;
        Ok(())
    }

    pub(crate) async fn release(&self, project: &ProjectName, digest: Digest) -> Result<()> {
        let query = sqlx::query_scalar(sql!("blob_release"))
            .bind(digest.0)
            .bind(project.as_str());
        match query.fetch_one(&self.pool).await? {
            true => Ok(()),
            false => Err(Error::NotFound(format!("kept blob {digest}"))),
        }
    }

    /// A page's token is the last digest of the page before.
    pub(crate) async fn kept(
        &self,
        project: &ProjectName,
        page_token: &str,
    ) -> Result<ListKeptBlobsResponse> {
        let after = match page_token {
            "" => Vec::new(),
            token => token.parse::<Digest>()?.0.to_vec(),
        };
        let query = sqlx::query_as(sql!("blobs_kept"))
            .bind(after)
            .bind(PAGE as i64)
            .bind(project.as_str());
        let rows: Vec<([u8; 32], i64, String, Time)> = query.fetch_all(&self.pool).await?;
        let last = rows.get(PAGE - 1).map(|row| Digest(row.0).to_string());
        let blobs = rows.into_iter().map(|(digest, size, name, kept_at)| {
            let (digest, size) = (Digest(digest), size.cast_unsigned());
            KeptBlob {
                blob: Some(BlobRef { digest, size }.into()),
                name,
                kept_at: Some(timestamp(kept_at)),
            }
        });
        Ok(ListKeptBlobsResponse {
            blobs: blobs.collect(),
            next_page_token: last.unwrap_or_default(),
        })
    }
}

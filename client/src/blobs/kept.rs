//! Blobs that the farm keeps although no job refers to them.

use kiln_proto::v1::{KeepBlobRequest, KeptBlob, ListKeptBlobsRequest, ReleaseBlobRequest};
use kiln_proto::{BlobRef, Digest};

use crate::{Client, Result};

impl Client {
    /// Spares an uploaded blob from retention until it is released. The name is shown in lists.
    pub async fn keep_blob(&self, blob: BlobRef, name: &str) -> Result<()> {
        let request = || KeepBlobRequest {
            blob: Some(blob.into()),
            name: name.to_owned(),
        };
        let keep = || async { self.artifact_service().keep_blob(request()).await };
        self.call(keep).await.map(drop)
    }

    pub async fn release_blob(&self, digest: Digest) -> Result<()> {
        let request = || ReleaseBlobRequest {
            sha256: digest.to_string(),
        };
        let release = || async { self.artifact_service().release_blob(request()).await };
        self.call(release).await.map(drop)
    }

    pub async fn kept_blobs(&self) -> Result<Vec<KeptBlob>> {
        let (mut blobs, mut request) = (Vec::new(), ListKeptBlobsRequest::default());
        loop {
            let list = || async {
                self.artifact_service()
                    .list_kept_blobs(request.clone())
                    .await
            };
            let page = self.call(list).await?;
            blobs.extend(page.blobs);
            if page.next_page_token.is_empty() {
                return Ok(blobs);
            }
            request.page_token = page.next_page_token;
        }
    }
}

//! `kiln.v1.ArtifactService`.

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use kiln_proto::v1::artifact_service_server::ArtifactService;
use kiln_proto::v1::*;
use kiln_proto::{BlobRef, Invalid};
use tonic::{Request, Response, Status, Streaming};

use super::Reply;
use crate::Error;
use crate::artifacts::Artifacts;

#[tonic::async_trait]
impl ArtifactService for Artifacts {
    type DownloadBlobStream = BoxStream<'static, Result<DownloadBlobResponse, Status>>;

    async fn find_missing_blobs(
        &self,
        request: Request<FindMissingBlobsRequest>,
    ) -> Reply<FindMissingBlobsResponse> {
        let mut missing = Vec::new();
        for blob in request.into_inner().blobs {
            if !self.contains(BlobRef::parse(Some(&blob))?).await? {
                missing.push(blob);
            }
        }
        Ok(Response::new(FindMissingBlobsResponse { missing }))
    }

    async fn upload_blob(
        &self,
        request: Request<Streaming<UploadBlobRequest>>,
    ) -> Reply<UploadBlobResponse> {
        let mut messages = request.into_inner();
        let first = messages
            .message()
            .await?
            .ok_or_else(|| Invalid::missing("blob"))?;
        let blob = BlobRef::parse(first.blob.as_ref())?;
        let messages = stream::iter([Ok(first)]).chain(messages);
        self.put(
            blob,
            messages
                .map_ok(|message| message.data)
                .map_err(Error::Transfer),
        )
        .await?;
        Ok(Response::new(UploadBlobResponse {}))
    }

    async fn download_blob(
        &self,
        request: Request<DownloadBlobRequest>,
    ) -> Reply<Self::DownloadBlobStream> {
        let blob = BlobRef::parse(request.get_ref().blob.as_ref())?;
        let content = self.get(blob.digest).await?;
        let messages = content.map_ok(|data| DownloadBlobResponse { data });
        Ok(Response::new(messages.err_into().boxed()))
    }
}

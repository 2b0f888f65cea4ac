//! `kiln.v1.ArtifactService`.

use std::time::Duration;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use kiln_proto::v1::artifact_service_server::ArtifactService;
use kiln_proto::v1::*;
use kiln_proto::{BlobRef, Invalid, time};
use tonic::{Request, Response, Status, Streaming};

use super::{Reply, project_of};
use crate::artifacts::{Artifacts, IDLE_TIMEOUT};
use crate::columns::storable;
use crate::{Caller, Error};

async fn next_message(
    messages: &mut Streaming<UploadBlobRequest>,
) -> Result<Option<UploadBlobRequest>, Error> {
    let message = tokio::time::timeout(IDLE_TIMEOUT, messages.message()).await;
    message
        .unwrap_or_else(|_| Err(Status::deadline_exceeded("the sender fell silent")))
        .map_err(Error::Transfer)
}

#[tonic::async_trait]
impl ArtifactService for Artifacts {
    type DownloadBlobStream = BoxStream<'static, Result<DownloadBlobResponse, Status>>;

    async fn find_missing_blobs(
        &self,
        request: Request<FindMissingBlobsRequest>,
    ) -> Reply<FindMissingBlobsResponse> {
        let blobs = request.get_ref().blobs.iter().map(Some).map(BlobRef::parse);
        let blobs = blobs.collect::<Result<Vec<_>, _>>()?;
        let lacking = self.missing(&project_of(&request)?, &blobs).await?;
        let missing = blobs.into_iter().filter(|blob| lacking.contains(blob));
        let missing = missing.map(Into::into).collect();
        Ok(Response::new(FindMissingBlobsResponse { missing }))
    }

    async fn upload_blob(
        &self,
        request: Request<Streaming<UploadBlobRequest>>,
    ) -> Reply<UploadBlobResponse> {
        let (project, mut messages) = (project_of(&request)?, request.into_inner());
        let first = next_message(&mut messages).await?;
        let first = first.ok_or_else(|| Invalid::missing("blob"))?;
        let blob = BlobRef::parse(first.blob.as_ref())?;
        let rest = stream::try_unfold(messages, |mut messages| async {
            let next = next_message(&mut messages).await?;
            Ok(next.map(|message| (message.data, messages)))
        });
        let content = stream::iter([Ok(first.data)]).chain(rest);
        self.put(&project, blob, content.boxed()).await?;
        Ok(Response::new(UploadBlobResponse {}))
    }

    async fn download_blob(
        &self,
        request: Request<DownloadBlobRequest>,
    ) -> Reply<Self::DownloadBlobStream> {
        let blob = BlobRef::parse(request.get_ref().blob.as_ref())?;
        let scope = Caller::of(&request)?.blob_scope()?;
        let content = self.get(&scope, blob.digest).await?;
        let messages = content.map_ok(|data| DownloadBlobResponse { data });
        Ok(Response::new(messages.err_into().boxed()))
    }

    async fn keep_blob(&self, request: Request<KeepBlobRequest>) -> Reply<KeepBlobResponse> {
        self.keep(&project_of(&request)?, request.get_ref()).await?;
        Ok(Response::new(KeepBlobResponse {}))
    }

    async fn release_blob(
        &self,
        request: Request<ReleaseBlobRequest>,
    ) -> Reply<ReleaseBlobResponse> {
        self.release(&project_of(&request)?, request.get_ref().sha256.parse()?)
            .await?;
        Ok(Response::new(ReleaseBlobResponse {}))
    }

    async fn list_kept_blobs(
        &self,
        request: Request<ListKeptBlobsRequest>,
    ) -> Reply<ListKeptBlobsResponse> {
        let (project, asked) = (Caller::of(&request)?.home_project()?, request.into_inner());
        Ok(Response::new(self.kept(&project, &asked.page_token).await?))
    }

    async fn begin_upload(
        &self,
        request: Request<BeginUploadRequest>,
    ) -> Reply<BeginUploadResponse> {
        let blob = BlobRef::parse(request.get_ref().blob.as_ref())?;
        let upload = self
            .begin_direct(blob, Caller::of(&request)?.token())
            .await?;
        Ok(Response::new(BeginUploadResponse { upload }))
    }

    async fn sign_upload(&self, request: Request<SignUploadRequest>) -> Reply<SignUploadResponse> {
        let (owner, asked) = (Caller::of(&request)?.token(), request.into_inner());
        let put = Some(
            self.sign_part(&storable(&asked.upload_id), owner, asked.part)
                .await?,
        );
        Ok(Response::new(SignUploadResponse { put }))
    }

    async fn finish_upload(
        &self,
        request: Request<FinishUploadRequest>,
    ) -> Reply<FinishUploadResponse> {
        let project = project_of(&request)?;
        let (owner, asked) = (Caller::of(&request)?.token(), request.into_inner());
        let etags = asked.etags.iter().map(|etag| storable(etag)).collect();
        let wait = (asked.wait).map_or(Duration::MAX, |wait| time::from_wire(Some(wait)));
        let finish = self.finish_direct(project, storable(&asked.upload_id), owner, etags, wait);
        let verifying = !finish.await?;
        Ok(Response::new(FinishUploadResponse { verifying }))
    }

    async fn abort_upload(
        &self,
        request: Request<AbortUploadRequest>,
    ) -> Reply<AbortUploadResponse> {
        let id = storable(&request.get_ref().upload_id);
        self.abort_direct(&id, Caller::of(&request)?.token())
            .await?;
        Ok(Response::new(AbortUploadResponse {}))
    }

    async fn sign_download(
        &self,
        request: Request<SignDownloadRequest>,
    ) -> Reply<SignDownloadResponse> {
        let blob = BlobRef::parse(request.get_ref().blob.as_ref())?;
        let scope = Caller::of(&request)?.blob_scope()?;
        let get = self.locate(&scope, blob.digest).await?;
        Ok(Response::new(SignDownloadResponse { get }))
    }
}

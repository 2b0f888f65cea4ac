//! `/api/v1/blobs` and `/api/v1/kept-blobs`.

use axum::body::{Body, BodyDataStream};
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use futures::{StreamExt, stream};
use kiln_proto::BlobRef;
use kiln_proto::v1::{Blob, KeepBlobRequest, ListKeptBlobsResponse};
use tonic::Status;

use super::BASE;
use super::json::Json;
use super::operation::{Content, Operation, message};
use crate::artifacts::IDLE_TIMEOUT;
use crate::web::{Farm, HttpResult, Problem, Query, download};
use crate::{Caller, Error};

pub(crate) fn operations() -> Vec<Operation> {
    vec![
        Operation::post("/blobs", upload)
            .named("uploadBlob", "Store a file")
            .text_query(
                "sha256",
                "If given, content with another digest is refused.",
            )
            .takes(Content::Bytes)
            .gives(
                201,
                "It is durable, and a job can name it so.",
                message::<Blob>(),
            )
            .fails(411, "The request has no Content-Length."),
        downloads(Operation::get("/blobs/{sha256}", fetch))
            .named("downloadBlob", "Download a file by its digest"),
        Operation::post("/kept-blobs", keep)
            .named(
                "keepBlob",
                "Keep a stored file although no job refers to it",
            )
            .takes(message::<KeepBlobRequest>())
            .gives(204, "It stays until it is released.", Content::None),
        Operation::get("/kept-blobs", kept)
            .named("listKeptBlobs", "List the files that are kept")
            .text_query("page_token", "The `next_page_token` of the page before.")
            .gives(200, "By digest.", message::<ListKeptBlobsResponse>()),
        Operation::post("/kept-blobs/{sha256}/release", release)
            .named("releaseBlob", "Leave a kept file to retention")
            .gives(204, "It goes once nothing refers to it.", Content::None),
    ]
}

pub(crate) fn downloads(operation: Operation) -> Operation {
    operation
        .gives(
            200,
            "The file. If it proves damaged, the answer breaks off.",
            Content::Bytes,
        )
        .gives(
            206,
            "The one range that the Range header names, unchecked.",
            Content::Bytes,
        )
        .fails(416, "The range lies beyond the end.")
}

async fn upload(
    State(farm): Farm,
    caller: Caller,
    query: Query,
    headers: HeaderMap,
    body: Body,
) -> HttpResult {
    let length = headers.get(header::CONTENT_LENGTH);
    let size = length.and_then(|length| length.to_str().ok()?.parse().ok());
    let size = size.ok_or_else(|| {
        Problem::new(
            StatusCode::LENGTH_REQUIRED,
            "send a Content-Length; a pipe has none, so upload a file",
        )
    })?;
    let content = stream::try_unfold(body.into_data_stream(), next_chunk).boxed();
    let blob = match query.all("sha256").last().map(str::parse).transpose()? {
        Some(digest) => {
            let blob = BlobRef { digest, size };
            farm.artifacts
                .put(&caller.scope.project()?, blob, content)
                .await
                .map(|()| blob)?
        }
        None => {
            farm.artifacts
                .put_unnamed(&caller.scope.project()?, size, content)
                .await?
        }
    };
    let location = [(header::LOCATION, format!("{BASE}/blobs/{}", blob.digest))];
    Ok((StatusCode::CREATED, location, Json(Blob::from(blob))).into_response())
}

async fn next_chunk(
    mut body: BodyDataStream,
) -> Result<Option<(bytes::Bytes, BodyDataStream)>, Error> {
    let broken = |why: String| Error::Transfer(Status::aborted(why));
    let next = tokio::time::timeout(IDLE_TIMEOUT, body.next()).await;
    let next = next.map_err(|_| broken("the sender fell silent".into()))?;
    let chunk = next
        .transpose()
        .map_err(|error| broken(error.to_string()))?;
    Ok(chunk.map(|chunk| (chunk, body)))
}

async fn fetch(
    State(farm): Farm,
    caller: Caller,
    Path(sha256): Path<String>,
    headers: HeaderMap,
) -> HttpResult {
    download::answer(
        &farm.artifacts,
        &caller.blob_scope()?,
        sha256.parse()?,
        &sha256,
        &headers,
    )
    .await
}

async fn keep(
    State(farm): Farm,
    caller: Caller,
    Json(request): Json<KeepBlobRequest>,
) -> HttpResult<StatusCode> {
    farm.artifacts
        .keep(&caller.scope.project()?, &request)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn kept(
    State(farm): Farm,
    caller: Caller,
    query: Query,
) -> HttpResult<Json<ListKeptBlobsResponse>> {
    Ok(Json(
        farm.artifacts
            .kept(&caller.home_project()?, query.text("page_token"))
            .await?,
    ))
}

async fn release(
    State(farm): Farm,
    caller: Caller,
    Path(sha256): Path<String>,
) -> HttpResult<StatusCode> {
    farm.artifacts
        .release(&caller.scope.project()?, sha256.parse()?)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}

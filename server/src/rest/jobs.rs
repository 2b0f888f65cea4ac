//! `/api/v1/jobs`.

use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use kiln_proto::v1::*;
use serde_json::json;

use super::json::Json;
use super::operation::{Content, Operation, message};
use super::{BASE, blobs, events};
use crate::Caller;
use crate::observe::callers_span;
use crate::queue::Owner;
use crate::web::{Farm, HttpResult, Query, download};

const OVER_LIMIT: &str = "The project is at its limit of queued jobs; try again.";

pub(crate) fn operations() -> Vec<Operation> {
    let after = |operation: Operation| {
        let position = json!({ "type": "string", "pattern": r"^([0-9]+\.[0-9]+)?$" });
        operation.query("after", position, "ATTEMPT.LINE of the last line received.")
    };
    vec![
        Operation::post("/jobs", submit)
            .named("submitJob", "Submit a job. Upload its inputs first")
            .takes(message::<JobRequest>())
            .fails(429, OVER_LIMIT)
            .gives(201, "The job is durable.", message::<Submission>())
            .gives(
                200,
                "Its idempotency key is known.",
                message::<Submission>(),
            ),
        Operation::post("/batches", submit_all)
            .named("submitJobs", "Submit several jobs, all or none")
            .takes(message::<SubmitJobsRequest>())
            .fails(429, OVER_LIMIT)
            .gives(200, "They are durable.", message::<SubmitJobsResponse>()),
        filtered(Operation::get("/jobs", list)).named("listJobs", "List top-level jobs"),
        Operation::get("/jobs/{id}", get)
            .named("getJob", "Get a job, with its spec and attempts")
            .gives(200, "The job.", message::<Job>()),
        filtered(Operation::get("/jobs/{id}/children", children))
            .named("listChildren", "List a job's children"),
        Operation::post("/jobs/{id}/cancel", cancel)
            .named("cancelJob", "Cancel a job and its descendants")
            .gives(200, "The job, as it ended.", message::<Job>()),
        Operation::post("/jobs/{id}/retry", retry)
            .named("retryJob", "Submit a failed or cancelled job again")
            .fails(429, OVER_LIMIT)
            .gives(201, "The new job.", message::<Submission>())
            .gives(
                200,
                "An earlier retry, which has not ended.",
                message::<Submission>(),
            ),
        after(Operation::get("/jobs/{id}/logs", logs))
            .named("readLog", "Read a page of a job's log")
            .gives(
                200,
                "An empty page is the end so far.",
                message::<ReadLogResponse>(),
            ),
        after(Operation::get("/jobs/{id}/events", events::follow))
            .named("watchJob", "Follow a job to its end")
            .gives(200, events::ABOUT, Content::Events),
        blobs::downloads(Operation::get("/jobs/{id}/files/{*name}", file))
            .named("downloadFile", "Download one of a job's files"),
    ]
}

fn filtered(operation: Operation) -> Operation {
    let states = (1..).map_while(|number| JobState::try_from(number).ok());
    let states = Vec::from_iter(states.map(JobState::name).chain([""]));
    let labels = json!({ "type": "array", "items": { "type": "string" } });
    operation
        .query(
            "state",
            json!({ "type": "string", "enum": states }),
            "Only jobs in this state.",
        )
        .text_query("kind", "Only jobs of this kind.")
        .text_query("queue", "Only jobs in this queue.")
        .query("label", labels, "Only jobs with each KEY=VALUE.")
        .text_query(
            "search",
            "Starts of words in the job's name, label values or failure; a part of its kind; a label as KEY=VALUE; or the start of its id.",
        )
        .count_query("page_size", "Default: 50.")
        .text_query("page_token", "The `next_page_token` of the page before.")
        .gives(200, "Newest first.", message::<ListJobsResponse>())
}

fn submitted(submission: Submission) -> impl IntoResponse {
    let status = if submission.existing {
        StatusCode::OK
    } else {
        StatusCode::CREATED
    };
    let location = [(
        header::LOCATION,
        format!("{BASE}/jobs/{}", submission.job_id),
    )];
    (status, location, Json(submission))
}

async fn submit(
    State(farm): Farm,
    caller: Caller,
    headers: HeaderMap,
    Json(job): Json<JobRequest>,
) -> HttpResult {
    let mut submissions = farm
        .queue
        .submit(Owner::of(&caller)?, vec![job], &callers_span(&headers))
        .await?;
    Ok(submitted(submissions.remove(0)).into_response())
}

async fn submit_all(
    State(farm): Farm,
    caller: Caller,
    headers: HeaderMap,
    Json(batch): Json<SubmitJobsRequest>,
) -> HttpResult<Json<SubmitJobsResponse>> {
    let submissions = farm
        .queue
        .submit(Owner::of(&caller)?, batch.jobs, &callers_span(&headers))
        .await?;
    Ok(Json(SubmitJobsResponse { submissions }))
}

async fn list(
    State(farm): Farm,
    caller: Caller,
    query: Query,
) -> HttpResult<Json<ListJobsResponse>> {
    Ok(Json(farm.queue.list(&caller, query.job_filter()?).await?))
}

async fn children(
    farm: Farm,
    caller: Caller,
    Path(id): Path<String>,
    query: Query,
) -> HttpResult<Json<ListJobsResponse>> {
    list(
        farm,
        caller,
        query.with("parent", id.parse::<kiln_proto::JobId>()?),
    )
    .await
}

async fn get(State(farm): Farm, caller: Caller, Path(id): Path<String>) -> HttpResult<Json<Job>> {
    Ok(Json(farm.queue.get(&caller, id.parse()?).await?))
}

async fn cancel(
    State(farm): Farm,
    caller: Caller,
    Path(id): Path<String>,
) -> HttpResult<Json<Job>> {
    Ok(Json(farm.queue.cancel(&caller, id.parse()?).await?))
}

async fn retry(
    State(farm): Farm,
    caller: Caller,
    Path(id): Path<String>,
    headers: HeaderMap,
) -> HttpResult {
    let submission = farm
        .queue
        .resubmit(&caller, id.parse()?, &callers_span(&headers))
        .await?;
    Ok(submitted(submission).into_response())
}

async fn logs(
    State(farm): Farm,
    caller: Caller,
    Path(id): Path<String>,
    query: Query,
) -> HttpResult<Json<ReadLogResponse>> {
    let after = events::position(query.text("after"))?;
    let lines = farm.queue.log_page(&caller, id.parse()?, after).await?;
    Ok(Json(ReadLogResponse { lines }))
}

async fn file(
    State(farm): Farm,
    caller: Caller,
    Path((id, name)): Path<(String, String)>,
    headers: HeaderMap,
) -> HttpResult {
    let blob = download::file_of(&farm.queue.get(&caller, id.parse()?).await?, &name)?;
    download::answer(&farm.artifacts, &caller.scope, blob.digest, &name, &headers).await
}

//! Workers, pools, queues, projects, the audit log and statistics under `/api/v1`.

use axum::extract::{Path, State};
use axum::http::StatusCode;
use kiln_proto::v1::*;

use super::json::Json;
use super::operation::{Content, Operation, message};
use crate::web::{Farm, HttpResult, Query};
use crate::{Caller, audit};

pub(crate) fn operations() -> Vec<Operation> {
    let done = |operation: Operation| operation.gives(204, "It is so now.", Content::None);
    vec![
        Operation::get("/workers", workers)
            .named("listWorkers", "List the connected workers")
            .gives(200, "By name.", message::<ListWorkersResponse>()),
        done(Operation::post("/workers/{id}/drain", set_draining::<true>)).named(
            "drainWorker",
            "Let a worker finish its jobs, and give it no more",
        ),
        done(Operation::post(
            "/workers/{id}/resume",
            set_draining::<false>,
        ))
        .named("resumeWorker", "Give a drained worker jobs again"),
        Operation::get("/pools", pools)
            .named("listPools", "List the worker pools")
            .gives(200, "With their backlogs.", message::<ListPoolsResponse>()),
        Operation::get("/pools/{name}", pool)
            .named("getPool", "Get one pool, as an autoscaler does")
            .gives(200, "With its backlog.", message::<Pool>()),
        Operation::get("/queues", queues)
            .named("listQueues", "List the queues that are in use")
            .gives(200, "By name.", message::<ListQueuesResponse>()),
        done(Operation::post("/queues/{name}/pause", set_paused::<true>))
            .named("pauseQueue", "Start no more jobs from a queue"),
        done(Operation::post(
            "/queues/{name}/resume",
            set_paused::<false>,
        ))
        .named("resumeQueue", "Start jobs from a paused queue again"),
        Operation::get("/projects", projects)
            .named(
                "listProjects",
                "List the projects in which the token has a role",
            )
            .gives(200, "By name.", message::<ListProjectsResponse>()),
        Operation::get("/audit", audit_events)
            .named("listAuditEvents", "List who did what to the farm")
            .text_query("action", "Only events of this kind, such as cancel_job.")
            .text_query(
                "actor",
                "Only those of this person, or of tokens with this name.",
            )
            .count_query("page_size", "Default: 50.")
            .text_query("page_token", "The `next_page_token` of the page before.")
            .gives(200, "Newest first.", message::<ListAuditEventsResponse>()),
        Operation::get("/statistics", statistics)
            .named(
                "getStatistics",
                "Get depth, throughput, waits and utilisation over time",
            )
            .text_query(
                "window",
                "Such as 15m, 24h or 7d, which is the most. Default: 1h.",
            )
            .gives(
                200,
                "They may be a few seconds old.",
                message::<GetStatisticsResponse>(),
            ),
    ]
}

async fn workers(State(farm): Farm, caller: Caller) -> HttpResult<Json<ListWorkersResponse>> {
    let workers = farm.queue.workers(&caller.scope).await?;
    Ok(Json(ListWorkersResponse { workers }))
}

async fn set_draining<const DRAINING: bool>(
    State(farm): Farm,
    caller: Caller,
    Path(id): Path<String>,
) -> HttpResult<StatusCode> {
    farm.queue
        .set_draining(&caller, id.parse()?, DRAINING)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn pools(State(farm): Farm, caller: Caller) -> HttpResult<Json<ListPoolsResponse>> {
    let pools = farm.queue.fleet_stats(&caller.scope).await?.pools;
    Ok(Json(ListPoolsResponse { pools }))
}

async fn pool(
    State(farm): Farm,
    caller: Caller,
    Path(name): Path<String>,
) -> HttpResult<Json<Pool>> {
    Ok(Json(farm.queue.pool_named(&caller.scope, &name).await?))
}

async fn queues(State(farm): Farm, caller: Caller) -> HttpResult<Json<ListQueuesResponse>> {
    let queues = farm.queue.queues(&caller.scope).await?;
    Ok(Json(ListQueuesResponse { queues }))
}

async fn set_paused<const PAUSED: bool>(
    State(farm): Farm,
    caller: Caller,
    Path(name): Path<String>,
) -> HttpResult<StatusCode> {
    farm.queue.set_paused(&caller, &name, PAUSED).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn projects(State(farm): Farm, caller: Caller) -> HttpResult<Json<ListProjectsResponse>> {
    let projects = farm.projects.list(&caller.scope).await?;
    Ok(Json(ListProjectsResponse { projects }))
}

async fn audit_events(
    State(farm): Farm,
    caller: Caller,
    query: Query,
) -> HttpResult<Json<ListAuditEventsResponse>> {
    let (pool, filter) = (&farm.database.pool, query.audit_filter()?);
    Ok(Json(audit::read(pool, &caller.scope, &filter).await?))
}

async fn statistics(
    State(farm): Farm,
    caller: Caller,
    query: Query,
) -> HttpResult<Json<GetStatisticsResponse>> {
    Ok(Json(
        farm.queue
            .statistics(&caller.scope, query.window()?)
            .await?,
    ))
}

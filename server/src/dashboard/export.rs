//! A list of jobs as CSV, and a log as text. Both are sent a page at a time.

use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures::{Stream, StreamExt, stream};
use kiln_proto::v1::{Job, ListJobsRequest, LogLevel, LogPosition};
use kiln_report::{inert_cell, plain};

use crate::queue::Listing;
use crate::web::{Farm, HttpResult, Query, download};
use crate::{Caller, Error, Result};

const TITLES: &str = "id,name,kind,state,queue,priority,labels,created_at,ended_at,cached,failure,project,submitted_by\n";

/// An error in the first page still gets its own status.
async fn attachment(
    name: &str,
    media_type: &str,
    pages: impl Stream<Item = Result<Vec<u8>>> + Send + 'static,
) -> HttpResult<Response> {
    let mut pages = pages.boxed();
    let first = pages.next().await.transpose()?;
    let headers = [
        (header::CONTENT_TYPE, format!("{media_type}; charset=utf-8")),
        (header::CONTENT_DISPOSITION, download::attachment(name)),
    ];
    Ok((
        headers,
        Body::from_stream(stream::iter(first.map(Ok)).chain(pages)),
    )
        .into_response())
}

pub(crate) async fn jobs(State(farm): Farm, caller: Caller, query: Query) -> HttpResult {
    let filter = ListJobsRequest {
        page_size: 1000,
        ..query.job_filter()?
    };
    let pages = stream::try_unfold(
        (farm, caller, Some(filter), TITLES),
        async |(farm, caller, filter, titles)| {
            let Some(mut filter) = filter else {
                return Ok(None);
            };
            let found = farm
                .queue
                .list_as(Listing::AsCounted, &caller, filter.clone())
                .await?;
            let failed = |error: &dyn std::error::Error| Error::Internal(error.to_string());
            let mut table = csv::Writer::from_writer(Vec::from(titles));
            for job in found.jobs {
                table
                    .write_record(cells(job))
                    .map_err(|error| failed(&error))?;
            }
            filter.page_token = found.next_page_token;
            let next = Some(filter).filter(|filter| !filter.page_token.is_empty());
            Ok(Some((
                table.into_inner().map_err(|error| failed(&error))?,
                (farm, caller, next, ""),
            )))
        },
    );
    attachment("jobs.csv", "text/csv", pages).await
}

fn cells(job: Job) -> [String; 13] {
    let (state, request) = (job.state(), job.request.unwrap_or_default());
    let labels = request
        .labels
        .iter()
        .map(|(key, value)| format!("{key}={value}"));
    let time = |time: Option<prost_types::Timestamp>| time.map(|time| time.to_string());
    [
        job.id,
        inert_cell(&request.name),
        job.kind,
        state.to_string(),
        inert_cell(&request.queue),
        request.priority.to_string(),
        inert_cell(&Vec::from_iter(labels).join(" ")),
        time(job.created_at).unwrap_or_default(),
        time(job.ended_at).unwrap_or_default(),
        job.cached.to_string(),
        inert_cell(&plain(&job.failure.unwrap_or_default().message)),
        job.project,
        inert_cell(&job.submitted_by),
    ]
}

pub(crate) async fn log(State(farm): Farm, caller: Caller, Path(id): Path<String>) -> HttpResult {
    let start = (farm, caller, id.parse()?, LogPosition::default());
    let pages = stream::try_unfold(start, async |(farm, caller, id, after)| {
        let lines = farm.queue.log_page(&caller, id, after).await?;
        let text = lines.iter().flat_map(|line| {
            let level = if line.level() == LogLevel::Warning {
                "warning: "
            } else {
                ""
            };
            [level, &line.text, "\n"]
        });
        let (text, last) = (
            String::from_iter(text),
            lines.last().and_then(|line| line.position),
        );
        Ok(last.map(|last| (text.into_bytes(), (farm, caller, id, last))))
    });
    attachment(&format!("{id}.log"), "text/plain", pages).await
}

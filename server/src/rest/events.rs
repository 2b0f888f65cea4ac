//! A job's log and changes as server-sent events.

use std::convert::Infallible;

use axum::extract::{Path, State};
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures::{StreamExt, stream};
use kiln_proto::Invalid;
use kiln_proto::v1::{LogPosition, WatchJobResponse};

use super::json::to_json;
use crate::web::{Farm, HttpResult, Problem, Query};
use crate::{Caller, Result};

pub(crate) const ABOUT: &str = "A `log` event holds a LogLine, and its id resumes the stream as \
    `Last-Event-ID`. A `job` event holds the Job, at first and when it changes; the ended job comes \
    last. A `problem` event says why the stream stops early.";

/// From `ATTEMPT.LINE`, or from nothing for the start.
pub(crate) fn position(text: &str) -> Result<LogPosition, Invalid> {
    let parse = |(attempt, line): (&str, &str)| {
        let (attempt, line) = (attempt.parse().ok()?, line.parse().ok()?);
        Some(LogPosition { attempt, line })
    };
    let position = match text {
        "" => Some(LogPosition::default()),
        _ => text.split_once('.').and_then(parse),
    };
    position.ok_or_else(|| Invalid::new("after", "must be ATTEMPT.LINE, such as 1.40"))
}

pub(crate) async fn follow(
    State(farm): Farm,
    caller: Caller,
    Path(id): Path<String>,
    query: Query,
    headers: HeaderMap,
) -> HttpResult {
    let resumed = headers.get("last-event-id").and_then(|id| id.to_str().ok());
    let after = position(resumed.unwrap_or(query.text("after")))?;
    let mut updates = farm.queue.watch(caller, id.parse()?, after).boxed();
    // An error before the first event can still have its own status.
    let first = updates.next().await.transpose()?;
    let events = stream::iter(first.map(Ok))
        .chain(updates)
        .flat_map(|update| {
            stream::iter(update.and_then(events).unwrap_or_else(|error| {
                vec![
                    Event::default()
                        .event("problem")
                        .data(Problem::from(error).to_json()),
                ]
            }))
        });
    let events = Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default());
    // Or nginx would hold the events back.
    Ok(([("x-accel-buffering", "no")], events).into_response())
}

fn events(update: WatchJobResponse) -> Result<Vec<Event>> {
    let mut events = Vec::new();
    for line in &update.lines {
        let at = line.position.unwrap_or_default();
        let event = Event::default()
            .event("log")
            .id(format!("{}.{}", at.attempt, at.line));
        events.push(event.data(to_json(line)?.to_string()));
    }
    if let Some(job) = &update.job {
        events.push(
            Event::default()
                .event("job")
                .data(to_json(job)?.to_string()),
        );
    }
    Ok(events)
}

//! Where requests meet telemetry: their timing, their callers' traces, and `/metrics`.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use kiln_proto::trace::{self, Span};

use crate::access::{Scope, grpc_method};
use crate::metrics::Metrics;
use crate::web::{Farm, HttpResult};

/// The methods whose times say how the farm is doing. A claim's would only say how idle it is.
const TIMED_METHODS: [&str; 6] = [
    "SubmitJobs",
    "GetJob",
    "ListJobs",
    "Heartbeat",
    "Report",
    "Complete",
];

pub(crate) fn callers_span(headers: &HeaderMap) -> Span {
    let given = headers.get(trace::HEADER).map(|value| value.to_str());
    Span::remote(given.and_then(Result::ok).unwrap_or_default())
}

fn timed_route(path: &str) -> Option<&'static str> {
    match (grpc_method(path), path) {
        (Some((_, method)), _) => TIMED_METHODS.into_iter().find(|timed| *timed == method),
        (None, "/healthz" | "/readyz" | "/metrics" | "/api/v1/blobs") => None,
        (None, _) if path.starts_with("/api/") => Some("rest"),
        (None, _) => Some("dashboard"),
    }
}

/// Middleware.
pub(crate) async fn time(
    State(metrics): State<Arc<Metrics>>,
    request: Request,
    next: Next,
) -> Response {
    let (route, since) = (timed_route(request.uri().path()), Instant::now());
    let response = next.run(request).await;
    if let Some(route) = route {
        metrics.request_answered(route, since.elapsed());
    }
    response
}

pub(crate) async fn metrics(State(farm): Farm) -> HttpResult {
    let fleet_stats = farm.queue.fleet_stats(&Scope::Farm).await.ok();
    let page = farm
        .queue
        .metrics
        .page(fleet_stats.as_ref(), &farm.database)?;
    Ok(([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], page).into_response())
}

//! Clients of other versions. Every answer names the coordinator's version, so that a client can
//! warn of a difference; a call is refused only where the difference could do harm.

use axum::extract::Request;
use axum::http::HeaderValue;
use axum::middleware::Next;
use axum::response::Response;
use kiln_proto::version::{self, Version};

use crate::access::{is_grpc, refusal};
use crate::{Error, Result};

/// Calls that bring job specs, or workers that make them. A coordinator drops the fields that it
/// does not know, and would run and cache a job without an option that a newer client set.
const NEED_EQUAL_FEATURES: [&str; 2] = [
    "/kiln.v1.JobService/SubmitJobs",
    "/kiln.v1.WorkerService/Register",
];

fn check(client: Version, path: &str) -> Result<()> {
    let (server, oldest) = (version::current(), version::OLDEST_CLIENT);
    let has_newer_features = (client.major, client.minor) > (server.major, server.minor);
    let advice = if client < oldest {
        format!("which serves clients from {oldest} on; upgrade this program")
    } else if has_newer_features && NEED_EQUAL_FEATURES.contains(&path) {
        "which might ignore parts of a newer job; upgrade the coordinator first".into()
    } else {
        return Ok(());
    };
    Err(Error::Precondition(format!(
        "this is Kiln {client} and the coordinator is Kiln {server}, {advice}"
    )))
}

/// Middleware. A caller that names no version, such as a plain gRPC client, is always served.
pub(crate) async fn guard(request: Request, next: Next) -> Response {
    let client = request.headers().get(version::HEADER);
    let client = client.and_then(|value| version::parse(value.to_str().ok()?));
    let mut response = match client.map(|client| check(client, request.uri().path())) {
        Some(Err(error)) => refusal(is_grpc(request.headers()), error),
        _ => next.run(request).await,
    };
    let version = HeaderValue::from_static(version::CURRENT);
    response.headers_mut().insert(version::HEADER, version);
    response
}

//! The last step of every HTTP response: its security headers and, for an error, its body.

use axum::extract::{Request, State};
use axum::http::header::{self, HeaderName, HeaderValue};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use tonic::Status;

use crate::access::{grpc_method, is_grpc};
use crate::dashboard;
use crate::web::{Farm, Problem};

/// For an answer that does not set its own.
const HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         frame-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    // With this, no stored file can be loaded as one of our scripts.
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

/// Middleware. It shows an error as a page to a browser, and as `problem+json` to a program.
pub(crate) async fn finish(State(farm): Farm, request: Request, next: Next) -> Response {
    if is_grpc(request.headers()) && grpc_method(request.uri().path()).is_some() {
        return next.run(request).await;
    }
    let (asked, body) = request.into_parts();
    let mut response = next.run(Request::from_parts(asked.clone(), body)).await;
    let uri = &asked.uri;
    let status = response.status();
    let has_own_body = matches!(uri.path().split('/').nth(1), Some("readyz" | "sign-in"))
        && response.extensions().get::<Problem>().is_none();
    if (status.is_client_error() || status.is_server_error()) && !has_own_body {
        let (head, body) = response.into_parts();
        let problem = Problem::from_response(&head, body).await;
        response = match uri.path().starts_with("/api/") || uri.path() == "/metrics" {
            true => problem.into_json(),
            false => dashboard::error_page(&farm, &problem, &asked),
        };
        for name in [header::ALLOW, header::CONTENT_RANGE] {
            let kept = head.headers.get(&name).map(|value| (name, value.clone()));
            response.headers_mut().extend(kept);
        }
    }
    let headers = response.headers_mut();
    if status == StatusCode::UNAUTHORIZED {
        headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    for (name, value) in HEADERS {
        headers
            .entry(name)
            .or_insert(HeaderValue::from_static(value));
    }
    response
}

pub(crate) async fn no_such_route(uri: Uri, headers: HeaderMap) -> Response {
    match is_grpc(&headers) {
        true => Status::unimplemented("").into_http(),
        false => {
            let detail = format!("there is nothing at {}", uri.path());
            Problem::new(StatusCode::NOT_FOUND, detail).into_response()
        }
    }
}

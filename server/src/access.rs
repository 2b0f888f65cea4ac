//! Who may call what. Every request passes through here, and a route that is not listed is for
//! admins alone.

mod revocable;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures::FutureExt;
use kiln_proto::v1::Role::{self, Admin, Submitter, Viewer, Worker};
use tonic::{Code, Status};

use crate::tokens::Pass;
use crate::{Error, Result, Tokens};
use revocable::Revocable;

/// The roles that may use a route besides admins, or `None` if it needs no token.
fn roles_for(path: &str) -> Option<&'static [Role]> {
    let route = path.trim_start_matches('/');
    Some(match route.split_once('/').unwrap_or((route, "")) {
        ("healthz" | "readyz", "") | ("grpc.health.v1.Health", _) => return None,
        ("grpc.reflection.v1.ServerReflection" | "grpc.reflection.v1alpha.ServerReflection", _)
        | ("kiln.v1.CoordinatorService", "GetStatus")
        | ("kiln.v1.ArtifactService", "DownloadBlob" | "SignDownload") => {
            &[Viewer, Submitter, Worker]
        }
        (
            "kiln.v1.ArtifactService",
            "FindMissingBlobs" | "UploadBlob" | "BeginUpload" | "SignUpload" | "FinishUpload"
            | "AbortUpload",
        ) => &[Submitter, Worker],
        ("kiln.v1.JobService", "GetJob" | "ListJobs" | "WatchJob" | "ReadLog")
        | ("kiln.v1.QueueService", "ListQueues")
        | ("kiln.v1.WorkerService", "ListWorkers") => &[Viewer, Submitter],
        ("kiln.v1.JobService", "SubmitJobs" | "CancelJob" | "RetryJob") => &[Submitter],
        ("kiln.v1.WorkerService", _) => &[Worker],
        _ => &[],
    })
}

/// Middleware that admits a request, with its [`crate::Caller`] attached, or answers it with a
/// refusal. A call that is under way ends when its token is revoked or expires.
pub async fn guard(State(tokens): State<Tokens>, mut request: Request, next: Next) -> Response {
    let Some(roles) = roles_for(request.uri().path()) else {
        return next.run(request).await;
    };
    let is_grpc = is_grpc(request.headers());
    let pass = match admit(&tokens, request.headers(), roles).await {
        Ok(pass) => pass,
        Err(error) => return refusal(is_grpc, error.into()),
    };
    request.extensions_mut().insert(pass.caller);
    let mut revoked = pass.until_withdrawn().boxed();
    tokio::select! {
        biased;
        response = next.run(request) => response.map(|body| Revocable::wrap(body, revoked, is_grpc)),
        error = &mut revoked => refusal(is_grpc, error.into()),
    }
}

async fn admit(tokens: &Tokens, headers: &HeaderMap, roles: &[Role]) -> Result<Pass> {
    let secret = headers
        .get(header::AUTHORIZATION)
        .and_then(|value| value.to_str().ok()?.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .ok_or(Error::Unauthenticated(
            "a token is needed; set KILN_TOKEN, or send `authorization: Bearer TOKEN`",
        ))?;
    let pass = tokens.admit(secret.1.trim()).await?;
    let caller = pass.caller;
    if caller.role == Admin || roles.contains(&caller.role) {
        return Ok(pass);
    }
    let allowed: Vec<_> = roles.iter().chain([&Admin]).map(Role::to_string).collect();
    Err(Error::Denied(format!(
        "a {} token may not do this; use one with the role {}",
        caller.role,
        allowed.join(" or ")
    )))
}

pub fn is_grpc(headers: &HeaderMap) -> bool {
    let content_type = headers.get(header::CONTENT_TYPE);
    content_type.is_some_and(|value| value.as_bytes().starts_with(b"application/grpc"))
}

pub fn refusal(is_grpc: bool, status: Status) -> Response {
    if is_grpc {
        return status.into_http();
    }
    let code = match status.code() {
        Code::Unauthenticated => StatusCode::UNAUTHORIZED,
        Code::PermissionDenied => StatusCode::FORBIDDEN,
        Code::FailedPrecondition => StatusCode::BAD_REQUEST,
        _ => StatusCode::SERVICE_UNAVAILABLE,
    };
    let challenge = [(header::WWW_AUTHENTICATE, "Bearer")];
    (code, challenge, format!("{}\n", status.message())).into_response()
}

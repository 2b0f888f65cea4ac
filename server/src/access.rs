//! Who may call what. Every request passes through here, and a route that is not listed is for
//! admins alone.

pub(crate) mod browser;
mod revocable;

use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures::FutureExt;
use kiln_proto::v1::Role::{self, Admin, Submitter, Viewer, Worker};
use tonic::Status;

use crate::tokens::sessions::is_session;
use crate::tokens::{Grant, NOT_VALID};
use crate::web::Problem;
use crate::{Error, Result, Tokens};
use revocable::Revocable;

/// The roles that may use a route besides admins, or `None` if it needs no token.
type Roles = Option<&'static [Role]>;

/// The service and method that a path names. A service answers whatever the request's headers say,
/// so only the path can tell whether one is meant.
pub(crate) fn grpc_method(path: &str) -> Option<(&str, &str)> {
    let (service, method) = path.strip_prefix('/')?.split_once('/')?;
    service.contains('.').then_some((service, method))
}

fn grpc_roles(method: (&str, &str)) -> Roles {
    Some(match method {
        ("grpc.health.v1.Health", _) => return None,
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
        | ("kiln.v1.ArtifactService", "ListKeptBlobs")
        | ("kiln.v1.QueueService", "ListQueues")
        | ("kiln.v1.PoolService", "ListPools")
        | ("kiln.v1.StatisticsService", "GetStatistics" | "ListBenchmarks" | "ReadBenchmark")
        | ("kiln.v1.TokenService", "CreateSignInLink")
        | ("kiln.v1.WorkerService", "ListWorkers") => &[Viewer, Submitter],
        ("kiln.v1.JobService", "SubmitJobs" | "CancelJob" | "RetryJob")
        | ("kiln.v1.ArtifactService", "KeepBlob" | "ReleaseBlob") => &[Submitter],
        (
            "kiln.v1.WorkerService",
            "Register" | "Claim" | "Heartbeat" | "Report" | "Complete" | "ReadChildren"
            | "FindParts" | "KeepParts" | "Deregister",
        )
        | ("kiln.v1.PoolService", "DeclarePool") => &[Worker],
        _ => &[],
    })
}

/// For REST and the dashboard, which name their routes alike.
pub(crate) fn web_roles(method: &Method, path: &str) -> Roles {
    let path = path.strip_prefix("/api/v1").unwrap_or(path);
    let section = path.split('/').nth(1).unwrap_or_default();
    Some(match (section, method.is_safe()) {
        ("healthz" | "readyz" | "assets" | "sign-in" | "sign-out", _) => return None,
        ("blobs", true) => &[Viewer, Submitter, Worker],
        ("blobs", false) => &[Submitter, Worker],
        (_, true) => &[Viewer, Submitter],
        ("jobs" | "batches" | "kept-blobs", false) => &[Submitter],
        _ => &[],
    })
}

/// Middleware that admits a request, with its [`crate::Caller`] attached, or answers it with a
/// refusal. A call that is under way ends when its token is revoked or expires.
pub(crate) async fn guard(State(tokens): State<Tokens>, request: Request, next: Next) -> Response {
    let (mut head, body) = request.into_parts();
    let is_grpc = is_grpc(&head.headers);
    let grant = match admit(&tokens, &head).await {
        Ok(Some(grant)) => grant,
        Ok(None) => return next.run(Request::from_parts(head, body)).await,
        Err(error) => return refusal(is_grpc, error),
    };
    head.extensions.insert(grant.caller);
    let request = Request::from_parts(head, body);
    let mut revoked = grant.until_revoked().boxed();
    tokio::select! {
        biased;
        response = next.run(request) => response.map(|body| Revocable::wrap(body, revoked, is_grpc)),
        error = &mut revoked => refusal(is_grpc, error),
    }
}

async fn admit(tokens: &Tokens, head: &Parts) -> Result<Option<Grant>> {
    let (path, bearer) = (head.uri.path(), bearer(&head.headers));
    let (roles, session) = match grpc_method(path) {
        Some(method) => (grpc_roles(method), None),
        None => {
            if bearer.is_none() {
                browser::refuse_other_sites(head)?;
            }
            (web_roles(&head.method, path), browser::session(head))
        }
    };
    let Some(roles) = roles else {
        return Ok(None);
    };
    if bearer.is_some_and(is_session) {
        return Err(NOT_VALID);
    }
    let secret = bearer.or(session).ok_or(Error::Unauthenticated(
        "a token is needed; set KILN_TOKEN, or send `authorization: Bearer TOKEN`",
    ))?;
    let grant = tokens.admit(secret).await?;
    let caller = grant.caller;
    if caller.role == Admin || roles.contains(&caller.role) {
        return Ok(Some(grant));
    }
    let allowed: Vec<_> = roles.iter().chain([&Admin]).map(Role::to_string).collect();
    Err(Error::Denied(format!(
        "a {} token may not do this; use one with the role {}",
        caller.role,
        allowed.join(" or ")
    )))
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let value = headers.get(header::AUTHORIZATION)?.to_str().ok()?;
    let (scheme, secret) = value.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| secret.trim())
}

pub(crate) fn is_grpc(headers: &HeaderMap) -> bool {
    let content_type = headers.get(header::CONTENT_TYPE);
    content_type.is_some_and(|value| value.as_bytes().starts_with(b"application/grpc"))
}

pub(crate) fn refusal(is_grpc: bool, error: Error) -> Response {
    match is_grpc {
        true => Status::from(error).into_http(),
        false => Problem::from(error).into_response(),
    }
}

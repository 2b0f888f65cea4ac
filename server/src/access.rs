//! Who may call what. Every request passes through here, and a route that is not listed is for
//! the farm's admins alone.

pub(crate) mod browser;
mod caller;
mod revocable;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures::FutureExt;
use kiln_proto::v1::Role::{self, Admin, Submitter, Viewer, Worker};
use kiln_proto::{Invalid, ProjectName};
use tonic::Status;

use crate::services::Services;
use crate::tokens::sessions::is_session;
use crate::tokens::{Grant, NOT_VALID};
use crate::web::{Problem, Query};
use crate::{Error, Result};
pub use caller::Caller;
pub(crate) use caller::{Principal, READERS, Scope};
use revocable::Revocable;

/// Who may use a route. The roles are those besides admin.
#[derive(Clone, Copy)]
pub(crate) enum Rule {
    /// It needs no token.
    Open,
    /// Those with such a role in a project, who are then confined to those projects.
    Project(&'static [Role]),
    /// Only those with such a role for the whole farm, in a call that names no project.
    Farm(&'static [Role]),
}

impl Rule {
    /// Such as "viewer or admin".
    pub(crate) fn describe(self) -> String {
        let (roles, place) = match self {
            Self::Open => return "none".into(),
            Self::Project(roles) => (roles, ""),
            Self::Farm(roles) => (roles, ", for the whole farm"),
        };
        let names = Vec::from_iter(roles.iter().chain([&Admin]).map(Role::to_string));
        names.join(" or ") + place
    }
}

/// The service and method that a path names. A service answers whatever the request's headers say,
/// so only the path can tell whether one is meant.
pub(crate) fn grpc_method(path: &str) -> Option<(&str, &str)> {
    let (service, method) = path.strip_prefix('/')?.split_once('/')?;
    service.contains('.').then_some((service, method))
}

fn grpc_rule(method: (&str, &str)) -> Rule {
    Rule::Project(match method {
        ("grpc.health.v1.Health", _) | ("kiln.v1.TokenService", "GetLoginUrl") => {
            return Rule::Open;
        }
        ("grpc.reflection.v1.ServerReflection" | "grpc.reflection.v1alpha.ServerReflection", _)
        | ("kiln.v1.CoordinatorService", "GetStatus")
        | ("kiln.v1.TokenService", "GetCaller" | "Logout")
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
        | ("kiln.v1.ProjectService", "ListProjects")
        | (
            "kiln.v1.StatisticsService",
            "GetStatistics" | "ListBenchmarks" | "ReadBenchmark" | "CompareBenchmarks",
        )
        | ("kiln.v1.TokenService", "CreateSignInLink")
        | ("kiln.v1.WorkerService", "ListWorkers") => READERS,
        ("kiln.v1.JobService", "SubmitJobs" | "CancelJob" | "RetryJob")
        | ("kiln.v1.ArtifactService", "KeepBlob" | "ReleaseBlob") => &[Submitter],
        (
            "kiln.v1.WorkerService",
            "Register" | "Claim" | "Heartbeat" | "Report" | "Complete" | "ReadChildren"
            | "FindParts" | "KeepParts" | "Deregister",
        )
        | ("kiln.v1.PoolService", "DeclarePool") => &[Worker],
        ("kiln.v1.TokenService", "CreateToken" | "ListTokens" | "RevokeToken")
        | ("kiln.v1.AuditService", "ListAuditEvents") => &[],
        _ => return Rule::Farm(&[]),
    })
}

/// For REST and the dashboard, which name their routes alike.
pub(crate) fn web_rule(method: &Method, path: &str) -> Rule {
    let path = path.strip_prefix("/api/v1").unwrap_or(path);
    let section = path.split('/').nth(1).unwrap_or_default();
    Rule::Project(match (section, method.is_safe()) {
        ("healthz" | "readyz" | "assets" | "sign-in" | "sign-out", _) => return Rule::Open,
        ("metrics", true) => return Rule::Farm(READERS),
        ("audit", true) => &[],
        ("blobs", true) => &[Viewer, Submitter, Worker],
        ("blobs", false) => &[Submitter, Worker],
        ("login", _) | (_, true) => READERS,
        ("jobs" | "batches" | "kept-blobs", false) => &[Submitter],
        _ => return Rule::Farm(&[]),
    })
}

/// Middleware that admits a request, with its [`Caller`] attached, or answers it with a refusal. A
/// call that is under way ends when its token is revoked or expires.
pub(crate) async fn guard(
    State(farm): State<Arc<Services>>,
    request: Request,
    next: Next,
) -> Response {
    let (mut head, body) = request.into_parts();
    let is_grpc = is_grpc(&head.headers);
    let (grant, caller) = match admit(&farm, &head).await {
        Ok(Some(admitted)) => admitted,
        Ok(None) => return next.run(Request::from_parts(head, body)).await,
        Err(error) => return refusal(is_grpc, error),
    };
    head.extensions.insert(caller);
    let request = Request::from_parts(head, body);
    let mut revoked = grant.until_revoked().boxed();
    tokio::select! {
        biased;
        response = next.run(request) => response.map(|body| Revocable::wrap(body, revoked, is_grpc)),
        error = &mut revoked => refusal(is_grpc, error),
    }
}

async fn admit(farm: &Services, head: &Parts) -> Result<Option<(Grant, Caller)>> {
    let (path, bearer) = (head.uri.path(), bearer(&head.headers));
    let (rule, session) = match grpc_method(path) {
        Some(method) => (grpc_rule(method), None),
        None => {
            if bearer.is_none() {
                browser::refuse_other_sites(head)?;
            }
            (web_rule(&head.method, path), browser::session(head))
        }
    };
    let (Rule::Project(roles) | Rule::Farm(roles)) = rule else {
        return Ok(None);
    };
    if bearer.is_some_and(is_session) {
        return Err(NOT_VALID);
    }
    let secret = bearer.or(session).ok_or(Error::Unauthenticated(
        "a token is needed; set KILN_TOKEN, run `kiln login`, or send `authorization: Bearer TOKEN`",
    ))?;
    let grant = farm.tokens.admit(secret).await?;
    let (principal, named) = (grant.principal.clone(), named_project(head)?);
    let denial = |place: &str| {
        let (has, needs) = (&principal.roles, rule.describe());
        Error::Denied(format!(
            "a {has} token may not do this{place}; use one with the role {needs}"
        ))
    };
    let mut scope = principal.scope(roles);
    if scope.is_empty() || matches!(rule, Rule::Farm(_)) && scope != Scope::Farm {
        return Err(denial(""));
    }
    if let Some(project) = &named {
        if !scope.has(project) {
            return Err(denial(&format!(" in the project {project}")));
        }
        if matches!(rule, Rule::Farm(_)) {
            let problem = "cannot be named for this, since it concerns the whole farm; leave it out, or give --project ''";
            return Err(Invalid::new("a project", problem).into());
        }
        farm.projects.require(project).await?;
        scope = Scope::only(project);
    }
    let caller = Caller {
        principal,
        named,
        scope,
    };
    Ok(Some((grant, caller)))
}

/// By its header, or by the parameter `project` of its URL.
fn named_project(head: &Parts) -> Result<Option<ProjectName>, Invalid> {
    let query = Query::parse(head.uri.query().unwrap_or_default().as_bytes());
    let headers = head.headers.get_all(ProjectName::HEADER).iter();
    let headers = headers.map(|value| String::from_utf8_lossy(value.as_bytes()).parse());
    let mut names = headers.chain(query.all("project").map(str::parse));
    let first = names.next().transpose()?;
    match names.all(|other| other.ok() == first) {
        true => Ok(first),
        false => Err(Invalid::new("project", "is named twice; name only one")),
    }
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

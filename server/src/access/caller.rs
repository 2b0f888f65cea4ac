//! Who makes a call, and which projects it reaches.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::Extensions;
use axum::http::request::Parts;
use axum::response::Response;
use kiln_proto::v1::{Role, Token};
use kiln_proto::{Invalid, ProjectName, Roles, TokenId};

use super::refusal;
use crate::{Error, Result};

/// The roles, besides admin, that read a project's jobs.
pub(crate) const READERS: &[Role] = &[Role::Viewer, Role::Submitter];

/// A set of projects.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    Farm,
    Projects(Vec<ProjectName>),
}

impl Scope {
    pub(crate) fn only(project: &ProjectName) -> Self {
        Self::Projects(vec![project.clone()])
    }

    pub(crate) fn has(&self, project: &ProjectName) -> bool {
        match self {
            Self::Farm => true,
            Self::Projects(names) => names.contains(project),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        matches!(self, Self::Projects(names) if names.is_empty())
    }

    /// For a statement, in which NULL is the whole farm.
    pub(crate) fn names(&self) -> Option<Vec<&str>> {
        match self {
            Self::Farm => None,
            Self::Projects(names) => Some(names.iter().map(ProjectName::as_str).collect()),
        }
    }

    /// For a call that works in a single project.
    pub(crate) fn project(&self) -> Result<ProjectName, Invalid> {
        match self {
            Self::Farm => Ok(ProjectName::default()),
            Self::Projects(names) if names.len() == 1 => Ok(names[0].clone()),
            Self::Projects(_) => {
                let names = self.names().unwrap_or_default().join(", ");
                let problem = format!("is missing; choose one of {names} with --project");
                Err(Invalid::new("project", problem))
            }
        }
    }
}

/// A valid token, as it is stored.
#[derive(Debug)]
pub(crate) struct Principal {
    pub id: TokenId,
    pub token: Token,
    pub roles: Roles,
}

impl Principal {
    /// The projects in which it is an admin, or has one of `roles`.
    pub(crate) fn scope(&self, roles: &[Role]) -> Scope {
        let suits = |role: &Role| *role == Role::Admin || roles.contains(role);
        if self.roles.farm.as_ref().is_some_and(suits) {
            return Scope::Farm;
        }
        let projects = self.roles.projects.iter().filter(|(_, role)| suits(role));
        Scope::Projects(projects.map(|(name, _)| name.clone()).collect())
    }

    pub(crate) fn is_farm_admin(&self) -> bool {
        self.roles.farm == Some(Role::Admin)
    }

    /// Whether it is someone's sign-in through the identity provider.
    pub(crate) fn is_person(&self) -> bool {
        !self.token.subject.is_empty()
    }
}

/// Whoever access control admitted to make a call.
#[derive(Clone, Debug)]
pub struct Caller {
    pub(crate) principal: Arc<Principal>,
    /// The project that the call names, if any.
    pub(crate) named: Option<ProjectName>,
    /// Where this call may do what it is for: in the named project, or else wherever its roles allow.
    pub(crate) scope: Scope,
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = Response;

    async fn from_request_parts(head: &mut Parts, _: &S) -> Result<Self, Response> {
        Self::attached(&head.extensions).map_err(|error| refusal(false, error))
    }
}

impl Caller {
    /// Whoever has the database's URL, and so needs no token.
    pub fn with_database_access(named: Option<ProjectName>) -> Self {
        let roles = Roles {
            farm: Some(Role::Admin),
            ..Roles::default()
        };
        Self {
            principal: Arc::new(Principal {
                id: TokenId(uuid::Uuid::nil()),
                token: Token::default(),
                roles,
            }),
            scope: named.as_ref().map_or(Scope::Farm, Scope::only),
            named,
        }
    }

    pub(crate) fn of<T>(request: &tonic::Request<T>) -> Result<Self> {
        Self::attached(request.extensions())
    }

    pub(crate) fn attached(extensions: &Extensions) -> Result<Self> {
        let caller = extensions.get().cloned();
        caller.ok_or_else(|| Error::Internal("the request bypassed access control".into()))
    }

    pub(crate) fn token(&self) -> TokenId {
        self.principal.id
    }

    /// Where the caller may submit, cancel and retry.
    pub(crate) fn submits_in(&self) -> Scope {
        self.principal.scope(&[Role::Submitter])
    }

    /// For reading what is kept by project, such as benchmarks: where the caller's own jobs go.
    pub(crate) fn home_project(&self) -> Result<ProjectName, Invalid> {
        let submits_in = self.submits_in();
        match self.named.is_some() || submits_in.is_empty() {
            true => self.scope.project(),
            false => submits_in.project(),
        }
    }

    /// The projects whose blobs this call may download. A worker fetches whatever a job's input
    /// names, so it reaches one project at a time.
    pub(crate) fn blob_scope(&self) -> Result<Scope> {
        let readable = self.principal.scope(READERS);
        Ok(match self.named.is_some() || readable.is_empty() {
            true => Scope::only(&self.scope.project()?),
            false => readable,
        })
    }
}

//! An error on its way to an HTTP caller, and its form as `application/problem+json` (RFC 9457).

use axum::Extension;
use axum::body::{Body, to_bytes};
use axum::http::response::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use kiln_proto::Invalid;
use serde_json::json;
use tonic::{Code, Status};

use crate::Error;

#[derive(Clone)]
pub(crate) struct Problem {
    pub status: StatusCode,
    pub detail: String,
}

impl Problem {
    pub(crate) fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        let detail = detail.into();
        Self { status, detail }
    }

    /// The problem that a handler returned, or else the one in the text of the router's own error.
    pub(crate) async fn from_response(head: &Parts, body: Body) -> Self {
        if let Some(problem) = head.extensions.get::<Self>() {
            return problem.clone();
        }
        let text = to_bytes(body, 4 << 10).await.unwrap_or_default();
        match head.status {
            StatusCode::METHOD_NOT_ALLOWED => Self::new(head.status, "see the `allow` header"),
            status => Self::new(status, String::from_utf8_lossy(&text)),
        }
    }

    pub(crate) fn title(&self) -> &'static str {
        self.status.canonical_reason().unwrap_or("Error")
    }

    pub(crate) fn to_json(&self) -> String {
        let status = self.status.as_u16();
        json!({ "type": "about:blank", "title": self.title(), "status": status, "detail": self.detail })
            .to_string()
    }

    pub(crate) fn into_json(self) -> Response {
        let content_type = [(header::CONTENT_TYPE, "application/problem+json")];
        (self.status, content_type, self.to_json()).into_response()
    }
}

/// The middleware in `responses` gives it a body.
impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status, Extension(self)).into_response()
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let own = match error {
            Error::Transfer(_) => Some(StatusCode::BAD_REQUEST),
            Error::OverLimit(_) => Some(StatusCode::TOO_MANY_REQUESTS),
            _ => None,
        };
        let status = Status::from(error);
        let code = match status.code() {
            Code::InvalidArgument | Code::OutOfRange => StatusCode::BAD_REQUEST,
            Code::Unauthenticated => StatusCode::UNAUTHORIZED,
            Code::PermissionDenied => StatusCode::FORBIDDEN,
            Code::NotFound | Code::DataLoss => StatusCode::NOT_FOUND,
            Code::AlreadyExists | Code::FailedPrecondition => StatusCode::CONFLICT,
            Code::ResourceExhausted => StatusCode::INSUFFICIENT_STORAGE,
            Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(own.unwrap_or(code), status.message())
    }
}

impl From<Invalid> for Problem {
    fn from(error: Invalid) -> Self {
        Error::from(error).into()
    }
}

//! The page for an error. For a missing token, that is the sign-in form.

use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use maud::html;

use super::layout::document;
use super::{format, session};
use crate::services::Services;
use crate::web::Problem;

/// `wanted` is the page to come back to after signing in.
pub(crate) fn error_page(farm: &Services, problem: &Problem, wanted: Option<&Uri>) -> Response {
    if problem.status == StatusCode::UNAUTHORIZED {
        let next = wanted
            .and_then(Uri::path_and_query)
            .map(|wanted| wanted.as_str());
        return (
            problem.status,
            session::form(farm, next.unwrap_or("/"), None),
        )
            .into_response();
    }
    let content = html! {
        h1 { (problem.title()) }
        p.alert { (format::sentence(&problem.detail)) }
        p { a href="/" { "Overview" } " · " a href="/jobs" { "Jobs" } " · " a href="/sign-in" { "Sign in again" } }
    };
    (problem.status, document(problem.title(), html! {}, content)).into_response()
}

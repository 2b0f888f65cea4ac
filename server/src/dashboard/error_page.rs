//! The page for an error. For a missing token, that is the sign-in form.

use axum::http::request::Parts;
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use maud::html;

use super::layout::document;
use super::{format, session};
use crate::access::browser;
use crate::services::Services;
use crate::web::Problem;

/// What a form that was sent to each address would have done.
const UNDONE: [(&str, &str); 6] = [
    ("/jobs?to=cancel", "no job was cancelled"),
    ("/jobs?to=retry", "no job was retried"),
    ("/queues?to=pause", "the queue was not paused"),
    ("/queues?to=resume", "the queue was not resumed"),
    ("/workers?to=drain", "the worker was not drained"),
    ("/workers?to=resume", "the worker was not resumed"),
];

pub(crate) fn error_page(farm: &Services, problem: &Problem, request: &Parts) -> Response {
    if problem.status == StatusCode::UNAUTHORIZED {
        let (next, notice) = after_sign_in(request);
        return (
            problem.status,
            session::form(farm, &next, notice.as_deref()),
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

/// The page to come back to, and what to say until then.
fn after_sign_in(request: &Parts) -> (String, Option<String>) {
    let page = |uri: &Uri| {
        uri.path_and_query()
            .map_or("/", |it| it.as_str())
            .to_owned()
    };
    let asked = page(&request.uri);
    if request.method.is_safe() {
        return (
            asked,
            browser::session(request).map(|_| "Your sign-in has ended.".into()),
        );
    }
    let undone = UNDONE.iter().find(|(address, _)| *address == asked);
    let notice = format!(
        "Your sign-in had ended, so {}. Sign in, and do it again.",
        undone.map_or("nothing was done", |(_, what)| what)
    );
    let from = (request.headers.get(header::REFERER)).and_then(|it| it.to_str().ok()?.parse().ok());
    (page(&from.unwrap_or_default()), Some(notice))
}

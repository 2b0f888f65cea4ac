//! What is around every page.

use axum::Extension;
use axum::response::{Html, IntoResponse, Response};
use kiln_proto::v1::Role;
use maud::{DOCTYPE, Markup, html};

use crate::Caller;

pub(crate) type SignedIn = Extension<Caller>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Section {
    Overview,
    Jobs,
    Workers,
    Benchmarks,
    New,
}

const SECTIONS: [(Section, &str, &str); 5] = [
    (Section::Overview, "/", "Overview"),
    (Section::Jobs, "/jobs", "Jobs"),
    (Section::Workers, "/workers", "Workers"),
    (Section::Benchmarks, "/benchmarks", "Benchmarks"),
    (Section::New, "/new", "New pipeline"),
];

pub(crate) fn may_submit(caller: Caller) -> bool {
    matches!(caller.role, Role::Submitter | Role::Admin)
}

pub(crate) fn page(caller: Caller, section: Section, title: &str, content: Markup) -> Response {
    let shown = SECTIONS
        .iter()
        .filter(|(one, _, _)| *one != Section::New || may_submit(caller));
    let bar = html! {
        nav aria-label="Sections" { @for (one, link, name) in shown {
            a href=(link) aria-current=[(*one == section).then_some("page")] { (name) }
        } }
        form method="post" action="/sign-out" { span.note { (caller.role) } button.plain { "Sign out" } }
    };
    document(title, bar, content).into_response()
}

pub(crate) fn document(title: &str, bar: Markup, content: Markup) -> Html<String> {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " - Kiln" }
                link rel="icon" href="/assets/icon.svg";
                link rel="stylesheet" href="/assets/shared.css";
                link rel="stylesheet" href="/assets/dashboard.css";
                script type="module" src="/assets/live.js" blocking="render" {}
            }
            body {
                a.skip href="#content" { "Skip to the content" }
                header { a.brand href="/" { img src="/assets/icon.svg" alt=""; "Kiln" } (bar) }
                p.alert #offline role="status" hidden { "The coordinator does not answer, so this page may be out of date. Trying again." }
                main #content { (content) }
            }
        }
    };
    Html(page.into_string())
}

/// For a list with nothing in it.
pub(crate) fn empty(headline: &str, advice: Markup) -> Markup {
    html! { div.empty { b { (headline) } p { (advice) } } }
}

//! What is around every page.

use std::ops::Deref;
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::response::{Html, IntoResponse, Response};
use kiln_proto::ProjectName;
use kiln_proto::v1::Token;
use maud::{DOCTYPE, Markup, html};

use super::benchmarks;
use crate::Caller;
use crate::access::{READERS, Scope};
use crate::services::Services;
use crate::web::{Problem, Query};

/// Whoever looks at a page.
pub(crate) struct SignedIn {
    caller: Caller,
    /// All that they may read.
    pub projects: Vec<ProjectName>,
}

impl FromRequestParts<Arc<Services>> for SignedIn {
    type Rejection = Problem;

    async fn from_request_parts(head: &mut Parts, farm: &Arc<Services>) -> Result<Self, Problem> {
        let caller = Caller::attached(&head.extensions)?;
        let projects = farm
            .projects
            .names(&caller.principal.scope(READERS))
            .await?;
        Ok(Self { caller, projects })
    }
}

impl Deref for SignedIn {
    type Target = Caller;

    fn deref(&self) -> &Caller {
        &self.caller
    }
}

impl SignedIn {
    /// Whether `scope` has any project that the page is about.
    fn concerns(&self, scope: &Scope) -> bool {
        (self.named.as_ref()).map_or(!scope.is_empty(), |project| scope.has(project))
    }

    pub(crate) fn may_submit(&self) -> bool {
        self.concerns(&self.submits_in())
    }

    /// Otherwise the pages say nothing of projects.
    pub(crate) fn has_projects(&self) -> bool {
        !self.projects.iter().all(ProjectName::is_default)
    }

    /// How a link names this project: not at all, where the pages say nothing of projects.
    pub(crate) fn in_links<'a>(&self, project: &'a str) -> &'a str {
        if self.has_projects() { project } else { "" }
    }

    /// What a link starts with, to stay in the page's project.
    pub(crate) fn query(&self) -> Query {
        Query::default().with(
            "project",
            self.named.as_ref().map_or("", ProjectName::as_str),
        )
    }

    /// The same for a form.
    pub(crate) fn project_field(&self) -> Markup {
        html! { @if let Some(project) = &self.named { input type="hidden" name="project" value=(project); } }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Section {
    Overview,
    Jobs,
    Workers,
    Benchmarks,
    Audit,
    New,
    None,
}

const SECTIONS: [(Section, &str, &str); 6] = [
    (Section::Overview, "/", "Overview"),
    (Section::Jobs, "/jobs", "Jobs"),
    (Section::Workers, "/workers", "Workers"),
    (Section::Benchmarks, "/benchmarks", "Benchmarks"),
    (Section::Audit, "/audit", "Audit log"),
    (Section::New, "/new", "New pipeline"),
];

pub(crate) fn page(visitor: &SignedIn, section: Section, title: &str, content: Markup) -> Response {
    let (who, query) = (&visitor.principal, visitor.query());
    let shown = SECTIONS.iter().filter(|(one, _, _)| match one {
        Section::New => visitor.may_submit(),
        Section::Audit if who.token.name == Token::EMBEDDED => false,
        Section::Audit => visitor.concerns(&who.scope(&[])),
        _ => true,
    });
    let here = SECTIONS.iter().find(|(one, _, _)| *one == section);
    let here = here.map_or("/", |(_, link, _)| link);
    let bar = html! {
        nav aria-label="Sections" { @for (one, link, name) in shown {
            a href={ (link) (query) } aria-current=[(*one == section).then_some("page")] { (name) }
        } }
        @if visitor.has_projects() { (project_menu(visitor, section, here)) }
        form method="post" action="/sign-out" {
            span.note #who title=(who.roles) { @if who.is_person() { (who.token.name) } @else { (who.roles) } }
            button.plain { "Sign out" }
        }
    };
    document(title, bar, content).into_response()
}

fn project_menu(visitor: &SignedIn, section: Section, page: &str) -> Markup {
    let always_one = section == Section::Benchmarks;
    let shown = match always_one {
        true => Some(benchmarks::project_shown(visitor)),
        false => visitor.named.clone(),
    };
    html! { @if let [only] = visitor.projects.as_slice() { span.chip #project { (only) } } @else {
        details #project {
            summary { (shown.as_ref().map_or("All projects", ProjectName::as_str)) }
            ul {
                @if !always_one { li { a href=(page) { "All projects" } } }
                @for name in &visitor.projects { li { a href={ (page) "?project=" (name) } { (name) } } }
            }
        }
    } }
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
                p.alert.caution #stale role="status" hidden {}
                main #content { (content) }
            }
        }
    };
    Html(page.into_string())
}

/// For a list that runs from the newest to the oldest.
pub(crate) fn page_links(path: &str, query: &Query, next_page_token: &str) -> Markup {
    let link = |token| format!("{path}{}", query.with("page_token", token));
    html! {
        @if !query.text("page_token").is_empty() { a href=(link("")) { "Newest" } }
        @if !next_page_token.is_empty() { a rel="next" data-focus="older" href=(link(next_page_token)) { "Older" } }
    }
}

/// For a list with nothing in it.
pub(crate) fn empty(headline: &str, advice: Markup) -> Markup {
    html! { div.empty { b { (headline) } p { (advice) } } }
}

//! The audit log.

use std::collections::HashSet;

use axum::extract::State;
use kiln_proto::v1::{AuditAction, AuditEvent};
use maud::{Markup, html};

use super::format;
use super::layout::{self, Section, SignedIn};
use crate::audit;
use crate::web::{Farm, HttpResult, Query};

pub(crate) async fn page(State(farm): Farm, caller: SignedIn, query: Query) -> HttpResult {
    let filter = query.audit_filter()?;
    let found = audit::read(&farm.database.pool, &caller.scope, &filter).await?;
    let targets = found.events.iter().map(|event| &event.target);
    let kept = farm.queue.existing(&caller.scope, targets).await?;
    let actions = (1..).map_while(|number| AuditAction::try_from(number).ok());
    let content = html! {
        h1 { "Audit log" }
        form.filters role="search" action="/audit" {
            (caller.project_field())
            label.grow { "Who" input name="actor" value=(filter.actor) placeholder="A person, or a token's name"; }
            label { "Action" select name="action" {
                option value="" { "any" }
                @for action in actions { option value=(action) selected[action == filter.action()] { (words(action)) } }
            } }
            button { "Filter" }
        }
        div #events data-live {
            @if found.events.is_empty() {
                (layout::empty("No event matches", html! { "Cancels, drains, pauses and changes to tokens are listed here." }))
            } @else { div.wide { table {
                tr { th.text { "When" } th.text { "Who" } th.text { "Action" } th.text { "On" } th.text.extra { "Detail" } }
                @for event in &found.events { (row(event, &kept, &caller.query())) }
            } } }
            nav.pages aria-label="Pages" { (layout::page_links("/audit", &query, &found.next_page_token)) }
        }
    };
    Ok(layout::page(&caller, Section::Audit, "Audit log", content))
}

fn words(action: AuditAction) -> String {
    action.to_string().replace('_', " ")
}

fn row(event: &AuditEvent, kept: &HashSet<String>, project: &Query) -> Markup {
    html! { tr {
        td.text { (format::moment(event.time)) } td.text title=(event.actor_token_id) { (event.actor) }
        td.text { (words(event.action())) }
        td.text.name {
            @if event.action() == AuditAction::CancelJob { (format::job_link(&event.target, kept, project, &event.target)) } @else { (event.target) }
            @for project in &event.projects { " " span.chip { (project) } }
        }
        td.text.extra { (event.detail) }
    } }
}

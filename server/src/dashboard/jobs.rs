//! The list of jobs, whose filters are its URL.

use axum::extract::State;
use kiln_proto::kinds::KindInfo;
use kiln_proto::v1::{Job, JobState};
use kiln_report::figures::count;
use kiln_report::{plain, with_code};
use maud::{Markup, html};

use super::format;
use super::job_actions::{Action, NOTICES};
use super::layout::{self, Section, SignedIn};
use crate::queue::Listing;
use crate::web::{Farm, HttpResult, Query};

/// Queued jobs are among the waiting.
const TABS: [JobState; 5] = [
    JobState::Waiting,
    JobState::Running,
    JobState::Succeeded,
    JobState::Failed,
    JobState::Cancelled,
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Table {
    /// With a box to tick for each job.
    Selectable,
    Children,
    /// With the time of each job's end.
    Failures,
}

pub(crate) async fn page(State(farm): Farm, caller: SignedIn, asked: Query) -> HttpResult {
    let query = NOTICES
        .iter()
        .fold(asked.clone(), |query, (name, _)| query.with(name, ""));
    let mut found = farm
        .queue
        .list_as(Listing::AsCounted, &caller, query.job_filter()?)
        .await?;
    farm.queue.add_waiting_reasons(&mut found.jobs).await?;
    let first_page = query.with("page_token", "");
    let filtered = first_page.names().any(|name| name != "project");
    let content = html! {
        div.title {
            h1 { @match query.text("parent") {
                "" => "Jobs",
                parent => { "Children of " a href={ "/jobs/" (parent) (caller.query()) } { "a job" } }
            } }
            a href={ "/jobs.csv" (first_page) } { "Export as CSV" }
        }
        (filters(&first_page))
        @for (name, what) in NOTICES {
            @if let Some(count @ 1..) = asked.parsed::<u32>(name)? { p.alert.main role="status" tabindex="-1" data-focus="jobs" { (what) ": " (count) "." } }
        }
        form #jobs data-live method="post" action="/jobs" {
            @if found.jobs.is_empty() && filtered {
                (layout::empty("No job matches", html! { a href={ "/jobs" (caller.query()) } { "Clear the filters" } }))
            } @else if found.jobs.is_empty() {
                (layout::empty("No jobs yet", html! { "Run " code { "kiln demo" } ", or " a href={ "/new" (caller.query()) } { "start a pipeline" } " here." }))
            } @else {
                input type="hidden" name="back" value=(query);
                div.actions {
                    @if caller.may_submit() {
                        (Action::Cancel.button("Cancel selected"))
                        (Action::Retry.button("Retry selected"))
                    }
                    button #compare formmethod="get" formaction="/compare" { "Compare selected" }
                }
                (table(&found.jobs, Table::Selectable, &caller.query()))
            }
            nav.pages aria-label="Pages" { (layout::page_links("/jobs", &query, &found.next_page_token)) }
        }
    };
    Ok(layout::page(&caller, Section::Jobs, "Jobs", content))
}

fn filters(query: &Query) -> Markup {
    let kind = query.text("kind").trim();
    let kinds = KindInfo::ALL.iter().map(|kind| kind.name);
    let kinds = kinds.chain((!kind.is_empty() && KindInfo::named(kind).is_none()).then_some(kind));
    let labels: Vec<_> = query.all("label").collect();
    html! {
        nav.tabs #states aria-label="State" {
            @for state in [""].into_iter().chain(TABS.map(JobState::name)) {
                a href={ "/jobs" (query.with("state", state)) } data-focus={ "state " (state) } aria-current=[(state == query.text("state")).then_some("true")] {
                    @if state.is_empty() { "all" } @else { (state) }
                }
            }
        }
        form.filters #filters role="search" action="/jobs" {
            @for kept in ["project", "state", "parent"] { @for value in query.all(kept) { input type="hidden" name=(kept) value=(value); } }
            label.grow { "Search" input type="search" name="search" value=(query.text("search")) placeholder="Name, id, kind, label or failure"; }
            label { "Kind" select name="kind" { option value="" { "any" } @for one in kinds { option selected[one == kind] { (one) } } } }
            label { "Queue" input name="queue" value=(query.text("queue")); }
            @for label in labels.iter().chain(labels.is_empty().then_some(&"")) {
                label { "Label" input name="label" value=(label) placeholder="key=value" pattern=".+=.*"; }
            }
            button { "Filter" }
        }
    }
}

/// With autocomplete, a browser would restore ticks by their place in the list, where other jobs may be
/// by then.
pub(crate) fn table(jobs: &[Job], form: Table, project: &Query) -> Markup {
    html! { div.wide { table.jobs {
        tr {
            @if form == Table::Selectable { td.pick { input #all type="checkbox" autocomplete="off" aria-label="Select all"; } }
            th.text { "Job" } th.text { "State" } th.text.extra { "Kind" } th.text.extra { "Queue" } th.extra { @if form == Table::Failures { "Failed" } @else { "Submitted" } } th { "Took" }
        }
        @for job in jobs { (row(job, form, project)) }
    } } }
}

fn row(job: &Job, form: Table, project: &Query) -> Markup {
    let (name, request) = (format::name(job), job.request.clone().unwrap_or_default());
    html! { tr {
        @if form == Table::Selectable { td.pick { input type="checkbox" autocomplete="off" name="job" value=(job.id) aria-label={ "Select " (name) }; } }
        td.text.name {
            a href={ "/jobs/" (job.id) (project) } { (name) } " " (format::chips(&request.labels))
            @if form != Table::Children && !job.parent_id.is_empty() { span.note { "a child of " a href={ "/jobs/" (job.parent_id) (project) } { (format::short_id(&job.parent_id)) } } " " }
            @if let Some(project) = job.notable_project() { span.note { "in " (project) } }
            @if let Some(failure) = &job.failure { small.why { (format!("{:.300}", plain(&failure.message))) } }
            @if !job.waiting_reason.is_empty() { small.why { (with_code(&job.waiting_reason)) } }
            @if let Some(reason) = format::refusal(job) { small.why { (format!("{reason:.300}")) } }
        }
        td.text.state {
            (format::state(job))
            @if let Some((_, bar)) = format::progress(job).filter(|_| !job.state().has_ended()) { (bar) }
            @if let Some(all) = job.children { small.why { (count(all.succeeded)) " of " (count(all.total)) " children succeeded" } }
        }
        td.text.extra { (job.kind) } td.text.extra { (request.queue) }
        td.extra { (format::moment(if form == Table::Failures { job.ended_at } else { job.created_at })) @if let Some(name) = job.notable_submitter() { small.why { (name) } } } td { (format::took(job)) }
    } }
}

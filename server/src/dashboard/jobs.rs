//! The list of jobs, whose filters are its URL, and cancelling or retrying several at once.

use axum::body::Bytes;
use axum::extract::State;
use axum::response::Redirect;
use kiln_proto::trace::Span;
use kiln_proto::v1::{Job, JobState};
use kiln_proto::{Invalid, JobId};
use maud::{Markup, html};

use super::format;
use super::layout::{self, Section, SignedIn};
use crate::web::{Farm, HttpResult, Query};
use crate::{Caller, Error};

const MAX_SELECTED: usize = 1000;
/// What an action tells the next page, by counts alone, so that no link can put text on it.
const NOTICES: [(&str, &str); 4] = [
    ("cancelled", "Cancelled"),
    ("retried", "Submitted again"),
    ("skipped", "In no state for that, and left alone"),
    (
        "denied",
        "In a project that you may only read, and left alone",
    ),
];

pub(crate) async fn page(State(farm): Farm, caller: SignedIn, asked: Query) -> HttpResult {
    let query = NOTICES
        .iter()
        .fold(asked.clone(), |query, (name, _)| query.with(name, ""));
    let found = farm.queue.list(&caller, query.job_filter()?).await?;
    let first_page = query.with("page_token", "");
    let filtered = first_page.names().any(|name| name != "project");
    let content = html! {
        div.title {
            h1 { @match query.text("parent") {
                "" => "Jobs",
                parent => { "Children of " a href={ "/jobs/" (parent) } { "a job" } }
            } }
            a href={ "/jobs.csv" (first_page) } { "Export as CSV" }
        }
        (filters(&first_page))
        @for (name, what) in NOTICES {
            @if let Some(count @ 1..) = asked.parsed::<u32>(name)? { p.alert.main role="status" { (what) ": " (count) "." } }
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
                        button name="action" value="cancel" { "Cancel selected" }
                        button name="action" value="retry" { "Retry selected" }
                    }
                    button #compare formmethod="get" formaction="/compare" { "Compare selected" }
                }
                (table(&found.jobs, true))
            }
            nav.pages aria-label="Pages" {
                @if !query.text("page_token").is_empty() { a href={ "/jobs" (first_page) } { "Newest" } }
                @if !found.next_page_token.is_empty() { a rel="next" href={ "/jobs" (query.with("page_token", &found.next_page_token)) } { "Older" } }
            }
        }
    };
    Ok(layout::page(&caller, Section::Jobs, "Jobs", content))
}

fn filters(query: &Query) -> Markup {
    let states = (1..).map_while(|number| JobState::try_from(number).ok());
    let labels: Vec<_> = query.all("label").collect();
    html! {
        nav.tabs aria-label="State" {
            @for state in [""].into_iter().chain(states.map(JobState::name)) {
                a href={ "/jobs" (query.with("state", state)) } aria-current=[(state == query.text("state")).then_some("true")] {
                    @if state.is_empty() { "all" } @else { (state) }
                }
            }
        }
        form.filters role="search" action="/jobs" {
            @for kept in ["project", "state", "parent"] { @for value in query.all(kept) { input type="hidden" name=(kept) value=(value); } }
            label.grow { "Search" input type="search" name="search" value=(query.text("search")) placeholder="Name, label value or id"; }
            label { "Kind" input name="kind" value=(query.text("kind")); }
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
pub(crate) fn table(jobs: &[Job], selectable: bool) -> Markup {
    html! { div.wide { table.jobs {
        tr {
            @if selectable { td.pick { input #all type="checkbox" autocomplete="off" aria-label="Select all"; } }
            th.text { "Job" } th.text { "State" } th.text.extra { "Kind" } th.text.extra { "Queue" } th.extra { "Submitted" } th { "Took" }
        }
        @for job in jobs { (row(job, selectable)) }
    } } }
}

fn row(job: &Job, selectable: bool) -> Markup {
    let (name, request) = (format::name(job), job.request.clone().unwrap_or_default());
    html! { tr {
        @if selectable { td.pick { input type="checkbox" autocomplete="off" name="job" value=(job.id) aria-label={ "Select " (name) }; } }
        td.text.name {
            a href={ "/jobs/" (job.id) } { (name) } " " (format::chips(&request.labels))
            @if let Some(project) = job.notable_project() { span.note { "in " (project) } }
            @if let Some(failure) = &job.failure { small.why { (format!("{:.300}", failure.message)) } }
            @if let Some(reason) = format::refusal(job) { small.why { (format!("{reason:.300}")) } }
        }
        td.text.state {
            (format::state(job))
            @if let Some((_, bar)) = format::progress(job).filter(|_| !job.state().has_ended()) { (bar) }
        }
        td.text.extra { (job.kind) } td.text.extra { (request.queue) }
        td.extra { (format::moment(job.created_at)) @if let Some(name) = job.notable_submitter() { small.why { (name) } } } td { (format::took(job)) }
    } }
}

/// From a list it returns there. From a job's own page it leads to that job, or to its retry.
pub(crate) async fn act(State(farm): Farm, caller: Caller, body: Bytes) -> HttpResult<Redirect> {
    let fields = Query::parse(&body);
    let ids: Vec<JobId> = fields
        .all("job")
        .map(str::parse)
        .collect::<Result<_, _>>()?;
    if ids.len() > MAX_SELECTED {
        return Err(Invalid::new("the selection", "has over 1,000 jobs").into());
    }
    let retry = match fields.text("action") {
        "retry" => true,
        "cancel" => false,
        _ => return Err(Invalid::new("action", "must be cancel or retry").into()),
    };
    let (mut done, mut denied) = (Vec::new(), 0);
    for &id in &ids {
        let state = match farm.queue.get(&caller, id).await {
            Err(Error::NotFound(_)) => continue,
            Err(Error::Denied(_)) => {
                denied += 1;
                continue;
            }
            job => job?.state(),
        };
        if retry && matches!(state, JobState::Failed | JobState::Cancelled) {
            done.push(
                farm.queue
                    .resubmit(&caller, id, &Span::default())
                    .await?
                    .job_id,
            );
        } else if !retry && !state.has_ended() {
            done.push(farm.queue.cancel(&caller, id).await?.id);
        }
    }
    if let ([id], "job") = (ids.as_slice(), fields.text("from")) {
        let id = done.pop().unwrap_or_else(|| id.to_string());
        return Ok(Redirect::to(&format!("/jobs/{id}")));
    }
    let back = Query::parse(fields.text("back").trim_start_matches('?').as_bytes())
        .with(if retry { "retried" } else { "cancelled" }, done.len())
        .with("skipped", ids.len() - done.len() - denied)
        .with("denied", denied);
    Ok(Redirect::to(&format!("/jobs{back}")))
}

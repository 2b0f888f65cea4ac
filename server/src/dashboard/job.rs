//! One job: how it stands and why, where its time went, and what it made.

use std::collections::HashSet;

use axum::extract::{Path, State};
use bytesize::ByteSize;
use kiln_proto::time;
use kiln_proto::v1::{AttemptOutcome, Job, JobResult, JobState, ListJobsRequest, ListJobsResponse};
use kiln_report::figures::seconds;
use kiln_report::{Tone, card, meter, plain};
use maud::{Markup, html};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::format::{self, seconds_between};
use super::job_actions::Action;
use super::jobs::Table;
use super::layout::{self, Section, SignedIn};
use super::{benchmarks, jobs, report, submit};
use crate::rest::json::to_json;
use crate::web::{Farm, HttpResult, Query, download};

const CHILDREN_SHOWN: u32 = 10;
const FILES_SHOWN: usize = 200;
const SPEC_SHOWN: usize = 64 << 10;

pub(crate) async fn page(
    State(farm): Farm,
    caller: SignedIn,
    Path(id): Path<String>,
) -> HttpResult {
    let job = farm.queue.get(&caller, id.parse()?).await?;
    let children = ListJobsRequest {
        parent_id: job.id.clone(),
        page_size: CHILDREN_SHOWN,
        ..ListJobsRequest::default()
    };
    let mut children = match job.children {
        Some(_) => farm.queue.list(&caller, children).await?,
        None => ListJobsResponse::default(),
    };
    farm.queue.add_waiting_reasons(&mut children.jobs).await?;
    let kept = farm
        .queue
        .existing(&caller.scope, [&job.retry_of].into_iter())
        .await?;
    let spec = job
        .request
        .as_ref()
        .and_then(|request| request.spec.as_ref());
    let spec = format!("{:#}", spec.map(to_json).transpose()?.unwrap_or_default());
    let project = caller.query();
    let of_children = project.with("parent", &job.id);
    let content = html! {
        div #status data-live data-job=(job.id) data-settled[job.state().has_ended()] {
            (heading(&job, caller.submits_in().has(&job.project.parse()?), &kept, &project))
            (alerts(&job))
            (facts(&job))
        }
        section #report data-live { @if download::file_of(&job, report::FILE).is_ok() { (report::frame(&job)) } }
        section #result data-live { @if let Some(result) = &job.result { (outcome(&job, result, caller.in_links(&job.project))) } }
        section #children data-live { @if !children.jobs.is_empty() {
            div.title {
                h2 { "Children" }
                span { a href={ "/jobs" (of_children) } { "All" } " · " a href={ "/jobs" (of_children.with("state", "failed")) } { "Failed" } }
            }
            (jobs::table(&children.jobs, Table::Children, &project))
        } }
        section #attempts data-live { @if !job.attempts.is_empty() { h2 { "Attempts" } (attempts(&job)) } }
        div.title { h2 { "Log" } a href={ "/jobs/" (job.id) "/log.txt" } { "Download" } }
        pre #log tabindex="0" aria-label="Log" {}
        details.spec { summary { "Spec" } pre tabindex="0" {
            (spec[..spec.floor_char_boundary(SPEC_SHOWN)])
            @if spec.len() > SPEC_SHOWN { "\n" a href={ "/api/v1/jobs/" (job.id) } { "The rest" } }
        } }
        script type="module" src="/assets/job.js" {}
    };
    Ok(layout::page(
        &caller,
        Section::Jobs,
        &format::name(&job),
        content,
    ))
}

fn heading(job: &Job, may_act: bool, kept: &HashSet<String>, project: &Query) -> Markup {
    let action = match job.state() {
        _ if job.can_be_retried() => Some(Action::Retry.button("Retry")),
        state if state.has_ended() => None,
        _ => Some(Action::Cancel.button("Cancel")),
    };
    html! {
        div.title {
            h1 { (format::name(job)) }
            @if may_act && submit::can_edit(job) { a #edit href={ "/new?from=" (job.id) } { "Edit and resubmit" } }
            @if let Some(button) = action.filter(|_| may_act) {
                form method="post" action="/jobs" {
                    input type="hidden" name="job" value=(job.id);
                    input type="hidden" name="from" value="job";
                    input type="hidden" name="back" value=(project);
                    (button)
                }
            }
        }
        p.line {
            span #state { (format::state(job)) } span { (job.kind) } code { (job.id) }
            @if let Some(project) = job.notable_project() { a #job-project href={ "/jobs?project=" (project) } { "Project " (project) } }
            @if let Some(name) = job.notable_submitter() { span #submitter { "by " (name) } }
            @if !job.parent_id.is_empty() { a href={ "/jobs/" (job.parent_id) (project) } { "Parent" } }
            @if !job.retry_of.is_empty() { span #retry-of { "A retry of " (format::job_link(&job.retry_of, kept, project, format::short_id(&job.retry_of))) } }
            @if !job.retries.is_empty() { span #retries { "Retried as" @for id in &job.retries { " " a href={ "/jobs/" (id) (project) } { (format::short_id(id)) } } } }
            @if let Some(request) = &job.request { span { (format::chips(&request.labels)) } }
        }
    }
}

fn alerts(job: &Job) -> Markup {
    html! {
        @if !job.waiting_reason.is_empty() { p.alert.caution { (kiln_report::with_code(&format::sentence(&job.waiting_reason))) } }
        @if let Some(failure) = &job.failure {
            p.alert { b { (format::sentence(&failure.class().to_string().replace('_', " "))) } " " (kiln_report::with_code(&submit::advice(job, &plain(&failure.message)))) }
        }
        @if let Some(cause) = job.why_no_retry().filter(|_| matches!(job.state(), JobState::Failed | JobState::Cancelled)) {
            p.note #no-retry { "It cannot be retried here: " (cause) "." }
        }
        @if let Some(reason) = format::refusal(job) { p.alert.caution { b { "Refused." } " " (kiln_report::with_code(&reason)) } }
        @for warning in job.result.iter().flat_map(|result| &result.warnings) { p.alert.caution { "Warning: " (kiln_report::with_code(&plain(warning))) } }
        @if let Some((text, bar)) = format::progress(job) { div.progress { span.note { (text) } (bar) } }
    }
}

fn facts(job: &Job) -> Markup {
    let request = job.request.clone().unwrap_or_default();
    let exclusive = request.is_exclusive();
    let needs = request.requirements.unwrap_or_default();
    let ran = job
        .attempts
        .iter()
        .map(|at| seconds_between(at.started_at, at.ended_at));
    let first_start = job
        .attempts
        .first()
        .map_or(job.ended_at, |first| first.started_at);
    let limit = seconds(time::from_wire(request.timeout).as_secs_f64());
    html! { dl.small {
        (card("Submitted", format::moment(job.created_at), format!("queue {}, priority {}", request.queue, request.priority)))
        (card("Took", format::took(job), format!(
            "waited {}, ran {}", seconds(seconds_between(job.created_at, first_start)), seconds(ran.sum()))))
        (card("Needs", html! {
            @if exclusive { "A whole worker" } @else if needs.slots == 1 { "1 slot" } @else { (needs.slots) " slots" }
            @if needs.memory_bytes > 0 { ", " (ByteSize(needs.memory_bytes)) }
        }, html! { (format::chips(&needs.labels)) @for tool in &needs.tools { span.chip { (tool) } " " } "at most " (limit) " an attempt" }))
        @if !job.trace_id.is_empty() { (card("Trace", html! { code { (job.trace_id) } }, "")) }
    } }
}

fn attempts(job: &Job) -> Markup {
    let whole = seconds_between(job.created_at, job.ended_at).max(f64::MIN_POSITIVE);
    let queued_since = [job.created_at]
        .into_iter()
        .chain(job.attempts.iter().map(|at| at.ended_at));
    html! { div.wide { table {
        tr { th { "#" } th.text { "Outcome" } th.text { "Worker" } th.extra { "Waited" } th { "Ran" } th.text.extra { "In the job's time" } }
        @for (attempt, since) in job.attempts.iter().zip(queued_since) {
            @let (waited, ran) = (seconds_between(since, attempt.started_at), seconds_between(attempt.started_at, attempt.ended_at));
            @let tone = match attempt.outcome() {
                AttemptOutcome::Running | AttemptOutcome::FannedOut => Tone::Main,
                AttemptOutcome::Failed => Tone::Bad,
                AttemptOutcome::Succeeded | AttemptOutcome::Cached => Tone::Good,
                _ => Tone::Faint,
            };
            tr {
                td { (attempt.number) }
                td.text.name {
                    (format::badge(tone, attempt.outcome().to_string().replace('_', " ")))
                    @if let Some(failure) = &attempt.failure { small.why { (failure.class()) ": " (plain(&failure.message)) } }
                }
                td.text { (attempt.worker_name) } td.extra { (seconds(waited)) } td { (seconds(ran)) }
                td.extra.span { (meter("Waited, then ran", &[
                    (Tone::Clear, seconds_between(job.created_at, since) / whole), (Tone::Caution, waited / whole), (tone, ran / whole),
                ])) }
            }
        }
    } } }
}

fn outcome(job: &Job, result: &JobResult, project: &str) -> Markup {
    let mut summary = serde_json::from_str(&result.summary_json).unwrap_or_default();
    round(&mut summary);
    let summary = kiln_config_reader::flatten(&summary);
    let has_report = download::file_of(job, report::FILE).is_ok();
    html! {
        @if !result.measurements.is_empty() {
            h2 { "Measurements" }
            (benchmarks::cards(project, &result.measurements))
        }
        @if !result.files.is_empty() {
            div.title { h2 { "Files" } a #archive href={ "/jobs/" (job.id) "/files.zip" } { "Download all" } }
            ul.files { @for file in result.files.iter().take(FILES_SHOWN) { li {
                a href={ "/api/v1/jobs/" (job.id) "/files/" (utf8_percent_encode(&file.name, NON_ALPHANUMERIC)) } { (file.name) }
                span.note { (file.note()) }
            } } }
            p.note { code { "kiln get " (job.id) " --out DIR" } " fetches all " (result.files.len()) "." }
        }
        @if !summary.is_empty() { details.spec open[!has_report] {
            summary { "Summary" }
            table.pairs { @for (key, value) in summary { tr { th.text { (key.replace('_', " ")) } td.text { (format!("{value:.2000}")) } } } }
        } }
    }
}

/// Cuts the digits of measured numbers that nobody reads.
fn round(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(round),
        Value::Array(items) => items.iter_mut().for_each(round),
        Value::Number(number) if number.is_f64() && number.to_string().len() > 8 => {
            let short = number.as_f64().map(|number| format!("{number:.4e}"));
            *value = short.and_then(|text| text.parse::<f64>().ok()).into();
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn fractions_are_rounded_and_counts_and_text_are_not() {
        let mut summary =
            json!({ "a": [1.234_567_8, 123_456_789, 123_456.0], "version": "20240101.1234" });
        super::round(&mut summary);
        let rounded = json!({ "a": [1.2346, 123_456_789, 123_456.0], "version": "20240101.1234" });
        assert_eq!(summary, rounded);
    }
}

//! Compiled pipelines side by side.

use axum::extract::State;
use kiln_proto::v1::Job;
use kiln_report::comparison::{self, Run};
use maud::html;

use super::format;
use super::layout::{self, Section, SignedIn};
use crate::web::{Farm, HttpResult, Query};

const MOST_JOBS: usize = 20;

pub(crate) async fn page(State(farm): Farm, caller: SignedIn, query: Query) -> HttpResult {
    let ids = Vec::from_iter(query.all("job"));
    let (mut jobs, mut runs, mut others) = (Vec::new(), Vec::new(), Vec::new());
    for id in ids.iter().take(MOST_JOBS) {
        let job = farm.queue.get(&caller, id.parse()?).await?;
        let summary = job
            .result
            .as_ref()
            .and_then(|it| serde_json::from_str(&it.summary_json).ok());
        match summary.filter(Run::is_compiled) {
            Some(run) => {
                runs.push(run);
                jobs.push(job);
            }
            None => others.push(job),
        }
    }
    let link = |job: &Job| html! { a href={ "/jobs/" (job.id) } { (format::name(job)) } };
    let content = html! {
        h1 { "Comparison" }
        @if ids.len() > MOST_JOBS { p.alert.caution { "Only the first " (MOST_JOBS) " jobs are compared." } }
        @for job in &others { p.alert.caution { (link(job)) " has no compiled pipeline, and is left out." } }
        @if runs.len() < 2 {
            (layout::empty("Nothing to compare", html! { "Select two or more compiled pipelines among " a href="/jobs" { "the jobs" } "." }))
        } @else {
            p.note { "A figure that differs from the first job's says by how much." }
            div.wide { table #comparison {
                tr { th {} @for job in &jobs { th.text { (link(job)) } } }
                @for row in comparison::rows(&runs) { tr { th.text { (row.title) } @for cell in &row.cells { td.text { (cell) } } } }
            } }
        }
    };
    Ok(layout::page(&caller, Section::Jobs, "Comparison", content))
}

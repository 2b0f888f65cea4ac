//! Benchmarks: the latest result of each, and how a measurement is shown.

use std::collections::BTreeSet;

use axum::extract::State;
use bytesize::ByteSize;
use kiln_proto::ProjectName;
use kiln_proto::v1::Measurement;
use kiln_report::card;
use kiln_report::figures::{seconds, short};
use maud::{Markup, html};

use super::format;
use super::layout::{self, Section, SignedIn};
use crate::web::{Farm, HttpResult, Query};

fn link(project: &str, to: &Measurement) -> String {
    let series = Query::default()
        .with("project", project)
        .with("benchmark", &to.benchmark)
        .with("machine_class", &to.machine_class);
    format!("/benchmarks/history{}", series.with("metric", &to.metric))
}

pub(crate) fn median(measurement: &Measurement) -> String {
    let median = measurement.median();
    match measurement.unit.as_str() {
        unit if median < 0.0 => format!("{} {unit}", short(median)),
        "B" => ByteSize(median as u64).to_string(),
        "s" => seconds(median),
        "ms" => seconds(median / 1e3),
        "1/s" => format!("{}/s", short(median)),
        unit => format!("{} {unit}", short(median)),
    }
}

/// A job's. If it ran several benchmarks, each card has the words in which their names differ.
pub(crate) fn cards(project: &str, all: &[Measurement]) -> Markup {
    let words = Vec::from_iter(
        all.iter()
            .map(|one| BTreeSet::from_iter(one.benchmark.split(' '))),
    );
    let is_common = |word: &&str| words.iter().all(|own| own.contains(word));
    html! { dl.measurements { @for one in all {
        @let case = Vec::from_iter(one.benchmark.split(' ').filter(|word| !is_common(word))).join(" ");
        @let metric = one.metric.replace('_', " ");
        (card(if case.is_empty() { &metric } else { &case }, median(one), html! {
            @if !case.is_empty() { (metric) ", " }
            "median of " (one.samples.len()) " · " a href=(link(project, one)) { "history" }
        }))
    } } }
}

/// A series belongs to one project, so these pages show one at a time.
pub(super) fn project_shown(caller: &SignedIn) -> ProjectName {
    let first = || caller.projects.first().cloned().unwrap_or_default();
    caller.home_project().unwrap_or_else(|_| first())
}

pub(crate) async fn list(State(farm): Farm, caller: SignedIn, query: Query) -> HttpResult {
    let project = project_shown(&caller);
    let in_links = caller.in_links(project.as_str());
    let page = farm
        .queue
        .latest_results(&project, query.text("page_token"))
        .await?;
    let content = html! {
        h1 { "Benchmarks" @if caller.has_projects() { " of " (project) } }
        div #benchmarks data-live {
            @if page.results.is_empty() {
                (layout::empty("Nothing has been measured yet", html! { "The results of " code { "kiln bench" } " jobs are kept here, by benchmark and machine class." }))
            } @else { div.wide { table {
                tr { th.text { "Benchmark" } th.text { "Metric" } th.text { "Machine class" } th { "Latest" } th.extra { "Measured" } }
                @for result in &page.results { @if let Some(one) = &result.measurement { tr {
                    td.text.name { a href=(link(in_links, one)) { (one.benchmark) } } td.text { (one.metric.replace('_', " ")) } td.text { (one.machine_class) }
                    td { (median(one)) } td.extra { (format::moment(result.time)) }
                } } }
            } } }
            @if !page.next_page_token.is_empty() {
                p { a rel="next" href={ "/benchmarks" (query.with("page_token", &page.next_page_token)) } { "More" } }
            }
        }
    };
    Ok(layout::page(
        &caller,
        Section::Benchmarks,
        "Benchmarks",
        content,
    ))
}

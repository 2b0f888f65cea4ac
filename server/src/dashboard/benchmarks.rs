//! Benchmarks: the latest result of each, and one's history with its regressions marked.

use std::collections::BTreeSet;

use axum::extract::State;
use bytesize::ByteSize;
use kiln_proto::v1::{BenchmarkResult, Measurement};
use kiln_proto::{Change, ProjectName};
use kiln_report::figures::{percent, seconds, short};
use kiln_report::{Chart, Column, Series, Shape, Tone};
use maud::{Markup, html};

use super::format;
use super::layout::{self, Section, SignedIn};
use crate::Error;
use crate::web::{Farm, HttpResult, Query};

struct Run {
    result: BenchmarkResult,
    measurement: Measurement,
    /// From the run before.
    change: Option<Change>,
}

impl Run {
    fn regressed(&self) -> bool {
        self.change
            .is_some_and(|change| change.is_regression(Change::THRESHOLD))
    }
}

pub(crate) fn link(project: &str, to: &Measurement) -> String {
    let series = Query::default()
        .with("project", project)
        .with("benchmark", &to.benchmark)
        .with("machine_class", &to.machine_class);
    format!("/benchmarks/history{}", series.with("metric", &to.metric))
}

pub(crate) fn median(measurement: &Measurement) -> String {
    let median = measurement.median();
    match measurement.unit.as_str() {
        "B" => ByteSize(median as u64).to_string(),
        "s" => seconds(median),
        "ms" => seconds(median / 1e3),
        "1/s" => format!("{}/s", short(median)),
        unit => format!("{} {unit}", short(median)),
    }
}

/// A series belongs to one project, so these pages show one at a time.
fn project_shown(caller: &SignedIn) -> ProjectName {
    let first = || caller.projects.first().cloned().unwrap_or_default();
    caller.home_project().unwrap_or_else(|_| first())
}

fn signed(share: f64) -> String {
    format!("{:+.1}%", 100.0 * share)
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

pub(crate) async fn history(State(farm): Farm, caller: SignedIn, query: Query) -> HttpResult {
    let groups = comparable_groups(
        farm.queue
            .results_of(&project_shown(&caller), &query.series()?)
            .await?,
    );
    let latest = groups.first().and_then(|runs| runs.last());
    let latest = latest.ok_or_else(|| Error::NotFound("such benchmark".into()))?;
    let latest = &latest.measurement;
    let content = html! {
        h1 { (latest.benchmark) }
        p.note {
            "On " (latest.machine_class) ". A run is marked if it is over " (percent(Change::THRESHOLD))
            " worse than the one before, and by more than noise explains."
        }
        div #history data-live {
            @if groups.len() > 1 { p.alert.caution { "Different files, commands or units have been measured under this name, so each is shown apart." } }
            @for runs in &groups { @if let Some(Run { measurement: latest, .. }) = runs.last() {
                div.lone { (chart(runs, latest)) } (table(runs))
            } }
        }
    };
    Ok(layout::page(
        &caller,
        Section::Benchmarks,
        &latest.benchmark,
        content,
    ))
}

/// Splits a series, given newest first, into groups of comparable runs: each oldest first,
/// and in the unit of its latest.
///
/// Workloads that follow one another are versions of one thing. If one comes back after another,
/// they are different things with one name.
fn comparable_groups(results: Vec<BenchmarkResult>) -> Vec<Vec<Run>> {
    let measurements = results.iter().flat_map(|result| &result.measurement);
    let mut workloads = Vec::from_iter(measurements.map(Measurement::fingerprint));
    workloads.retain(|workload| !workload.is_empty());
    workloads.dedup();
    let alternate = BTreeSet::from_iter(&workloads).len() < workloads.len();

    let mut groups: Vec<Vec<Run>> = Vec::new();
    for mut result in results {
        let own = result.measurement.take().unwrap_or_default();
        let fitting = groups.iter().enumerate().find_map(|(place, group)| {
            let latest = &group.first()?.measurement;
            let converted = own.in_unit_of(latest)?;
            (!alternate || own.fingerprint() == latest.fingerprint()).then_some((place, converted))
        });
        let (place, measurement) = fitting.unwrap_or((groups.len(), own));
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        if let Some(next) = groups[place].last_mut() {
            next.change = Some(next.measurement.change_from(&measurement));
        }
        groups[place].push(Run {
            result,
            measurement,
            change: None,
        });
    }
    groups.iter_mut().for_each(|group| group.reverse());
    groups
}

fn chart(runs: &[Run], latest: &Measurement) -> Markup {
    let column = |run: &Run| Column {
        name: format::clock(run.result.time) + " UTC",
        link: Some(format!("/jobs/{}", run.result.job_id)),
        alarm: (run.change.filter(|_| run.regressed()))
            .map(|change| format!("regression: {}", signed(change.estimate))),
    };
    let values = runs
        .iter()
        .map(|run| Some(run.measurement.median()))
        .collect();
    let better = if latest.higher_is_better {
        "higher"
    } else {
        "lower"
    };
    let chart = Chart {
        title: &format!("{}, {}; {better} is better", latest.metric, latest.unit),
        shape: Shape::Lines,
        columns: &Vec::from_iter(runs.iter().map(column)),
        series: vec![Series {
            name: "median",
            tone: Tone::Main,
            values,
        }],
        words: short,
        least_top: 0.0,
    };
    chart.draw()
}

fn table(runs: &[Run]) -> Markup {
    html! { div.wide { table.runs {
        tr { th.text { "Run" } th { "Median" } th.extra { "Workload" } th.extra { "Samples" } th { "Change" } th.extra { "95% interval" } td {} }
        @for run in runs.iter().rev() { tr {
            td.text.name { a href={ "/jobs/" (run.result.job_id) } { (format::moment(run.result.time)) } " " (format::chips(&run.result.labels)) }
            td { (median(&run.measurement)) } td.extra { code { (format!("{:.8}", run.measurement.fingerprint())) } }
            td.extra { (run.measurement.samples.len()) }
            td { @if let Some(change) = run.change { (signed(change.estimate)) } }
            td.extra { @if let Some([low, high]) = run.change.and_then(|change| change.interval) { (signed(low)) " to " (signed(high)) } }
            td { @if run.regressed() { (format::badge(Tone::Bad, "regression")) } }
        } }
    } } }
}

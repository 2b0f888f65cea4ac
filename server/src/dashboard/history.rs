//! One benchmark's history, with its regressions marked.

use std::collections::{BTreeSet, HashSet};

use axum::extract::State;
use kiln_proto::Change;
use kiln_proto::v1::{BenchmarkResult, Measurement, ReadBenchmarkRequest};
use kiln_report::figures::{self, count, short};
use kiln_report::{Chart, Column, Series, Shape, Tone};
use maud::{Markup, html};

use super::benchmarks::{median, project_shown};
use super::format;
use super::layout::{self, Section, SignedIn};
use crate::Error;
use crate::web::{Farm, HttpResult, Query};

const RUNS_ON_A_PAGE: u32 = 500;

struct Run {
    result: BenchmarkResult,
    measurement: Measurement,
    /// From the run before.
    change: Option<Change>,
}

impl Run {
    fn regressed(&self) -> bool {
        let threshold = self.measurement.threshold_or(Change::THRESHOLD);
        self.change
            .is_some_and(|change| change.is_regression(threshold))
    }
}

pub(crate) async fn page(State(farm): Farm, caller: SignedIn, query: Query) -> HttpResult {
    let (project, mut series) = (project_shown(&caller), query.series()?);
    if series.limit == 0 {
        series.limit = RUNS_ON_A_PAGE;
    }
    let mut found = farm.queue.results_of(&project, &series).await?;
    let kept = farm
        .queue
        .existing(&caller.scope, found.results.iter().map(|it| &it.job_id))
        .await?;
    let (shown, all) = (
        found.results.len() as u64,
        farm.queue.count_results(&project, &series).await?,
    );
    // The page's oldest run is judged against the one before it too.
    let mut earlier = Vec::new();
    if !found.next_page_token.is_empty() {
        let next = ReadBenchmarkRequest {
            limit: 1,
            page_token: found.next_page_token.clone(),
            ..series
        };
        earlier = farm.queue.results_of(&project, &next).await?.results;
    }
    found.results.extend(earlier.iter().cloned());
    let mut groups = comparable_groups(found.results);
    for runs in &mut groups {
        runs.retain(|run| earlier.iter().all(|it| it.time != run.result.time));
    }
    groups.retain(|runs| !runs.is_empty());

    let latest = groups.first().and_then(|runs| runs.last());
    let latest = latest.ok_or_else(|| Error::NotFound("such benchmark".into()))?;
    let latest = &latest.measurement;
    let threshold = short(100.0 * latest.threshold_or(Change::THRESHOLD));
    let pages = html! { nav.pages aria-label="Pages" {
        span.note #shown { @if shown < all { (count(shown)) " of " } @else { "All " } (count(all)) " runs" }
        (layout::page_links("/benchmarks/history", &query, &found.next_page_token))
    } };
    let content = html! {
        h1 { (latest.benchmark) }
        p.note {
            "On " (latest.machine_class) ". A run is marked if it is over " (threshold)
            "% worse than the one before, and by more than noise explains."
        }
        div #history data-live {
            (pages)
            @if groups.len() > 1 { p.alert.caution { "Different files, commands or units have been measured under this name, so each is shown apart." } }
            @for runs in &groups { @if let Some(Run { measurement: latest, .. }) = runs.last() {
                div.lone { (chart(runs, latest, &kept, &caller.query())) } (table(runs, &kept, &caller.query()))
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

fn chart(runs: &[Run], latest: &Measurement, kept: &HashSet<String>, project: &Query) -> Markup {
    let column = |run: &Run| Column {
        name: format::clock(run.result.time),
        link: (kept.get(&run.result.job_id)).map(|id| format!("/jobs/{id}{project}")),
        alarm: (run.change.filter(|_| run.regressed()))
            .map(|change| format!("regression: {}", figures::change(change.estimate))),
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

fn table(runs: &[Run], kept: &HashSet<String>, project: &Query) -> Markup {
    html! { div.wide { table.runs {
        tr { th.text { "Run" } th { "Median" } th.extra { "Workload" } th.extra { "Samples" } th { "Change" } th.extra { "95% interval" } td {} }
        @for run in runs.iter().rev() { tr {
            td.text.name { (format::job_link(&run.result.job_id, kept, project, format::moment(run.result.time))) " " (format::chips(&run.result.labels)) }
            td { (median(&run.measurement)) } td.extra { code { (format!("{:.8}", run.measurement.fingerprint())) } }
            td.extra { (run.measurement.samples.len()) }
            td { @if let Some(change) = run.change { (figures::change(change.estimate)) } }
            td.extra { @if let Some([low, high]) = run.change.and_then(|change| change.interval) { (figures::change(low)) " to " (figures::change(high)) } }
            td { @if run.regressed() { (format::badge(Tone::Bad, "regression")) } }
        } }
    } } }
}

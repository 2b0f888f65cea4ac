//! `report.html`: one page that needs no other file and runs no script.

mod accuracy;
mod figures;

use kiln_report::card;
use kiln_report::figures::{duration, energy, percent, rate};
use maud::{Markup, html};

use super::SampleSource;
use super::{Activity, CandidateReport, Report, Timeline, Winner};
use crate::schedule::Route;
use crate::select::AttemptStatus;

/// The table lists this many of the fastest candidates, beside the winner's ancestors.
const FASTEST_LISTED: usize = 3;

pub(crate) fn render(report: &Report, shown: Option<(&Winner, &Timeline)>) -> String {
    let source = match report.calibration.source {
        SampleSource::File => "file",
        SampleSource::Seeded => "seeded",
        SampleSource::None => "none",
    };
    let body = html! {
        h1 { (report.model) }
        p.note {
            @if report.timing_study { "A timing study: the instructions without weights, and no accuracy. " }
            @else { "Pipeline selection. Calibration: " (source) ", " (report.calibration.samples) " samples. " }
            @if report.noc == "mesh" { "The NoC is a generated mesh." }
        }
        @if let Some(reason) = report.verification.as_ref().and_then(|it| it.reason.as_ref()) { p.alert { "Verification failed: " (reason) } }
        @if shown.is_none() { p.alert { (report.status) ": " (report.reason) } }
        @for warning in &report.warnings { p.alert { "Warning: " (warning) } }
        @if let Some((winner, timeline)) = shown {
            (headline(report, winner))
            (accuracy::notes(report))
            (pipeline(report, winner, timeline))
        }
        (candidates(report))
        @if let Some(verification) = &report.verification { (accuracy::details(verification)) }
    };
    kiln_report::page(&format!("{} - Kiln pipeline", report.model), "", body)
}

fn headline(report: &Report, winner: &Winner) -> Markup {
    let (chip, used) = (winner.chip, winner.resources());
    let simulated = &report.simulated;
    let omits = match simulated.energy_omits.as_deref() {
        None | Some([]) => String::new(),
        Some(parts) => format!(", without {}", parts.join(", ")),
    };
    html! {
        dl {
            (accuracy::cards(report))
            @if let Some((interval, samples)) = simulated.interval_ns.zip(simulated.samples_per_second) {
                (card("Interval", duration(interval), format!("{} samples/s, simulated", rate(samples))))
                (card("Lower bound", duration(report.lower_bound_ns), format!("{} of the interval", percent(report.lower_bound_ns / interval))))
            }
            @if let Some(ns) = simulated.latency_ns { (card("Latency", duration(ns), format!("{} stages, simulated", used.stages))) }
            @if let Some(pj) = simulated.energy_pj { (card("Energy", energy(pj), format!("for each sample{omits}"))) }
            (card("Crossbars", used.crossbars.to_string(), format!("of {}, in {} cores", chip.cores * chip.crossbars, used.cores)))
        }
    }
}

fn pipeline(report: &Report, winner: &Winner, timeline: &Timeline) -> Markup {
    let route = |route| {
        if route == Route::Global {
            "global"
        } else {
            "direct"
        }
    };
    let shares = winner.cost.stage_contributions(winner.schedule);
    html! {
        h2 { "Bottleneck" }
        p { (with_code(report.bottleneck.as_deref().unwrap_or_default())) }
        p.note { "The lower bound assumes this. " (report.lower_bound_assumptions) }

        h2 { "One period in the steady state" }
        p.note { "A row for each core, by stage. Gaps are idle."
            @for activity in Activity::ALL { span class={ "key " (activity.name()) } {} (activity.name()) }
        }
        (figures::timeline(timeline))

        h2 { "The chip" }
        p.note { "Each core shows its stage, and a bar of how it spends the period." }
        (figures::chip(winner, timeline))
        details.wide { summary { "Stage by stage" } table {
            tr { th { "Stage" } th { "Cores" } th { "Busy" } th { "Critical" } th { "Inbound" } th { "Internal" } th.text { "Nodes" } }
            @for (index, (stage, lanes)) in winner.schedule.stages.iter().zip(timeline.stages()).enumerate() {
                tr {
                    td { (index) } td { (stage.cores) } td { (percent(timeline.utilisation(lanes))) }
                    td { @if shares[index] > 0.0 { (duration(winner.chip.ns(shares[index]))) } }
                    td { @if index > 0 { (route(stage.routes.inbound)) } }
                    td { @if stage.cores > 1 { (route(stage.routes.internal)) } }
                    td.text { (winner.nodes_of(stage).join(", ")) }
                }
            }
        } }
    }
}

fn candidates(report: &Report) -> Markup {
    let all = &report.candidates;
    let mut by_interval: Vec<&CandidateReport> = all.iter().collect();
    by_interval.sort_by(|a, b| {
        a.interval_ns
            .unwrap_or(f64::MAX)
            .total_cmp(&b.interval_ns.unwrap_or(f64::MAX))
    });
    let mut listed: Vec<usize> =
        std::iter::successors(report.selection, |&index| all[index].parent).collect();
    listed.extend(
        by_interval
            .iter()
            .take(FASTEST_LISTED)
            .map(|candidate| candidate.index),
    );
    listed.extend(
        all.iter()
            .filter(|candidate| candidate.parent.is_none())
            .map(|candidate| candidate.index),
    );
    listed.extend(
        report
            .backend_attempts
            .iter()
            .map(|attempt| attempt.candidate),
    );
    listed.sort_unstable();
    listed.dedup();
    let outcome = |index| {
        let attempt = report
            .backend_attempts
            .iter()
            .find(|attempt| attempt.candidate == index)?;
        Some(if attempt.status == AttemptStatus::Lowered {
            "selected"
        } else {
            attempt.reason.unwrap_or("failed")
        })
    };
    html! {
        h2 { "Candidates" }
        @if let (Some(winner), Some(interval), Some(first)) = (report.selection, report.interval_ns, report.first_candidate_interval_ns) {
            p { "Why it won: " (report.reason) ". The cost model predicts " (duration(interval)) " for candidate " (winner) ", which is " (percent(interval / first)) " of the first candidate's." }
        }
        (figures::candidates(report))
        p.note { "The packed starting points, the winner's ancestors and the fastest. pipeline_selection.json has them all." }
        div.wide { table {
            tr { th { "Candidate" } th { "From" } th.text { "Change" } th { "Stages" } th { "Predicted interval" } th { "Other tie order" } th.text { "Outcome" } }
            @for candidate in listed.into_iter().map(|index| &all[index]) {
                tr.won[report.selection == Some(candidate.index)] {
                    td { (candidate.index) } td { @if let Some(parent) = candidate.parent { (parent) } } td.text { (candidate.origin) }
                    td { (candidate.stage_core_budgets.len()) }
                    @for ns in [candidate.interval_ns, candidate.alternative_tie_interval_ns] { td { (ns.map_or("no cost".to_owned(), duration)) } }
                    td.text { (outcome(candidate.index).unwrap_or_default()) }
                }
            }
        } }
    }
}

/// Sets what the text has between backticks as code.
fn with_code(text: &str) -> Markup {
    html! {
        @for (index, words) in text.split('`').enumerate() {
            @if index % 2 == 1 { code { (words) } } @else { (words) }
        }
    }
}

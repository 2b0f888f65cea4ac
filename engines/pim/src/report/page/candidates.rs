//! What the page says of the candidates, and of why one won.

use kiln_report::figures::{duration, energy, plural};
use kiln_report::{Dot, scatter};
use kiln_statistics::quantile;
use maud::{Markup, html};

use super::figures::{MARGIN, PLOT, WIDTH};
use super::measure::Measure;
use crate::report::{CandidateReport, Report};
use crate::select::AttemptStatus;

/// The table lists this many of the best candidates, beside the winner's ancestors.
const BEST_LISTED: usize = 3;
/// A candidate is not plotted if another has so many times its throughput, and a latency within as many times.
const FAR: f64 = 2.0;

pub(super) fn section(report: &Report) -> Markup {
    let (all, measure) = (&report.candidates, Measure(report.objective));
    let mut best = Vec::from_iter(
        all.iter()
            .filter(|it| !it.too_slow)
            .filter_map(|it| Some((measure.predicted(it)?, it.index))),
    );
    best.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut listed: Vec<usize> =
        std::iter::successors(report.selection, |&index| all[index].parent).collect();
    listed.extend(best.iter().take(BEST_LISTED).map(|&(_, index)| index));
    listed.extend(
        all.iter()
            .filter(|candidate| candidate.parent.is_none() || candidate.simulated.is_some())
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
    let has_energy = all.iter().any(|it| it.energy_pj.is_some());
    let has_trials = all.iter().any(|it| it.simulated.is_some());
    html! {
        h2 { "Candidates" }
        @if report.selection.is_some() { p { "How the winner was selected: " (super::with_code(&report.reason)) "." } }
        div.wide.drawing { (progress(report, measure)) }
        (trade_off(report))
        p.note { "The starting points, the winner's ancestors and the best, with their predicted figures. pipeline_selection.json has them all." }
        div.wide { table {
            tr {
                th { "Candidate" } th { "From" } th.text { "Change" } th { "Stages" } th { "Interval" } th { "Other tie order" } th { "Latency" }
                @if has_energy { th { "Energy" } } @if has_trials { th { "Simulated " (measure.noun()) } } th.text { "Outcome" }
            }
            @for candidate in listed.into_iter().map(|index| &all[index]) {
                tr.won[report.selection == Some(candidate.index)] {
                    td { (candidate.index) } td { @if let Some(parent) = candidate.parent { (parent) } } td.text.name { (super::with_code(candidate.origin)) }
                    td { (candidate.stage_core_budgets.len()) }
                    @for ns in [candidate.interval_ns, candidate.alternative_tie_interval_ns, candidate.latency_ns] { td { (ns.map_or("no cost".to_owned(), duration)) } }
                    @if has_energy { td { (candidate.energy_pj.map(energy).unwrap_or_default()) } }
                    @if has_trials { td { (candidate.simulated.map(|it| measure.show(it)).unwrap_or_default()) } }
                    td.text { (outcome(candidate.index).or(candidate.too_slow.then_some("too slow")).unwrap_or_default()) }
                }
            }
        } }
    }
}

/// Each candidate's latency against its interval. Those that are far worse in both are left out.
fn trade_off(report: &Report) -> Markup {
    let timed = |it: &CandidateReport| Some([it.interval_ns?, it.latency_ns?]);
    let all = Vec::from_iter(report.candidates.iter().filter_map(timed));
    let is_near = |at: [f64; 2]| {
        !all.iter()
            .any(|other| FAR * other[0] < at[0] && other[1] <= FAR * at[1])
    };
    let shortest = all.iter().map(|it| it[0]).fold(f64::MAX, f64::min);
    let (unit, scale) = if shortest < 1e5 {
        ("µs", 1e3)
    } else {
        ("ms", 1e6)
    };
    let dot = |candidate: &CandidateReport| {
        let won = report.selection == Some(candidate.index);
        let at @ [interval, latency] = timed(candidate).filter(|&at| won || is_near(at))?;
        Some(Dot {
            at: at.map(|ns| ns / scale),
            number: candidate.index,
            link: None,
            marked: won,
            words: format!(
                "Candidate {}: interval {}, latency {}",
                candidate.index,
                duration(interval),
                duration(latency)
            ),
        })
    };
    let dots = Vec::from_iter(report.candidates.iter().filter_map(dot));
    html! { @if !dots.is_empty() {
        div.plots { (scatter(&dots, [&format!("Predicted interval, {unit}"), &format!("Predicted latency, {unit}")])) div {} }
        @if let Some(limit) = report.max_latency_ns { p.note { "The latency may be " (duration(limit)) " at most." } }
    } }
}

/// Each candidate's figure in the order of the search. The worst tenth is drawn at the top.
fn progress(report: &Report, measure: Measure) -> Markup {
    const HEIGHT: f64 = 170.0;
    let figures: Vec<f64> = report
        .candidates
        .iter()
        .filter_map(|candidate| measure.predicted(candidate))
        .collect();
    if figures.is_empty() {
        return html! {};
    }
    let slow = quantile(&figures, 0.9);
    let top = slow.max(figures[0]) * 1.02;
    let base = measure.bound(report).unwrap_or(0.0).min(figures[0]);
    let y = |figure: f64| {
        format!(
            "{:.1}",
            8.0 + HEIGHT * (top - figure.min(top)) / (top - base)
        )
    };
    let x = |index: usize| MARGIN + 6 + index * (PLOT - 12) / report.candidates.len();
    html! {
        svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT + 32.0) } role="img" aria-label={ "The " (measure.noun()) " of each candidate" } {
            @for level in [base, base.midpoint(top), top] {
                line.bound[level == base] x1=(MARGIN) x2=(WIDTH) y1=(y(level)) y2=(y(level)) {}
                text x="0" y=(y(level)) dy="4" { (measure.show(level)) }
            }
            text x=(WIDTH) y=(y(base)) dy="-4" text-anchor="end" { "lower bound" }
            text x=(MARGIN + PLOT / 2) y=(HEIGHT + 26.0) text-anchor="middle" { (plural(report.candidates.len(), "candidate")) ", in the order they were found" }
            @for candidate in &report.candidates {
                @if let Some(figure) = measure.predicted(candidate) {
                    @let won = report.selection == Some(candidate.index);
                    circle.won[won] cx=(x(candidate.index)) cy=(y(figure)) r=(if won { 5 } else { 3 }) {
                        title { (candidate.index) ": " (candidate.origin) ", " (measure.show(figure)) }
                    }
                }
            }
        }
    }
}

//! `report.html`: one page that needs no other file and runs no script.

mod accuracy;
mod candidates;
mod chain;
mod figures;
mod measure;

use kiln_report::card;
use kiln_report::figures::{duration, energy, percent, rate};
use maud::{Markup, html};

pub(crate) use self::chain::render_chain;
use self::measure::Measure;
use super::SampleSource;
use super::{Activity, Findings, Origin, Report, Timeline, Winner};
use crate::schedule::Route;

pub(crate) fn render(report: &Report, shown: Option<(&Winner, &Timeline)>) -> String {
    let body = html! {
        @if report.noc == "mesh" { p.note { "The NoC is a generated mesh." } }
        @if shown.is_none() { p.alert { (report.status) ": " (report.reason) } }
        @if let Some((winner, timeline)) = shown {
            (headline(report, winner))
            (accuracy::notes(&report.findings))
            (pipeline(report, winner, timeline))
        }
        (candidates::section(report))
    };
    frame(report.origin, &report.findings, body)
}

/// The page around what is said of the program.
fn frame(origin: &Origin, findings: &Findings, body: Markup) -> String {
    let source = match origin.calibration.source {
        SampleSource::File => "file",
        SampleSource::Seeded => "seeded",
        SampleSource::None => "none",
    };
    let body = html! {
        h1 { (origin.model) }
        p.note {
            @if origin.timing_study { "A timing study: the instructions without weights, and no accuracy. " }
            @else { "Pipeline selection. Calibration: " (source) ", " (origin.calibration.samples) " samples. " }
        }
        @if let Some(reason) = findings.verification.as_ref().and_then(|it| it.reason.as_ref()) { p.alert { "Verification failed: " (reason) } }
        @for warning in &findings.warnings { p.alert { "Warning: " (warning) } }
        (body)
        @if let Some(verification) = &findings.verification { (accuracy::details(verification)) }
    };
    kiln_report::page(&format!("{} - Kiln pipeline", origin.model), "", body)
}

fn headline(report: &Report, winner: &Winner) -> Markup {
    let (chip, used) = (winner.chip, winner.resources());
    let simulated = &report.simulated;
    let omits = match simulated.energy_omits.as_deref() {
        None | Some([]) => String::new(),
        Some(parts) => format!(", without {}", parts.join(", ")),
    };
    let in_pimsim = |ns: Option<f64>| {
        ns.map_or(String::new(), |ns| {
            format!("; {} in pimsim-nn", duration(ns))
        })
    };
    let stages = format!(
        "{} stage{}",
        used.stages,
        if used.stages == 1 { "" } else { "s" }
    );
    let measure = Measure(report.objective);
    html! {
        dl {
            (accuracy::cards(&report.findings))
            @if let Some((interval, samples)) = simulated.interval_ns.zip(simulated.samples_per_second) {
                (card("Interval", duration(interval), format!("{} samples/s, simulated{}", rate(samples), in_pimsim(simulated.pimsim_interval_ns))))
            }
            @if let Some(ns) = simulated.latency_ns {
                (card("Latency", duration(ns), format!("{stages}, simulated{}", in_pimsim(simulated.pimsim_latency_ns))))
            }
            @if let Some(pj) = simulated.energy_pj { (card("Energy", energy(pj), format!("for each sample{omits}"))) }
            @if let Some((bound, own)) = measure.bound(report).zip(measure.simulated(report)) {
                (card("Lower bound", measure.show(bound), format!("{} of the {}", percent(bound / own), measure.noun())))
            }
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

/// Sets what the text has between backticks as code.
fn with_code(text: &str) -> Markup {
    html! {
        @for (index, words) in text.split('`').enumerate() {
            @if index % 2 == 1 { code { (words) } } @else { (words) }
        }
    }
}

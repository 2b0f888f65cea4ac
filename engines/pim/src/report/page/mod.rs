//! `report.html`: one page that needs no other file and runs no script.

mod accuracy;
mod candidates;
mod chain;
mod costs;
mod figures;
mod measure;

use kiln_report::figures::{duration, energy, percent, plural, rate};
use kiln_report::{card, with_code};
use maud::{Markup, html};

pub(crate) use self::chain::render_chain;
use self::measure::Measure;
use super::SampleSource;
use super::{Activity, Findings, Origin, Report, Timeline, Winner};
use crate::schedule::Route;

pub(crate) fn render(report: &Report, shown: Option<(&Winner, &Timeline)>) -> String {
    let body = html! {
        @if report.noc == "mesh" { p.note { "The NoC is a generated mesh." } }
        @if shown.is_none() { p.alert { "No program was selected: " (with_code(&report.reason)) } }
        @if let Some((winner, timeline)) = shown {
            (headline(report, winner))
            (accuracy::notes(&report.findings))
            h2 { "Why it won" }
            p { (report.why_it_won.as_deref().unwrap_or_default()) }
            (pipeline(report, winner, timeline))
            (costs::breakdown(&report.costs))
            (costs::layers(&report.findings.layers.rows))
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
    let title = match &findings.target {
        Some(target) => format!("{} on {target}", origin.model),
        None => origin.model.clone(),
    };
    let body = html! {
        h1 { (title) }
        p.note { (findings.chip) @if let Some(name) = &findings.device.name { " Device: " (name) "." } }
        p.note {
            @if origin.timing_study { "A timing study: the instructions without weights, and no accuracy. " }
            @else { "Pipeline selection. Calibration: " (source) ", " (plural(origin.calibration.samples, "sample")) ". " }
        }
        @if let Some(reason) = findings.verification.as_ref().and_then(|it| it.reason.as_ref()) { p.alert { "Verification failed: " (with_code(reason)) } }
        @for warning in &findings.warnings { p.alert { "Warning: " (with_code(warning)) } }
        (body)
        @if let Some(verification) = &findings.verification { (accuracy::details(verification)) }
        @if !findings.layers.rows.is_empty() { (files(origin)) }
    };
    kiln_report::page(&format!("{title} - Kiln pipeline"), "", body)
}

fn files(origin: &Origin) -> Markup {
    let program = match origin.timing_study {
        true => "`program.json.gz` has the instructions, which can be timed but compute nothing.",
        false => {
            "The program is `program.json.gz`, `layout.json`, `weights.bin`, `memory.bin` and any `prefix.onnx`. `kiln run` takes the folder that holds them."
        }
    };
    html! {
        h2 { "The files" }
        p { (with_code(program)) (with_code(" `chip.json` and `noc.json` describe the chip. A model in segments has a folder for each, which `segments.json` joins. The other files are reports.")) }
    }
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
    let stages = plural(used.stages, "stage");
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
            @if let Some(pj) = simulated.energy_pj { (card("Energy", energy(pj), format!("for each sample at full speed{omits}"))) }
            (costs::cards(&report.costs))
            @if let Some((bound, own)) = measure.bound(report).zip(measure.simulated(report)) {
                (card("Lower bound", measure.show(bound), format!("{} of the {}", percent(bound / own), measure.noun())))
            }
            (card("Crossbars", used.crossbars.to_string(), format!("of {}, in {}", chip.cores * chip.crossbars, plural(used.cores, "core"))))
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
        p.note { "What the lower bound assumes: " (report.lower_bound_assumptions) }

        h2 { "One period in the steady state" }
        p.note { "A row for each core, by stage. Gaps are idle."
            @for activity in Activity::ALL { span class={ "key " (activity.name()) } {} (activity.name()) }
        }
        div.wide.drawing { (figures::timeline(timeline)) }

        h2 { "The chip" }
        p.note { "Each core shows its stage, and a bar of how it spends the period." }
        div.wide.cores { (figures::chip(winner, timeline)) }
        details.wide { summary { "Stage by stage" } table {
            tr { th { "Stage" } th { "Cores" } th { "Busy" } th { "Critical" } th { "Inbound" } th { "Internal" } th.text { "Nodes" } }
            @for (index, (stage, lanes)) in winner.schedule.stages.iter().zip(timeline.stages()).enumerate() {
                tr {
                    td { (index) } td { (stage.cores) } td { (percent(timeline.utilisation(lanes))) }
                    td { @if shares[index] > 0.0 { (duration(winner.chip.ns(shares[index]))) } }
                    td { @if index > 0 { (route(stage.routes.inbound)) } }
                    td { @if stage.cores > 1 { (route(stage.routes.internal)) } }
                    td.text.name { (winner.nodes_of(stage).join(", ")) }
                }
            }
        } }
    }
}

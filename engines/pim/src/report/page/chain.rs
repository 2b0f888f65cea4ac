//! The page of a model in segments.

use kiln_pim_machine::bundle::segment_folder;
use kiln_report::card;
use kiln_report::figures::{count, duration, energy, rate};
use maud::html;

use super::{accuracy, costs, frame};
use crate::job::REPORT_PAGE;
use crate::report::ChainReport;

pub(crate) fn render_chain(report: &ChainReport) -> String {
    let (computed, link) = (&report.computed, report.computed.link);
    let batch = computed.reload.map_or(1, |it| it.batch.get());
    let body = html! {
        dl {
            (accuracy::cards(&report.findings))
            (card("Interval", duration(computed.interval_ns), format!("{} samples/s, computed", rate(computed.samples_per_second))))
            (card("Latency", duration(computed.latency_ns), format!("of a batch of {batch}, computed")))
            @if let Some(pj) = computed.energy_pj { (card("Energy", energy(pj), "for each sample, computed")) }
            (costs::cards(&report.costs))
            (card("Segments", computed.segments, if computed.chips == 1 { "on one chip" } else { "on a chip each" }))
        }
        (accuracy::notes(&report.findings))
        h2 { "Simulated: each segment by itself" }
        div.wide { table {
            tr { th { "Segment" } th.text { "From" } th.text { "To" } th { "Crossbars" } th { "Interval" } th { "Lower bound" } th { "Latency" } th { "Energy" } th { "Bytes to the next" } }
            @for (index, (it, [first, last])) in report.segments.iter().zip(&report.nodes).enumerate() {
                tr {
                    td { a href={ (segment_folder(index)) "/" (REPORT_PAGE) } { (index) } } td.text.name { (first) } td.text.name { (last) }
                    td { (it.resources.crossbars) }
                    @for ns in [it.simulated_interval_ns, it.lower_bound_ns, it.simulated_latency_ns] { td { (duration(ns)) } }
                    td { (it.energy_pj.map(energy).unwrap_or_default()) }
                    td { @if let Some(&bytes) = computed.link_bytes.get(index) { (count(bytes as u64)) } }
                }
            }
        } }
        h2 { "Computed from the settings" }
        p {
            "The link carries " (link.bandwidth) " GB/s, with a latency of " (duration(link.latency_ns)) " and " (link.pj_per_byte) " pJ for a byte. "
            @if let Some(pj) = computed.link_pj { "It takes " (energy(pj)) " for each sample. " }
            @if let Some(reload) = computed.reload {
                "Writing a row takes " (duration(reload.row_write_ns)) " and " (energy(reload.row_write_pj)) ". "
                "For each batch, writing takes " (duration(computed.write_ns)) ". "
                @if let Some(pj) = computed.write_pj { "That is " (energy(pj)) " for each sample." }
            }
        }
        @if let Some(parts) = report.energy_omits.as_ref().filter(|it| !it.is_empty()) { p.note { "Energy leaves out: " (parts.join(", ")) "." } }
        (costs::breakdown(&report.costs))
        (costs::layers(&report.findings.layers.rows))
    };
    frame(&report.origin, &report.findings, body)
}

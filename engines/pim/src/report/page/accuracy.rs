//! What the page says of accuracy: at its top, and in detail.

use kiln_report::card;
use kiln_report::figures::score;
use maud::{Markup, html};

use crate::report::Findings;
use crate::verify::Verification;

pub(super) fn cards(findings: &Findings) -> Markup {
    if let Some(it) = &findings.evaluation {
        let samples = match it.calibration_samples {
            0 => format!("on {} unseen samples", it.samples),
            seen => format!("on {} samples, of which calibration saw {seen}", it.samples),
        };
        return html! {
            @if let Some((own, float)) = it.top1.zip(it.float_top1) {
                (card("Top-1", score(own), format!("{} in floats, {samples}", score(float))))
            } @else if let Some(agreement) = it.agreement {
                (card("Agreement", score(agreement), format!("same top class as in floats, {samples}")))
            }
            @if let Some((mean, least)) = it.cosine_mean.zip(it.cosine_min) {
                (card("Mean cosine", format!("{mean:.4}"), format!("with the float model, {samples}; the lowest is {least:.4}")))
            }
        };
    }
    let origin = |it: &Verification| match (it.seeded, it.held_out) {
        (true, _) => "seeded inputs",
        (false, true) => "unseen samples",
        (false, false) => "samples that calibration saw",
    };
    html! {
        @if let Some((it, cosine)) = findings.verification.as_ref().and_then(|it| Some((it, it.cosine?))) {
            (card("Lowest cosine", format!("{cosine:.4}"), format!("with the float model, on {} {}", it.samples, origin(it))))
        }
    }
}

pub(super) fn notes(findings: &Findings) -> Markup {
    let names = |names: &[String]| html! { @for (nth, name) in names.iter().enumerate() { @if nth > 0 { ", " } code { (name) } } };
    let lossiest = findings
        .verification
        .as_ref()
        .map_or(&[][..], |it| &it.lossiest_layers);
    html! {
        p.note {
            @if !lossiest.is_empty() { "The layers that lose most are " (names(lossiest)) ". " }
            @if !findings.host_ops.is_empty() { "The host's part, which is not timed: " (super::with_code(&findings.host_ops.join("; "))) "." }
        }
        @if !findings.wide_layers.is_empty() {
            details {
                summary { "Layers that feed their crossbars 16 bits: " (findings.wide_layers.len()) }
                p { (names(&findings.wide_layers)) }
            }
        }
    }
}

pub(super) fn details(verification: &Verification) -> Markup {
    let ratio = |error: f64| format!("{error:.3}");
    html! {
        h2 { "Verification" }
        p {
            @if verification.bit_exact { "On " (verification.samples) " samples the program equals the integer reference bit for bit. " }
            @if let Some(cosine) = verification.cosine { "The lowest cosine with the float model is " (format!("{cosine:.4}")) }
            @if let Some(centred) = verification.centred_cosine { ", and " (format!("{centred:.4}")) " with each side's mean subtracted" }
            @if verification.cosine.is_some() { ". " }
            @if verification.held_out { "Calibration saw none of these samples." } @else { "Calibration saw these samples, which flatters the figures." }
        }
        @if verification.too_few_samples {
            p { strong { "These samples are too few to judge the accuracy." } " Give more, and more varied ones." }
        }
        @if let Some((error, limit)) = verification.proven_error.zip(verification.max_error) {
            p { "The largest error that the samples prove is " (ratio(error)) " of the spread, and the limit is " (limit) "." }
        }
        div.wide { table {
            tr { th.text { "Output" } th { "Error over spread" } th { "Median channel" } th { "Worst channel" } }
            @for output in &verification.outputs {
                tr {
                    td.text { (output.name) }
                    @for error in [output.error, output.median_channel_error, output.worst_channel_error] { td { (error.map(ratio).unwrap_or_default()) } }
                }
            }
        } }
        details {
            summary { "Layer by layer" }
            div.wide { table {
                tr { th.text { "Value" } th { "Bits" } th { "Cosine" } th { "Mean channel's error over spread" } th { "Worst channel's" } th { "Cosine, given exact inputs" } }
                @for layer in &verification.layers {
                    tr { td.text { (layer.name) } td { (layer.bits) } td { (format!("{:.5}", layer.cosine)) } td { (ratio(layer.relative_error)) } td { (ratio(layer.worst_channel_error)) } td { (format!("{:.5}", layer.isolated_cosine)) } }
                }
            } }
        }
    }
}

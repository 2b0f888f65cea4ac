//! What the page says of accuracy: at its top, and in detail.

use kiln_report::card;
use kiln_report::figures::{plural, score};
use maud::{Markup, html};

use crate::evaluate::Evaluation;
use crate::report::Findings;
use crate::verify::Verification;

pub(super) fn cards(findings: &Findings) -> Markup {
    if let Some(it) = findings
        .evaluation
        .as_ref()
        .or(findings.device.accuracy.as_ref())
    {
        let is_seeded = findings.evaluation.is_none()
            && findings.verification.as_ref().is_some_and(|it| it.seeded);
        let mut samples = match it.calibration_samples {
            _ if is_seeded => format!("on {}", plural(it.samples, "seeded input")),
            0 => format!("on {}", plural(it.samples, "unseen sample")),
            seen => format!(
                "on {}, of which calibration saw {seen}",
                plural(it.samples, "sample")
            ),
        };
        samples.extend(
            it.seeds
                .filter(|&seeds| seeds > 1)
                .map(|seeds| format!(" and {seeds} chips")),
        );
        let figure = |name: &str,
                      of: fn(&Evaluation) -> [Option<f64>; 2],
                      show: fn(f64) -> String,
                      meaning: &str| {
            let [own, deviation] = of(it);
            let ideal = it.ideal.as_ref().and_then(|ideal| of(ideal)[0]);
            html! { @if let Some(own) = own {
                (card(name, html! { (show(own)) @if let Some(it) = deviation { " ± " (show(it)) } }, html! {
                    @if let Some(ideal) = ideal { "on this chip; " (show(ideal)) " on an ideal one; " } (meaning) ", " (samples)
                }))
            } }
        };
        return html! {
            @if let Some(float) = it.float_top1 {
                (figure("Top-1", |it| [it.top1, it.top1_std], score, &format!("{} in floats", score(float))))
            } @else if findings.evaluation.is_some() {
                (figure("Agreement", |it| [it.agreement, it.agreement_std], score, "same top class as in floats"))
            } @else {
                (figure("Error", |it| [it.error, None], |it| format!("{it:.3}"), "over the outputs' spread"))
            }
            (figure("Mean cosine", |it| [it.cosine_mean, it.cosine_mean_std], |it| format!("{it:.4}"), "with the float model"))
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
            @if let Some(bits) = findings.device.adc_bits.filter(|&bits| bits < findings.device.lossless_adc_bits) {
                "The ADCs have " (plural(bits as usize, "bit")) ", and would need " (findings.device.lossless_adc_bits) " to lose nothing. "
            }
            @if !lossiest.is_empty() { "The layers that lose most in exact arithmetic are " (names(lossiest)) ". " }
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
        h2 { "Verification, in exact arithmetic" }
        p {
            @if verification.bit_exact { "On " (plural(verification.samples, "sample")) " the program equals the integer reference bit for bit. " }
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
                    td.text.name { (output.name) }
                    @for error in [output.error, output.median_channel_error, output.worst_channel_error] { td { (error.map(ratio).unwrap_or_default()) } }
                }
            }
        } }
        details {
            summary { "Layer by layer" }
            div.wide { table {
                tr { th.text { "Value" } th { "Bits" } th { "Cosine" } th { "Mean channel's error over spread" } th { "Worst channel's" } th { "Cosine, given exact inputs" } }
                @for layer in &verification.layers {
                    tr { td.text.name { (layer.name) } td { (layer.bits) } td { (format!("{:.5}", layer.cosine)) } td { (ratio(layer.relative_error)) } td { (ratio(layer.worst_channel_error)) } td { (format!("{:.5}", layer.isolated_cosine)) } }
                }
            } }
        }
    }
}

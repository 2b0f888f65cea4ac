//! The few lines that sum up a compiled pipeline. A figure that the summary lacks is left out.

use kiln_proto::kinds::pipeline::summary::{
    CalibrationSource, Compiled, Evaluation, Objective, Summary, Verification,
};
use kiln_report::figures;

use crate::command::Presentation;

pub(crate) fn present(summary: Summary) -> Presentation {
    match summary {
        Summary::Compiled(compiled) => Presentation::of(rows(&compiled)),
        Summary::Refused { refused } => Presentation::of([("refused", refused)]),
        Summary::Part { evaluated } => {
            Presentation::of([("evaluated", format!("{evaluated} samples"))])
        }
    }
}

fn rows(compiled: &Compiled) -> Vec<(&'static str, String)> {
    let time = |ns| scaled(ns, ["ns", "us", "ms", "s"]);
    let joules = |pj| scaled(pj, ["pJ", "nJ", "uJ", "mJ"]);
    let in_pimsim = |ns: Option<f64>| ns.map(|ns| format!("{} in pimsim-nn", time(ns)));
    let bound = match (
        compiled.objective,
        compiled.latency_lower_bound_ns,
        compiled.energy_lower_bound_pj,
    ) {
        (Objective::Latency, Some(ns), _) => format!("{} on the latency", time(ns)),
        (Objective::Energy, _, Some(pj)) => format!("{} on the energy", joules(pj)),
        _ => time(compiled.lower_bound_ns),
    };
    let interval = (compiled.simulated_interval_ns).map(|ns| {
        format!(
            "{} simulated, {} samples/s",
            time(ns),
            figures::rate(1e9 / ns)
        )
    });
    let latency = match compiled.simulated_latency_ns {
        Some(ns) => format!("{} simulated", time(ns)),
        // A result that release 0.1.0 stored has only the prediction.
        None => format!("{} predicted", time(compiled.latency_ns)),
    };
    let energy = (compiled.energy_pj).map(|pj| format!("{} a sample at full speed", joules(pj)));
    let omitted = (compiled.energy_omits.as_ref()).filter(|parts| !parts.is_empty());
    let omitted = omitted.map(|parts| format!("without {}", parts.join(", ")));
    let used = &compiled.resources;
    let uses = [
        (used.stages, "stage"),
        (used.cores, "core"),
        (used.crossbars, "crossbar"),
        (used.instructions, "instruction"),
    ];
    let uses = uses
        .map(|(count, noun)| figures::plural(count, noun))
        .join(", ");
    let (checked, measured) = (compiled.verification.as_ref(), compiled.evaluation.as_ref());
    let on_device = compiled.device.as_ref().and_then(|it| it.accuracy.as_ref());
    let exact = checked.map(accuracy);
    let (accuracy, ideal) = match (measured, on_device) {
        (Some(it), _) => (Some(evaluation(it)), it.ideal.as_deref().map(scores)),
        (None, Some(it)) => (Some(check_on_device(it, checked)), exact),
        (None, None) => (exact, None),
    };
    let check = match checked {
        Some(checked) if checked.too_few_samples => "checked",
        _ => "verified",
    };
    let mut rows = vec![
        (
            "interval",
            joined([interval, in_pimsim(compiled.pimsim_interval_ns)]),
        ),
        ("accuracy", accuracy.unwrap_or_default()),
        ("if ideal", ideal.unwrap_or_default()),
        (check, checked.map(exactness).unwrap_or_default()),
        (
            "loses most",
            checked
                .map(|it| it.lossiest_layers.join(", "))
                .unwrap_or_default(),
        ),
        ("16-bit inputs", some_of(&compiled.wide_layers, 3, ", ")),
        ("lower bound", bound),
        (
            "latency",
            joined([Some(latency), in_pimsim(compiled.pimsim_latency_ns)]),
        ),
        ("energy", joined([energy, omitted.clone()])),
        ("power", power(compiled)),
        ("area", area(compiled)),
        ("uses", uses),
        ("weights", weights(compiled).unwrap_or_default()),
        ("host", some_of(&compiled.host_ops, 6, "; ")),
    ];
    if let Some(computed) = &compiled.computed {
        let batch = computed.batch.map(|it| format!("for a batch of {it}"));
        let energy = computed
            .energy_pj
            .map(|pj| format!("{} a sample, computed", joules(pj)));
        for (name, text) in &mut rows {
            *text = match *name {
                "interval" => format!(
                    "{} computed, {} samples/s",
                    time(computed.interval_ns),
                    figures::rate(computed.samples_per_second)
                ),
                "latency" => joined([
                    Some(format!("{} computed", time(computed.latency_ns))),
                    batch.clone(),
                ]),
                "energy" => joined([energy.clone(), omitted.clone()]),
                _ => continue,
            };
        }
        let place = if computed.chips == 1 {
            "on one chip"
        } else {
            "on a chip each"
        };
        rows.insert(1, ("segments", format!("{}, {place}", computed.segments)));
    }
    let leading = match compiled.objective {
        Objective::Throughput => "interval",
        Objective::Latency => "latency",
        Objective::Energy => "energy",
    };
    rows.sort_by_key(|&(name, _)| name != leading);
    rows
}

fn some_of(names: &[String], most: usize, separator: &str) -> String {
    match names.split_at_checked(most) {
        Some((shown, rest @ [_, ..])) => {
            format!("{} and {} more", shown.join(separator), rest.len())
        }
        _ => names.join(separator),
    }
}

fn power(Compiled { costs, .. }: &Compiled) -> String {
    let under_load = costs.watts_at_request_rate.zip(costs.request_rate);
    joined([
        costs
            .watts
            .map(|it| format!("{} at full speed", figures::power(it))),
        under_load.map(|(watts, rate)| {
            format!(
                "{} at {} samples/s",
                figures::power(watts),
                figures::rate(rate)
            )
        }),
        costs
            .tops_per_watt
            .map(|it| format!("{} TOPS/W", figures::three_digits(it))),
    ])
}

fn area(Compiled { costs, .. }: &Compiled) -> String {
    joined([
        costs
            .area_mm2
            .map(|it| format!("{} mm2", figures::three_digits(it))),
        costs
            .tops_per_mm2
            .map(|it| format!("{} TOPS/mm2", figures::three_digits(it))),
    ])
}

fn scores(measured: &Evaluation) -> String {
    let share = |mean: f64, deviation: Option<f64>| match deviation {
        Some(it) => format!("{} +/- {:.1}", figures::score(mean), 100.0 * it),
        None => figures::score(mean),
    };
    let top1 = measured.top1.zip(measured.float_top1);
    joined([
        top1.map(|(own, float)| {
            format!(
                "top-1 {} ({} in floats)",
                share(own, measured.top1_std),
                figures::score(float)
            )
        }),
        (measured.agreement).map(|it| format!("{} agreement", share(it, measured.agreement_std))),
        (measured.cosine_mean).map(|cosine| format!("mean cosine {cosine:.4}")),
    ])
}

fn evaluation(measured: &Evaluation) -> String {
    let chips = measured
        .seeds
        .filter(|&seeds| seeds > 1)
        .map(|seeds| format!(" and {seeds} chips"));
    let (figures, chips) = (scores(measured), chips.unwrap_or_default());
    match (measured.samples, measured.calibration_samples) {
        (count, 0) => format!("{figures}, on {count} unseen samples{chips}"),
        (count, seen) => {
            format!("{figures}, on {count} samples{chips}, of which calibration saw {seen}")
        }
    }
}

fn check_on_device(measured: &Evaluation, checked: Option<&Verification>) -> String {
    joined([
        Some("on this chip".to_owned()),
        measured
            .error
            .map(|it| format!("the outputs are off by {it:.3} of their spread")),
        measured
            .cosine_min
            .map(|it| format!("lowest cosine {it:.4}")),
        measured
            .agreement
            .filter(|_| measured.error.is_none())
            .map(|it| format!("{} agreement", figures::score(it))),
        checked
            .filter(|it| it.seeded)
            .map(|_| "on seeded inputs".to_owned()),
        (measured.calibration_samples > 0).then(|| "on samples that calibration saw".to_owned()),
    ])
}

fn joined<const N: usize>(parts: [Option<String>; N]) -> String {
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}

fn weights(compiled: &Compiled) -> Option<String> {
    let calibration = compiled.calibration.as_ref()?;
    let count = calibration.samples;
    Some(match calibration.source {
        CalibrationSource::None => {
            "none: this is a timing study; give --calibration X.npy for a program that runs".into()
        }
        _ if compiled.timing_study => "none: this is a timing study".into(),
        CalibrationSource::Seeded => format!("scaled on {count} seeded inputs, not on real ones"),
        CalibrationSource::File => format!("scaled on {count} samples"),
    })
}

fn exactness(checked: &Verification) -> String {
    joined([
        (checked.bit_exact).then(|| {
            format!(
                "bit-exact on {}",
                figures::plural(checked.samples, "sample")
            )
        }),
        (checked.cosine).map(|cosine| format!("lowest cosine with the float model {cosine:.4}")),
    ])
}

fn accuracy(checked: &Verification) -> String {
    if checked.too_few_samples {
        return "not judged: the samples are too few; give more, and more varied ones".into();
    }
    let errors = checked.outputs.iter().filter_map(|output| output.error);
    let Some(error) = errors.reduce(f64::max) else {
        return String::new();
    };
    joined([
        Some(format!("the outputs are off by {error:.3} of their spread")),
        (checked.seeded).then(|| "on seeded inputs".to_owned()),
        (!checked.held_out).then(|| "on samples that calibration saw".to_owned()),
    ])
}

/// `value` is in the first unit, and each is a thousand times the one before.
fn scaled(value: f64, units: [&str; 4]) -> String {
    let step = (1..4)
        .take_while(|&step| value >= 1000_f64.powi(step))
        .count();
    format!("{:.3} {}", value / 1000_f64.powi(step as i32), units[step])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn figures_are_the_simulators_and_absent_ones_say_nothing() {
        let summary = json!({
            "model": "m", "candidates": 1, "lower_bound_ns": 1e6,
            "interval_ns": 2_000_000.0, "simulated_interval_ns": 2_500_000.0,
            "latency_ns": 500.0, "simulated_latency_ns": 999.0,
            "resources": {
                "stages": 1, "cores": 2, "crossbars": 3, "instructions": 4,
                "local_memory_bytes": 5, "global_memory_bytes": 6,
            },
        });
        let rows = present(serde_json::from_value(summary).unwrap()).rows;
        let said = rows.into_iter().map(|(_, text)| text);
        assert_eq!(
            Vec::from_iter(said.filter(|text| !text.is_empty())),
            [
                "2.500 ms simulated, 400 samples/s",
                "1.000 ms",
                "999.000 ns simulated",
                "1 stage, 2 cores, 3 crossbars, 4 instructions",
            ]
        );
    }
}

//! The few lines that sum up a compiled pipeline. A figure that the summary lacks is left out.

use serde_json::Value;

pub fn rows(summary: &Value) -> Vec<(String, String)> {
    let number = |pointer: &str| summary.pointer(pointer)?.as_f64();
    let time = |pointer| number(pointer).map(|ns| scaled(ns, ["ns", "us", "ms", "s"]));
    let count =
        |noun: &str| number(&format!("/resources/{noun}")).map(|count| format!("{count} {noun}"));
    let after =
        |figure: Option<String>, words: &str| figure.map(|figure| format!("{figure} {words}"));

    let interval = vec![
        after(time("/simulated_interval_ns"), "simulated"),
        number("/simulated_interval_ns").map(|ns| rate(1e9 / ns)),
    ];
    // A result that release 0.1.0 stored has only the prediction.
    let latency = after(time("/simulated_latency_ns"), "simulated")
        .or_else(|| after(time("/latency_ns"), "predicted"));
    let energy = number("/energy_pj").map(|pj| scaled(pj, ["pJ", "nJ", "uJ", "mJ"]));
    let omitted = summary["energy_omits"].as_array().into_iter().flatten();
    let omitted: Vec<_> = omitted.filter_map(Value::as_str).collect();
    let omitted = (!omitted.is_empty()).then(|| format!("without {}", omitted.join(", ")));
    let too_few = summary["verification"]["too_few_samples"] == true;
    let checked = if too_few { "checked" } else { "verified" };
    let uses = ["stages", "cores", "crossbars", "instructions"].map(count);
    [
        (
            "refused",
            vec![summary["refused"].as_str().map(str::to_owned)],
        ),
        ("interval", interval),
        ("lower bound", vec![time("/lower_bound_ns")]),
        ("latency", vec![latency]),
        ("energy", vec![after(energy, "a sample"), omitted]),
        ("uses", uses.into()),
        ("weights", vec![weights(summary)]),
        (checked, verified(&summary["verification"])),
        ("accuracy", accuracy(&summary["verification"])),
    ]
    .map(|(name, parts)| {
        (
            name.to_owned(),
            parts.into_iter().flatten().collect::<Vec<_>>().join(", "),
        )
    })
    .into()
}

fn weights(summary: &Value) -> Option<String> {
    let count = &summary["calibration"]["samples"];
    Some(match summary["calibration"]["source"].as_str()? {
        "none" => {
            "none: this is a timing study; give --calibration X.npy for a program that runs".into()
        }
        _ if summary["timing_study"] == true => "none: this is a timing study".into(),
        "seeded" => format!("scaled on {count} seeded inputs, not on real ones"),
        _ => format!("scaled on {count} samples"),
    })
}

fn verified(verification: &Value) -> Vec<Option<String>> {
    let exact = verification["bit_exact"] == true;
    let cosine = verification["cosine"].as_f64();
    vec![
        exact.then(|| format!("bit-exact on {} samples", verification["samples"])),
        cosine.map(|cosine| format!("lowest cosine with the float model {cosine:.4}")),
    ]
}

fn accuracy(verification: &Value) -> Vec<Option<String>> {
    if verification["too_few_samples"] == true {
        let verdict = "not judged: the samples are too few; give more, and more varied ones";
        return vec![Some(verdict.to_owned())];
    }
    let outputs = verification["outputs"].as_array().into_iter().flatten();
    let errors = outputs.filter_map(|output| output["error"].as_f64());
    let Some(error) = errors.reduce(f64::max) else {
        return Vec::new();
    };
    let seen = verification["held_out"] == false;
    vec![
        Some(format!("the outputs are off by {error:.3} of their spread")),
        seen.then(|| "on samples that calibration saw".to_owned()),
    ]
}

/// As a whole number, or to three digits if that has fewer.
fn rate(samples_per_second: f64) -> String {
    let decimals = (2.0 - samples_per_second.log10().floor()).clamp(0.0, 9.0) as usize;
    format!("{samples_per_second:.decimals$} samples/s")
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
        let rows = rows(&json!({
            "interval_ns": 2_000_000.0, "simulated_interval_ns": 2_500_000.0,
            "latency_ns": 500.0, "simulated_latency_ns": 999.0,
            "energy_pj": null, "verification": null,
        }));
        let said: Vec<_> = rows
            .iter()
            .map(|(_, text)| text)
            .filter(|text| !text.is_empty())
            .collect();
        assert_eq!(
            said,
            ["2.500 ms simulated, 400 samples/s", "999.000 ns simulated"]
        );
    }
}

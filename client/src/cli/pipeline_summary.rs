//! The few lines that sum up a compiled pipeline. A figure that the summary lacks is left out.

use serde_json::Value;

pub fn rows(summary: &Value) -> Vec<(String, String)> {
    let number = |pointer: &str| summary.pointer(pointer)?.as_f64();
    let time = |pointer| number(pointer).map(|ns| scaled(ns, ["ns", "us", "ms", "s"]));
    let count =
        |noun: &str| number(&format!("/resources/{noun}")).map(|count| format!("{count} {noun}"));
    let after =
        |figure: Option<String>, words: &str| figure.map(|figure| format!("{figure} {words}"));

    let rate = number("/interval_ns").map(|ns| format!("{:.0} samples/s", 1e9 / ns));
    let energy = number("/energy_pj").map(|pj| scaled(pj, ["pJ", "nJ", "uJ", "mJ"]));
    let exact = summary["verification"]["bit_exact"] == true;
    let samples = number("/verification/samples").filter(|_| exact);
    let cosine = number("/verification/cosine");
    [
        (
            "refused",
            vec![summary["refused"].as_str().map(str::to_owned)],
        ),
        (
            "interval",
            vec![
                after(time("/interval_ns"), "predicted"),
                after(time("/simulated_interval_ns"), "simulated"),
                rate,
            ],
        ),
        ("lower bound", vec![time("/lower_bound_ns")]),
        ("latency", vec![time("/latency_ns")]),
        ("energy", vec![after(energy, "a sample")]),
        (
            "uses",
            ["stages", "cores", "crossbars", "instructions"]
                .map(count)
                .into(),
        ),
        (
            "verified",
            vec![
                samples.map(|count| format!("bit-exact on {count} samples")),
                cosine.map(|cosine| format!("lowest cosine with the float model {cosine:.4}")),
            ],
        ),
    ]
    .map(|(name, parts)| {
        (
            name.to_owned(),
            parts.into_iter().flatten().collect::<Vec<_>>().join(", "),
        )
    })
    .into()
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
    fn figures_get_units_and_absent_ones_say_nothing() {
        let rows =
            rows(&json!({ "interval_ns": 2_500_000.0, "latency_ns": 999.0, "verification": null }));
        let said: Vec<_> = rows
            .iter()
            .map(|(_, text)| text)
            .filter(|text| !text.is_empty())
            .collect();
        assert_eq!(said, ["2.500 ms predicted, 400 samples/s", "999.000 ns"]);
    }
}

//! Compiled pipelines side by side.

use serde::Deserialize;

use crate::figures::{area, count, duration, energy, percent, power, rate, score, three_digits};

/// What a job's summary and its `pipeline_selection.json` both say.
#[derive(Deserialize)]
pub struct Run {
    model: String,
    target: Option<String>,
    device: Option<Device>,
    objective: Option<String>,
    simulated_interval_ns: Option<f64>,
    simulated_latency_ns: Option<f64>,
    energy_pj: Option<f64>,
    /// For a model in segments, in place of those three.
    computed: Option<Computed>,
    watts: Option<f64>,
    area_mm2: Option<f64>,
    tops_per_watt: Option<f64>,
    tops_per_mm2: Option<f64>,
    cell_utilisation: Option<f64>,
    resources: Option<Resources>,
    evaluation: Option<Accuracy>,
    verification: Option<Verification>,
}

#[derive(Deserialize)]
struct Device {
    name: Option<String>,
    adc_bits: Option<u32>,
    accuracy: Option<Accuracy>,
}

#[derive(Deserialize)]
struct Computed {
    interval_ns: f64,
    latency_ns: f64,
    energy_pj: Option<f64>,
}

#[derive(Deserialize)]
struct Resources {
    stages: u64,
    cores: u64,
    crossbars: u64,
}

#[derive(Deserialize)]
struct Accuracy {
    top1: Option<f64>,
    agreement: Option<f64>,
    cosine_min: Option<f64>,
}

#[derive(Deserialize)]
struct Verification {
    cosine: Option<f64>,
}

pub struct Row {
    pub title: &'static str,
    /// One for each run. It is empty where a run lacks the figure.
    pub cells: Vec<String>,
    /// Empty unless the row has numbers.
    pub values: Vec<Option<f64>>,
}

impl Run {
    /// Whether it has figures of a program.
    pub fn is_compiled(&self) -> bool {
        self.interval_ns().is_some()
    }

    fn interval_ns(&self) -> Option<f64> {
        self.computed
            .as_ref()
            .map(|it| it.interval_ns)
            .or(self.simulated_interval_ns)
    }

    /// On the device.
    fn lowest_cosine(&self) -> Option<f64> {
        match self
            .evaluation
            .as_ref()
            .or(self.device.as_ref().and_then(|it| it.accuracy.as_ref()))
        {
            Some(measured) => measured.cosine_min,
            None => self.verification.as_ref()?.cosine,
        }
    }
}

/// The rows that any run has something for. A number after the first says how it differs from that.
pub fn rows(runs: &[Run]) -> Vec<Row> {
    let words = |title, of: fn(&Run) -> Option<String>| Row {
        title,
        cells: runs.iter().map(|it| of(it).unwrap_or_default()).collect(),
        values: Vec::new(),
    };
    let row = |title,
               of: fn(&Run) -> Option<f64>,
               show: fn(f64) -> String,
               change: fn(f64, f64) -> String| {
        let values = Vec::from_iter(runs.iter().map(of));
        let cell = |value: &Option<f64>| match (*value, values[0]) {
            (Some(own), Some(first)) if show(own) != show(first) && first != 0.0 => {
                format!("{} ({})", show(own), change(own, first))
            }
            (own, _) => own.map(show).unwrap_or_default(),
        };
        Row {
            title,
            cells: values.iter().map(cell).collect(),
            values,
        }
    };
    let times: fn(f64, f64) -> String = |own, first| format!("{}x", three_digits(own / first));
    let points: fn(f64, f64) -> String = |own, first| format!("{:+.1}", 100.0 * (own - first));
    let whole: fn(f64) -> String = |it| count(it as u64);
    let all = [
        words("Model", |it| Some(it.model.clone())),
        words("Target", |it| it.target.clone()),
        words("Device", |it| it.device.as_ref()?.name.clone()),
        words("ADC bits", |it| {
            Some(
                it.device
                    .as_ref()?
                    .adc_bits
                    .map_or("lossless".into(), |bits| bits.to_string()),
            )
        }),
        words("Objective", |it| it.objective.clone()),
        row("Top-1", |it| it.evaluation.as_ref()?.top1, score, points),
        row(
            "Agreement",
            |it| it.evaluation.as_ref()?.agreement,
            score,
            points,
        ),
        row(
            "Lowest cosine",
            Run::lowest_cosine,
            |it| format!("{it:.4}"),
            |own, first| format!("{:+.4}", own - first),
        ),
        row(
            "Samples a second",
            |it| Some(1e9 / it.interval_ns()?),
            rate,
            times,
        ),
        row(
            "Latency",
            |it| {
                it.computed
                    .as_ref()
                    .map(|it| it.latency_ns)
                    .or(it.simulated_latency_ns)
            },
            duration,
            times,
        ),
        row(
            "Energy of a sample",
            |it| it.computed.as_ref().map_or(it.energy_pj, |it| it.energy_pj),
            energy,
            times,
        ),
        row("Power", |it| it.watts, power, times),
        row("Area", |it| it.area_mm2, area, times),
        row("TOPS/W", |it| it.tops_per_watt, three_digits, times),
        row("TOPS/mm²", |it| it.tops_per_mm2, three_digits, times),
        row(
            "Stages",
            |it| Some(it.resources.as_ref()?.stages as f64),
            whole,
            times,
        ),
        row(
            "Cores",
            |it| Some(it.resources.as_ref()?.cores as f64),
            whole,
            times,
        ),
        row(
            "Crossbars",
            |it| Some(it.resources.as_ref()?.crossbars as f64),
            whole,
            times,
        ),
        row(
            "Cells that hold weights",
            |it| it.cell_utilisation,
            percent,
            points,
        ),
    ];
    all.into_iter()
        .filter(|row| row.cells.iter().any(|it| !it.is_empty()))
        .collect()
}

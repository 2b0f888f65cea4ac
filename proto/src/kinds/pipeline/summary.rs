//! The summary of a `pipeline` job. Release 0.1.0 stored none of the fields that have defaults.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Summary {
    Compiled(Box<Compiled>),
    /// Under `refusal_is_result`, with the reason.
    Refused {
        refused: String,
    },
    /// Of a child that evaluates a part of its parent's samples, with their number.
    Part {
        evaluated: u64,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Compiled {
    pub model: String,
    /// The target's name, and its chip in words.
    pub target: Option<String>,
    pub chip: Option<String>,
    #[serde(default)]
    pub objective: Objective,
    pub candidates: usize,
    pub calibration: Option<Calibration>,
    /// Only the instructions and the reports were written.
    #[serde(default)]
    pub timing_study: bool,
    pub simulated_interval_ns: Option<f64>,
    pub samples_per_second: Option<f64>,
    /// Of one sample through an empty pipeline.
    pub simulated_latency_ns: Option<f64>,
    /// With the dependencies that pimsim-nn sees, where that gives another figure.
    pub pimsim_interval_ns: Option<f64>,
    pub pimsim_latency_ns: Option<f64>,
    /// For each sample. None if the target has no power figures for its crossbars.
    pub energy_pj: Option<f64>,
    /// For one sample alone, while which the cores leak for the whole latency.
    pub one_pass_energy_pj: Option<f64>,
    /// The parts and figures that `energy_pj` leaves out.
    pub energy_omits: Option<Vec<String>>,
    /// The cost model's predictions.
    pub interval_ns: f64,
    pub latency_ns: f64,
    /// On the interval.
    pub lower_bound_ns: f64,
    pub latency_lower_bound_ns: Option<f64>,
    pub energy_lower_bound_pj: Option<f64>,
    pub resources: Resources,
    #[serde(flatten)]
    pub costs: Costs,
    pub device: Option<Device>,
    /// For a model in segments, in place of the simulated figures.
    pub computed: Option<Computed>,
    pub verification: Option<Verification>,
    pub evaluation: Option<Evaluation>,
    /// What the host does for each sample.
    #[serde(default)]
    pub host_ops: Vec<String>,
    /// The layers whose crossbars are fed 16 bits.
    #[serde(default)]
    pub wide_layers: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Objective {
    #[default]
    Throughput,
    Latency,
    Energy,
}

/// From the segments' simulated figures and the settings. The report has the terms.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Computed {
    pub chips: usize,
    pub segments: usize,
    /// With reloading, the samples that `latency_ns` is for.
    pub batch: Option<usize>,
    pub interval_ns: f64,
    pub samples_per_second: f64,
    pub latency_ns: f64,
    pub energy_pj: Option<f64>,
}

/// Shares are fractions, and null where the outputs or the lack of labels give them no meaning.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Evaluation {
    pub samples: usize,
    /// How many of them calibration saw.
    pub calibration_samples: usize,
    pub cosine_mean: Option<f64>,
    pub cosine_min: Option<f64>,
    /// How often the top class is the float model's.
    pub agreement: Option<f64>,
    pub top1: Option<f64>,
    pub top5: Option<f64>,
    pub float_top1: Option<f64>,
    pub float_top5: Option<f64>,
    /// The largest of any output, over its spread.
    pub error: Option<f64>,
    /// How many chips the figures are means of, and their standard deviations among those.
    pub seeds: Option<usize>,
    pub cosine_mean_std: Option<f64>,
    pub agreement_std: Option<f64>,
    pub top1_std: Option<f64>,
    /// The same in exact arithmetic, if the device's is not.
    pub ideal: Option<Box<Evaluation>>,
}

/// `docs/pim-cost.md` defines these.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Costs {
    pub macs: Option<u64>,
    pub tops: Option<f64>,
    pub tops_per_watt: Option<f64>,
    pub tops_per_mm2: Option<f64>,
    pub watts: Option<f64>,
    pub static_watts: Option<f64>,
    pub request_rate: Option<f64>,
    pub watts_at_request_rate: Option<f64>,
    pub energy_breakdown_pj: Option<BTreeMap<String, f64>>,
    pub area_mm2: Option<f64>,
    pub area_breakdown_mm2: Option<BTreeMap<String, f64>>,
    pub cell_utilisation: Option<f64>,
    pub chip_cell_utilisation: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Device {
    pub name: Option<String>,
    /// Whether its `mvmul`s give exact products.
    pub exact: bool,
    /// None if the converters lose nothing.
    pub adc_bits: Option<u32>,
    pub lossless_adc_bits: u32,
    /// On the samples that were verified, unless it is exact.
    pub accuracy: Option<Evaluation>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Calibration {
    pub source: CalibrationSource,
    pub samples: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CalibrationSource {
    File,
    Seeded,
    None,
}

/// What the emitted program uses.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Resources {
    pub stages: usize,
    pub cores: usize,
    pub crossbars: usize,
    pub instructions: usize,
    pub local_memory_bytes: u64,
    pub global_memory_bytes: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Verification {
    pub passed: bool,
    /// Why it did not pass.
    pub reason: Option<String>,
    pub samples: usize,
    /// Nothing failed, but these samples cannot show that the error is within the limit.
    #[serde(default)]
    pub too_few_samples: bool,
    /// Whether calibration saw none of them.
    #[serde(default)]
    pub held_out: bool,
    #[serde(default)]
    pub seeded: bool,
    pub bit_exact: bool,
    pub proven_error: Option<f64>,
    pub max_error: Option<f64>,
    #[serde(default)]
    pub outputs: Vec<OutputAccuracy>,
    pub cosine: Option<f64>,
    pub centred_cosine: Option<f64>,
    /// The few layers that lose most by themselves, the worst first.
    #[serde(default)]
    pub lossiest_layers: Vec<String>,
    /// Always empty: the report has them.
    pub layers: [(); 0],
}

/// Errors over spreads. They are null where nothing varies.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OutputAccuracy {
    pub name: String,
    pub spread: Option<f64>,
    pub error: Option<f64>,
    pub median_channel_error: Option<f64>,
    pub worst_channel_error: Option<f64>,
}

//! What became of one point.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Run {
    /// The id by which its program can be fetched.
    pub job: String,
    pub cached: bool,
    pub verdict: Verdict,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub enum Verdict {
    Compiled(Box<Figures>),
    /// The compiler's answer is no: the model does not fit, say.
    Refused(String),
    /// There is no answer, or a wrong one.
    Failed(String),
}

/// The part of the compiler's summary that a sweep reports.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Figures {
    pub interval_ns: f64,
    pub simulated_interval_ns: f64,
    pub lower_bound_ns: f64,
    pub latency_ns: f64,
    pub simulated_latency_ns: f64,
    pub energy_pj: Option<f64>,
    pub energy_omits: Option<Vec<String>>,
    pub watts: Option<f64>,
    pub static_watts: Option<f64>,
    pub watts_at_request_rate: Option<f64>,
    pub area_mm2: f64,
    pub chip_crossbars: u64,
    pub tops: Option<f64>,
    pub tops_per_watt: Option<f64>,
    pub tops_per_mm2: Option<f64>,
    pub resources: Used,
    /// Of the verification, which is in exact arithmetic.
    pub bit_exact: Option<bool>,
    pub cosine: Option<f64>,
    pub proven_error: Option<f64>,
    pub accuracy: Option<Accuracy>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct Used {
    pub stages: u32,
    pub cores: u32,
    pub crossbars: u64,
}

/// On the point's device.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Accuracy {
    /// The key of the report's evaluation that it is, such as `top1`.
    pub measure: String,
    pub value: f64,
    /// In exact arithmetic.
    pub ideal: f64,
}

impl Figures {
    pub(crate) fn samples_per_second(&self) -> f64 {
        1e9 / self.simulated_interval_ns
    }

    /// At full speed if there is no rate, or the chip cannot reach it.
    pub(crate) fn watts_at(&self, rate: Option<f64>) -> Option<f64> {
        let load = rate.map_or(1.0, |rate| (rate / self.samples_per_second()).min(1.0));
        Some(self.static_watts? + load * (self.watts? - self.static_watts?))
    }
}

impl Run {
    pub(crate) fn figures(&self) -> Option<&Figures> {
        match &self.verdict {
            Verdict::Compiled(figures) => Some(figures),
            _ => None,
        }
    }

    /// Its status, and the reason unless it compiled.
    pub(crate) fn status(&self) -> (&'static str, Option<&str>) {
        match &self.verdict {
            Verdict::Compiled(_) => ("compiled", None),
            Verdict::Refused(reason) => ("refused", Some(reason)),
            Verdict::Failed(reason) => ("failed", Some(reason)),
        }
    }
}

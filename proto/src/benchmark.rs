//! What the specs and summaries of benchmarks share.

use serde::{Deserialize, Serialize};

use crate::Invalid;
use crate::v1::Job;
use crate::validate::at_most;

/// The tools that are benchmarks' engines.
pub const MUJOCO: &str = "mujoco";
pub const MJX: &str = "mjx";
pub const ONNXRUNTIME: &str = "onnxruntime";

const MAX_REPEATS: u64 = 1000;

pub(crate) fn check_repeats(warmup: Option<u32>, repeats: u32) -> Result<(), Invalid> {
    at_most("warmup", warmup.unwrap_or(0).into(), MAX_REPEATS)?;
    at_most("repeats", repeats.into(), MAX_REPEATS)
}

/// Where a benchmark ran. Every benchmark's summary has it as `machine`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Machine {
    /// Results are compared only within one class.
    pub class: String,
    /// Names the worker's engine, with the tools that the job required.
    pub build: Option<String>,
    pub host: String,
    pub processor: String,
    pub cores: u32,
    pub memory_bytes: u64,
    pub kernel: String,
    /// Whether the job had the worker to itself.
    pub exclusive: bool,
}

impl Machine {
    /// From a summary of any kind that has one.
    pub fn of(job: &Job) -> Option<Self> {
        #[derive(Deserialize)]
        struct Summary {
            machine: Machine,
        }
        let summary = serde_json::from_str::<Summary>(&job.result.as_ref()?.summary_json);
        Some(summary.ok()?.machine)
    }
}

/// Repeated measurements of one figure, with their quartiles.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Quartiles {
    pub min: f64,
    pub p25: f64,
    pub median: f64,
    pub p75: f64,
    pub max: f64,
    /// In the order that they were taken.
    pub samples: Vec<f64>,
}

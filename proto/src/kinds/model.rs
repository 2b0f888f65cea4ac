//! The `model` kind, and where its files go on a worker.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::pipeline::{OUTPUT_FILES, PipelineFile, check_accuracy_settings};
use crate::benchmark::{Machine, ONNXRUNTIME, Quartiles, check_repeats};
use crate::v1::model_spec::{Model, Target};
use crate::v1::{Backend, File, ModelSpec};
use crate::validate::{self, at_most, ensure};
use crate::{Input, Invalid, Spec};

impl ModelSpec {
    /// The place of the reference among the job's inputs.
    pub fn reference_input(&self) -> Result<Option<Input>, Invalid> {
        let locate = |file: &File| Input::in_folder("reference", Some(file));
        self.reference.as_ref().map(locate).transpose()
    }
}

impl Spec for ModelSpec {
    type Summary = Summary;

    const CONFINED: bool = true;
    const MEASURES: bool = true;

    /// Timings are never cached.
    fn is_cacheable(&self) -> bool {
        false
    }

    fn tools(&self) -> Vec<&str> {
        Vec::from_iter((self.backend() == Backend::Onnxruntime).then_some(ONNXRUNTIME))
    }

    fn outputs(&self) -> Vec<&str> {
        [&OUTPUT_FILES[..], &["latencies_ms.npy"]].concat()
    }

    /// All but the reference are laid out as a `pipeline` job's, with the samples as those to verify on.
    fn inputs(&self) -> Result<Vec<Input>, Invalid> {
        let mut inputs = Vec::from_iter(self.reference_input()?);
        if let Some(Model::Onnx(onnx)) = &self.model {
            inputs.push(PipelineFile::Model.locate(onnx.file.as_ref())?);
            for file in &onnx.external_data {
                inputs.push(PipelineFile::Model.locate(Some(file))?);
            }
        }
        if let Some(Target::TargetFiles(target)) = &self.target {
            inputs.push(PipelineFile::Target.locate(target.config.as_ref())?);
            inputs.push(PipelineFile::Noc.locate(target.noc.as_ref())?);
        }
        let samples = [
            (PipelineFile::Verify, &self.inputs),
            (PipelineFile::Calibration, &self.calibration),
        ];
        for (part, file) in samples.into_iter().filter(|(_, file)| file.is_some()) {
            inputs.push(part.locate(file.as_ref())?);
        }
        Ok(inputs)
    }

    fn validate(&self) -> Result<(), Invalid> {
        ensure(self.model.is_some(), "model", "is missing")?;
        Input::check_places("model", &self.inputs()?)?;
        let backend = self.backend();
        ensure(
            backend != Backend::Unspecified,
            "backend",
            "must be portable, onnxruntime or pim",
        )?;
        let paired = self.reference.is_none() || self.inputs.is_some();
        ensure(
            paired,
            "reference",
            "needs the inputs that it was computed from",
        )?;
        let sound = self
            .tolerance
            .is_none_or(|limit| limit.is_finite() && limit >= 0.0);
        ensure(sound, "tolerance", "must be a number, 0 or above")?;
        ensure(
            self.dims.values().all(|&size| size > 0),
            "dim",
            "must be at least 1",
        )?;
        let threaded = self.threads <= 1 || backend == Backend::Onnxruntime;
        ensure(
            threaded,
            "threads",
            "is for the onnxruntime back end; leave it out",
        )?;
        for (field, given) in [
            ("target", self.target.is_some()),
            (
                "calibration",
                self.calibration.is_some() || self.seeded_calibration,
            ),
            ("max_error", self.max_error.is_some()),
        ] {
            let problem = "is for the pim back end; choose that, or leave it out";
            ensure(!given || backend == Backend::Pim, field, problem)?;
        }
        let calibration = self.calibration.as_ref();
        check_accuracy_settings(calibration, self.seeded_calibration, self.max_error)?;
        at_most("threads", self.threads.into(), 1024)?;
        validate::duration("round_time", self.round_time, 1)?;
        check_repeats(self.warmup, self.repeats)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    /// The name of its series in the history.
    pub benchmark: String,
    pub model: String,
    pub backend: String,
    /// Whether its timing is a simulator's.
    pub simulated: bool,
    pub precision: String,
    pub versions: BTreeMap<String, String>,
    pub load_seconds: f64,
    pub peak_memory_bytes: u64,
    #[serde(flatten)]
    pub timing: Option<Timing>,
    /// Where the right outputs came from. A timing study has none, nor the next two.
    pub reference: Option<String>,
    pub tolerance: Option<f64>,
    pub agreement: Option<Agreement>,
    pub machine: Machine,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Timing {
    /// 0 if the figures are simulated.
    pub inferences: usize,
    pub latency_ms: Latency,
    pub inferences_per_second: f64,
    /// Each round's median latency.
    pub rounds_ms: Quartiles,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Latency {
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    pub max: f64,
}

/// How near the outputs are to the reference.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Agreement {
    pub samples: usize,
    /// Of the worst output.
    pub relative_error: f64,
    pub worst_output: String,
    pub worst_sample: usize,
    pub max_absolute_error: f64,
    /// How many samples have the reference's top class.
    pub same_top_1: usize,
}

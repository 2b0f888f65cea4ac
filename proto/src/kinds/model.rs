//! The rules of a `model` spec, and where its files go on a worker.

use super::pipeline::check_accuracy_settings;
use super::{Input, PipelineFile};
use crate::Invalid;
use crate::v1::model_spec::{Model, Target};
use crate::v1::{Backend, File, ModelSpec};
use crate::validate::{self, at_most, ensure};

impl ModelSpec {
    /// The place of the reference among the job's inputs.
    pub fn reference_input(&self) -> Result<Option<Input>, Invalid> {
        let locate = |file: &File| Input::in_folder("reference", Some(file));
        self.reference.as_ref().map(locate).transpose()
    }

    /// The others are laid out as a `pipeline` job's, with the samples as those to verify on.
    pub(super) fn all_inputs(&self) -> Result<Vec<Input>, Invalid> {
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

    pub(super) fn validate(&self) -> Result<(), Invalid> {
        ensure(self.model.is_some(), "model", "is missing")?;
        super::check_places("model", &self.all_inputs()?)?;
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
        super::check_repeats(self.warmup, self.repeats)
    }
}

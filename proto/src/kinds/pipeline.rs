//! The `pipeline` kind, and where its files go on a worker.

pub mod summary;

use crate::v1::pipeline_spec::{Model, Target, Verify};
use crate::v1::{File, Mesh, PipelineOptions, PipelineSpec};
use crate::validate::{self, at_most, ensure};
use crate::{Input, Invalid, Spec};

/// What a network computed is in one of these.
pub(super) const OUTPUT_FILES: [&str; 2] = ["outputs.npy", "outputs.npz"];
const ALWAYS_WRITTEN: [&str; 9] = [
    "program.json.gz",
    "layout.json",
    "weights.bin",
    "memory.bin",
    "chip.json",
    "noc.json",
    "pipeline_selection.json",
    "report.html",
    "timeline.perfetto.json",
];
const IR_DUMPS: [&str; 5] = [
    "ir-import.txt",
    "ir-quantise.txt",
    "ir-tile.txt",
    "ir-schedule.txt",
    "ir-realise.txt",
];

const MAX_SEEDED_SAMPLES: u64 = 10_000;
/// In ns or pJ.
const MAX_FLIT_COST: f64 = 1e6;

/// The part that a file plays. Each has a folder of its own, so equal names cannot clash.
#[derive(Clone, Copy, Debug)]
pub enum PipelineFile {
    Model,
    Target,
    Noc,
    Calibration,
    Verify,
}

impl PipelineFile {
    pub const ALL: [Self; 5] = [
        Self::Model,
        Self::Target,
        Self::Noc,
        Self::Calibration,
        Self::Verify,
    ];

    pub fn folder(self) -> &'static str {
        match self {
            Self::Model => "model",
            Self::Target => "target",
            Self::Noc => "noc",
            Self::Calibration => "calibration",
            Self::Verify => "verify",
        }
    }

    /// The file's place in the job's folder of inputs.
    pub fn locate(self, file: Option<&File>) -> Result<Input, Invalid> {
        Input::in_folder(self.folder(), file)
    }
}

impl Spec for PipelineSpec {
    type Summary = summary::Summary;

    /// Whoever asks for timings wants them measured.
    fn is_cacheable(&self) -> bool {
        !self
            .options
            .as_ref()
            .is_some_and(|options| options.lowering_times)
    }

    fn outputs(&self) -> Vec<&str> {
        let options = self.options.clone().unwrap_or_default();
        let groups: [(bool, &[&str]); 5] = [
            (true, &ALWAYS_WRITTEN),
            (self.verify.is_some(), &OUTPUT_FILES),
            (options.critical_cycle, &["critical_cycle.json"]),
            (options.dataflow, &["dataflow.json", "dataflow.dot"]),
            (options.dump_ir, &IR_DUMPS),
        ];
        let wanted = groups.into_iter().filter(|(wanted, _)| *wanted);
        wanted
            .flat_map(|(_, names)| names.iter().copied())
            .collect()
    }

    fn inputs(&self) -> Result<Vec<Input>, Invalid> {
        let mut files = Vec::new();
        if let Some(Model::Onnx(onnx)) = &self.model {
            files.push((PipelineFile::Model, onnx.file.as_ref()));
            files.extend(
                onnx.external_data
                    .iter()
                    .map(|file| (PipelineFile::Model, Some(file))),
            );
        }
        if let Some(Target::TargetFiles(target)) = &self.target {
            files.push((PipelineFile::Target, target.config.as_ref()));
            files.push((PipelineFile::Noc, target.noc.as_ref()));
        }
        if let Some(Target::TableTarget(target)) = &self.target {
            files.push((PipelineFile::Noc, target.noc.as_ref()));
        }
        if let Some(file) = &self.calibration {
            files.push((PipelineFile::Calibration, Some(file)));
        }
        if let Some(Verify::VerifySamples(file)) = &self.verify {
            files.push((PipelineFile::Verify, Some(file)));
        }
        files
            .into_iter()
            .map(|(part, file)| part.locate(file))
            .collect()
    }

    fn validate(&self) -> Result<(), Invalid> {
        self.validate_without_target()?;
        match &self.target {
            None => Err(Invalid::missing("target")),
            Some(Target::MeshTarget(target)) => target.mesh.iter().try_for_each(Mesh::validate),
            Some(_) => Ok(()),
        }
    }
}

impl PipelineSpec {
    pub(super) fn validate_without_target(&self) -> Result<(), Invalid> {
        ensure(self.model.is_some(), "model", "is missing")?;
        if let Some(Verify::VerifySeeded(count)) = self.verify {
            ensure(count > 0, "verify", "needs at least 1 sample")?;
            at_most("verify", count.into(), MAX_SEEDED_SAMPLES)?;
        }
        Input::check_places("model", &self.inputs()?)?;
        if let Some(options) = &self.options {
            let file = self.calibration.as_ref();
            check_accuracy_settings(file, options.seeded_calibration, options.max_error)?;
        }
        self.options.iter().try_for_each(PipelineOptions::validate)
    }
}

pub(super) fn check_accuracy_settings(
    calibration: Option<&File>,
    seeded: bool,
    max_error: Option<f64>,
) -> Result<(), Invalid> {
    ensure(
        calibration.is_none() || !seeded,
        "calibration",
        "is both seeded and from a file; choose one",
    )?;
    let positive = max_error.is_none_or(|limit| limit.is_finite() && limit > 0.0);
    ensure(positive, "max_error", "must be a number above 0")
}

impl Mesh {
    pub(super) fn validate(&self) -> Result<(), Invalid> {
        let costs = [
            ("mesh.base_ns", self.base_ns),
            ("mesh.hop_ns", self.hop_ns),
            ("mesh.memory_ns", self.memory_ns),
            ("mesh.flit_pj", self.flit_pj),
        ];
        costs.into_iter().try_for_each(|(field, cost)| {
            let in_range = cost.is_none_or(|cost| (0.0..=MAX_FLIT_COST).contains(&cost));
            ensure(in_range, field, "must be from 0 to 1,000,000")
        })
    }
}

impl PipelineOptions {
    fn validate(&self) -> Result<(), Invalid> {
        ensure(
            self.stages != Some(0),
            "stages",
            "must be auto, or at least 1",
        )?;
        ensure(
            self.beam_width != Some(0),
            "beam_width",
            "must be at least 1",
        )?;
        ensure(
            self.evaluation_budget != Some(0),
            "evaluation_budget",
            "must be at least 1",
        )?;
        let fraction = self
            .selection_margin
            .is_none_or(|margin| (0.0..1.0).contains(&margin));
        ensure(
            fraction,
            "selection_margin",
            "must be a fraction from 0 to below 1; 0.01 is 1%",
        )?;
        self.limits
            .keys()
            .try_for_each(|name| validate::word("limits", name))
    }
}

//! The `pipeline` kind, and where its files go on a worker.

pub mod summary;

use std::sync::LazyLock;

use crate::v1::pipeline_spec::{Model, Target, Verify};
use crate::v1::{
    DatasetFile, Device, Evaluation, File, Mesh, Objective, PipelineOptions, PipelineSpec, device,
};
use crate::validate::{self, at_most, ensure};
use crate::{Input, Invalid, Spec};

/// What a network computed is in one of these.
pub(super) const OUTPUT_FILES: [&str; 2] = ["outputs.npy", "outputs.npz"];
pub const EVALUATION_FILES: [&str; 2] = ["evaluation.npy", "evaluation.npz"];
const USUALLY_WRITTEN: [&str; 11] = [
    "program.json.gz",
    "layout.json",
    "weights.bin",
    "memory.bin",
    "prefix.onnx",
    "chip.json",
    "noc.json",
    "pipeline_selection.json",
    "report.html",
    "layers.csv",
    "timeline.perfetto.json",
];
const IR_DUMPS: [&str; 5] = [
    "ir-import.txt",
    "ir-quantise.txt",
    "ir-tile.txt",
    "ir-schedule.txt",
    "ir-realise.txt",
];

/// The names that segments and the file that joins them may take.
static SEGMENT_FILES: LazyLock<Vec<String>> = LazyLock::new(|| {
    let folders = (0..MAX_SEGMENTS).map(|index| format!("segment-{index}"));
    folders.chain(["segments.json".to_owned()]).collect()
});

pub const MAX_SEGMENTS: usize = 256;
const MAX_SEEDED_SAMPLES: u64 = 10_000;
pub const MAX_SHARDS: u64 = 5_000;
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
    Shard,
    Labels,
    Network,
    Device,
}

impl PipelineFile {
    pub const ALL: [Self; 9] = [
        Self::Model,
        Self::Target,
        Self::Noc,
        Self::Calibration,
        Self::Verify,
        Self::Shard,
        Self::Labels,
        Self::Network,
        Self::Device,
    ];

    pub fn folder(self) -> &'static str {
        match self {
            Self::Model => "model",
            Self::Target => "target",
            Self::Noc => "noc",
            Self::Calibration => "calibration",
            Self::Verify => "verify",
            Self::Shard => "evaluate",
            Self::Labels => "labels",
            Self::Network => "network",
            Self::Device => "device",
        }
    }

    /// The file's place in the job's folder of inputs.
    pub fn locate(self, file: Option<&File>) -> Result<Input, Invalid> {
        Input::in_folder(self.folder(), file)
    }
}

impl Spec for PipelineSpec {
    type Summary = summary::Summary;

    /// Whoever asks for timings wants them measured, and a dataset can change under its name.
    fn is_cacheable(&self) -> bool {
        let is_timed = self
            .options
            .as_ref()
            .is_some_and(|options| options.lowering_times);
        !is_timed && self.dataset().is_none()
    }

    fn dataset(&self) -> Option<&DatasetFile> {
        self.evaluate.as_ref()?.dataset.as_ref()
    }

    fn outputs(&self) -> Vec<&str> {
        let options = self.options.clone().unwrap_or_default();
        let groups: [(bool, &[&str]); 7] = [
            (true, &USUALLY_WRITTEN),
            (self.evaluate.is_some(), &EVALUATION_FILES),
            (self.verify.is_some(), &OUTPUT_FILES),
            (options.critical_cycle, &["critical_cycle.json"]),
            (options.dataflow, &["dataflow.json", "dataflow.dot"]),
            (options.pim_files, &["pim"]),
            (options.dump_ir, &IR_DUMPS),
        ];
        let wanted = groups.into_iter().filter(|(wanted, _)| *wanted);
        wanted
            .flat_map(|(_, names)| names.iter().copied())
            .chain(
                SEGMENT_FILES
                    .iter()
                    .filter(|_| options.has_segments())
                    .map(String::as_str),
            )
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
        files.extend(
            self.device
                .iter()
                .filter_map(Device::file)
                .map(|file| (PipelineFile::Device, Some(file))),
        );
        if let Some(file) = &self.calibration {
            files.push((PipelineFile::Calibration, Some(file)));
        }
        if let Some(Verify::VerifySamples(file)) = &self.verify {
            files.push((PipelineFile::Verify, Some(file)));
        }
        if let Some(Evaluation {
            shards,
            labels,
            step,
            ..
        }) = &self.evaluate
        {
            files.extend(shards.iter().map(|file| (PipelineFile::Shard, Some(file))));
            files.extend(labels.iter().map(|file| (PipelineFile::Labels, Some(file))));
            files.extend(
                step.iter()
                    .map(|step| (PipelineFile::Network, step.network.as_ref())),
            );
        }
        files.extend(
            self.segment
                .iter()
                .map(|step| (PipelineFile::Network, step.network.as_ref())),
        );
        files
            .into_iter()
            .map(|(part, file)| part.locate(file))
            .collect()
    }

    fn validate(&self) -> Result<(), Invalid> {
        self.validate_without_target()?;
        self.options
            .iter()
            .try_for_each(|it| it.check_weight_error(&[]))?;
        match &self.target {
            None => Err(Invalid::missing("target")),
            Some(Target::MeshTarget(target)) => target.mesh.iter().try_for_each(Mesh::validate),
            Some(_) => Ok(()),
        }
    }
}

impl PipelineSpec {
    pub(super) fn validate_without_target(&self) -> Result<(), Invalid> {
        let is_segment = self
            .segment
            .as_ref()
            .is_some_and(|step| !step.is_continuation);
        ensure(self.model.is_some() || is_segment, "model", "is missing")?;
        if let Some(Verify::VerifySeeded(count)) = self.verify {
            ensure(count > 0, "verify", "needs at least 1 sample")?;
            at_most("verify", count.into(), MAX_SEEDED_SAMPLES)?;
        }
        self.evaluate.iter().try_for_each(Evaluation::validate)?;
        self.device.iter().try_for_each(Device::validate)?;
        validate::text("target_name", &self.target_name)?;
        Input::check_places("model", &self.inputs()?)?;
        if let Some(options) = &self.options {
            let file = self.calibration.as_ref();
            check_accuracy_settings(file, options.seeded_calibration, options.max_error)?;
            let is_used = options.seeds.is_none() || self.evaluate.is_some() || is_segment;
            ensure(
                is_used,
                "seeds",
                "goes with evaluate; give its samples too, or leave this out",
            )?;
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

impl Device {
    pub fn file(&self) -> Option<&File> {
        match &self.source {
            Some(device::Source::File(file)) => Some(file),
            _ => None,
        }
    }

    pub(super) fn validate(&self) -> Result<(), Invalid> {
        ensure(
            self.source.is_some(),
            "device",
            "needs a built-in name, a file or settings",
        )
    }
}

pub(super) fn check_weight_bits(bits: u32) -> Result<(), Invalid> {
    ensure(
        matches!(bits, 0 | 4..=8),
        "weight_bits",
        "must be from 4 to 8, or auto",
    )
}

impl Evaluation {
    fn validate(&self) -> Result<(), Invalid> {
        let is_continuation = self.step.as_ref().is_some_and(|step| step.end == 0);
        let has_one_source = self.shards.is_empty() == self.dataset.is_some();
        ensure(
            has_one_source || is_continuation,
            "evaluate",
            "needs shards or a dataset, and not both",
        )?;
        self.dataset
            .iter()
            .try_for_each(|dataset| dataset.validate("evaluate"))?;
        at_most("evaluate.shards", self.shards.len() as u64, MAX_SHARDS)
    }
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
    /// `axis` has the weight bits that a sweep tries.
    pub(super) fn check_weight_error(&self, axis: &[u32]) -> Result<(), Invalid> {
        let is_used =
            self.weight_error.is_none() || self.weight_bits == Some(0) || axis.contains(&0);
        ensure(
            is_used,
            "weight_error",
            "goes with weight_bits of auto; give that too, or leave this out",
        )
    }

    pub fn has_segments(&self) -> bool {
        self.reload || self.chips.is_some_and(|chips| chips != 1)
    }

    fn validate(&self) -> Result<(), Invalid> {
        at_most("chips", self.chips.unwrap_or(1).into(), MAX_SEGMENTS as u64)?;
        ensure(self.batch != Some(0), "batch", "must be at least 1")?;
        self.weight_bits
            .into_iter()
            .try_for_each(check_weight_bits)?;
        ensure(self.seeds != Some(0), "seeds", "must be at least 1")?;
        let for_reload = [
            ("row_write_ns", self.row_write_ns.is_some()),
            ("row_write_pj", self.row_write_pj.is_some()),
            ("batch", self.batch.is_some()),
        ];
        for (field, is_given) in for_reload {
            ensure(
                self.reload || !is_given,
                field,
                "goes with reload; give that too, or leave this out",
            )?;
        }
        ensure(
            self.stages != Some(0),
            "stages",
            "must be auto, or at least 1",
        )?;
        ensure(
            self.max_latency.is_none() || !crate::time::from_wire(self.max_latency).is_zero(),
            "max_latency",
            "must be above 0, as in 5ms",
        )?;
        ensure(
            Objective::try_from(self.objective).is_ok(),
            "objective",
            "is unknown",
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
        ensure(
            self.dims.values().all(|&size| size > 0),
            "dim",
            "must be at least 1",
        )?;
        self.limits
            .keys()
            .try_for_each(|name| validate::word("limits", name))
    }
}

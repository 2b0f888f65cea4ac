//! What to compile, for which chip and how, and the news that comes back meanwhile.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use kiln_pim_device::Device;
use kiln_pim_machine::target::Target;

use crate::error::Error;
use crate::segment::SegmentOptions;

/// An output's error may be this share of its spread, which is a signal-to-noise ratio of 8 dB.
pub const DEFAULT_MAX_ERROR: f64 = 0.4;

/// The same for the error that the bits of each layer's weights are chosen for.
pub const DEFAULT_WEIGHT_ERROR: f64 = 0.2;
const FEWEST_WEIGHT_BITS: u8 = 4;
const MOST_SEEDS: usize = 1000;

#[derive(Clone, Debug)]
pub struct Request {
    pub model: Model,
    pub target: Target,
    /// Samples that set the quantisation scales. Without them, those of `verify` do. With neither,
    /// a model from a file gets a timing study: the instructions and the report, and no weights.
    pub calibration: Option<PathBuf>,
    /// Samples to run through the emitted program.
    pub verify: Option<Samples>,
    pub options: Options,
}

#[derive(Clone, Debug)]
pub enum Model {
    File(PathBuf),
    /// One of [`kiln_pim_model::zoo::NAMES`].
    Zoo(String),
}

#[derive(Clone, Debug)]
pub enum Samples {
    /// An `.npy` file, or an `.npz` for several inputs.
    File(PathBuf),
    /// This many seeded inputs, none of which calibration uses.
    Seeded(usize),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stages {
    #[default]
    Auto,
    Exactly(NonZeroUsize),
}

impl Stages {
    pub(crate) fn count(self) -> Option<usize> {
        match self {
            Self::Auto => None,
            Self::Exactly(count) => Some(count.get()),
        }
    }
}

/// What the search makes as small as it can.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Objective {
    /// The interval between samples.
    #[default]
    Throughput,
    /// The time of one sample through an empty chip.
    Latency,
    /// The energy of a sample, when they follow each other.
    Energy,
}

/// The bits of the weights that lie on crossbars. A depthwise convolution's always have 8.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WeightBits {
    /// From 4 to 8.
    All(u8),
    /// For each layer, as few as keep the outputs' error within this share of
    /// their spread.
    Within(f64),
}

impl WeightBits {
    pub(crate) fn fewest(self) -> u8 {
        match self {
            Self::All(bits) => bits,
            Self::Within(_) => FEWEST_WEIGHT_BITS,
        }
    }
}

/// What the report says of where the model, the target and the device came from.
#[derive(Clone, Debug, Default)]
pub struct Labels {
    /// Default: its path.
    pub model: Option<String>,
    pub target: Option<String>,
    pub device: Option<String>,
    /// Those that reading the target gave.
    pub warnings: Vec<String>,
}

/// How tiles may pass between cores.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Transfers {
    /// The search chooses, stage by stage.
    #[default]
    Auto,
    /// Through global memory, while a core's event registers last.
    Global,
    /// By `send` and `recv`.
    Direct,
}

#[derive(Clone, Debug)]
pub struct Options {
    /// Takes the scales from seeded inputs, as is done for the zoo when no samples are given.
    pub seeded_calibration: bool,
    /// The largest error of an output or channel, over its spread. If unset it is
    /// [`DEFAULT_MAX_ERROR`], or more with coarse weights.
    pub max_error: Option<f64>,
    pub weight_bits: WeightBits,
    /// The share of further mvmuls and crossbars that may go into giving some layers fewer rows:
    /// 0 by default.
    pub row_budget: f64,
    /// The cells and converters that accuracy is measured on, and the area of each part.
    pub device: Device,
    /// How many chips, each from the next seed, `evaluate` runs on: 1 by default.
    pub seeds: NonZeroUsize,
    /// The samples a second at which the power is also reported.
    pub request_rate: Option<f64>,
    pub labels: Labels,
    pub objective: Objective,
    /// Only a program whose simulated latency is within this may win.
    pub max_latency: Option<Duration>,
    /// For a model that is larger than the chip.
    pub segments: SegmentOptions,
    pub stages: Stages,
    /// The candidates whose neighbours are tried in each round: 4 by default.
    pub beam_width: NonZeroUsize,
    /// The most candidates that are costed: 400 by default. Each takes some milliseconds.
    pub evaluation_budget: NonZeroUsize,
    /// The fraction by which a candidate must beat an earlier one: 0.01 by default.
    pub selection_margin: f64,
    pub transfers: Transfers,
    /// Leaves `sync` and `wait` out of the program, which may then be wrong. Unless it is to be
    /// verified, the result is a timing study.
    pub sync_ablation: bool,
    /// Reports the time of each phase of lowering, and the size of its input.
    pub lowering_times: bool,
    /// Writes the IR after each pass.
    pub dump_ir: bool,
    /// Writes the winner's flow of data between cores, as DOT and JSON.
    pub dataflow: bool,
    /// Writes the winner's critical cycle.
    pub critical_cycle: bool,
    /// Also writes the instructions as the `.pim` files of pimsim-nn's HEAPLab fork.
    pub pim_files: bool,
    /// The sizes of the open dimensions of the model's inputs, by name. Samples show the others.
    pub dims: BTreeMap<String, usize>,
    /// Measures accuracy on many samples, and writes their outputs.
    pub evaluate: Option<Evaluate>,
    pub limits: CompilerLimits,
}

#[derive(Clone, Debug)]
pub enum Evaluate {
    Samples(SampleSet),
    /// It has been done in parts: see [`split_evaluation`](crate::split_evaluation).
    Parts {
        network: PathBuf,
        /// Each one's outputs and tally, in order.
        parts: Vec<[PathBuf; 2]>,
    },
}

#[derive(Clone, Debug)]
pub struct SampleSet {
    /// Files like those of [`Samples::File`], one after another.
    pub shards: Vec<PathBuf>,
    /// An `.npy` file with the class of each sample.
    pub labels: Option<PathBuf>,
}

impl Request {
    /// What can be checked without reading a file.
    pub(crate) fn check(&self) -> Result<(), Error> {
        self.options.check_for(&self.target)
    }
}

impl Options {
    pub(crate) fn check_for(&self, target: &Target) -> Result<(), Error> {
        self.check()?;
        target.check()?;
        let unpriced = target.parts_without_power();
        if self.objective == Objective::Energy && !unpriced.is_empty() {
            return Err(Error::NoPowerFigures(unpriced));
        }
        if self.request_rate.is_some() && !target.has_power_figures() {
            let problem = "--request-rate gives the power at that rate, and the target has no power figures; set `xbar_read_power` or `adc_dynamic_power`";
            return Err(Error::Option(problem.into()));
        }
        match (target.cores(), self.limits.cores) {
            (cores, limit) if cores > limit => Err(Error::TooManyCores { cores, limit }),
            _ => Ok(()),
        }
    }

    /// The largest error that passes. Whoever asks for coarse weights expects more of it.
    pub(crate) fn error_limit(&self) -> f64 {
        self.max_error.unwrap_or(match self.weight_bits {
            WeightBits::All(4) => 0.7,
            WeightBits::All(5) => 0.5,
            WeightBits::All(_) => DEFAULT_MAX_ERROR,
            WeightBits::Within(error) => DEFAULT_MAX_ERROR.max(1.5 * error),
        })
    }

    fn check_precision(&self) -> Result<(), Error> {
        let is_positive = |value: f64| value > 0.0 && value.is_finite();
        let rules = [
            (
                (FEWEST_WEIGHT_BITS..=8).contains(&self.weight_bits.fewest()),
                "--weight-bits must be from 4 to 8, or auto",
            ),
            (
                !matches!(self.weight_bits, WeightBits::Within(it) if !is_positive(it)),
                "--weight-error must be above 0",
            ),
            (
                (0.0..=7.0).contains(&self.row_budget),
                "--row-budget must be from 0 to 7; 0.5 allows half as many mvmuls again",
            ),
            (
                self.seeds.get() <= MOST_SEEDS,
                "--seeds must be from 1 to 1,000",
            ),
            (
                self.request_rate.is_none_or(is_positive),
                "--request-rate must be above 0",
            ),
        ];
        let broken = rules.into_iter().find(|(holds, _)| !holds);
        broken.map_or(Ok(()), |(_, problem)| Err(Error::Option(problem.into())))
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        self.segments.check()?;
        self.device.check()?;
        self.check_precision()?;
        if self.segments.are_wanted() && self.max_latency.is_some() {
            let problem = "--max-latency is for one program; with --chips or --reload, use --objective latency";
            return Err(Error::Option(problem.into()));
        }
        if let Some(limit) = self
            .max_error
            .filter(|limit| limit.is_nan() || *limit <= 0.0)
        {
            return Err(Error::Option(format!(
                "the largest error is {limit}; make it a number above 0, such as {DEFAULT_MAX_ERROR}"
            )));
        }
        if self.sync_ablation && self.evaluate.is_some() {
            let problem = "a program without synchronisation has no accuracy to evaluate; leave out --sync-ablation or --evaluate";
            return Err(Error::Option(problem.into()));
        }
        let margin = self.selection_margin;
        if (0.0..1.0).contains(&margin) {
            return Ok(());
        }
        Err(Error::Option(format!(
            "the selection margin is {margin}; make it a fraction below 1, such as 0.01"
        )))
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            seeded_calibration: false,
            max_error: None,
            weight_bits: WeightBits::All(8),
            row_budget: 0.0,
            device: Device::default(),
            seeds: NonZeroUsize::MIN,
            request_rate: None,
            labels: Labels::default(),
            objective: Objective::Throughput,
            max_latency: None,
            segments: SegmentOptions::default(),
            stages: Stages::Auto,
            beam_width: const { NonZeroUsize::new(4).unwrap() },
            evaluation_budget: const { NonZeroUsize::new(400).unwrap() },
            selection_margin: 0.01,
            transfers: Transfers::Auto,
            sync_ablation: false,
            lowering_times: false,
            dump_ir: false,
            dataflow: false,
            critical_cycle: false,
            pim_files: false,
            dims: BTreeMap::new(),
            evaluate: None,
            limits: CompilerLimits::default(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CompilerLimits {
    pub model: kiln_pim_model::Limits,
    /// A file of samples, as 32-bit floats: 4 GiB by default.
    pub sample_bytes: u64,
    /// The instructions of all cores together: 200 million by default, at 12 bytes of memory each.
    pub instructions: usize,
    /// A target's cores: 4,096 by default. The NoC file that is written grows with their square.
    pub cores: usize,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "has no `{0:.40}`; choose from model_bytes, nodes, tensor_elements, expanded_bytes, \
     sample_bytes, instructions, cores"
)]
pub struct UnknownLimit(String);

impl CompilerLimits {
    /// The defaults, with the named ones changed.
    pub fn changed(changes: &BTreeMap<String, u64>) -> Result<Self, UnknownLimit> {
        let mut limits = Self::default();
        for (name, &value) in changes {
            let count = value.try_into().unwrap_or(usize::MAX);
            match name.as_str() {
                "model_bytes" => limits.model.model_bytes = value,
                "nodes" => limits.model.nodes = value,
                "tensor_elements" => {
                    limits.model.tensor_elements = value.try_into().unwrap_or(u32::MAX);
                }
                "expanded_bytes" => limits.model.expanded_bytes = value,
                "sample_bytes" => limits.sample_bytes = value,
                "instructions" => limits.instructions = count,
                "cores" => limits.cores = count,
                _ => return Err(UnknownLimit(name.clone())),
            }
        }
        Ok(limits)
    }
}

impl Default for CompilerLimits {
    fn default() -> Self {
        Self {
            model: kiln_pim_model::Limits::default(),
            sample_bytes: kiln_pim_machine::samples::DEFAULT_MAX_BYTES,
            instructions: 200_000_000,
            cores: 4096,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    Progress {
        stage: &'static str,
        done: u64,
        total: u64,
    },
    Log(String),
    Warning(String),
}

impl Event {
    pub(crate) fn progress(stage: &'static str, done: usize, total: usize) -> Self {
        Self::Progress {
            stage,
            done: done as u64,
            total: total as u64,
        }
    }
}

pub type Observer<'a> = &'a (dyn Fn(Event) + Sync);

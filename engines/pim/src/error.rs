//! Why a compilation failed.

use std::path::PathBuf;

use kiln_pim_machine::bundle::BundleError;
use kiln_pim_machine::executor::ExecutionError;
use kiln_pim_machine::samples::SampleError;
use kiln_pim_machine::simulator::SimulationError;
use kiln_pim_machine::target::TargetError;
use kiln_pim_model::{ImportError, zoo};

use crate::evaluate::LabelProblem;
use crate::quantise::CalibrationError;
use crate::realise::RealiseError;
use crate::select::Refusal;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Model(#[from] ImportError),
    #[error("there is no built-in model `{0}`; choose from {names}", names = zoo::NAMES.join(", "))]
    UnknownZooModel(String),
    #[error(transparent)]
    Target(#[from] TargetError),
    #[error(transparent)]
    Device(#[from] kiln_pim_device::DeviceError),
    #[error(transparent)]
    Samples(#[from] SampleError),
    #[error("{}: sample {sample} does not suit node {node}: {problem}", file.display())]
    Prefix {
        file: PathBuf,
        sample: usize,
        node: String,
        problem: String,
    },
    #[error("{}: {problem}", file.display())]
    Labels {
        file: PathBuf,
        problem: LabelProblem,
    },
    #[error("{}: the float model overflows on sample {sample}; check its scale", file.display())]
    Overflow { file: PathBuf, sample: usize },
    #[error(transparent)]
    Calibration(#[from] CalibrationError),
    #[error("{0}")]
    Option(String),
    #[error(
        "the model needs {needed} crossbars of {rows} x {columns} weights, and the target has {total} ({cores} cores of {each}); \
         raise `core_cnt` or `xbar_array_count`{advice}",
        total = cores * each,
        advice = chips.map_or(String::new(), |count| format!(", or cut it into {count} segments with --chips {count} or --reload"))
    )]
    TooLarge {
        needed: usize,
        cores: usize,
        each: usize,
        rows: usize,
        columns: usize,
        /// How many would hold it. None if one layer is too large for a chip.
        chips: Option<usize>,
    },
    #[error(
        "layer `{node}` needs {needed} crossbars, and a chip has {room}; a segment holds whole layers, \
         so raise `core_cnt` or `xbar_array_count`"
    )]
    LayerTooLarge {
        node: String,
        needed: usize,
        room: usize,
    },
    #[error(
        "the model cannot be cut into {asked} segments; it needs at least {fewest} of this chip, and can use at most {most}"
    )]
    SegmentCount {
        asked: usize,
        fewest: usize,
        most: usize,
    },
    #[error("segment {index}: {cause}")]
    Segment { index: usize, cause: Box<Error> },
    #[error(
        "the model's {needed} crossbars do not pack into {cores} cores of {each}; \
         raise `core_cnt` or `xbar_array_count`"
    )]
    Unpackable {
        needed: usize,
        cores: usize,
        each: usize,
    },
    #[error("the target has {cores} cores, over the limit of {limit}; raise `cores` in the limits")]
    TooManyCores { cores: usize, limit: usize },
    #[error(
        "the target has no power figures for its {}, so a search for the least energy would take them to be free; \
         add the figures, or choose another --objective",
        .0.join(", ")
    )]
    NoPowerFigures(Vec<&'static str>),
    #[error("{asked} stages were asked for, but this model and target allow at most {most}")]
    TooManyStages { asked: usize, most: usize },
    #[error(transparent)]
    Noc(RealiseError),
    #[error("{0}")]
    Selection(Refusal),
    #[error("the program cannot be simulated: {0}")]
    Simulation(SimulationError),
    #[error("verification failed: {0}")]
    Verification(String),
    #[error("evaluation failed: {0}")]
    Evaluation(String),
    #[error(
        "a part of the job comes from another version of the compiler; give every worker the same version"
    )]
    OtherEngine,
    #[error("{}: this folder holds a timing study, which has no weights; compile the model with --calibration", .0.display())]
    TimingStudy(PathBuf),
    #[error(
        "{}: in sample {sample}, most of `{input}` lies beyond the calibrated range, so the outputs \
         would be wrong; normalise it as the calibration samples were, or give --allow-saturation",
        file.display()
    )]
    Saturated {
        file: PathBuf,
        sample: usize,
        input: String,
    },
    #[error("the program fails: {0}")]
    Execution(#[from] ExecutionError),
    #[error(transparent)]
    Destination(#[from] kiln_output::Error),
    #[error(transparent)]
    Bundle(#[from] BundleError),
    #[error("cannot read {}: {source}", path.display())]
    Read {
        path: PathBuf,
        source: std::io::Error,
    },
    #[error("cannot write {}: {source}", path.display())]
    Write {
        path: PathBuf,
        source: std::io::Error,
    },
}

impl Error {
    /// Whether the cause is in the model, the target, the samples or the options.
    pub fn is_bad_input(&self) -> bool {
        match self {
            Self::Segment { cause, .. } => cause.is_bad_input(),
            Self::Selection(refusal) => {
                matches!(refusal, Refusal::AllHitLimits(_) | Refusal::TooSlow { .. })
            }
            Self::Simulation(error) => matches!(error, SimulationError::TooLong),
            Self::Verification(_)
            | Self::Evaluation(_)
            | Self::Execution(_)
            | Self::OtherEngine => false,
            Self::Bundle(_) | Self::Read { .. } | Self::Write { .. } => false,
            _ => true,
        }
    }

    /// Whether the same request could succeed on another try: the disk failed, not the compiler.
    pub fn is_storage(&self) -> bool {
        match self {
            Self::Segment { cause, .. } => cause.is_storage(),
            _ => matches!(
                self,
                Self::Bundle(BundleError::Io { .. }) | Self::Read { .. } | Self::Write { .. }
            ),
        }
    }
}

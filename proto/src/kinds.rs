//! All that the queue may know about a job kind: its name, its inputs, whether its result may be
//! cached, and whether a spec is valid.

mod corpus;
mod gather;
mod matrix;
mod model;
mod noop;
mod outputs;
mod pipeline;
mod rollout;
mod sweep;
mod tool;

use std::path::PathBuf;

use bytesize::ByteSize;
use prost::Message;

use crate::v1::job_spec::Kind;
use crate::v1::{Backend, File, JobSpec};
use crate::validate::at_most;
use crate::{BlobRef, Digest, Invalid, files};
pub use gather::dataset_label;
pub use pipeline::PipelineFile;

/// The tools that are benchmarks' engines.
pub const MUJOCO: &str = "mujoco";
pub const MJX: &str = "mjx";
pub const ONNXRUNTIME: &str = "onnxruntime";

const MAX_REPEATS: u64 = 1000;

/// A file that a job reads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Input {
    /// Its place in the job's folder of inputs.
    pub path: PathBuf,
    pub blob: BlobRef,
}

impl Input {
    /// A folder for each part of a spec keeps equal names from clashing.
    fn in_folder(folder: &str, file: Option<&File>) -> Result<Self, Invalid> {
        let file = file.ok_or_else(|| Invalid::missing(folder))?;
        Ok(Self {
            blob: file.checked_blob().map_err(|error| error.within(folder))?,
            path: PathBuf::from(folder).join(&file.name),
        })
    }
}

impl JobSpec {
    pub fn required_kind(&self) -> Result<&Kind, Invalid> {
        let problem = "names no job kind that this version of Kiln knows";
        self.kind
            .as_ref()
            .ok_or_else(|| Invalid::new("spec", problem))
    }

    pub fn kind_name(&self) -> Result<&'static str, Invalid> {
        Ok(match self.required_kind()? {
            Kind::Gather(_) => "gather",
            Kind::GatherBench(_) => "gather_bench",
            Kind::Matrix(_) => "matrix",
            Kind::Model(_) => "model",
            Kind::Noop(_) => "noop",
            Kind::Pipeline(_) => "pipeline",
            Kind::Rollout(_) => "rollout",
            Kind::Sweep(_) => "sweep",
            Kind::Tool(_) => "tool",
            Kind::Trace(_) => "trace",
            Kind::Tune(_) => "tune",
        })
    }

    pub fn inputs(&self) -> Result<Vec<Input>, Invalid> {
        match self.required_kind()? {
            Kind::Gather(gather) => gather.inputs(),
            Kind::GatherBench(bench) => bench.inputs(),
            Kind::Matrix(matrix) => matrix.inputs(),
            Kind::Model(model) => model.all_inputs(),
            Kind::Noop(_) => Ok(Vec::new()),
            Kind::Pipeline(pipeline) => pipeline.inputs(),
            Kind::Rollout(rollout) => rollout.inputs(),
            Kind::Sweep(sweep) => sweep.inputs(),
            Kind::Tool(tool) => tool.all_inputs(),
            Kind::Trace(trace) => trace.inputs(),
            Kind::Tune(tune) => tune.inputs(),
        }
    }

    /// Names the work, inputs included, if the same engine always gives the same result for it.
    pub fn cache_digest(&self) -> Option<Digest> {
        let deterministic = match self.kind.as_ref()? {
            // A dataset can change without its name doing so.
            Kind::Gather(_) => self.dataset().is_none(),
            Kind::GatherBench(_) | Kind::Model(_) | Kind::Rollout(_) => false,
            // Nothing is known of what the programs that they run depend on.
            Kind::Matrix(_) | Kind::Tool(_) => false,
            Kind::Noop(noop) => noop.cacheable && noop.children.is_empty(),
            // Whoever asks for timings wants them measured.
            Kind::Pipeline(pipeline) => !pipeline
                .options
                .as_ref()
                .is_some_and(|options| options.lowering_times),
            // Its points are cached, and its rows name their jobs.
            Kind::Sweep(_) => false,
            // Their modules are cached one by one, as parts.
            Kind::Trace(_) | Kind::Tune(_) => false,
        };
        deterministic.then(|| Digest::of(self.encode_to_vec()))
    }

    /// The tools that its worker must have.
    pub fn tools(&self) -> Vec<&str> {
        match &self.kind {
            Some(Kind::Model(model)) if model.backend() == Backend::Onnxruntime => {
                vec![ONNXRUNTIME]
            }
            Some(Kind::Rollout(rollout)) => rollout.tools(),
            Some(Kind::Tool(tool)) => vec![&tool.tool],
            _ => Vec::new(),
        }
    }

    /// Whether it times its worker, which other jobs there would disturb.
    pub fn is_benchmark(&self) -> bool {
        match &self.kind {
            Some(Kind::GatherBench(_) | Kind::Model(_) | Kind::Rollout(_)) => true,
            Some(Kind::Tool(tool)) => tool.is_benchmark(),
            _ => false,
        }
    }

    pub fn check_size(&self, limit: ByteSize) -> Result<(), Invalid> {
        let size = ByteSize(self.encoded_len() as u64);
        let problem = || format!("is {size}, over the coordinator's max_spec of {limit}");
        match size > limit {
            true => Err(Invalid::new("spec", problem())),
            false => Ok(()),
        }
    }

    pub fn validate(&self) -> Result<(), Invalid> {
        let name = self.kind_name()?;
        match self.required_kind()? {
            Kind::Gather(gather) => gather.validate(),
            Kind::GatherBench(bench) => bench.validate(),
            Kind::Matrix(matrix) => matrix.validate(),
            Kind::Model(model) => model.validate(),
            Kind::Noop(noop) => noop.validate(),
            Kind::Pipeline(pipeline) => pipeline.validate(),
            Kind::Rollout(rollout) => rollout.validate(),
            Kind::Sweep(sweep) => sweep.validate(),
            Kind::Tool(tool) => tool.validate(),
            Kind::Trace(trace) => trace.validate(),
            Kind::Tune(tune) => tune.validate(),
        }
        .map_err(|error| error.within(name))
    }
}

impl From<Kind> for JobSpec {
    fn from(kind: Kind) -> Self {
        Self { kind: Some(kind) }
    }
}

/// Files that go in the folder of inputs under their own names.
fn distinct_inputs(field: &str, named: &[File]) -> Result<Vec<Input>, Invalid> {
    let locate = |file: &File| {
        Ok(Input {
            blob: file.checked_blob().map_err(|error| error.within(field))?,
            path: PathBuf::from(&file.name),
        })
    };
    let inputs = named
        .iter()
        .map(locate)
        .collect::<Result<Vec<_>, Invalid>>()?;
    check_places(field, &inputs).map(|()| inputs)
}

fn check_places(field: &str, inputs: &[Input]) -> Result<(), Invalid> {
    files::check_places(field, inputs.iter().map(|input| input.path.as_path()))
}

fn check_repeats(warmup: Option<u32>, repeats: u32) -> Result<(), Invalid> {
    at_most("warmup", warmup.unwrap_or(0).into(), MAX_REPEATS)?;
    at_most("repeats", repeats.into(), MAX_REPEATS)
}

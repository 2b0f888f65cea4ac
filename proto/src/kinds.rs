//! All that the queue may know about a job kind: its name, its inputs, whether its result may be
//! cached, and whether a spec is valid.

mod corpus;
mod gather;
mod noop;
mod pipeline;
mod sweep;

use std::path::PathBuf;

use prost::Message;

use crate::v1::JobSpec;
use crate::v1::job_spec::Kind;
use crate::{BlobRef, Digest, Invalid};
pub use gather::dataset_label;
pub use pipeline::PipelineFile;

/// A file that a job reads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Input {
    /// Its place in the job's folder of inputs.
    pub path: PathBuf,
    pub blob: BlobRef,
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
            Kind::Noop(_) => "noop",
            Kind::Pipeline(_) => "pipeline",
            Kind::Sweep(_) => "sweep",
            Kind::Trace(_) => "trace",
            Kind::Tune(_) => "tune",
        })
    }

    pub fn inputs(&self) -> Result<Vec<Input>, Invalid> {
        match self.required_kind()? {
            Kind::Gather(gather) => gather.inputs(),
            Kind::GatherBench(bench) => bench.inputs(),
            Kind::Noop(_) => Ok(Vec::new()),
            Kind::Pipeline(pipeline) => pipeline.inputs(),
            Kind::Sweep(sweep) => sweep.inputs(),
            Kind::Trace(trace) => trace.inputs(),
            Kind::Tune(tune) => tune.inputs(),
        }
    }

    /// Names the work, inputs included, if the same engine always gives the same result for it.
    pub fn cache_digest(&self) -> Option<Digest> {
        let deterministic = match self.kind.as_ref()? {
            // A dataset can change without its name doing so.
            Kind::Gather(_) => self.dataset().is_none(),
            Kind::GatherBench(_) => false,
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

    pub fn validate(&self) -> Result<(), Invalid> {
        let name = self.kind_name()?;
        match self.required_kind()? {
            Kind::Gather(gather) => gather.validate(),
            Kind::GatherBench(bench) => bench.validate(),
            Kind::Noop(noop) => noop.validate(),
            Kind::Pipeline(pipeline) => pipeline.validate(),
            Kind::Sweep(sweep) => sweep.validate(),
            Kind::Trace(trace) => trace.validate(),
            Kind::Tune(tune) => tune.validate(),
        }
        .map_err(|error| error.within(name))
    }
}

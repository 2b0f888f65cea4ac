//! What a job kind is to a worker: a runner, which turns a spec into an engine's call, and the
//! engine's answer into a result.

use std::collections::BTreeMap;

use kiln_proto::v1::{Failure, FailureClass, JobRequest, JobResult, JobSpec, Measurement, Outcome};
use kiln_proto::{Digest, JobKind, Spec, each_kind};
use serde::Serialize;

use crate::context::Context;

pub(crate) trait Runner: Spec {
    /// A digest of the sources of the engine that does its work.
    const ENGINE_VERSION: &'static str;
    /// Whether it fetches just those of its inputs that it turns out to need.
    const FETCHES_OWN_INPUTS: bool = false;

    /// Runs one step of the job, in the job's process.
    fn run(&self, context: &Context) -> Result<Step<Self::Summary>, Failure>;

    /// Whether the job has nothing to do, and so needs no process.
    fn is_empty(&self) -> bool {
        false
    }
}

/// How a step of a job ends.
pub(crate) enum Step<S> {
    Done(Done<S>),
    /// The continuation runs when the children have ended.
    FanOut {
        children: Vec<JobRequest>,
        continuation: JobSpec,
    },
}

/// A job's result. The worker adds the files that the runner has left among the outputs.
pub(crate) struct Done<S> {
    pub summary: Option<S>,
    pub warnings: Vec<String>,
    pub measurements: Vec<Measurement>,
    /// With this the job fails, and still delivers its result.
    pub failure: Option<Failure>,
}

impl<S> Default for Done<S> {
    fn default() -> Self {
        Self {
            summary: None,
            warnings: Vec::new(),
            measurements: Vec::new(),
            failure: None,
        }
    }
}

impl<S: Serialize> Step<S> {
    pub(crate) fn success(summary: S) -> Self {
        Self::Done(Done {
            summary: Some(summary),
            ..Done::default()
        })
    }

    pub(crate) fn fan_out(children: Vec<JobRequest>, continuation: impl Into<JobSpec>) -> Self {
        let continuation = continuation.into();
        Self::FanOut {
            children,
            continuation,
        }
    }

    pub(crate) fn into_outcome(self) -> Result<Outcome, Failure> {
        let done = match self {
            Self::Done(done) => done,
            Self::FanOut {
                children,
                continuation,
            } => return Ok(Outcome::fan_out(children, continuation)),
        };
        let summary = done.summary.map(serde_json::to_value).transpose();
        let summary = summary.map_err(|error| Failure::new(FailureClass::Deterministic, error))?;
        let result = JobResult {
            summary_json: summary.map_or("{}".into(), |summary| summary.to_string()),
            files: Vec::new(),
            warnings: done.warnings,
            measurements: done.measurements,
        };
        Ok(Outcome {
            result: Some(result),
            failure: done.failure,
            fan_out: None,
        })
    }
}

/// Cached results are valid for one version only. The runners count too, since they decide what an
/// engine is asked.
pub(crate) fn version<K: Runner>() -> String {
    short_digest([K::ENGINE_VERSION, env!("KILN_RUNNERS_VERSION")].concat())
}

/// Each kind, with its version.
pub fn engine_versions() -> BTreeMap<String, String> {
    each_kind!(K => (K::NAME.to_owned(), version::<K>())).into()
}

/// Names this worker's engine for `kind`, with the tools that the job requires. Nothing, if one of
/// them has changed since the worker started.
pub(crate) fn build(kind: &str, context: &Context) -> Option<String> {
    let request = context.assignment.request.as_ref()?;
    let mut versions = vec![engine_versions().remove(kind)?];
    for name in request.requirements.iter().flat_map(|needs| &needs.tools) {
        versions.push(context.toolbox.require(name).ok()?.full_version());
    }
    Some(short_digest(versions.join("\n")))
}

pub(crate) fn short_digest(bytes: impl AsRef<[u8]>) -> String {
    format!("{:.16}", Digest::of(bytes).to_string())
}

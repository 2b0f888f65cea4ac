//! The job kinds that this worker runs. A runner turns a spec into an engine's call, and the
//! engine's answer into an outcome.

mod gather;
mod noop;
mod pipeline;
mod sweep;

use std::collections::BTreeMap;

use kiln_proto::Digest;
use kiln_proto::v1::job_spec::Kind;
use kiln_proto::v1::{Assignment, Failure, FailureClass, NoopSpec, Outcome};

use crate::child::Context;
use crate::confine;
use crate::tools::Toolbox;
pub use gather::limits as gather_limits;
pub use pipeline::limits as pipeline_limits;

/// Each kind, with the version of its engine. Cached results are valid for one version only.
pub fn engines() -> BTreeMap<String, String> {
    BTreeMap::from([
        ("gather".to_owned(), gather::version()),
        ("gather_bench".to_owned(), gather::version()),
        ("noop".to_owned(), noop::version()),
        ("pipeline".to_owned(), pipeline::version()),
        ("sweep".to_owned(), sweep::version()),
    ])
}

/// The kinds that give users' input to other programs, and the tools that each always needs.
const CONFINED: &[(&str, &[&str])] = &[];

/// Says what keeps a worker with these tools from running a kind, and how to mend it.
pub fn check(kind: &str, toolbox: &Toolbox) -> Result<(), String> {
    let Some((_, tools)) = CONFINED.iter().find(|(name, _)| *name == kind) else {
        return Ok(());
    };
    if !toolbox.allow_unconfined {
        confine::support().map_err(|cause| {
            format!("{cause}. To run them without confinement, set --allow-unconfined")
        })?;
    }
    tools
        .iter()
        .try_for_each(|tool| toolbox.require(tool).map(drop))
}

fn version_of(sources: &[&str]) -> String {
    format!("{:.16}", Digest::of(sources.concat()).to_string())
}

fn kind(assignment: &Assignment) -> Option<&Kind> {
    assignment.request.as_ref()?.spec.as_ref()?.kind.as_ref()
}

/// The outcome of a job that has nothing to do, and so needs no process.
pub(crate) fn instant_outcome(assignment: &Assignment) -> Option<Outcome> {
    let empty = matches!(kind(assignment), Some(Kind::Noop(spec)) if *spec == NoopSpec::default());
    (empty && assignment.step == 0).then(Outcome::default)
}

/// Runs in the child process.
pub(crate) fn run(context: &Context) -> Outcome {
    match kind(&context.assignment) {
        Some(Kind::Gather(spec)) => gather::run(spec, context),
        Some(Kind::GatherBench(spec)) => gather::bench::run(spec, context),
        Some(Kind::Noop(spec)) => noop::run(spec, context),
        Some(Kind::Pipeline(spec)) => pipeline::run(spec, context),
        Some(Kind::Sweep(spec)) => sweep::run(spec, context),
        None => Err(Failure::new(
            FailureClass::BadInput,
            "this worker does not know the job's kind",
        )),
    }
    .unwrap_or_else(Outcome::from)
}

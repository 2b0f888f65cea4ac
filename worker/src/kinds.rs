//! The job kinds that this worker runs. Each module has a kind's [`Runner`].

mod corpus;
mod gather;
mod gather_bench;
mod matrix;
mod model;
mod noop;
mod pair;
mod pipeline;
mod rollout;
mod sweep;
mod tool;

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::path::Path;

use kiln_proto::kinds::KindInfo;
use kiln_proto::match_kind;
use kiln_proto::v1::job_spec::Kind;
use kiln_proto::v1::{Assignment, Failure, FailureClass, JobSpec, Outcome};

use crate::context::Context;
use crate::error::Unavailable;
use crate::runner::Runner;
use crate::tools::Toolbox;
use crate::{confine, toolchain};
pub use gather::failure as gather_failure;

/// The kinds that a worker with these tools cannot run. Jobs require all other tools one by one.
pub fn unavailable(toolbox: &Toolbox, scratch: &Path) -> BTreeMap<&'static str, Unavailable> {
    let no_confinement = check_confinement(toolbox).err();
    let no_clang = LazyCell::new(|| toolchain::probe(toolbox, scratch).err());
    let cause = |kind: &KindInfo| match &no_confinement {
        Some(cause) if kind.confined => Some(cause.clone()),
        _ if kind.uses_clang => no_clang.clone(),
        _ => None,
    };
    let kinds = KindInfo::ALL.iter();
    kinds
        .filter_map(|kind| Some((kind.name, cause(kind)?)))
        .collect()
}

/// Whether other programs may be given users' input here.
fn check_confinement(toolbox: &Toolbox) -> Result<(), Unavailable> {
    if toolbox.allow_unconfined {
        return Ok(());
    }
    let cause = confine::support().err().map(|cause| cause.to_string());
    cause.map_or(Ok(()), |cause| Err(Unavailable::NoConfinement { cause }))
}

fn spec(assignment: &Assignment) -> Option<&JobSpec> {
    assignment.request.as_ref()?.spec.as_ref()
}

fn kind(assignment: &Assignment) -> Option<&Kind> {
    spec(assignment)?.kind.as_ref()
}

pub(crate) fn fetches_own_inputs(assignment: &Assignment) -> bool {
    fn of<K: Runner>(_: &K) -> bool {
        K::FETCHES_OWN_INPUTS
    }
    kind(assignment).is_some_and(|kind| match_kind!(kind, spec => of(spec)))
}

pub(crate) fn is_empty(assignment: &Assignment) -> bool {
    let empty = |kind: &Kind| match_kind!(kind, spec => spec.is_empty());
    assignment.step == 0 && kind(assignment).is_some_and(empty)
}

/// Runs in the child process.
pub(crate) fn run(context: &Context) -> Result<Outcome, Failure> {
    let refuse = |problem| Failure::new(FailureClass::BadInput, problem);
    let spec = spec(&context.assignment).filter(|spec| spec.kind.is_some());
    let spec = spec.ok_or_else(|| refuse("this worker does not know the job's kind".into()))?;
    // The embedded worker takes every kind, so it refuses here those that a farm's would not take.
    let kind = spec.kind_info()?;
    if kind.confined {
        check_confinement(&context.toolbox)
            .map_err(|cause| refuse(format!("this worker runs no {} jobs: {cause}", kind.name)))?;
    }
    match_kind!(spec.required_kind()?, spec => spec.run(context)?.into_outcome())
}

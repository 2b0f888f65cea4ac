//! The job kinds that this worker runs. A runner turns a spec into an engine's call, and the
//! engine's answer into an outcome.

mod bench;
mod corpus;
mod gather;
mod matrix;
mod noop;
mod pipeline;
mod sweep;
mod tool;

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use kiln_proto::v1::job_spec::Kind;
use kiln_proto::v1::{Assignment, Failure, FailureClass, NoopSpec, Outcome};
use kiln_proto::{Digest, PipelineFile};

use crate::child::Context;
use crate::confine;
use crate::tools::Toolbox;
pub use gather::limits as gather_limits;
pub use pipeline::limits as pipeline_limits;

fn storage(error: io::Error) -> Failure {
    crate::attempt::storage("use its disk", error)
}

/// Takes the worker's folders out of a message, which leaves the user's own file names.
fn for_user(message: impl ToString, inputs: &Path, context: &Context) -> String {
    let parts = PipelineFile::ALL.map(|part| inputs.join(part.folder()));
    let folders = parts.into_iter().chain([inputs.into(), context.outputs()]);
    folders.fold(message.to_string(), |text, folder| {
        text.replace(&format!("{}/", folder.display()), "")
    })
}

/// Each kind, with the version of its engine. Cached results are valid for one version only.
pub fn engines() -> BTreeMap<String, String> {
    BTreeMap::from([
        ("gather".to_owned(), gather::version()),
        ("gather_bench".to_owned(), gather::version()),
        ("matrix".to_owned(), bench::version()),
        ("model".to_owned(), bench::version()),
        ("noop".to_owned(), noop::version()),
        ("pipeline".to_owned(), pipeline::version()),
        ("rollout".to_owned(), bench::version()),
        ("sweep".to_owned(), sweep::version()),
        ("tool".to_owned(), bench::version()),
        ("trace".to_owned(), corpus::version()),
        ("tune".to_owned(), corpus::version()),
    ])
}

/// Tries out the tools that some kinds need, or says what is missing.
type Trial = fn(&Toolbox, &Path) -> Result<(), String>;

/// The kinds that give users' input to other programs.
const CONFINED: &[(&[&str], Trial)] = &[
    (&["trace", "tune"], |toolbox, scratch| {
        corpus::toolchain::probe(toolbox, scratch).map(drop)
    }),
    // Their jobs require the tools that they need, one by one.
    (&["model", "rollout", "tool"], |_, _| Ok(())),
];

/// Whether other programs may be given users' input here, or else the cause and the fix.
fn confinement(toolbox: &Toolbox) -> Result<(), String> {
    match toolbox.allow_unconfined {
        true => Ok(()),
        false => confine::support().map(drop).map_err(|cause| {
            format!(
                "{cause}. To run them without confinement, set KILN_ALLOW_UNCONFINED=true, or give \
                 --allow-unconfined to `kiln worker` or `kiln up`"
            )
        }),
    }
}

/// The embedded worker takes every kind, so it refuses here those that a farm's would not take.
fn check_confinement(context: &Context) -> Result<(), Failure> {
    let spec = (context.assignment.request.as_ref()).and_then(|request| request.spec.as_ref());
    match spec.and_then(|spec| spec.kind_name().ok()) {
        Some(kind) if CONFINED.iter().any(|(kinds, _)| kinds.contains(&kind)) => {
            confinement(&context.toolbox).map_err(|lack| {
                let problem = format!("this worker runs no {kind} jobs: {lack}");
                Failure::new(FailureClass::BadInput, problem)
            })
        }
        _ => Ok(()),
    }
}

/// The kinds that a worker with these tools cannot run, each with the cause and the fix.
pub fn lacks(toolbox: &Toolbox, scratch: &Path) -> BTreeMap<&'static str, String> {
    let confinement = confinement(toolbox);
    let mut lacks = BTreeMap::new();
    for (kinds, trial) in CONFINED {
        if let Err(lack) = confinement.clone().and_then(|()| trial(toolbox, scratch)) {
            lacks.extend(kinds.iter().map(|&kind| (kind, lack.clone())));
        }
    }
    lacks
}

/// The labels that a worker has by its tools.
pub(crate) fn labels(toolbox: &Toolbox) -> impl Iterator<Item = (String, String)> {
    let toolchain = corpus::toolchain::label(toolbox).into_iter();
    toolchain.map(|value| (corpus::toolchain::LABEL.to_owned(), value))
}

/// Whether the runner fetches just those of its inputs that it turns out to need.
pub(crate) fn fetches_for_itself(assignment: &Assignment) -> bool {
    matches!(
        kind(assignment),
        Some(Kind::Matrix(_) | Kind::Trace(_) | Kind::Tune(_))
    )
}

/// The version of a kind, from that of its engine.
fn version_of(engine: &str) -> String {
    short_digest([engine, env!("KILN_RUNNERS_VERSION")].concat())
}

fn short_digest(bytes: impl AsRef<[u8]>) -> String {
    format!("{:.16}", Digest::of(bytes).to_string())
}

/// Names this worker's engine for `kind`, with the tools that the job requires. Nothing, if one of
/// them has changed since the worker started.
fn build(kind: &str, context: &Context) -> Option<String> {
    let request = context.assignment.request.as_ref()?;
    let mut versions = vec![engines().remove(kind)?];
    for name in request.requirements.iter().flat_map(|needs| &needs.tools) {
        versions.push(context.toolbox.require(name).ok()?.full_version());
    }
    Some(short_digest(versions.join("\n")))
}

fn kind(assignment: &Assignment) -> Option<&Kind> {
    assignment.request.as_ref()?.spec.as_ref()?.kind.as_ref()
}

/// Whether the job has nothing to do, and so needs no process.
pub(crate) fn is_empty(assignment: &Assignment) -> bool {
    let empty = matches!(kind(assignment), Some(Kind::Noop(spec)) if *spec == NoopSpec::default());
    empty && assignment.step == 0
}

/// Runs in the child process.
pub(crate) fn run(context: &Context) -> Outcome {
    if let Err(refusal) = check_confinement(context) {
        return refusal.into();
    }
    match kind(&context.assignment) {
        Some(Kind::Gather(spec)) => gather::run(spec, context),
        Some(Kind::GatherBench(spec)) => gather::bench::run(spec, context),
        Some(Kind::Matrix(spec)) => matrix::run(spec, context),
        Some(Kind::Model(spec)) => bench::model::run(spec, context),
        Some(Kind::Noop(spec)) => noop::run(spec, context),
        Some(Kind::Pipeline(spec)) => pipeline::run(spec, context),
        Some(Kind::Rollout(spec)) => bench::rollout::run(spec, context),
        Some(Kind::Sweep(spec)) => sweep::run(spec, context),
        Some(Kind::Tool(spec)) => tool::run(spec, context),
        Some(Kind::Trace(spec)) => corpus::run(spec.as_ref().into(), context),
        Some(Kind::Tune(spec)) => corpus::run(spec.as_ref().into(), context),
        None => Err(Failure::new(
            FailureClass::BadInput,
            "this worker does not know the job's kind",
        )),
    }
    .unwrap_or_else(Outcome::from)
}

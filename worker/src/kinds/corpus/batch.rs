//! A child job's step: it compiles one batch, and keeps each module's result in the cache.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use kiln_mlgo::{Cause, Error, Fault, Policy, ProcessLimits, Product, Session, Toolchain, archive};
use kiln_proto::kinds::corpus::{Batches, Summary};
use kiln_proto::v1::{Failure, FailureClass, LogLevel, Manifest, Module, Progress};
use kiln_proto::{Digest, Invalid};

use super::briefs;
use super::results::describe;
use super::work::{Goal, TUNING, Work, label};
use crate::context::Context;
use crate::failures::disk;
use crate::runner::Step;
use crate::toolchain;

const ARCHIVE: &str = "results";

pub(crate) fn run(
    mut work: Work,
    manifest: &Manifest,
    context: &Context,
) -> Result<Step<Summary>, Failure> {
    let toolchain = own_toolchain(&work, context)?;
    let waiting = work
        .step
        .batches
        .iter()
        .map(|batch| batch.modules.len() as u64);
    let total = progress(&work, 0).done + waiting.sum::<u64>();
    let batch = work.step.batches.remove(0);
    if work.step.round > 0
        && (work.step.briefs.is_none() || batch.briefs.len() != batch.modules.len())
    {
        return Err(mismatch().into());
    }
    let modules = batch
        .modules
        .iter()
        .map(|&number| manifest.modules.get(number as usize));
    let modules: Vec<_> = modules.collect::<Option<_>>().ok_or_else(mismatch)?;
    let numbers: BTreeSet<_> = modules.iter().map(|module| module.pack).collect();
    let packs = numbers
        .iter()
        .map(|&number| manifest.packs.get(number as usize).cloned());
    let packs = context.fetch(&packs.collect::<Option<Vec<_>>>().ok_or_else(mismatch)?)?;
    let packs: BTreeMap<_, _> = numbers.into_iter().zip(packs).collect();

    let mut archive = archive::Writer::create(&context.outputs().join(ARCHIVE)).map_err(disk)?;
    let (key, mut keys, policy) = (work.keys(), Vec::new(), work.policy(context)?);
    let briefs_file = context.fetch(work.step.briefs.as_slice())?.pop();
    for (place, module) in modules.into_iter().enumerate() {
        // The worker sends only the latest of these, a few times a second.
        context.report(progress(&work, total));
        let brief = briefs_file.as_ref().zip(batch.briefs.get(place));
        let brief = brief
            .map(|(file, &start)| briefs::read(file, start))
            .transpose();
        let brief = brief.map_err(disk)?;
        let own_label = work.label(module, brief.as_ref());
        let content = read(module, &packs[&module.pack])?;
        let on_run = |number, most| {
            let mut progress = progress(&work, total);
            progress.stage += &format!(": {}, trial {number} of {most}", module.name);
            context.report(progress);
        };
        let make = |session: Session| match (&work.goal, brief.filter(|_| work.step.round > 0)) {
            (Goal::Trace, _) => {
                kiln_mlgo::trace(session, policy.as_ref().unwrap_or(Policy::heuristic()))
            }
            (_, None) => kiln_mlgo::baseline(session),
            (&Goal::Tune { budget }, Some(brief)) => {
                let policy = policy.as_ref().unwrap_or_else(|| Policy::built_in());
                kiln_mlgo::tune(session, policy, brief, budget, |number| {
                    on_run(number, budget)
                })
            }
            (Goal::Train(_), Some(brief)) => {
                let seed = Digest::of(&own_label)
                    .0
                    .first_chunk()
                    .copied()
                    .map_or(0, u64::from_le_bytes);
                let policy = policy.as_ref().unwrap_or(Policy::heuristic());
                kiln_mlgo::practise(session, policy, &brief.usage, brief.trials, seed)
            }
        };
        let outcome = compile(&work, &toolchain, module, &content, make, context)?;
        match &outcome {
            Ok(product) => {
                keys.push(key(&own_label));
                keys.extend(
                    product
                        .bulk
                        .tuning
                        .as_ref()
                        .map(|_| key(&label(module, TUNING))),
                );
                work.step.succeeded += 1;
            }
            Err(fault) => {
                context.log(LogLevel::Warning, describe(module, fault));
                work.step.failed += 1;
            }
        }
        archive.add(own_label, outcome).map_err(disk)?;
    }
    archive.finish().map_err(disk)?;
    // Clang may have been rebuilt in the meantime.
    own_toolchain(&work, context)?;
    work.step.results.push(context.keep_parts(ARCHIVE, keys)?);
    if !work.step.batches.is_empty() {
        return Ok(work.continue_after(Vec::new()));
    }
    let results = work.step.results.into_iter();
    Ok(Step::success(Summary::Batches(Batches {
        succeeded: work.step.succeeded.into(),
        failed: work.step.failed.into(),
        results: results.map(|blob| (blob.sha256, blob.size)).collect(),
    })))
}

fn progress(work: &Work, total: u64) -> Progress {
    let failed = u64::from(work.step.failed);
    Progress {
        stage: "compiling".into(),
        done: u64::from(work.step.succeeded) + failed,
        total,
        failed,
    }
}

fn mismatch() -> Invalid {
    Invalid::new("corpus.manifest", "does not match its packs or its batches")
}

/// Anybody can write a spec, and results are cached under the toolchain that it names.
pub(super) fn own_toolchain(work: &Work, context: &Context) -> Result<Toolchain, Failure> {
    let toolbox = &context.toolbox;
    if toolchain::label(toolbox).as_ref() != Some(&work.step.toolchain) {
        return Err(Invalid::new("step.toolchain", "is not this worker's").into());
    }
    // Another worker may still have it.
    toolchain::of(toolbox, work.step.misplaced_default)
        .map_err(|problem| Failure::new(FailureClass::Crash, problem))
}

/// Likewise for a manifest, and the digest that it claims.
fn read(module: &Module, pack: &Path) -> Result<Vec<u8>, Failure> {
    let pack = File::open(pack).map_err(disk)?;
    if module.offset.saturating_add(module.bytes()) > pack.metadata().map_err(disk)?.len() {
        return Err(mismatch().into());
    }
    let mut content = vec![0; module.bytes() as usize];
    pack.read_exact_at(&mut content, module.offset)
        .map_err(disk)?;
    match Digest::of(&content).0 == *module.sha256 {
        true => Ok(content),
        false => Err(mismatch().into()),
    }
}

pub(super) fn limits(work: &Work, context: &Context) -> ProcessLimits {
    ProcessLimits {
        time: work.options.time_limit(),
        // Clang must fail by itself before the worker stops the whole batch.
        memory_bytes: context.memory_limit.0 / 4 * 3,
    }
}

fn compile(
    work: &Work,
    toolchain: &Toolchain,
    module: &Module,
    content: &[u8],
    make: impl FnOnce(Session) -> Result<Product, Error> + Send,
    context: &Context,
) -> Result<Result<Product, Fault>, Failure> {
    let (bitcode, rest) = content.split_at(module.bitcode_bytes as usize);
    let (command, index) = rest.split_at(module.command_bytes as usize);
    let limits = limits(work, context);
    let folder = tempfile::tempdir().map_err(disk)?;
    let compile = || {
        let module = kiln_mlgo::Module {
            bitcode,
            thinlto_index: (!index.is_empty()).then_some(index),
            command: work.command(command).map_err(Error::Module)?,
        };
        make(Session::open(toolchain, &module, folder.path(), limits)?)
    };
    match toolchain::confinement(&context.toolbox, folder.path()).run(compile)? {
        Ok(product) => Ok(Ok(product)),
        Err(Error::Module(mut fault)) => {
            fault.message += match fault.cause {
                Cause::Timeout => "; raise --compilation_timeout",
                Cause::OutOfMemory => "; raise --require-memory",
                _ => "",
            };
            Ok(Err(fault))
        }
        Err(Error::Machine(error)) => {
            let problem = format!("the worker cannot compile {}: {error}", module.name);
            Err(Failure::new(FailureClass::Storage, problem))
        }
    }
}

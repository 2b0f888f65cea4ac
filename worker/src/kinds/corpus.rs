//! The `trace` and `tune` runners. The parent gives the modules that the cache lacks to children,
//! in batches, and then gathers all results into the job's files. Tuning does so twice: it traces,
//! to learn where its budget is best spent, and then searches.

mod batch;
mod dispatch;
mod gather;
pub(crate) mod toolchain;

use std::fs;

use kiln_mlgo::flags::{self, Vetted};
use kiln_mlgo::{Fault, plan};
use kiln_proto::v1::{CompileOptions, Corpus, CorpusStep, Failure, FailureClass};
use kiln_proto::v1::{JobRequest, JobSpec, Manifest, Module, Outcome, TraceSpec, TuneSpec};
use kiln_proto::{Digest, Invalid};
use prost::Message;
use prost::bytes::Bytes;
use serde_json::json;

use super::storage;
use crate::child::Context;
use gather::Results;

pub fn version() -> String {
    super::version_of(kiln_mlgo::VERSION)
}

/// A spec of either kind.
#[derive(Clone)]
pub struct Work {
    corpus: Corpus,
    options: CompileOptions,
    step: CorpusStep,
    /// Only tuning has one.
    budget: Option<u32>,
}

impl From<&TraceSpec> for Work {
    fn from(spec: &TraceSpec) -> Self {
        Self {
            corpus: spec.corpus.clone().unwrap_or_default(),
            options: spec.options.clone().unwrap_or_default(),
            step: spec.step.clone().unwrap_or_default(),
            budget: None,
        }
    }
}

impl From<&TuneSpec> for Work {
    fn from(spec: &TuneSpec) -> Self {
        Self {
            corpus: spec.corpus.clone().unwrap_or_default(),
            options: spec.options.clone().unwrap_or_default(),
            step: spec.step.clone().unwrap_or_default(),
            budget: Some(spec.budget),
        }
    }
}

/// One thing to do to one module.
#[derive(Clone, Copy)]
struct Order {
    module: u32,
    /// Without them, the module is traced.
    trials: Option<u32>,
}

pub fn run(mut work: Work, context: &Context) -> Result<Outcome, Failure> {
    let manifest = work.manifest(context)?;
    if !work.step.batches.is_empty() {
        return batch::run(work, &manifest, context);
    }
    let mut children = context.children.as_slice();
    if context.assignment.step == 0 {
        work.check(&manifest)?;
        work.step = toolchain::choose(context)?;
        let costs =
            (manifest.modules.iter()).map(|module| plan::cost_of_bitcode(module.bitcode_bytes));
        if let Some(fan_out) = work.dispatch(&manifest, costs, context)? {
            return Ok(fan_out);
        }
    }
    if let (Some(budget), []) = (work.budget, work.step.trials.as_slice()) {
        let traced = Results::read(&work, children, context)?;
        // Such modules would get no trials, and pass for ones that cannot shrink.
        if let Some(failure) = traced.loss(&manifest, &[]) {
            return Err(failure);
        }
        let traces = manifest
            .modules
            .iter()
            .map(|module| traced.of(module, None).0.outcome.as_ref().ok());
        let traces: Vec<_> = traces.collect();
        let compiles = traces
            .iter()
            .flatten()
            .map(|trace| u64::from(trace.compiles));
        work.step.earlier_compiles = compiles.sum();
        work.step.trials = plan::trials(&traces, budget);
        let costs = traces
            .iter()
            .map(|trace| trace.map_or(plan::cost_of_bitcode(0), plan::cost_of_code));
        if let Some(fan_out) = work.dispatch(&manifest, costs, context)? {
            return Ok(fan_out);
        }
        children = &[];
    }
    Results::read(&work, children, context)?.deliver(&work, &manifest, context)
}

impl Work {
    fn manifest(&self, context: &Context) -> Result<Manifest, Failure> {
        let paths = context.fetch(self.corpus.manifest.as_slice())?;
        let path = paths
            .first()
            .ok_or_else(|| Invalid::missing("corpus.manifest"))?;
        let content = fs::read(path).map_err(storage)?;
        let manifest = Manifest::decode(content.as_slice());
        Ok(manifest
            .map_err(|error| Invalid::new("corpus.manifest", format!("is damaged: {error}")))?)
    }

    /// A fault that every module would have is one error instead.
    fn check(&self, manifest: &Manifest) -> Result<(), Failure> {
        manifest.validate()?;
        if manifest.packs != self.corpus.packs
            || manifest.modules.len() != self.corpus.modules as usize
        {
            return Err(Invalid::new("corpus", "does not match its manifest").into());
        }
        if self.budget.is_some() {
            manifest.check_deliverable()?;
        }
        if !self.options.command_override.is_empty() {
            self.command(&[]).map_err(|fault| {
                let problem = format!("every module would be refused: {}", fault.message);
                Failure::new(FailureClass::BadInput, problem)
            })?;
        }
        Ok(())
    }

    /// `own` is the content of the module's `.cmd` file.
    fn command(&self, own: &[u8]) -> Result<Vetted, Fault> {
        let options = &self.options;
        let command = match options.command_override.as_slice() {
            [] => flags::split(own),
            shared => shared.to_vec(),
        };
        flags::vet(&command, &options.delete_flags, &options.additional_flags)
    }

    /// What makes the keys of results in the cache, from all that they depend on.
    fn keys(&self) -> impl Fn(&Module, Option<u32>) -> Bytes + use<> {
        let (options, step) = (&self.options, &self.step);
        let flags = [
            &options.command_override,
            &options.delete_flags,
            &options.additional_flags,
        ];
        let setting = json!([version(), step.toolchain, step.misplaced_default, flags]);
        let setting = Digest::of(setting.to_string());
        let timeout = options.timeout;
        move |module, trials| {
            // A trial that runs out of time is passed over, and might have been the best.
            let timeout = trials.and(timeout);
            Digest::of(format!("{setting} {} {timeout:?}", label(module, trials)))
                .0
                .to_vec()
                .into()
        }
    }

    /// The spec of a child or a continuation. The job has its packs from its first spec.
    fn spec_at(&self, step: CorpusStep) -> JobSpec {
        let corpus = Some(Corpus {
            manifest: self.corpus.manifest.clone(),
            packs: Vec::new(),
            modules: self.corpus.modules,
        });
        let (options, step) = (Some(self.options.clone()), Some(step));
        match self.budget {
            Some(budget) => TuneSpec {
                corpus,
                options,
                budget,
                step,
            }
            .into(),
            None => TraceSpec {
                corpus,
                options,
                step,
                ..TraceSpec::default()
            }
            .into(),
        }
    }

    fn continue_after(&self, children: Vec<JobRequest>) -> Outcome {
        Outcome::fan_out(children, self.spec_at(self.step.clone()))
    }
}

/// Names a result by its module's content, and what was done to it.
fn label(module: &Module, trials: Option<u32>) -> String {
    let digest = Digest(module.sha256.as_ref().try_into().unwrap_or_default());
    format!(
        "{digest}/{}/{}/{trials:?}",
        module.bitcode_bytes, module.command_bytes
    )
}

//! What `trace`, `tune` and `train` specs have in common, and the keys of their modules' results.

use std::path::Path;
use std::{fs, io};

use kiln_mlgo::flags::{self, CheckedCommand, Edits};
use kiln_mlgo::{Abilities, Brief, Fault, Policy, archive};
use kiln_proto::kinds::corpus::Summary;
use kiln_proto::v1::{Blob, CompileOptions, Corpus, CorpusStep, Failure, FailureClass};
use kiln_proto::v1::{JobRequest, JobSpec, Manifest, Module, TraceSpec, TrainSpec, TuneSpec};
use kiln_proto::{Digest, Invalid};
use prost::Message;
use prost::bytes::Bytes;
use serde_json::json;

use crate::context::Context;
use crate::failures::disk;
use crate::runner::{Step, version};

/// A spec of any of the kinds.
#[derive(Clone)]
pub(crate) struct Work {
    pub goal: Goal,
    pub corpus: Corpus,
    pub options: CompileOptions,
    /// The one that was submitted.
    policy: Option<Blob>,
    pub step: CorpusStep,
}

#[derive(Clone)]
pub(crate) enum Goal {
    Trace,
    Tune { budget: u32 },
    Train(Plan),
}

/// A training's own settings.
#[derive(Clone)]
pub(crate) struct Plan {
    pub rounds: u32,
    pub trials: u32,
    pub seed: u64,
    pub hold_out: Vec<String>,
}

/// Each of the specs has these fields.
macro_rules! work {
    ($spec:ident, $goal:expr, $policy:expr) => {
        Work {
            goal: $goal,
            corpus: $spec.corpus.clone().unwrap_or_default(),
            options: $spec.options.clone().unwrap_or_default(),
            policy: $policy,
            step: $spec.step.clone().unwrap_or_default(),
        }
    };
}

impl From<&TraceSpec> for Work {
    fn from(spec: &TraceSpec) -> Self {
        work!(spec, Goal::Trace, spec.policy.clone())
    }
}

impl From<&TuneSpec> for Work {
    fn from(spec: &TuneSpec) -> Self {
        let budget = spec.budget;
        work!(spec, Goal::Tune { budget }, spec.policy.clone())
    }
}

impl From<&TrainSpec> for Work {
    fn from(spec: &TrainSpec) -> Self {
        let plan = Plan {
            rounds: spec.rounds,
            trials: spec.trials,
            seed: spec.seed,
            hold_out: spec.hold_out.clone(),
        };
        work!(spec, Goal::Train(plan), None)
    }
}

/// The content of a blob that the spec names.
pub(super) fn read(
    blob: Option<&Blob>,
    field: &str,
    context: &Context,
) -> Result<Vec<u8>, Failure> {
    let blob = blob.ok_or_else(|| Invalid::missing(field))?;
    fs::read(&context.fetch(std::slice::from_ref(blob))?[0]).map_err(disk)
}

/// Stores the file that `write` makes for a later step, and keeps it out of the job's result.
pub(super) fn pass_on<T>(
    write: impl FnOnce(&Path) -> io::Result<T>,
    context: &Context,
) -> Result<(Blob, T), Failure> {
    const NAME: &str = "passed-on";
    let path = context.outputs().join(NAME);
    let made = write(&path).map_err(disk)?;
    let blob = context.keep_parts(NAME, Vec::new())?;
    fs::remove_file(path).map_err(disk).map(|()| (blob, made))
}

impl Work {
    pub(crate) fn manifest(&self, context: &Context) -> Result<Manifest, Failure> {
        let field = "corpus.manifest";
        let content = read(self.corpus.manifest.as_ref(), field, context)?;
        let manifest = Manifest::decode(content.as_slice());
        Ok(manifest.map_err(|error| Invalid::new(field, format!("is damaged: {error}")))?)
    }

    /// A fault that every module would have is one error instead.
    pub(crate) fn check(&self, manifest: &Manifest, context: &Context) -> Result<(), Failure> {
        manifest.validate()?;
        // Only the first spec lists the packs.
        let other_packs = context.assignment.step == 0 && manifest.packs != self.corpus.packs;
        if other_packs || manifest.modules.len() != self.corpus.modules as usize {
            return Err(Invalid::new("corpus", "does not match its manifest").into());
        }
        match &self.goal {
            Goal::Trace => {}
            Goal::Tune { .. } => manifest.check_deliverable()?,
            Goal::Train(plan) => drop(manifest.projects(&plan.hold_out, plan.seed)?),
        }
        if !self.options.command_override.is_empty() {
            self.command(&[]).map_err(|fault| {
                let problem = format!("every module would be refused: {}", fault.message);
                Failure::new(FailureClass::BadInput, problem)
            })?;
        }
        Ok(())
    }

    pub(crate) fn check_policy(&self, clang: &Abilities, context: &Context) -> Result<(), Failure> {
        match self.policy(context)? {
            Some(policy) if policy.is_bounded() && !matches!(self.goal, Goal::Trace) => {
                Err(Invalid::new("policy", "must be one that `kiln train` made").into())
            }
            Some(policy) => policy.check(clang).map_err(|problem| {
                let problem = format!("{}: {problem}", self.step.clang_version);
                Failure::new(FailureClass::BadInput, problem)
            }),
            None => Ok(()),
        }
    }

    fn policy_blob(&self) -> Option<&Blob> {
        self.step.policy.as_ref().or(self.policy.as_ref())
    }

    /// The one that was submitted or, in training, the last round's.
    pub(crate) fn policy(&self, context: &Context) -> Result<Option<Policy>, Failure> {
        let parse = |blob| {
            let policy = Policy::parse(read(Some(blob), "policy", context)?);
            policy.map_err(|problem| {
                Failure::new(FailureClass::BadInput, format!("policy: {problem}"))
            })
        };
        self.policy_blob().map(parse).transpose()
    }

    /// `own` is the content of the module's `.cmd` file.
    pub(crate) fn command(&self, own: &[u8]) -> Result<CheckedCommand, Fault> {
        let options = &self.options;
        let command = match options.command_override.as_slice() {
            [] => flags::split(own),
            shared => shared.to_vec(),
        };
        let edits = Edits {
            deleted: options.delete_flags.clone(),
            replaced: options.replace_flags.clone().into_iter().collect(),
            added: options.additional_flags.clone(),
        };
        flags::check(&command, &edits)
    }

    /// Names a result by its module's content, and what this round does to it. In tuning that leaves
    /// out the brief, so that a change to one module does not cost another its result.
    pub(crate) fn label(&self, module: &Module, brief: Option<&Brief>) -> String {
        let task = match (&self.goal, self.step.round) {
            (Goal::Trace, _) => "trace".to_owned(),
            (_, 0) => BASELINE.to_owned(),
            (Goal::Tune { budget }, _) => format!("{TUNING} {budget}"),
            (Goal::Train(plan), round) => {
                let brief = Digest::of(archive::encode(&brief).unwrap_or_default());
                format!("round {round} {} {brief}", plan.seed)
            }
        };
        label(module, &task)
    }

    /// What makes the keys of results in the cache from their labels, with all else that they
    /// depend on.
    pub(crate) fn keys(&self) -> impl Fn(&str) -> Bytes + use<> {
        let (options, step) = (&self.options, &self.step);
        let searches = step.round > 0;
        let has_policy = searches || matches!(self.goal, Goal::Trace);
        let setting = json!([
            version::<TraceSpec>(),
            step.toolchain,
            step.misplaced_default,
            step.program,
            self.policy_blob()
                .filter(|_| has_policy)
                .map(|blob| &blob.sha256),
            options.command_override,
            options.delete_flags,
            options.additional_flags,
            std::collections::BTreeMap::from_iter(&options.replace_flags),
            // A trial that runs out of time is passed over, and might have been the best.
            searches.then(|| options.time_limit()),
        ]);
        let setting = Digest::of(setting.to_string());
        move |label| Digest::of(format!("{setting} {label}")).0.to_vec().into()
    }

    /// The spec of a child or a continuation. The job has its packs from its first spec.
    pub(crate) fn spec_at(&self, step: CorpusStep) -> JobSpec {
        let corpus = Some(Corpus {
            manifest: self.corpus.manifest.clone(),
            packs: Vec::new(),
            modules: self.corpus.modules,
        });
        let (options, step, policy) = (Some(self.options.clone()), Some(step), self.policy.clone());
        match self.goal.clone() {
            Goal::Trace => TraceSpec {
                corpus,
                options,
                step,
                policy,
                omit_records: false,
            }
            .into(),
            Goal::Tune { budget } => TuneSpec {
                corpus,
                options,
                budget,
                step,
                policy,
            }
            .into(),
            Goal::Train(Plan {
                rounds,
                trials,
                seed,
                hold_out,
            }) => TrainSpec {
                corpus,
                options,
                rounds,
                trials,
                seed,
                hold_out,
                step,
            }
            .into(),
        }
    }

    pub(crate) fn continue_after(&self, children: Vec<JobRequest>) -> Step<Summary> {
        Step::fan_out(children, self.spec_at(self.step.clone()))
    }
}

pub(super) const BASELINE: &str = "baseline";
/// Without a budget after it, this names the key of a module's latest tuning.
pub(super) const TUNING: &str = "tuning";

pub(super) fn label(module: &Module, task: &str) -> String {
    let digest = Digest(module.sha256.as_ref().try_into().unwrap_or_default());
    format!(
        "{digest}/{}/{}/{task}",
        module.bitcode_bytes, module.command_bytes
    )
}

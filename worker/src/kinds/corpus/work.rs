//! What `trace` and `tune` specs have in common, and the keys of their modules' results.

use std::fs;

use kiln_mlgo::Fault;
use kiln_mlgo::flags::{self, CheckedCommand};
use kiln_proto::kinds::corpus::Summary;
use kiln_proto::v1::{CompileOptions, Corpus, CorpusStep, Failure, FailureClass};
use kiln_proto::v1::{JobRequest, JobSpec, Manifest, Module, TraceSpec, TuneSpec};
use kiln_proto::{Digest, Invalid};
use prost::Message;
use prost::bytes::Bytes;
use serde_json::json;

use crate::context::Context;
use crate::failures::disk;
use crate::runner::{Step, version};

/// A spec of either kind.
#[derive(Clone)]
pub(crate) struct Work {
    pub corpus: Corpus,
    pub options: CompileOptions,
    pub step: CorpusStep,
    /// Only tuning has one.
    pub budget: Option<u32>,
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

impl Work {
    pub(crate) fn manifest(&self, context: &Context) -> Result<Manifest, Failure> {
        let paths = context.fetch(self.corpus.manifest.as_slice())?;
        let path = paths
            .first()
            .ok_or_else(|| Invalid::missing("corpus.manifest"))?;
        let content = fs::read(path).map_err(disk)?;
        let manifest = Manifest::decode(content.as_slice());
        Ok(manifest
            .map_err(|error| Invalid::new("corpus.manifest", format!("is damaged: {error}")))?)
    }

    /// A fault that every module would have is one error instead.
    pub(crate) fn check(&self, manifest: &Manifest) -> Result<(), Failure> {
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
    pub(crate) fn command(&self, own: &[u8]) -> Result<CheckedCommand, Fault> {
        let options = &self.options;
        let command = match options.command_override.as_slice() {
            [] => flags::split(own),
            shared => shared.to_vec(),
        };
        flags::check(&command, &options.delete_flags, &options.additional_flags)
    }

    /// What makes the keys of results in the cache, from all that they depend on.
    pub(crate) fn keys(&self) -> impl Fn(&Module, Option<u32>) -> Bytes + use<> {
        let (options, step) = (&self.options, &self.step);
        let flags = [
            &options.command_override,
            &options.delete_flags,
            &options.additional_flags,
        ];
        let setting = json!([
            version::<TraceSpec>(),
            step.toolchain,
            step.misplaced_default,
            flags
        ]);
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
    pub(crate) fn spec_at(&self, step: CorpusStep) -> JobSpec {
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

    pub(crate) fn continue_after(&self, children: Vec<JobRequest>) -> Step<Summary> {
        Step::fan_out(children, self.spec_at(self.step.clone()))
    }
}

/// Names a result by its module's content, and what was done to it.
pub(crate) fn label(module: &Module, trials: Option<u32>) -> String {
    let digest = Digest(module.sha256.as_ref().try_into().unwrap_or_default());
    format!(
        "{digest}/{}/{}/{trials:?}",
        module.bitcode_bytes, module.command_bytes
    )
}

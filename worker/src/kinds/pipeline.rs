//! The `pipeline` runner: from a spec to a call of the PIM compiler.

use std::collections::BTreeMap;
use std::env;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use kiln_pim::{
    CompilerLimits, Event, Model, Options, Request, Samples, Stages, Target, Transfers,
};
use kiln_pim_machine::target::{BUILTIN_NAMES, Loaded, Mesh, TargetError};
use kiln_proto::v1::{self, Failure, FailureClass, File, JobResult, LogLevel, Outcome};
use kiln_proto::v1::{PipelineOptions, PipelineSpec, pipeline_spec};
use kiln_proto::{Invalid, PipelineFile};
use serde_json::{Value, json};

use crate::child::Context;

/// The key of the reason, in the summary of a refusal that counts as a result.
pub const REFUSED: &str = "refused";

/// This file counts too, since it decides what the engine is asked.
pub fn version() -> String {
    super::version_of(kiln_pim::VERSION)
}

/// The engine's limits, with the named ones changed.
pub fn limits(changes: &BTreeMap<String, u64>) -> Result<CompilerLimits, Invalid> {
    CompilerLimits::changed(changes).map_err(|problem| Invalid::new("limits", problem))
}

pub fn run(spec: &PipelineSpec, context: &Context) -> Result<Outcome, Failure> {
    let runner = Runner::new(context, context.inputs());
    let (summary, failure) = match runner.compile(spec) {
        Ok(summary) => (json!(summary), None),
        Err(failure) if spec.refusal_is_result && failure.class() == FailureClass::BadInput => {
            (json!({ REFUSED: failure.message }), None)
        }
        Err(failure) => (json!({}), Some(failure)),
    };
    // A failure has a result too, so that its report is delivered.
    let warnings = runner.warnings.into_inner();
    let result = JobResult::new(summary, warnings.unwrap_or_else(PoisonError::into_inner));
    Ok(Outcome {
        result: Some(result),
        failure,
        fan_out: None,
    })
}

/// Reads the spec's model and samples from `inputs`, and stops short of compiling.
pub fn check_inputs(
    spec: &PipelineSpec,
    target: &Target,
    inputs: PathBuf,
    context: &Context,
) -> Result<(), Failure> {
    let runner = Runner::new(context, inputs);
    kiln_pim::check_inputs(&runner.request(spec, target.clone())?)
        .map_err(|error| runner.failure(error))
}

pub fn builtin_target(name: &str) -> Result<Target, Invalid> {
    Target::builtin(name).ok_or_else(|| {
        let known = BUILTIN_NAMES.join(", ");
        Invalid::new(
            "the target",
            format!("`{name}` is not built in; choose from {known}"),
        )
    })
}

fn config(json: &str) -> Result<Value, Invalid> {
    serde_json::from_str(json)
        .map_err(|error| Invalid::new("the target's config", format!("is not valid JSON: {error}")))
}

fn mesh(given: v1::Mesh) -> Mesh {
    let usual = Mesh::default();
    Mesh {
        base_ns: given.base_ns.unwrap_or(usual.base_ns),
        hop_ns: given.hop_ns.unwrap_or(usual.hop_ns),
        memory_ns: given.memory_ns.unwrap_or(usual.memory_ns),
        flit_pj: given.flit_pj.unwrap_or(usual.flit_pj),
    }
}

/// With its defaults filled in, so that writing one out does not change a cache key.
pub fn spelled_out(given: v1::Mesh) -> v1::Mesh {
    let mesh = mesh(given);
    v1::Mesh {
        base_ns: Some(mesh.base_ns),
        hop_ns: Some(mesh.hop_ns),
        memory_ns: Some(mesh.memory_ns),
        flit_pj: Some(mesh.flit_pj),
    }
}

struct Runner<'a> {
    context: &'a Context,
    /// The folder that holds the spec's files.
    inputs: PathBuf,
    warnings: Mutex<Vec<String>>,
}

impl<'a> Runner<'a> {
    fn new(context: &'a Context, inputs: PathBuf) -> Self {
        Self {
            context,
            inputs,
            warnings: Mutex::default(),
        }
    }

    fn compile(&self, spec: &PipelineSpec) -> Result<kiln_pim::Summary, Failure> {
        let request = self.request(spec, self.target(spec)?)?;
        kiln_pim::run_in_scratch(&request, &self.context.outputs(), &|event| {
            self.observe(event)
        })
        .map_err(|error| self.failure(error))
    }

    fn failure(&self, error: kiln_pim::Error) -> Failure {
        let class = match &error {
            error if error.is_bad_input() => FailureClass::BadInput,
            error if error.is_storage() => FailureClass::Storage,
            _ => FailureClass::Deterministic,
        };
        Failure::new(class, self.for_user(error))
    }

    fn request(&self, spec: &PipelineSpec, target: Target) -> Result<Request, Failure> {
        let calibration = spec
            .calibration
            .as_ref()
            .map(|file| self.path(PipelineFile::Calibration, Some(file)));
        let verify = match &spec.verify {
            None => None,
            Some(pipeline_spec::Verify::VerifySeeded(count)) => {
                Some(Samples::Seeded(*count as usize))
            }
            Some(pipeline_spec::Verify::VerifySamples(file)) => {
                Some(Samples::File(self.path(PipelineFile::Verify, Some(file))?))
            }
        };
        Ok(Request {
            model: self.model(spec)?,
            target,
            calibration: calibration.transpose()?,
            verify,
            options: options(&spec.options.clone().unwrap_or_default())?,
        })
    }

    fn model(&self, spec: &PipelineSpec) -> Result<Model, Failure> {
        match spec
            .model
            .as_ref()
            .ok_or_else(|| Invalid::missing("model"))?
        {
            pipeline_spec::Model::Zoo(name) => Ok(Model::Zoo(name.clone())),
            pipeline_spec::Model::Onnx(onnx) => {
                // The report names the model by its path, so that must be the user's name alone.
                let folder = self.inputs.join(PipelineFile::Model.folder());
                env::set_current_dir(folder)
                    .map_err(|error| Failure::new(FailureClass::Storage, error))?;
                Ok(Model::File(
                    onnx.file.clone().unwrap_or_default().name.into(),
                ))
            }
        }
    }

    fn target(&self, spec: &PipelineSpec) -> Result<Target, Failure> {
        match spec
            .target
            .as_ref()
            .ok_or_else(|| Invalid::missing("target"))?
        {
            pipeline_spec::Target::BuiltinTarget(name) => Ok(builtin_target(name)?),
            pipeline_spec::Target::TargetFiles(files) => {
                let config = self.path(PipelineFile::Target, files.config.as_ref())?;
                let noc = self.path(PipelineFile::Noc, files.noc.as_ref())?;
                self.accept(Target::load_files(&config, &noc))
            }
            pipeline_spec::Target::MeshTarget(target) => {
                let mesh = mesh(target.mesh.unwrap_or_default());
                self.accept(Target::from_json(&config(&target.config_json)?, mesh))
            }
            pipeline_spec::Target::TableTarget(target) => {
                let noc = self.path(PipelineFile::Noc, target.noc.as_ref())?;
                self.accept(Target::from_json_with_table(
                    &config(&target.config_json)?,
                    &noc,
                ))
            }
        }
    }

    fn accept(&self, loaded: Result<Loaded, TargetError>) -> Result<Target, Failure> {
        let loaded =
            loaded.map_err(|error| Failure::new(FailureClass::BadInput, self.for_user(error)))?;
        for warning in loaded.warnings {
            self.observe(Event::Warning(warning));
        }
        Ok(loaded.target)
    }

    fn path(&self, part: PipelineFile, file: Option<&File>) -> Result<PathBuf, Invalid> {
        Ok(self.inputs.join(part.locate(file)?.path))
    }

    fn observe(&self, event: Event) {
        match event {
            Event::Progress { stage, done, total } => self.context.progress(stage, done, total),
            Event::Log(text) => self.context.log(LogLevel::Info, self.for_user(text)),
            Event::Warning(text) => {
                let text = self.for_user(text);
                self.context.log(LogLevel::Warning, text.clone());
                self.warnings
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .push(text);
            }
        }
    }

    fn for_user(&self, message: impl ToString) -> String {
        super::for_user(message, &self.inputs, self.context)
    }
}

fn options(given: &PipelineOptions) -> Result<Options, Invalid> {
    let count = |value: Option<u32>| NonZeroUsize::new(value? as usize);
    let usual = Options::default();
    Ok(Options {
        seeded_calibration: given.seeded_calibration,
        max_error: given.max_error,
        stages: count(given.stages).map_or(Stages::Auto, Stages::Exactly),
        beam_width: count(given.beam_width).unwrap_or(usual.beam_width),
        evaluation_budget: count(given.evaluation_budget).unwrap_or(usual.evaluation_budget),
        selection_margin: given.selection_margin.unwrap_or(usual.selection_margin),
        transfers: match given.transfers() {
            v1::Transfers::Unspecified | v1::Transfers::Auto => Transfers::Auto,
            v1::Transfers::Global => Transfers::Global,
            v1::Transfers::Direct => Transfers::Direct,
        },
        sync_ablation: given.sync_ablation,
        lowering_times: given.lowering_times,
        dump_ir: given.dump_ir,
        dataflow: given.dataflow,
        critical_cycle: given.critical_cycle,
        limits: limits(&given.limits)?,
    })
}

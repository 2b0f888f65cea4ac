//! The `pipeline` runner: from a spec to a call of the PIM compiler.

mod chip;
mod evaluation;
mod options;
mod segments;
mod summary;

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use kiln_pim::{Evaluate, Event, Model, Request, Samples, Target};
use kiln_pim_machine::target::Loaded;
use kiln_proto::Invalid;
use kiln_proto::kinds::pipeline::PipelineFile;
use kiln_proto::kinds::pipeline::summary::Summary;
use kiln_proto::v1::{
    Failure, FailureClass, File, Job, JobRequest, LogLevel, PipelineSpec, pipeline_spec,
};

use crate::context::Context;
use crate::runner::{Done, Runner, Step};
pub(crate) use chip::{builtin_target, device, spelled_out};

/// The quantised network, as one step of a job passes it to the next.
const NETWORK_FILE: &str = "network.bin";

impl Runner for PipelineSpec {
    const ENGINE_VERSION: &'static str = kiln_pim::VERSION;

    fn run(&self, context: &Context) -> Result<Step<Summary>, Failure> {
        let compiler = Compiler::new(context, context.inputs());
        let (summary, failure) = match compiler.compile(self) {
            Ok(Step::Done(done)) => (done.summary, None),
            Ok(fan_out) => return Ok(fan_out),
            Err(failure) if self.refusal_is_result && failure.class() == FailureClass::BadInput => {
                (
                    Some(Summary::Refused {
                        refused: failure.message,
                    }),
                    None,
                )
            }
            Err(failure) => (None, Some(failure)),
        };
        // A failure has a result too, so that its report is delivered.
        Ok(Step::Done(Done {
            summary,
            warnings: compiler
                .warnings
                .into_inner()
                .unwrap_or_else(PoisonError::into_inner),
            failure,
            ..Done::default()
        }))
    }
}

/// Reads the spec's model and samples from `inputs`, and stops short of compiling.
pub(crate) fn check_inputs(
    spec: &PipelineSpec,
    target: &Target,
    inputs: PathBuf,
    context: &Context,
) -> Result<(), Failure> {
    let compiler = Compiler::new(context, inputs);
    let mut request = compiler.request(
        spec,
        Loaded {
            target: target.clone(),
            warnings: Vec::new(),
        },
    )?;
    // A dataset may be on other workers than this one.
    if let Some(evaluation) = spec.evaluate.as_ref().filter(|it| it.dataset.is_none()) {
        request.options.evaluate = Some(Evaluate::Samples(compiler.sample_set(evaluation)?.0));
    }
    kiln_pim::check_inputs(&request).map_err(|error| compiler.failure(error))
}

/// Why a child, which is `part` of its parent's work, has no result.
fn child_failure(child: &Job, part: &str) -> Failure {
    match &child.failure {
        Some(failure) if failure.class() == FailureClass::BadInput => failure.clone(),
        failure => {
            let cause = failure
                .as_ref()
                .map_or(child.state().to_string(), |it| it.message.clone());
            Failure::new(
                FailureClass::Deterministic,
                format!("job {}, {part}: {cause}", child.id),
            )
        }
    }
}

struct Compiler<'a> {
    context: &'a Context,
    /// The folder that holds the spec's files.
    inputs: PathBuf,
    warnings: Mutex<Vec<String>>,
}

impl<'a> Compiler<'a> {
    fn new(context: &'a Context, inputs: PathBuf) -> Self {
        Self {
            context,
            inputs,
            warnings: Mutex::default(),
        }
    }

    fn compile(&self, spec: &PipelineSpec) -> Result<Step<Summary>, Failure> {
        let target = self.target(spec)?;
        if let Some(step) = &spec.segment {
            return self.segment_step(spec, step, target);
        }
        let request = self.request(spec, target)?;
        match &spec.evaluate {
            Some(evaluation) => self.evaluate(spec, evaluation, request),
            None if request.options.segments.are_wanted() => self.fan_out_segments(spec, &request),
            None => self.run(&request),
        }
    }

    fn run(&self, request: &Request) -> Result<Step<Summary>, Failure> {
        self.finish(kiln_pim::run_in_scratch(
            request,
            &self.context.outputs(),
            &|event| self.observe(event),
        ))
    }

    fn finish(
        &self,
        compiled: Result<kiln_pim::Summary, kiln_pim::Error>,
    ) -> Result<Step<Summary>, Failure> {
        let compiled = summary::of(compiled.map_err(|error| self.failure(error))?);
        Ok(Step::success(Summary::Compiled(Box::new(compiled))))
    }

    /// A child that has this job's settings.
    fn child(&self, name: String, spec: PipelineSpec) -> JobRequest {
        JobRequest {
            spec: Some(
                PipelineSpec {
                    refusal_is_result: false,
                    ..spec
                }
                .into(),
            ),
            name,
            ..self.context.assignment.request.clone().unwrap_or_default()
        }
    }

    fn failure(&self, error: kiln_pim::Error) -> Failure {
        let class = match &error {
            error if error.is_bad_input() => FailureClass::BadInput,
            error if error.is_storage() => FailureClass::Storage,
            _ => FailureClass::Deterministic,
        };
        Failure::new(class, self.for_user(error))
    }

    fn request(
        &self,
        spec: &PipelineSpec,
        Loaded { target, warnings }: Loaded,
    ) -> Result<Request, Failure> {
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
            options: self.options(spec, warnings)?,
        })
    }

    fn model(&self, spec: &PipelineSpec) -> Result<Model, Failure> {
        match spec
            .model
            .as_ref()
            .ok_or_else(|| Invalid::missing("model"))?
        {
            pipeline_spec::Model::Zoo(name) => Ok(Model::Zoo(name.clone())),
            pipeline_spec::Model::Onnx(onnx) => Ok(Model::File(
                self.path(PipelineFile::Model, onnx.file.as_ref())?,
            )),
        }
    }

    fn path(&self, part: PipelineFile, file: Option<&File>) -> Result<PathBuf, Invalid> {
        Ok(self.inputs.join(part.locate(file)?.path))
    }

    fn observe(&self, event: Event) {
        match event {
            Event::Progress { stage, done, total } => self.context.progress(stage, done, total),
            Event::Log(text) => self.context.log(LogLevel::Info, self.for_user(text)),
            Event::Warning(text) => self.warn(&self.for_user(text)),
        }
    }

    /// A target's warnings come when it is read, and again with the report.
    fn warn(&self, text: &str) {
        let mut warnings = self.warnings.lock().unwrap_or_else(PoisonError::into_inner);
        if warnings.iter().all(|it| it != text) {
            self.context.log(LogLevel::Warning, text.to_owned());
            warnings.push(text.to_owned());
        }
    }

    fn for_user(&self, message: impl ToString) -> String {
        self.context.for_user(message, &self.inputs)
    }
}

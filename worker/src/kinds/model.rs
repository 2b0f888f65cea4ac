//! The `model` runner: it times one back end, and then has another check its outputs.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use kiln_bench::model::{
    Agreement, Backend, Chip, Latency, Pim, Precision, Report, Rounds, Source, Task, Timing,
};
use kiln_bench::process;
use kiln_proto::benchmark::ONNXRUNTIME;
use kiln_proto::kinds::model::{self, Summary};
use kiln_proto::kinds::pipeline::PipelineFile;
use kiln_proto::v1::model_spec::{Model, Target};
use kiln_proto::v1::{self, Failure, FailureClass, File, Measurement, ModelSpec};
use kiln_proto::{Invalid, time};

use crate::benchmark::engine::{Engine, Finished, failure, folder, require};
use crate::benchmark::record::{Better, Record, quartiles};
use crate::benchmark::series::Subject;
use crate::context::Context;
use crate::runner::{Runner, Step};

const DEFAULT_CHIP: &str = "mesh64";
const DEFAULT_ROUNDS: Rounds = Rounds {
    warmup: 1,
    repeats: 10,
    time: Duration::from_millis(200),
};

impl Runner for ModelSpec {
    const ENGINE_VERSION: &'static str = kiln_bench::VERSION;

    fn run(&self, context: &Context) -> Result<Step<Summary>, Failure> {
        let mut bench = Bench::new(self, context);
        let task = bench.task()?;
        let Finished {
            report,
            peak_memory_bytes,
        } = bench.execute(&task)?;
        let tolerance = self.tolerance.unwrap_or(report.precision.tolerance());
        let checked = match &report.outputs {
            Some(outputs) => {
                let (reference, source) = bench.reference(&task)?;
                let agreement = Agreement::of(outputs, &reference, &source).map_err(failure)?;
                Some((agreement, source))
            }
            None => None,
        };
        let wrong =
            (checked.as_ref()).filter(|(agreement, _)| agreement.relative_error > tolerance);
        let failure = wrong.map(|(agreement, source)| {
        let problem = format!(
            "the answer is wrong: output `{}` differs from {source} by a relative error of {:.3e}, \
             most in sample {}, over the tolerance of {tolerance}; if that is acceptable, raise --tolerance",
            agreement.worst_output, agreement.relative_error, agreement.worst_sample
        );
        Failure::new(FailureClass::Deterministic, problem)
    });
        let (agreement, source) = checked.unzip();

        let (model, benchmark) = bench.keep_figures(&report, peak_memory_bytes);
        let record = bench.record;
        let summary = Summary {
            benchmark: record.series(&benchmark),
            model,
            backend: self.backend().to_string(),
            simulated: self.backend() == v1::Backend::Pim,
            precision: match report.precision {
                Precision::Float32 => "float32",
                Precision::Float16 => "float16",
                Precision::Int8 => "int8",
            }
            .into(),
            versions: report.versions,
            load_seconds: report.load_seconds,
            peak_memory_bytes,
            timing: report.timing.map(timing_summary),
            reference: source,
            tolerance: agreement.as_ref().map(|_| tolerance),
            agreement: agreement.map(agreement_summary),
            machine: record.machine(),
        };
        Ok(record.finish(summary, failure))
    }
}

/// Times a model whose outputs have been checked already.
pub(super) fn time(spec: &ModelSpec, context: &Context) -> Result<Step<()>, Failure> {
    let mut bench = Bench::new(spec, context);
    let finished = bench.execute(&bench.task()?)?;
    bench.keep_figures(&finished.report, finished.peak_memory_bytes);
    Ok(bench.record.finish((), None))
}

fn timing_summary(timing: Timing) -> model::Timing {
    let Latency { p50, p90, p99, max } = timing.latency_ms;
    model::Timing {
        inferences: timing.inferences,
        latency_ms: model::Latency { p50, p90, p99, max },
        inferences_per_second: timing.inferences_per_second,
        rounds_ms: quartiles(timing.rounds_ms),
    }
}

fn agreement_summary(agreement: Agreement) -> model::Agreement {
    model::Agreement {
        samples: agreement.samples,
        relative_error: agreement.relative_error,
        worst_output: agreement.worst_output,
        worst_sample: agreement.worst_sample,
        max_absolute_error: agreement.max_absolute_error,
        same_top_1: agreement.same_top_1,
    }
}

struct Bench<'a> {
    spec: &'a ModelSpec,
    context: &'a Context,
    record: Record<'a>,
}

impl<'a> Bench<'a> {
    fn new(spec: &'a ModelSpec, context: &'a Context) -> Self {
        Self {
            spec,
            context,
            record: Record::new(context, Subject::of_inputs(spec, &spec.folder)),
        }
    }

    fn path(&self, part: PipelineFile, file: Option<&File>) -> Result<PathBuf, Invalid> {
        Ok(self.context.inputs().join(part.locate(file)?.path))
    }

    fn optional(
        &self,
        part: PipelineFile,
        file: Option<&File>,
    ) -> Result<Option<PathBuf>, Invalid> {
        file.map(|_| self.path(part, file)).transpose()
    }

    fn task(&self) -> Result<Task, Failure> {
        let spec = self.spec;
        Ok(Task {
            model: match spec
                .model
                .as_ref()
                .ok_or_else(|| Invalid::missing("model"))?
            {
                Model::Onnx(onnx) => {
                    Source::File(self.path(PipelineFile::Model, onnx.file.as_ref())?)
                }
                Model::Zoo(name) => Source::Zoo(name.clone()),
            },
            backend: match spec.backend() {
                v1::Backend::Onnxruntime => self.onnxruntime(true)?,
                v1::Backend::Pim => self.pim()?,
                _ => Backend::Portable { optimise: true },
            },
            inputs: (self.optional(PipelineFile::Verify, spec.inputs.as_ref())?)
                .or(self.optional(PipelineFile::Calibration, spec.calibration.as_ref())?),
            dims: spec.dims.clone(),
            limits: spec.limits.clone(),
            rounds: Some(Rounds {
                warmup: spec.warmup.unwrap_or(DEFAULT_ROUNDS.warmup),
                repeats: if spec.repeats == 0 {
                    DEFAULT_ROUNDS.repeats
                } else {
                    spec.repeats
                },
                time: (spec.round_time)
                    .map_or(DEFAULT_ROUNDS.time, |given| time::from_wire(Some(given))),
            }),
            out: self.context.outputs(),
            scratch: folder(self.context, "work")?,
        })
    }

    fn onnxruntime(&self, optimise: bool) -> Result<Backend, Failure> {
        Ok(Backend::Onnxruntime {
            library: require(self.context, ONNXRUNTIME)?.path.clone().into(),
            threads: self.spec.threads.max(1),
            optimise,
        })
    }

    fn pim(&self) -> Result<Backend, Failure> {
        let spec = self.spec;
        // Noise says nothing of a trained network's accuracy.
        let timing_study = matches!(spec.model, Some(Model::Onnx(_)))
            && spec.inputs.is_none()
            && spec.calibration.is_none()
            && !spec.seeded_calibration;
        if timing_study && (spec.tolerance.is_some() || spec.max_error.is_some()) {
            let problem = "--tolerance and --max-error have no samples to judge on pim; \
                           give --inputs, or leave them out";
            return Err(Failure::new(FailureClass::BadInput, problem));
        }
        Ok(Backend::Pim(Pim {
            chip: match &self.spec.target {
                None => Chip::Builtin(DEFAULT_CHIP.into()),
                Some(Target::BuiltinTarget(name)) => Chip::Builtin(name.clone()),
                Some(Target::TargetFiles(files)) => Chip::Files {
                    config: self.path(PipelineFile::Target, files.config.as_ref())?,
                    noc: self.path(PipelineFile::Noc, files.noc.as_ref())?,
                },
            },
            calibration: self
                .optional(PipelineFile::Calibration, self.spec.calibration.as_ref())?,
            seeded_calibration: self.spec.seeded_calibration,
            max_error: self.spec.max_error,
            timing_study,
        }))
    }

    fn execute(&mut self, task: &Task) -> Result<Finished<Report>, Failure> {
        let mut engine = Engine::own(self.context)?
            .writing(&task.out)
            .writing(&task.scratch);
        if let Backend::Onnxruntime { .. } = task.backend {
            engine = engine.using(require(self.context, ONNXRUNTIME)?);
            self.copy_external_data(&task.scratch)?;
        }
        engine.run(&process::Task::Model(task.clone()), &mut self.record)
    }

    /// Inputs are hard links into the worker's cache, which ONNX's checker takes for an attack.
    fn copy_external_data(&self, scratch: &Path) -> Result<(), Failure> {
        let Some(Model::Onnx(onnx)) = &self.spec.model else {
            return Ok(());
        };
        for file in &onnx.external_data {
            let (link, copy) = (
                self.path(PipelineFile::Model, Some(file))?,
                scratch.join("copy"),
            );
            fs::copy(&link, &copy)
                .and_then(|_| fs::rename(&copy, &link))
                .map_err(|error| failure(error.into()))?;
        }
        Ok(())
    }

    /// The right outputs, and what to call them. The user's come first, then an independent
    /// runtime's, and last those of the same runtime without its optimiser.
    fn reference(&mut self, measured: &Task) -> Result<(PathBuf, String), Failure> {
        if let (Some(input), Some(file)) = (self.spec.reference_input()?, &self.spec.reference) {
            return Ok((self.context.inputs().join(input.path), file.name.clone()));
        }
        let tract = |optimise| Ok(Backend::Portable { optimise });
        let references = match self.spec.backend() {
            v1::Backend::Onnxruntime => [
                (tract(true), "tract"),
                (self.onnxruntime(false), "onnxruntime, unoptimised"),
            ],
            v1::Backend::Pim => [
                (tract(true), "tract"),
                (self.onnxruntime(true), "onnxruntime"),
            ],
            _ => [
                (self.onnxruntime(true), "onnxruntime"),
                (tract(false), "tract, unoptimised"),
            ],
        };
        for (backend, name) in references {
            let Ok(backend) = backend else { continue };
            let task = Task {
                backend,
                rounds: None,
                out: folder(self.context, "reference")?,
                ..measured.clone()
            };
            match self.execute(&task) {
                Ok(finished) => {
                    if let Some(outputs) = finished.report.outputs {
                        return Ok((outputs.file, name.to_owned()));
                    }
                }
                Err(failure) if failure.class() == FailureClass::Storage => return Err(failure),
                Err(failure) => self
                    .record
                    .warn(format!("{name} gives no reference: {}", failure.message)),
            }
        }
        let problem =
            "no other back end can check this model's outputs; give --inputs and --reference";
        Err(Failure::new(FailureClass::BadInput, problem))
    }

    /// Returns the model's name, and the benchmark's.
    fn keep_figures(&mut self, report: &Report, peak_memory_bytes: u64) -> (String, String) {
        let (spec, (model, engine)) = (self.spec, self.names());
        let dims = spec
            .dims
            .iter()
            .map(|(name, size)| format!(" {name}={size}"));
        let benchmark = format!("model {model} {engine}{}", String::from_iter(dims));
        let record = &mut self.record;
        record.engine = engine;
        record.measure(
            &benchmark,
            ["load_time", "s"],
            Better::Lower,
            &[report.load_seconds],
        );
        record.measure(
            &benchmark,
            ["peak_memory", "B"],
            Better::Lower,
            &[peak_memory_bytes as f64],
        );
        let simulated = spec.backend() == v1::Backend::Pim;
        if simulated && (spec.warmup.is_some() || spec.repeats > 0 || spec.round_time.is_some()) {
            record.warn("warmup, repeats and round time have no effect on pim: its simulator is exact, and runs once".into());
        }
        if let Some(timing) = &report.timing {
            let rounds = &timing.rounds_ms.samples;
            if simulated {
                // A pipeline's throughput does not follow from its latency, and no machine changes either.
                let real =
                    std::mem::replace(&mut record.machine_class, Measurement::SIMULATED.into());
                let rate = [timing.inferences_per_second];
                record.measure(&benchmark, ["latency", "ms"], Better::Lower, rounds);
                record.measure(&benchmark, ["throughput", "1/s"], Better::Higher, &rate);
                record.machine_class = real;
            } else {
                record.measure(&benchmark, ["latency", "ms"], Better::Lower, rounds);
            }
        }
        (model, benchmark)
    }

    /// The model's, and the back end's with its setting.
    fn names(&self) -> (String, String) {
        let spec = self.spec;
        let name_of = |file: &Option<File>| file.clone().unwrap_or_default().name;
        let model = match &spec.model {
            Some(Model::Onnx(onnx)) => name_of(&onnx.file),
            Some(Model::Zoo(name)) => format!("zoo:{name}"),
            None => String::new(),
        };
        let setting = match (spec.backend(), &spec.target) {
            (v1::Backend::Pim, Some(Target::TargetFiles(files))) => name_of(&files.config),
            (v1::Backend::Pim, Some(Target::BuiltinTarget(name))) => name.clone(),
            (v1::Backend::Pim, None) => DEFAULT_CHIP.to_owned(),
            _ => format!("threads={}", spec.threads.max(1)),
        };
        (model, format!("{} {setting}", spec.backend()))
    }
}

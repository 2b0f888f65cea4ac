//! What the benchmark runners share: the machine that they describe, and their measurements.

pub mod engine;
pub mod model;
pub mod program;
pub mod rollout;
mod series;

use kiln_proto::Digest;
use kiln_proto::v1::{Failure, FailureClass, JobResult, LogLevel, Measurement};
use procfs::{CpuInfo, Current};
use serde_json::{Value, json};

use crate::child::Context;
use crate::machine;
use series::Subject;

pub const SIMULATED: &str = Measurement::SIMULATED;

/// Timings are never cached, but a matrix takes over a pass only from the same version.
pub fn version() -> String {
    super::version_of(kiln_bench::VERSION)
}

pub fn failure(error: kiln_bench::Error) -> Failure {
    let class = match error {
        kiln_bench::Error::BadInput(_) => FailureClass::BadInput,
        kiln_bench::Error::Engine(_) => FailureClass::Deterministic,
        kiln_bench::Error::Storage(_) => FailureClass::Storage,
    };
    Failure::new(class, error)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Better {
    Lower,
    Higher,
}

/// A benchmark's result, as it builds up.
pub struct Record<'a> {
    pub context: &'a Context,
    /// Results are compared only within one.
    pub machine_class: String,
    subject: Subject,
    result: JobResult,
}

impl<'a> Record<'a> {
    pub fn new(context: &'a Context) -> Self {
        let request = context.assignment.request.as_ref();
        Self {
            context,
            subject: (request.and_then(|job| job.spec.as_ref()).map(Subject::of))
                .unwrap_or_default(),
            machine_class: format!("{}, {} cores", processor(), machine::cores()),
            result: JobResult::default(),
        }
    }

    pub fn warn(&mut self, text: String) {
        self.context.log(LogLevel::Warning, text.clone());
        self.result.warnings.push(text);
    }

    /// Of too many samples, an even selection is kept.
    pub fn measure(
        &mut self,
        benchmark: &str,
        [metric, unit]: [&str; 2],
        better: Better,
        samples: &[f64],
    ) {
        let stride = samples.len().div_ceil(Measurement::MAX_SAMPLES).max(1);
        let name = self.subject.name(benchmark);
        let measurement = Measurement {
            benchmark: fitted(&name),
            family: match name == benchmark {
                true => String::new(),
                false => fitted(benchmark),
            },
            workload: self.subject.workload.clone(),
            content: self.subject.content.clone(),
            machine_class: fitted(&self.machine_class),
            metric: fitted(metric),
            unit: fitted(unit),
            higher_is_better: better == Better::Higher,
            samples: samples.iter().copied().step_by(stride).collect(),
        };
        match measurement.validate() {
            Ok(()) => self.result.measurements.push(measurement),
            Err(error) => self.warn(format!("`{metric}` is not kept: its {error}")),
        }
    }

    /// The summary is the fields of all these objects, and the machine.
    pub fn finish(self, parts: impl IntoIterator<Item = Value>) -> JobResult {
        let request = self.context.assignment.request.as_ref();
        let kind = request.and_then(|job| job.spec.as_ref()?.kind_name().ok());
        let mut summary = json!({
            "machine": {
                "class": self.machine_class,
                "build": kind.and_then(|kind| super::build(kind, self.context)),
                "host": machine::host_name(),
                "processor": processor(),
                "cores": machine::cores(),
                "memory_bytes": machine::memory().0,
                "kernel": rustix::system::uname().release().to_string_lossy(),
                "exclusive": request.is_some_and(|job| job.is_exclusive()),
            },
        });
        for part in parts {
            for (key, value) in part.as_object().into_iter().flatten() {
                summary[key] = value.clone();
            }
        }
        if let Some(Value::String(benchmark)) = summary.get_mut("benchmark") {
            *benchmark = self.subject.name(benchmark);
        }
        JobResult {
            summary_json: summary.to_string(),
            ..self.result
        }
    }
}

/// A name that is too long ends in a digest, so that it stays distinct.
fn fitted(name: &str) -> String {
    let name = name.replace(char::is_control, " ");
    if name.len() <= Measurement::MAX_NAME_BYTES {
        return name;
    }
    let start = &name[..name.floor_char_boundary(Measurement::MAX_NAME_BYTES - 13)];
    format!("{start} {:.12}", Digest::of(name.as_bytes()).to_string())
}

/// Arm processors have a part number in place of a name.
fn processor() -> String {
    let cpus = CpuInfo::current().ok();
    let fact = |key| Some(cpus.as_ref()?.get_field(0, key)?.to_owned());
    let part = || {
        format!(
            "{} {}",
            std::env::consts::ARCH,
            fact("CPU part").unwrap_or_default()
        )
    };
    fact("model name").unwrap_or_else(part)
}

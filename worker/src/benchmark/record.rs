//! A benchmark's measurements, and the machine that they were taken on.

use kiln_bench::Spread;
use kiln_bench::metrics::Declaration;
use kiln_proto::Digest;
use kiln_proto::benchmark::{Machine, Quartiles};
use kiln_proto::v1::{Failure, LogLevel, Measurement};
use procfs::{CpuInfo, Current};

use super::series::Subject;
use crate::context::Context;
use crate::machine;
use crate::runner::{self, Done, Step};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Better {
    Lower,
    Higher,
}

/// A benchmark's result, as it builds up.
pub(crate) struct Record<'a> {
    pub context: &'a Context,
    /// Results are compared only within one.
    pub machine_class: String,
    /// The words of the benchmark's name that give its back end or engine.
    pub engine: String,
    subject: Subject,
    warnings: Vec<String>,
    measurements: Vec<Measurement>,
}

impl<'a> Record<'a> {
    pub(crate) fn new(context: &'a Context, subject: Subject) -> Self {
        Self {
            context,
            subject,
            machine_class: format!("{}, {} cores", processor(), machine::cores()),
            engine: String::new(),
            warnings: Vec::new(),
            measurements: Vec::new(),
        }
    }

    pub(crate) fn warn(&mut self, text: String) {
        self.context.log(LogLevel::Warning, text.clone());
        self.warnings.push(text);
    }

    pub(crate) fn measure(
        &mut self,
        benchmark: &str,
        [metric, unit]: [&str; 2],
        better: Better,
        samples: &[f64],
    ) {
        let declaration = Declaration {
            unit: unit.into(),
            higher_is_better: better == Better::Higher,
            ..Declaration::default()
        };
        self.measure_declared(benchmark, metric, &declaration, samples);
    }

    /// Of too many samples, an even selection is kept.
    pub(crate) fn measure_declared(
        &mut self,
        benchmark: &str,
        metric: &str,
        declaration: &Declaration,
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
            engine: fitted(&self.engine),
            unit: fitted(&declaration.unit),
            higher_is_better: declaration.higher_is_better,
            exact: declaration.exact,
            threshold: declaration.threshold,
            samples: samples.iter().copied().step_by(stride).collect(),
        };
        match measurement.validate() {
            Ok(()) => self.measurements.push(measurement),
            Err(error) => self.warn(format!("`{metric}` is not kept: its {error}")),
        }
    }

    /// The name under which a benchmark's measurements are kept.
    pub(crate) fn series(&self, benchmark: &str) -> String {
        self.subject.name(benchmark)
    }

    pub(crate) fn machine(&self) -> Machine {
        let request = self.context.assignment.request.as_ref();
        let kind = request.and_then(|job| job.spec.as_ref()?.kind_name().ok());
        Machine {
            class: self.machine_class.clone(),
            build: kind.and_then(|kind| runner::build(kind, self.context)),
            host: machine::host_name(),
            processor: processor(),
            cores: machine::cores(),
            memory_bytes: machine::memory().0,
            kernel: rustix::system::uname()
                .release()
                .to_string_lossy()
                .into_owned(),
            exclusive: request.is_some_and(|job| job.is_exclusive()),
        }
    }

    pub(crate) fn finish<S>(self, summary: S, failure: Option<Failure>) -> Step<S> {
        Step::Done(Done {
            summary: Some(summary),
            warnings: self.warnings,
            measurements: self.measurements,
            failure,
        })
    }
}

pub(crate) fn quartiles(spread: Spread) -> Quartiles {
    let Spread {
        min,
        p25,
        median,
        p75,
        max,
        samples,
    } = spread;
    Quartiles {
        min,
        p25,
        median,
        p75,
        max,
        samples,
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

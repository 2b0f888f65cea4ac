//! The PIM back end. The outputs are those of the compiled program, and the times the simulator's.

use std::fs;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Instant;

use kiln_pim::{Event, Options, Request, Samples, Target, Verification};
use kiln_pim_machine::bundle::{Bundle, Output, OutputSource};
use kiln_pim_machine::samples::{self, Element, Sample};
use kiln_pim_machine::target::BUILTIN_NAMES;
use serde::{Deserialize, Serialize};

use super::{Latency, Outputs, Port, Precision, Report, Signature, Source, Task, Timing};
use super::{bad_input, borrowed};
use crate::process::{Message, Observer};
use crate::{Error, Result, Spread};

/// The compiler's first stage after it has the program.
const COMPILED: &str = "write";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pim {
    pub chip: Chip,
    /// Without it, the task's inputs set the scales.
    pub calibration: Option<PathBuf>,
    pub seeded_calibration: bool,
    pub max_error: Option<f64>,
    /// No samples are run, so there are times and no outputs.
    pub timing_study: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Chip {
    Builtin(String),
    Files { config: PathBuf, noc: PathBuf },
}

pub(crate) struct Compilation<'a> {
    pub task: &'a Task,
    pub settings: &'a Pim,
}

impl Compilation<'_> {
    pub(crate) fn run(
        self,
        signature: &Signature,
        inputs: &[Sample],
        observer: Observer,
    ) -> Result<Report> {
        let scratch = &self.task.scratch;
        let on_noise = self.task.inputs.is_none() && !self.settings.timing_study;
        let checks = match &self.task.inputs {
            None if on_noise => {
                let file = scratch.join("inputs");
                samples::write(&file, &borrowed(&signature.inputs), inputs)?;
                Some(file)
            }
            given => given.clone(),
        };
        let mut calibration = self.settings.calibration.clone();
        // The compiler's own seeded samples are like photographs, and these are not.
        if calibration.is_none() && on_noise {
            let path = calibration.insert(scratch.join("calibration"));
            samples::write(
                path,
                &borrowed(&signature.inputs),
                &signature.seeded_calibration()?,
            )?;
        }
        let limits = self.task.limits()?;
        let dims = self
            .task
            .dims
            .iter()
            .map(|(name, &size)| (name.clone(), size as usize));
        let request = Request {
            model: match &self.task.model {
                Source::Zoo(name) => kiln_pim::Model::Zoo(name.clone()),
                Source::File(path) => kiln_pim::Model::File(path.clone()),
            },
            target: self.settings.chip.load(observer)?,
            calibration,
            verify: checks.map(Samples::File),
            options: Options {
                seeded_calibration: self.settings.seeded_calibration && !on_noise,
                // Noise averages out in a network, which leaves no spread to judge by. The
                // benchmark's own tolerance still holds.
                max_error: self
                    .settings
                    .max_error
                    .or(on_noise.then_some(f64::INFINITY)),
                dims: dims.collect(),
                limits,
                ..Options::default()
            },
        };

        let (start, compiled) = (Instant::now(), OnceLock::new());
        let relay = |event| match event {
            Event::Progress { stage, done, total } => {
                if stage == COMPILED {
                    compiled.get_or_init(|| start.elapsed());
                }
                let stage = stage.to_owned();
                observer(Message::Progress { stage, done, total });
            }
            Event::Warning(text) => observer(Message::Warning(text)),
            Event::Log(_) => {}
        };
        let summary =
            kiln_pim::run_in_scratch(&request, scratch, &relay).map_err(|error| match error {
                error if error.is_bad_input() => bad_input(error),
                error if error.is_storage() => Error::Storage(error.to_string()),
                error => Error::Engine(error.to_string()),
            })?;

        let outputs = (summary.verification.as_ref())
            .map(|verification| self.outputs(verification))
            .transpose()?;
        let simulated = summary.simulated;
        let timing = simulated.latency_ns.zip(simulated.samples_per_second);
        Ok(Report {
            versions: [("kiln-pim".into(), format!("{:.16}", kiln_pim::VERSION))].into(),
            precision: Precision::Int8,
            load_seconds: compiled.get_or_init(|| start.elapsed()).as_secs_f64(),
            timing: timing.map(|(latency_ns, inferences_per_second)| Timing {
                inferences: 0,
                latency_ms: Latency::of(&[latency_ns / 1e6]),
                inferences_per_second,
                rounds_ms: Spread::of(vec![latency_ns / 1e6]),
            }),
            outputs,
        })
    }

    fn outputs(&self, verification: &Verification) -> Result<Outputs> {
        let bundle =
            Bundle::read(&self.task.scratch).map_err(|error| Error::Storage(error.to_string()))?;
        let outputs = bundle.interface.outputs;
        let ports = outputs.iter().map(|output| Port {
            name: output.name.clone(),
            shape: output.shape.clone(),
            element: Element::Float,
        });
        let ports: Vec<_> = ports.collect();
        let file = Outputs::path(&self.task.out, ports.len());
        fs::copy(Outputs::path(&self.task.scratch, ports.len()), &file)?;
        // The spread of an output that ends in a Softmax is that of the values before it.
        let spread = |output: &Output| match (&output.source, &*output.steps) {
            (OutputSource::Region(index), []) => Some((
                output.name.clone(),
                verification.outputs.get(*index)?.spread?,
            )),
            _ => None,
        };
        let spreads = outputs.iter().filter_map(spread);
        Ok(Outputs {
            file,
            ports,
            spreads: spreads.collect(),
        })
    }
}

impl Chip {
    fn load(&self, observer: Observer) -> Result<Target> {
        match self {
            Self::Builtin(name) => Target::builtin(name).ok_or_else(|| {
                let known = BUILTIN_NAMES.join(", ");
                bad_input(format!(
                    "the target `{name}` is not built in; choose from {known}"
                ))
            }),
            Self::Files { config, noc } => {
                let loaded = Target::load_files(config, noc).map_err(bad_input)?;
                loaded
                    .warnings
                    .into_iter()
                    .map(Message::Warning)
                    .for_each(observer);
                Ok(loaded.target)
            }
        }
    }
}

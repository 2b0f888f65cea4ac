//! An ONNX model on one back end: its outputs for some samples, and how long they take.

mod agreement;
mod onnxruntime;
mod pim;
mod portable;
mod signature;
mod timing;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use kiln_pim_machine::samples::{self, Element, Sample, SampleProblem};
use kiln_pim_model::{Limits, Model, zoo};
use serde::{Deserialize, Serialize};

use crate::process::{Message, Observer};
use crate::{Error, Result};
pub use agreement::Agreement;
pub use pim::{Chip, Pim};
pub use signature::Precision;
use signature::Signature;
pub use timing::{Latency, Timing};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    pub model: Source,
    pub backend: Backend,
    /// Without them, seeded samples are used.
    pub inputs: Option<PathBuf>,
    /// The sizes of named dimensions.
    pub dims: BTreeMap<String, u32>,
    /// Changes to the compiler's limits, by name.
    pub limits: BTreeMap<String, u64>,
    /// Without them, nothing is timed.
    pub rounds: Option<Rounds>,
    /// Receives the outputs, and `latencies_ms.npy` with every timed inference.
    pub out: PathBuf,
    pub scratch: PathBuf,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Source {
    File(PathBuf),
    Zoo(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Backend {
    Portable {
        optimise: bool,
    },
    Onnxruntime {
        library: PathBuf,
        threads: u32,
        optimise: bool,
    },
    Pim(Pim),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Rounds {
    pub warmup: u32,
    pub repeats: u32,
    /// The least that each lasts.
    pub time: Duration,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    pub versions: BTreeMap<String, String>,
    pub precision: Precision,
    /// From the model's bytes to being ready to run, optimising or compiling included.
    pub load_seconds: f64,
    pub timing: Option<Timing>,
    /// None for a timing study.
    pub outputs: Option<Outputs>,
}

/// A NumPy file of what a back end computed.
#[derive(Debug, Serialize, Deserialize)]
pub struct Outputs {
    pub file: PathBuf,
    ports: Vec<Port>,
    /// How much each output's values vary, where the back end knows that beyond these samples.
    spreads: BTreeMap<String, f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Port {
    name: String,
    shape: Vec<usize>,
    element: Element,
}

/// What is wrong with a file of outputs, which is read as one of inputs is.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.to_string().replace("input", "output"))]
struct OutputsError(SampleProblem);

/// One of the model's outputs, whatever its own type.
struct Array {
    shape: Vec<usize>,
    values: Vec<f32>,
}

/// A model on a real runtime. It holds the samples in its own form, so that no copy is timed.
trait Session {
    fn feed(&mut self, signature: &Signature, samples: &[Sample]) -> Result<()>;
    fn run(&mut self, sample: usize) -> Result<()>;
    fn outputs(&mut self, sample: usize) -> Result<Vec<Array>>;
}

pub fn run(task: &Task, observer: Observer) -> Result<Report> {
    observer(Message::progress("load", 0, 1));
    let model = task.model.open(&task.limits()?.model)?;
    let signature = Signature::of(&model, &task.dims)?;
    let samples = signature.samples(task.inputs.as_deref())?;
    let (version, (mut session, load_seconds)) = match &task.backend {
        Backend::Portable { optimise } => {
            let load = || portable::load(&model, &signature, *optimise);
            (portable::version(), timed(load)?)
        }
        Backend::Onnxruntime {
            library,
            threads,
            optimise,
        } => {
            let runtime = onnxruntime::Runtime::open(library)?;
            let load = || runtime.load(&model, *threads, *optimise);
            (runtime.version(), timed(load)?)
        }
        Backend::Pim(settings) => {
            let compilation = pim::Compilation { task, settings };
            return compilation.run(&signature, &samples, observer);
        }
    };
    drop(model);
    session.feed(&signature, &samples)?;
    let measure =
        |rounds| timing::measure(&mut *session, samples.len(), rounds, &task.out, observer);
    let timing = task.rounds.map(measure).transpose()?;
    // Taken last, so that an error which builds up over many runs shows too.
    let results = (0..samples.len()).map(|sample| session.outputs(sample));
    Ok(Report {
        versions: [version].into(),
        precision: signature.precision,
        load_seconds,
        timing,
        outputs: Some(Outputs::write(
            &signature.outputs,
            results.collect::<Result<_>>()?,
            &task.out,
        )?),
    })
}

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let start = Instant::now();
    Ok((work()?, start.elapsed().as_secs_f64()))
}

fn bad_input(error: impl ToString) -> Error {
    Error::BadInput(error.to_string())
}

fn borrowed(ports: &[Port]) -> Vec<samples::Port<'_>> {
    let ports = ports.iter().map(|port| samples::Port {
        name: &port.name,
        shape: &port.shape,
        element: port.element,
    });
    ports.collect()
}

impl Task {
    fn limits(&self) -> Result<kiln_pim::CompilerLimits> {
        let limits = kiln_pim::CompilerLimits::changed(&self.limits);
        limits.map_err(|problem| bad_input(format!("limits {problem}")))
    }
}

impl Source {
    fn open(&self, limits: &Limits) -> Result<Model> {
        match self {
            Self::File(path) => {
                let model = Model::open(path, limits).map_err(bad_input)?;
                // This also says what a file is, if it is not ONNX.
                model.external_files(limits).map_err(bad_input)?;
                Ok(model)
            }
            Self::Zoo(name) => zoo::model(name).ok_or_else(|| {
                let known = zoo::NAMES.join(", ");
                bad_input(format!("the zoo has no `{name}`; choose from {known}"))
            }),
        }
    }
}

impl Outputs {
    fn path(folder: &Path, count: usize) -> PathBuf {
        folder
            .join("outputs")
            .with_extension(samples::extension(count))
    }

    fn write(names: &[String], results: Vec<Vec<Array>>, folder: &Path) -> Result<Self> {
        let ports_of = |arrays: &Vec<Array>| -> Vec<Port> {
            let port = |(name, array): (&String, &Array)| Port {
                name: name.clone(),
                shape: array.shape.clone(),
                element: Element::Float,
            };
            names.iter().zip(arrays).map(port).collect()
        };
        let ports = results.first().map(ports_of).unwrap_or_default();
        if results.iter().any(|arrays| ports_of(arrays) != ports) {
            let problem =
                "the shapes of the model's outputs differ between samples; give one sample";
            return Err(bad_input(problem));
        }
        let values = |arrays: Vec<Array>| arrays.into_iter().map(|array| array.values).collect();
        let rows: Vec<Sample> = results.into_iter().map(values).collect();
        let file = Self::path(folder, ports.len());
        samples::write(&file, &borrowed(&ports), &rows)?;
        Ok(Self {
            file,
            ports,
            spreads: BTreeMap::new(),
        })
    }

    /// Reads any file that should hold outputs like these.
    fn read_like(&self, file: &Path) -> Result<Vec<Sample>, OutputsError> {
        samples::read(file, &borrowed(&self.ports), samples::DEFAULT_MAX_BYTES)
            .map_err(|error| OutputsError(error.problem))
    }
}

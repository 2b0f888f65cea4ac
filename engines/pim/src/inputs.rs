//! Reads a request's model and samples, and decides what each sample is for. An error in any of
//! them shows before compiling starts.

use std::ops::Range;
use std::path::Path;

use kiln_pim_machine::samples::{self, Sample, SampleError, SampleProblem};
use kiln_pim_model::graph::{Graph, Op, Port};
use kiln_pim_model::{seeded_inputs, to_onnx_order, to_stored_order, zoo};

use crate::error::Error;
use crate::report::{CalibrationSource, SampleSource};
use crate::request::{CompilerLimits, DEFAULT_MAX_ERROR, Model, Request, Samples};

/// Seeded calibration takes as many samples as make about this many input elements, within bounds.
const CALIBRATION_ELEMENTS: usize = 1 << 20;
const FEWEST_SEEDS: usize = 8;
/// Seeds below this calibrate, and those from it on verify.
const CALIBRATION_SEEDS: usize = 64;

/// A spot check runs as many samples as make about this many multiplications, within bounds.
const SPOT_CHECK_WORK: usize = 1 << 32;
const FEWEST_SPOT_CHECKS: usize = 8;
const MOST_SPOT_CHECKS: usize = 64;
/// Checking one element of a tensor takes about as long as this many multiplications.
const ELEMENT_WORK: usize = 256;

pub(crate) struct Inputs {
    pub model: kiln_pim_model::Model,
    pub graph: Graph,
    /// In stored order.
    pub calibration: Vec<Sample>,
    pub calibration_source: CalibrationSource,
    /// The samples that were given to verify on.
    pub verify: Option<Check>,
    /// Some of the calibration file's, unless `verify` has as many of the user's.
    pub spot_check: Option<Check>,
    /// What the program computes means nothing, so its weights are not delivered.
    pub timing_study: bool,
}

/// Samples to run through the emitted program.
#[derive(Clone)]
pub(crate) struct Check {
    /// In ONNX order.
    pub samples: Vec<Sample>,
    pub held_out: bool,
    /// Whether these and the calibration's are both the user's, or both seeded.
    pub like_calibration: bool,
    /// None if they are too unlike real inputs to judge accuracy by.
    pub max_error: Option<f64>,
}

impl Inputs {
    pub(crate) fn read(request: &Request) -> Result<Self, Error> {
        let options = &request.options;
        let limits = &options.limits;
        let model = match &request.model {
            Model::File(path) => kiln_pim_model::Model::open(path, &limits.model)?,
            Model::Zoo(name) => {
                zoo::model(name).ok_or_else(|| Error::UnknownZooModel(name.clone()))?
            }
        };
        let graph = model.import(&limits.model)?;

        let calibration_file = calibration_file(request)?;
        let calibration = match calibration_file {
            Some(path) => read_calibration(path, &graph, limits)?,
            None => {
                let count = CALIBRATION_ELEMENTS / input_elements(&graph);
                seeded(&graph, 0..count.clamp(FEWEST_SEEDS, CALIBRATION_SEEDS))
            }
        };
        let max_error = Some(options.max_error.unwrap_or(DEFAULT_MAX_ERROR));
        let check = |samples: Vec<Sample>, from_file: bool, max_error| Check {
            like_calibration: from_file == calibration_file.is_some(),
            held_out: !samples.iter().any(|sample| calibration.contains(sample)),
            samples,
            max_error,
        };
        let verify = match &request.verify {
            Some(Samples::File(path)) => Some(check(read(path, &graph, limits)?, true, max_error)),
            Some(Samples::Seeded(count)) => Some(check(
                seeded_to_verify(*count, &graph, limits)?,
                false,
                max_error.filter(|_| calibration_file.is_none()),
            )),
            None => None,
        };
        let judged = verify.iter().filter(|it| it.max_error.is_some());
        let judged: usize = judged.map(|it| it.samples.len()).sum();
        let spots = spot_checks(&graph).min(calibration.len());
        let spot_check = (calibration_file.is_some() && !options.sync_ablation && judged < spots)
            .then(|| (0..spots).map(|nth| calibration[nth * calibration.len() / spots].clone()))
            .map(|samples| check(samples.collect(), true, max_error));
        if options.max_error.is_some() && verify.is_none() && spot_check.is_none() {
            let problem = "--max-error has no samples to judge; give --verify, or leave it out";
            return Err(Error::Option(problem.into()));
        }

        let wants_seeds = options.seeded_calibration
            || verify.is_some()
            || matches!(request.model, Model::Zoo(_));
        let (source, samples) = match calibration_file {
            Some(_) => (SampleSource::File, calibration.len()),
            None if wants_seeds => (SampleSource::Seeded, calibration.len()),
            None => (SampleSource::None, 0),
        };
        Ok(Self {
            calibration: calibration
                .into_iter()
                .map(|it| stored(&graph, &it))
                .collect(),
            calibration_source: CalibrationSource { source, samples },
            timing_study: verify.is_none() && (samples == 0 || options.sync_ablation),
            model,
            graph,
            verify,
            spot_check,
        })
    }
}

/// Whichever samples the user gave set the scales, unless seeded ones were asked for.
fn calibration_file(request: &Request) -> Result<Option<&Path>, Error> {
    match (&request.calibration, &request.verify) {
        (Some(_), _) if request.options.seeded_calibration => Err(Error::Option(
            "calibration is both seeded and from a file; choose one".into(),
        )),
        _ if request.options.seeded_calibration => Ok(None),
        (Some(path), _) | (None, Some(Samples::File(path))) => Ok(Some(path)),
        (None, _) => Ok(None),
    }
}

fn read(path: &Path, graph: &Graph, limits: &CompilerLimits) -> Result<Vec<Sample>, SampleError> {
    let samples = samples::read(path, &ports(&graph.inputs), limits.sample_bytes)?;
    if (0..graph.inputs.len()).all(|input| is_blank(&samples, input)) {
        return Err(SampleError {
            file: path.to_owned(),
            problem: SampleProblem::AllZeros,
        });
    }
    Ok(samples)
}

fn read_calibration(
    path: &Path,
    graph: &Graph,
    limits: &CompilerLimits,
) -> Result<Vec<Sample>, SampleError> {
    let samples = read(path, graph, limits)?;
    match (0..graph.inputs.len()).find(|&input| is_blank(&samples, input)) {
        Some(input) => Err(SampleError {
            file: path.to_owned(),
            problem: SampleProblem::ZeroInput {
                port: graph.inputs[input].name.clone(),
            },
        }),
        None => Ok(samples),
    }
}

fn is_blank(samples: &[Sample], input: usize) -> bool {
    (samples.iter().flat_map(|sample| &sample[input])).all(|&value| value == 0.0)
}

fn seeded_to_verify(
    count: usize,
    graph: &Graph,
    limits: &CompilerLimits,
) -> Result<Vec<Sample>, Error> {
    let most = limits.sample_bytes / (4 * input_elements(graph) as u64);
    if !(1..=most).contains(&(count as u64)) {
        return Err(Error::Option(format!(
            "{count} seeded samples were asked for; give a number from 1 to {most}"
        )));
    }
    Ok(seeded(graph, CALIBRATION_SEEDS..CALIBRATION_SEEDS + count))
}

fn input_elements(graph: &Graph) -> usize {
    let sizes = graph
        .inputs
        .iter()
        .map(|port| graph.shape(port.tensor).elements());
    sizes.sum::<usize>().max(1)
}

fn spot_checks(graph: &Graph) -> usize {
    let work = graph.nodes.iter().map(|node| {
        let shape = graph.shape(node.output);
        let weights = match &node.op {
            Op::Conv(conv) => conv.weights.len(),
            _ => 0,
        };
        weights * shape.height * shape.width + ELEMENT_WORK * shape.elements()
    });
    (SPOT_CHECK_WORK / work.sum::<usize>().max(1)).clamp(FEWEST_SPOT_CHECKS, MOST_SPOT_CHECKS)
}

pub(crate) fn ports(ports: &[Port]) -> Vec<samples::Port<'_>> {
    ports
        .iter()
        .map(|port| samples::Port {
            name: &port.name,
            shape: &port.dims,
        })
        .collect()
}

/// A sample in ONNX order, laid out as the graph stores it.
pub(crate) fn stored(graph: &Graph, sample: &Sample) -> Sample {
    sample
        .iter()
        .zip(&graph.inputs)
        .map(|(values, port)| to_stored_order(values, graph.shape(port.tensor), port.order))
        .collect()
}

/// The reverse of [`stored`].
pub(crate) fn unstored(graph: &Graph, sample: &Sample) -> Sample {
    sample
        .iter()
        .zip(&graph.inputs)
        .map(|(values, port)| to_onnx_order(values, graph.shape(port.tensor), port.order))
        .collect()
}

fn seeded(graph: &Graph, seeds: Range<usize>) -> Vec<Sample> {
    let sample = |seed| unstored(graph, &seeded_inputs(graph, seed as u64));
    seeds.map(sample).collect()
}

//! Reads a request's model and samples, and decides what each sample is for. An error in any of
//! them shows before compiling starts.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use kiln_pim_machine::samples::{self, Element, Sample, SampleProblem};
use kiln_pim_model::graph::{Graph, Host};
use kiln_pim_model::{Size, seeded_sample, zoo};

use crate::error::Error;
use crate::evaluate::OpenSet;
use crate::report::{CalibrationSource, SampleSource};
use crate::request::{CompilerLimits, Evaluate, Model, Request, Samples};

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

pub(crate) const TOLERABLE_ERROR: f64 = 0.075;
/// A built-in network is there to be timed, and has no accuracy to lose.
const UNTRAINED_ERROR: f64 = 0.3;

pub(crate) struct Inputs {
    pub model: kiln_pim_model::Model,
    pub graph: Graph,
    pub calibration: Vec<Sample>,
    pub calibration_source: CalibrationSource,
    /// The samples that were given to verify on.
    pub verify: Option<Check>,
    /// Some of the calibration file's, unless `verify` has as many of the user's.
    pub spot_check: Option<Check>,
    /// The samples that were given to evaluate on.
    pub evaluation: Option<OpenSet>,
    /// What the program computes means nothing, so its weights are not delivered.
    pub timing_study: bool,
    /// The outputs' error over their spread, below which more bits are not worth any time.
    pub tolerable_error: f64,
}

/// Samples to run through the emitted program.
#[derive(Clone)]
pub(crate) struct Check {
    pub samples: Vec<Sample>,
    pub held_out: bool,
    pub is_seeded: bool,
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
        let model = match &options.labels.model {
            Some(name) => model.named(name),
            None => model,
        };
        let dims = dims(request, &model)?;
        let model = model.with_dims(dims);
        let graph = model.import(&limits.model)?;

        let calibration_file = calibration_file(request)?;
        let calibration = match calibration_file {
            Some(path) => read_calibration(path, &graph, limits)?,
            None => {
                let count = CALIBRATION_ELEMENTS / input_elements(&graph);
                seeded(&graph, 0..count.clamp(FEWEST_SEEDS, CALIBRATION_SEEDS))
            }
        };
        let max_error = Some(options.error_limit());
        let check = |samples: Vec<Sample>, from_file: bool, max_error| Check {
            like_calibration: from_file == calibration_file.is_some(),
            held_out: !samples.iter().any(|sample| calibration.contains(sample)),
            is_seeded: !from_file,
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
        if options.max_error.is_some()
            && verify.is_none()
            && spot_check.is_none()
            && options.evaluate.is_none()
        {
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
        if options.evaluate.is_some() && source == SampleSource::None {
            let problem = "--evaluate needs scales; give --calibration, with other samples than those to evaluate on";
            return Err(Error::Option(problem.into()));
        }
        let evaluation = match &options.evaluate {
            Some(Evaluate::Samples(set)) => Some(OpenSet::new(
                set,
                0,
                &graph.host.interface,
                limits.sample_bytes,
            )?),
            _ => None,
        };
        evaluation.iter().try_for_each(OpenSet::check_labels)?;
        Ok(Self {
            evaluation,
            calibration_source: CalibrationSource { source, samples },
            timing_study: verify.is_none() && (samples == 0 || options.sync_ablation),
            tolerable_error: match request.model {
                Model::File(_) => TOLERABLE_ERROR,
                Model::Zoo(_) => UNTRAINED_ERROR,
            },
            model,
            graph,
            calibration,
            verify,
            spot_check,
        })
    }
}

/// The sizes that the user gave to open dimensions, and then those that the samples show.
fn dims(
    request: &Request,
    model: &kiln_pim_model::Model,
) -> Result<BTreeMap<String, usize>, Error> {
    let (mut dims, inputs) = (
        request.options.dims.clone(),
        model.inputs(&request.options.limits.model)?,
    );
    let is_open = inputs
        .iter()
        .flat_map(|it| &it.dims)
        .any(|it| matches!(it, Size::Open(_)));
    let verify = match &request.verify {
        Some(Samples::File(path)) => Some(path),
        _ => None,
    };
    if let Some(path) = request.calibration.as_ref().or(verify).filter(|_| is_open) {
        let names = Vec::from_iter(inputs.iter().map(|input| &*input.name));
        for (input, shape) in inputs.iter().zip(samples::shapes(path, &names)?) {
            input.learn_dims(&shape, &mut dims);
        }
    }
    Ok(dims)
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

fn read(path: &Path, graph: &Graph, limits: &CompilerLimits) -> Result<Vec<Sample>, Error> {
    let ports = graph.host.interface.input_ports();
    let samples = samples::read(path, &ports, limits.sample_bytes)?;
    if (0..ports.len()).all(|input| is_blank(&samples, input)) {
        return Err(SampleProblem::AllZeros.in_file(path).into());
    }
    check_prefix(&graph.host, path, &samples, 0)?;
    Ok(samples)
}

/// Finds a sample that the prefix cannot take, such as one with a token that its table lacks.
/// `first` is the number that the first sample has in the file.
pub(crate) fn check_prefix(
    host: &Host,
    file: &Path,
    samples: &[Sample],
    first: usize,
) -> Result<(), Error> {
    for (sample, number) in samples
        .iter()
        .zip(first..)
        .filter(|_| host.interface.prefix.is_some())
    {
        host.feed(std::iter::empty(), sample)
            .map_err(|error| Error::Prefix {
                file: file.to_owned(),
                sample: number,
                node: error.node.unwrap_or_default(),
                problem: error.message,
            })?;
    }
    Ok(())
}

fn read_calibration(
    path: &Path,
    graph: &Graph,
    limits: &CompilerLimits,
) -> Result<Vec<Sample>, Error> {
    let samples = read(path, graph, limits)?;
    // An integer input needs no scale, and token types are usually all zeros.
    let mut inputs = graph.host.interface.inputs.iter().enumerate();
    match inputs.find(|(index, it)| it.element == Element::Float && is_blank(&samples, *index)) {
        Some((_, input)) => {
            let port = input.name.clone();
            Err(SampleProblem::ZeroInput { port }.in_file(path).into())
        }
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
    let own = graph
        .host
        .interface
        .inputs
        .iter()
        .map(|it| it.shape.iter().product::<usize>());
    let on_chip = graph.inputs.iter().map(|port| port.view.elements());
    own.sum::<usize>().max(on_chip.sum()).max(1)
}

fn spot_checks(graph: &Graph) -> usize {
    let work = graph.nodes.iter().map(|node| {
        graph.multiplications(node) + ELEMENT_WORK * graph.tensor(node.output).elements()
    });
    (SPOT_CHECK_WORK / work.sum::<usize>().max(1)).clamp(FEWEST_SPOT_CHECKS, MOST_SPOT_CHECKS)
}

fn seeded(graph: &Graph, seeds: Range<usize>) -> Vec<Sample> {
    seeds
        .map(|seed| seeded_sample(graph, seed as u64))
        .collect()
}

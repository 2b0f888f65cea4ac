//! The proof that a program is right, as a chain of three comparisons. Each can fail a job.
//!
//! 1. The executor's outputs, from the emitted files alone, equal the integer reference's.
//! 2. The imported float graph equals an independent runtime's values for the original file,
//!    which tells an error in import from rounding.
//! 3. The program's outputs follow that runtime's.

mod accuracy;
mod cause;
mod floats;
mod scale;
mod similarity;
mod spread;

use kiln_pim_machine::bundle::{Chain, Interface};
use kiln_pim_machine::executor::{Frame, execute_chain};
use kiln_pim_machine::samples::Sample;
use kiln_pim_machine::target::Target;
use kiln_pim_model::graph::{Graph, Host, TensorId};
use kiln_pim_model::runtime::{Runtime, RuntimeError};
use kiln_pim_model::{ImportError, Model};
use kiln_report::figures::three_digits;
use rayon::prelude::*;
use serde::Serialize;

use crate::frames;
use crate::inputs::Check;
use crate::quantise::Calibration;
use crate::quantise::network::Network;
pub use accuracy::OutputAccuracy;
use accuracy::{Comparison, Finding, Part, Scale};
use cause::Diagnosis;
use floats::FloatComparison;
pub use floats::LayerAccuracy;
pub(crate) use similarity::Moments;
use similarity::{centred, worst_cosine};

#[derive(Clone, Debug, Default, Serialize)]
pub struct Verification {
    pub passed: bool,
    /// Why it did not pass.
    pub reason: Option<String>,
    pub samples: usize,
    /// Nothing failed, but these samples cannot show that the error is within the limit.
    pub too_few_samples: bool,
    /// Whether calibration saw none of them.
    pub held_out: bool,
    /// Whether they are seeded noise, and not the user's.
    pub seeded: bool,
    /// Whether every output of the program equals the integer reference's.
    pub bit_exact: bool,
    /// The largest error over spread that the samples prove of any output or channel.
    pub proven_error: Option<f64>,
    /// The most that passes. None if these samples say nothing of accuracy.
    pub max_error: Option<f64>,
    pub outputs: Vec<OutputAccuracy>,
    /// The lowest cosine of any sample's outputs with the float model's.
    pub cosine: Option<f64>,
    /// The same after each side's mean over the samples is subtracted. It needs two samples.
    pub centred_cosine: Option<f64>,
    /// The names of the few layers that lose most by themselves, the worst first.
    pub lossiest_layers: Vec<String>,
    /// The integer reference against the float model, over all samples.
    pub layers: Vec<LayerAccuracy>,
}

pub(crate) struct Verdict {
    pub verification: Verification,
    /// What the program computed, if it ran to its end.
    pub outputs: Option<Vec<Sample>>,
    pub warnings: Vec<String>,
}

pub(crate) struct Verifier<'a> {
    pub model: &'a Model,
    pub graph: &'a Graph,
    pub network: &'a Network,
    pub calibration: &'a Calibration,
    pub chain: &'a Chain,
    /// The chain's own.
    pub host: &'a Host,
    pub target: &'a Target,
}

impl Verifier<'_> {
    /// Puts into a spot check, in place of up to half of its own, those of the `calibration`
    /// samples at which each output is lowest and highest, so that a rare class is run too.
    /// Outliers are not put in: their spread would hide what they do to the others.
    pub(crate) fn with_extremes(
        &self,
        check: &Check,
        calibration: &[Sample],
    ) -> Result<Check, ImportError> {
        if !scale::use_their_range(self.graph, self.calibration, &self.fed(check)?) {
            return Ok(check.clone());
        }
        let count = check.samples.len();
        let mut extremes = scale::extremes(self.graph, self.calibration);
        extremes.truncate(count / 2);
        extremes.sort_unstable();
        extremes.dedup();
        let extreme = |at: usize| calibration[at].clone();
        let mut samples: Vec<Sample> = extremes.into_iter().map(extreme).collect();
        let mut others = check.samples.clone();
        for sample in &samples {
            let same = others.iter().position(|other| other == sample);
            others.remove(same.unwrap_or(others.len() - 1));
        }
        samples.extend(others);
        Ok(Check { samples, ..*check })
    }

    /// The tensors of the graph's input ports, for each sample.
    fn fed(&self, check: &Check) -> Result<Vec<Sample>, ImportError> {
        check.samples.iter().map(|it| self.graph.feed(it)).collect()
    }

    pub(crate) fn verify(&self, check: &Check) -> Result<Verdict, ImportError> {
        let (samples, fed) = (&check.samples, &self.fed(check)?);
        let frame = |sample| frames::of_sample(self.chain, self.host, sample);
        let frames = samples.iter().map(frame).collect::<Result<Vec<_>, _>>()?;
        let (executed, (expected, floats, unchecked)) = rayon::join(
            || execute_chain(self.chain, self.target, &frames),
            || self.references(samples, fed, &frames),
        );

        let mut verification = Verification {
            samples: samples.len(),
            held_out: check.held_out,
            seeded: check.is_seeded,
            max_error: check.max_error,
            ..Verification::default()
        };
        verification.reason = match &executed {
            Ok(executed) => self.first_difference(executed, &expected),
            Err(error) => Some(error.to_string()),
        };
        verification.bit_exact = verification.reason.is_none();
        let executed = executed.ok();
        let dequantise = |frame: &Frame| frames::outputs(self.chain, frame);
        let outputs: Option<Vec<Sample>> =
            (executed.as_ref()).map(|frames| frames.iter().map(dequantise).collect());

        if floats.iter().all(|sample| sample.is_finite) {
            let natural = scale::natural_ranges(self.graph);
            let range = |tensor: TensorId| {
                let natural = scale::largest(natural[tensor.index()].iter().copied());
                natural.max(self.calibration.largest(tensor))
            };
            let import_error = floats::import_error(self.graph, &floats, range);
            verification.reason = verification.reason.take().or(import_error);
            verification.layers = floats::layers(self.network, &floats);
            verification.lossiest_layers = floats::lossiest(&verification.layers);
            if let Some((executed, outputs)) = executed.as_ref().zip(outputs.as_ref()) {
                measure_cosines(&mut verification, self.host, outputs, &floats);
                self.judge(&mut verification, (check, fed), executed, &floats, &natural);
            }
        } else {
            let overflow = "the float model overflows on these samples; check their scale";
            verification.reason.get_or_insert_with(|| overflow.into());
        }
        verification.passed = verification.reason.is_none();
        verification.too_few_samples &= verification.passed;
        let warning = unchecked.map(|error| {
            format!("import was not checked, and accuracy is judged by the imported graph: {error}")
        });
        Ok(Verdict {
            verification,
            outputs,
            warnings: warning.into_iter().collect(),
        })
    }

    /// Each sample's integer outputs and its comparison with the float model, and why the
    /// independent runtime did not supply that.
    fn references(
        &self,
        samples: &[Sample],
        fed: &[Sample],
        frames: &[Frame],
    ) -> (
        Vec<Vec<Vec<i32>>>,
        Vec<FloatComparison>,
        Option<RuntimeError>,
    ) {
        let runtime = Runtime::new(self.model, self.graph);
        let one = |((sample, fed), frame): ((&Sample, &Sample), &Frame)| {
            let runtime = runtime.as_ref().map_err(RuntimeError::clone);
            let truth = runtime.and_then(|runtime| runtime.run(sample));
            let error = truth.as_ref().err().cloned();
            let integers = frames::integers(&self.chain.inputs, frame);
            let compared =
                FloatComparison::new(self.graph, self.network, fed, &integers, truth.ok());
            (compared, error)
        };
        let ((outputs, floats), errors): ((Vec<_>, Vec<_>), Vec<_>) =
            samples.par_iter().zip(fed).zip(frames).map(one).unzip();
        (outputs, floats, errors.into_iter().flatten().next())
    }

    fn first_difference(&self, executed: &[Frame], expected: &[Vec<Vec<i32>>]) -> Option<String> {
        let executed = executed
            .iter()
            .map(|it| frames::integers(&self.chain.outputs, it));
        let (sample, (found, wanted)) = executed
            .zip(expected)
            .enumerate()
            .find(|(_, (a, b))| a != *b)?;
        let output = found
            .iter()
            .zip(wanted)
            .position(|(a, b)| a != b)
            .unwrap_or(0);
        let differing = found[output]
            .iter()
            .zip(&wanted[output])
            .filter(|(a, b)| a != b)
            .count();
        let name = &self.chain.outputs[output].name;
        Some(format!(
            "on sample {sample}, {differing} elements of output `{name}` differ from the integer reference"
        ))
    }

    /// Fills in each output's accuracy, and fails the verification for the first that is too poor.
    ///
    /// A final Softmax or TopK is the host's, and exact. It would hide all but a sample's likeliest
    /// classes, so what the chip gives it is judged.
    fn judge(
        &self,
        verification: &mut Verification,
        (check, fed): (&Check, &[Sample]),
        executed: &[Frame],
        floats: &[FloatComparison],
        natural: &[Vec<f32>],
    ) {
        let samples = fed;
        let in_range = scale::use_their_range(self.graph, self.calibration, samples);
        for (index, port) in self.graph.outputs.iter().enumerate() {
            let region = &self.chain.outputs[index];
            let found = &Vec::from_iter(
                executed
                    .iter()
                    .map(|it| region.dequantise(&region.decode(&it[index]))),
            );
            let truth = &Vec::from_iter(floats.iter().map(|it| it.targets[index].clone()));
            let dims = &port.dims;
            let natural = match natural[port.tensor.index()].as_slice() {
                [] => Vec::new(),
                ranges => port.view.read(ranges).into_owned(),
            };
            let mut scale = Scale::default();
            if in_range {
                scale.natural = &natural;
                if check.like_calibration {
                    scale.calibrated = self.calibration.output(index);
                }
            }
            let findings = Comparison {
                dims,
                found,
                truth,
                scale,
            }
            .findings();
            verification.too_few_samples |= (check.max_error)
                .is_some_and(|limit| accuracy::leave_open(&findings, samples.len(), limit));
            (verification.outputs).push(OutputAccuracy::new(&port.name, &findings));
            let Some(finding) = accuracy::worst(findings) else {
                continue;
            };
            let proven = verification.proven_error.get_or_insert(0.0);
            *proven = proven.max(finding.proven);
            if verification.passes(finding) || verification.reason.is_some() {
                continue;
            }
            let diagnosis = Diagnosis {
                graph: self.graph,
                network: self.network,
                samples,
                port,
                truth,
                finding,
            };
            verification.reason = Some(format!(
                "{} is off by {} times its spread: {}. To accept that, raise --max-error above {}",
                place(finding.part, &port.name),
                three_digits(finding.spread.ratio()),
                diagnosis.in_words(),
                three_digits(finding.proven),
            ));
        }
    }
}

impl Verification {
    fn passes(&self, finding: Finding) -> bool {
        self.max_error.is_none_or(|limit| finding.proven <= limit)
    }
}

fn place(part: Part, output: &str) -> String {
    match part {
        Part::Whole | Part::Changes => format!("output `{output}`"),
        Part::Visible => format!("the unmasked part of output `{output}`"),
        Part::Channel { axis: 1, index } => format!("channel {index} of output `{output}`"),
        Part::Channel { axis, index } => {
            format!("index {index} on axis {axis} of output `{output}`")
        }
    }
}

fn measure_cosines(
    verification: &mut Verification,
    host: &Host,
    outputs: &[Sample],
    floats: &[FloatComparison],
) {
    let wanted = floats
        .iter()
        .map(|sample| Some(measurable(&host.interface, sample.outputs.as_ref()?)));
    let Some(wanted) = wanted.collect::<Option<Vec<_>>>() else {
        return;
    };
    let found: Vec<Vec<f32>> = outputs
        .iter()
        .map(|sample| measurable(&host.interface, sample))
        .collect();
    if found[0].is_empty() {
        return;
    }
    verification.cosine = Some(worst_cosine(&found, &wanted));
    verification.centred_cosine =
        (found.len() > 1).then(|| worst_cosine(&centred(&found), &centred(&wanted)));
}

/// The outputs end to end, less those that hold indices.
pub(crate) fn measurable(interface: &Interface, outputs: &Sample) -> Vec<f32> {
    let named = interface.outputs.iter().zip(outputs);
    let kept = named.filter(|(output, _)| !output.holds_indices());
    kept.flat_map(|(_, values)| values).copied().collect()
}

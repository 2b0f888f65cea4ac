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

use kiln_pim_machine::bundle::{Bundle, Region};
use kiln_pim_machine::executor::{Frame, execute};
use kiln_pim_machine::samples::Sample;
use kiln_pim_machine::target::Target;
use kiln_pim_model::graph::{Graph, TensorId};
use kiln_pim_model::runtime::{Runtime, RuntimeError};
use kiln_pim_model::{Model, to_onnx_order};
use kiln_report::figures::three_digits;
use rayon::prelude::*;
use serde::Serialize;

use crate::inputs::{Check, unstored};
use crate::quantise::Calibration;
use crate::quantise::network::Network;
pub use accuracy::OutputAccuracy;
use accuracy::{Comparison, Finding, Part, Scale};
use cause::Diagnosis;
use floats::FloatComparison;
pub use floats::LayerAccuracy;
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
    pub bundle: &'a Bundle,
    pub target: &'a Target,
}

impl Verifier<'_> {
    /// Puts into a spot check, in place of up to half of its own, those of the `calibration`
    /// samples at which each output is lowest and highest, so that a rare class is run too.
    /// Outliers are not put in: their spread would hide what they do to the others.
    pub(crate) fn with_extremes(&self, check: &Check, calibration: &[Sample]) -> Check {
        if !scale::use_their_range(self.graph, self.calibration, &check.samples) {
            return check.clone();
        }
        let count = check.samples.len();
        let mut extremes = scale::extremes(self.graph, self.calibration);
        extremes.truncate(count / 2);
        extremes.sort_unstable();
        extremes.dedup();
        let extreme = |at: usize| unstored(self.graph, &calibration[at]);
        let mut samples: Vec<Sample> = extremes.into_iter().map(extreme).collect();
        let mut others = check.samples.clone();
        for sample in &samples {
            let same = others.iter().position(|other| other == sample);
            others.remove(same.unwrap_or(others.len() - 1));
        }
        samples.extend(others);
        Check { samples, ..*check }
    }

    pub(crate) fn verify(&self, check: &Check) -> Verdict {
        let samples = &check.samples;
        let frames: Vec<Frame> = samples
            .iter()
            .map(|sample| convert(&self.bundle.inputs, sample, Region::quantise))
            .collect();
        let (executed, (expected, floats, unchecked)) = rayon::join(
            || execute(self.bundle, self.target, &frames),
            || self.references(samples, &frames),
        );

        let mut verification = Verification {
            samples: samples.len(),
            held_out: check.held_out,
            max_error: check.max_error,
            ..Verification::default()
        };
        verification.reason = match &executed {
            Ok(executed) => self.first_difference(executed, &expected),
            Err(error) => Some(error.to_string()),
        };
        verification.bit_exact = verification.reason.is_none();
        let executed = executed.ok();
        let dequantise = |frame: &Frame| convert(&self.bundle.outputs, frame, Region::dequantise);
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
            if let Some((executed, outputs)) = executed.as_ref().zip(outputs.as_ref()) {
                measure_cosines(&mut verification, outputs, &floats);
                self.judge(&mut verification, check, executed, &floats, &natural);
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
        Verdict {
            verification,
            outputs,
            warnings: warning.into_iter().collect(),
        }
    }

    /// Each sample's integer outputs and its comparison with the float model, and why the
    /// independent runtime did not supply that.
    fn references(
        &self,
        samples: &[Sample],
        frames: &[Frame],
    ) -> (Vec<Frame>, Vec<FloatComparison>, Option<RuntimeError>) {
        let runtime = Runtime::new(self.model, self.graph);
        let one = |(sample, frame): (&Sample, &Frame)| {
            let runtime = runtime.as_ref().map_err(RuntimeError::clone);
            let truth = runtime.and_then(|runtime| runtime.run(sample));
            let error = truth.as_ref().err().cloned();
            let compared =
                FloatComparison::new(self.graph, self.network, sample, frame, truth.ok());
            (compared, error)
        };
        let ((outputs, floats), errors): ((Vec<_>, Vec<_>), Vec<_>) =
            samples.par_iter().zip(frames).map(one).unzip();
        (outputs, floats, errors.into_iter().flatten().next())
    }

    fn first_difference(&self, executed: &[Frame], expected: &[Frame]) -> Option<String> {
        let (sample, (found, wanted)) = executed
            .iter()
            .zip(expected)
            .enumerate()
            .find(|(_, (a, b))| a != b)?;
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
        let name = &self.bundle.outputs[output].name;
        Some(format!(
            "on sample {sample}, {differing} elements of output `{name}` differ from the integer reference"
        ))
    }

    /// Fills in each output's accuracy, and fails the verification for the first that is too poor.
    ///
    /// A final Softmax is the host's, and exact. It would hide all but a sample's likeliest
    /// classes, so what the chip gives it is judged.
    fn judge(
        &self,
        verification: &mut Verification,
        check: &Check,
        executed: &[Frame],
        floats: &[FloatComparison],
        natural: &[Vec<f32>],
    ) {
        let samples = &check.samples;
        let in_range = scale::use_their_range(self.graph, self.calibration, samples);
        for (index, port) in self.graph.outputs.iter().enumerate() {
            let region = Region {
                softmax_axes: None,
                ..self.bundle.outputs[index].clone()
            };
            let found = &Vec::from_iter(executed.iter().map(|it| region.dequantise(&it[index])));
            let truth = &Vec::from_iter(floats.iter().map(|it| it.targets[index].clone()));
            let dims = &port.dims;
            let natural = match natural[port.tensor.index()].as_slice() {
                [] => Vec::new(),
                ranges => to_onnx_order(ranges, self.graph.shape(port.tensor), port.order),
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
        Part::Channel { axis: 1, index } => format!("channel {index} of output `{output}`"),
        Part::Channel { axis, index } => {
            format!("index {index} on axis {axis} of output `{output}`")
        }
    }
}

fn measure_cosines(
    verification: &mut Verification,
    outputs: &[Sample],
    floats: &[FloatComparison],
) {
    let wanted = floats.iter().map(|sample| sample.outputs.clone());
    let Some(wanted) = wanted.collect::<Option<Vec<_>>>() else {
        return;
    };
    let found: Vec<Vec<f32>> = outputs.iter().map(|sample| sample.concat()).collect();
    verification.cosine = Some(worst_cosine(&found, &wanted));
    verification.centred_cosine =
        (found.len() > 1).then(|| worst_cosine(&centred(&found), &centred(&wanted)));
}

fn convert<A, B>(
    regions: &[Region],
    arrays: &[Vec<A>],
    convert: fn(&Region, &[A]) -> Vec<B>,
) -> Vec<Vec<B>> {
    regions
        .iter()
        .zip(arrays)
        .map(|(region, array)| convert(region, array))
        .collect()
}

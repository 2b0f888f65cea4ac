//! The proof that a program is right, as a chain of three comparisons.
//!
//! 1. The executor's outputs, from the emitted files alone, equal the integer reference's.
//! 2. The integer reference is close to an independent runtime's values for the original file.
//! 3. The imported float graph equals those values, which tells a fault in import from rounding.
//!
//! The first and third fail a job. The second depends on the model and its calibration, and warns.

mod floats;
mod similarity;

use kiln_pim_machine::bundle::{Bundle, Region};
use kiln_pim_machine::executor::{Frame, execute};
use kiln_pim_machine::samples::Sample;
use kiln_pim_machine::target::Target;
use kiln_pim_model::Model;
use kiln_pim_model::graph::Graph;
use kiln_pim_model::runtime::{Reference, Runtime};
use rayon::prelude::*;
use serde::Serialize;

use crate::quantise::network::{Network, Value};
use crate::quantise::reference;
use floats::FloatComparison;
use similarity::{Moments, centred, worst_cosine};

/// Float evaluations that sum in different orders stay far within this relative error.
const IMPORT_TOLERANCE: f64 = 0.01;
/// An output whose cosine with the float model's is lower than this gets a warning.
const GOOD_COSINE: f64 = 0.99;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Verification {
    pub passed: bool,
    /// Why it did not pass.
    pub reason: Option<String>,
    pub samples: usize,
    /// Whether every output of the program equals the integer reference's.
    pub bit_exact: bool,
    /// The lowest cosine of any sample's outputs with the float model's.
    pub cosine: Option<f64>,
    /// The same after each side's mean over the samples is subtracted. It needs two samples.
    pub centred_cosine: Option<f64>,
    /// The integer reference against the float model, over all samples.
    pub layers: Vec<LayerAccuracy>,
}

#[derive(Clone, Debug, Serialize)]
pub struct LayerAccuracy {
    pub name: String,
    /// With the errors of all earlier layers.
    pub cosine: f64,
    pub relative_error: f64,
    /// The layer alone, given the float model's values, rounded, as its inputs.
    pub isolated_cosine: f64,
}

pub struct Verdict {
    pub verification: Verification,
    /// What the program computed, if it ran to its end.
    pub outputs: Option<Vec<Sample>>,
    pub warnings: Vec<String>,
}

pub struct Verifier<'a> {
    pub model: &'a Model,
    pub graph: &'a Graph,
    pub network: &'a Network,
    pub bundle: &'a Bundle,
    pub target: &'a Target,
}

impl Verifier<'_> {
    pub fn verify(&self, samples: &[Sample]) -> Verdict {
        let frames: Vec<Frame> = samples
            .iter()
            .map(|sample| convert(&self.bundle.inputs, sample, Region::quantise))
            .collect();
        let (executed, (expected, floats)) = rayon::join(
            || execute(self.bundle, self.target, &frames),
            || self.references(samples, &frames),
        );

        let mut verification = Verification {
            samples: samples.len(),
            ..Verification::default()
        };
        verification.reason = match &executed {
            Ok(executed) => self.first_difference(executed, &expected),
            Err(fault) => Some(fault.to_string()),
        };
        verification.bit_exact = verification.reason.is_none();
        let dequantise = |frame: &Frame| convert(&self.bundle.outputs, frame, Region::dequantise);
        let outputs: Option<Vec<Sample>> = executed
            .ok()
            .map(|frames| frames.iter().map(dequantise).collect());

        let warning = match floats {
            Ok(floats) => self.judge_accuracy(&mut verification, outputs.as_deref(), &floats),
            Err(error) => Some(format!("accuracy was not measured: {error}")),
        };
        verification.passed = verification.reason.is_none();
        Verdict {
            verification,
            outputs,
            warnings: warning.into_iter().collect(),
        }
    }

    /// Each sample's integer outputs, and its comparison with the float model.
    fn references(
        &self,
        samples: &[Sample],
        frames: &[Frame],
    ) -> (Vec<Frame>, Result<Vec<FloatComparison>, String>) {
        let runtime = Runtime::new(self.model, self.graph).map_err(|error| error.to_string());
        let one = |(sample, frame): (&Sample, &Frame)| {
            let truth = runtime
                .as_ref()
                .map_err(String::clone)
                .and_then(|runtime| runtime.run(sample).map_err(|error| error.to_string()))
                .and_then(finite);
            match truth {
                Ok(truth) => {
                    let (outputs, comparison) =
                        FloatComparison::new(self.graph, self.network, sample, frame, &truth);
                    (outputs, Ok(comparison))
                }
                Err(error) => (
                    reference::evaluate(self.network, frame, |_, _| {}),
                    Err(error),
                ),
            }
        };
        let (outputs, floats): (Vec<_>, Vec<_>) = samples.par_iter().zip(frames).map(one).unzip();
        (outputs, floats.into_iter().collect())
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

    /// Fills in the accuracy, and returns a warning if it is poor.
    fn judge_accuracy(
        &self,
        verification: &mut Verification,
        outputs: Option<&[Sample]>,
        floats: &[FloatComparison],
    ) -> Option<String> {
        let total = |pick: &dyn Fn(&FloatComparison) -> Option<Moments>| {
            floats.iter().filter_map(pick).reduce(Moments::plus)
        };
        for (index, tensor) in self.graph.tensors.iter().enumerate() {
            if let Some(error) = total(&|sample| sample.imported[index])
                .map(Moments::relative_error)
                .filter(|&error| error > IMPORT_TOLERANCE)
            {
                let name = &tensor.name;
                verification.reason.get_or_insert_with(|| {
                    format!(
                        "as imported, `{name}` differs from the original model's by {:.1}%",
                        error * 100.0
                    )
                });
            }
        }
        let layer = |(index, value): (usize, &Value)| {
            let moments = total(&|sample| sample.quantised[index])?;
            Some(LayerAccuracy {
                name: value.name.clone(),
                cosine: moments.cosine(),
                relative_error: moments.relative_error(),
                isolated_cosine: total(&|sample| sample.isolated[index])?.cosine(),
            })
        };
        verification.layers = self
            .network
            .values
            .iter()
            .enumerate()
            .filter_map(layer)
            .collect();

        let found: Vec<Vec<f32>> = outputs?.iter().map(|sample| sample.concat()).collect();
        let wanted: Vec<Vec<f32>> = floats.iter().map(|sample| sample.outputs.clone()).collect();
        let cosine = *verification.cosine.insert(worst_cosine(&found, &wanted));
        verification.centred_cosine =
            (found.len() > 1).then(|| worst_cosine(&centred(&found), &centred(&wanted)));
        let drift = verification
            .layers
            .iter()
            .find(|layer| layer.cosine < GOOD_COSINE);
        let drift = drift.map_or(String::new(), |layer| {
            format!(", and the loss begins at `{}`", layer.name)
        });
        (cosine < GOOD_COSINE).then(|| format!("the outputs' cosine with the float model is only {cosine:.4}{drift}; calibrate on inputs like those to be run"))
    }
}

/// No comparison with a NaN fails, so it would pass for agreement.
fn finite(truth: Reference) -> Result<Reference, String> {
    let arrays = truth.tensors.iter().flatten().chain(&truth.outputs);
    match arrays.flatten().all(|value| value.is_finite()) {
        true => Ok(truth),
        false => Err("the float model overflows on these samples; check their scale".into()),
    }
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

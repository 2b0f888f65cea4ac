//! Finds why an output is inaccurate, by experiment: the float graph is run again with only some
//! of what the chip does to its values, until the least that brings the error back is found.

use kiln_pim_machine::samples::Sample;
use kiln_pim_model::graph::{Graph, Port, TensorId};
use kiln_pim_model::{evaluate_with, to_onnx_order};
use kiln_report::figures::three_digits;
use rayon::prelude::*;

use super::accuracy::{Comparison, Finding, Part, Scale};
use crate::inputs::stored;
use crate::quantise::network::Network;

/// An experiment explains an error if it gives this share of it, which is half of its square.
const EXPLAINS: f64 = std::f64::consts::FRAC_1_SQRT_2;
/// Values that stay this many times within their range waste two of their bits.
const WASTED: f64 = 4.0;
/// A tensor is held well if its own error is under this share of the output's, each over its spread.
const WELL_HELD: f64 = 0.25;
const STEPS: f32 = 127.0;
const RECALIBRATE: &str = "calibrate on samples like these";

/// A tensor that the chip holds in 8 bits.
struct Int8Tensor<'a> {
    name: &'a str,
    tensor: TensorId,
    scales: &'a [f32],
}

/// What the chip makes of a value, given its step.
type Effect = fn(f32, f32) -> f32;

fn saturated(value: f32, step: f32) -> f32 {
    value.clamp(-(STEPS + 1.0) * step, STEPS * step)
}

fn rounded(value: f32, step: f32) -> f32 {
    saturated((value / step).round() * step, step)
}

pub(crate) struct Diagnosis<'a> {
    pub graph: &'a Graph,
    pub network: &'a Network,
    pub samples: &'a [Sample],
    pub port: &'a Port,
    /// The output's true values, by sample.
    pub truth: &'a [Vec<f32>],
    pub finding: Finding,
}

impl Diagnosis<'_> {
    /// The cause and its fix.
    pub(crate) fn in_words(&self) -> String {
        let held = self.network.values.iter().filter_map(|value| {
            Some(Int8Tensor {
                name: &value.name,
                tensor: value.original?,
                scales: &value.scales,
            })
        });
        let held: Vec<_> = held.filter(|it| !it.scales.is_empty()).collect();
        if let Some(at) = self.first_to_explain(&held, saturated) {
            return self.saturation(&held[at]);
        }
        let Some(at) = self.first_to_explain(&held, rounded) else {
            return "8-bit activations alone would do, so the cause is the rounding of the weights; \
                    bring the inputs of each layer to like sizes, train for 8 bits, or give more varied samples"
                .to_owned();
        };
        let alone = self.share_of_error(&held[at..=at], rounded) >= EXPLAINS.powi(2);
        self.rounding(&held[at], alone)
    }

    /// The last of the fewest leading tensors on which `effect` explains the error.
    fn first_to_explain(&self, held: &[Int8Tensor], effect: Effect) -> Option<usize> {
        let explains = |last: usize| self.share_of_error(&held[..=last], effect) >= EXPLAINS;
        let last = held.len().checked_sub(1).filter(|&last| explains(last))?;
        Some(Vec::from_iter(0..last).partition_point(|&at| !explains(at)))
    }

    fn share_of_error(&self, held: &[Int8Tensor], effect: Effect) -> f64 {
        let Port { tensor, order, .. } = *self.port;
        let found = self.values_of(tensor, held, effect).into_iter();
        let found: Vec<_> = found
            .map(|row| to_onnx_order(&row, self.graph.shape(tensor), order))
            .collect();
        let comparison = Comparison {
            dims: &self.port.dims,
            found: &found,
            truth: self.truth,
            scale: Scale::default(),
        };
        comparison.spread(self.finding.part).error / self.finding.spread.error
    }

    /// A tensor in each sample, when `effect` is applied to all of `held`.
    fn values_of(&self, wanted: TensorId, held: &[Int8Tensor], effect: Effect) -> Vec<Vec<f32>> {
        let mut scales = vec![&[][..]; self.graph.tensors.len()];
        for it in held {
            scales[it.tensor.index()] = it.scales;
        }
        let apply = |tensor: TensorId, values: &mut [f32]| {
            for (value, &step) in values.iter_mut().zip(scales[tensor.index()].iter().cycle()) {
                *value = effect(*value, step);
            }
        };
        let run = |sample| evaluate_with(self.graph, &stored(self.graph, sample), apply);
        let samples = self.samples.par_iter();
        samples
            .map(|sample| run(sample).swap_remove(wanted.index()))
            .collect()
    }

    fn saturation(&self, held: &Int8Tensor) -> String {
        let truth = self.values_of(held.tensor, &[], rounded);
        let values = truth
            .iter()
            .flat_map(|row| row.iter().zip(held.scales.iter().cycle()));
        let excess = values.map(|(value, step)| value.abs() / (STEPS * step));
        format!(
            "`{}` saturates: it reaches {} times the range that calibration gave it; {RECALIBRATE}",
            held.name,
            three_digits(excess.fold(0.0, f32::max).into())
        )
    }

    /// `alone` says that rounding this tensor does the harm without the others' help.
    fn rounding(&self, held: &Int8Tensor, alone: bool) -> String {
        let name = held.name;
        let truth = &self.values_of(held.tensor, &[], rounded);
        let largest = f64::from(
            truth
                .iter()
                .flatten()
                .fold(0.0, |most, x| x.abs().max(most)),
        );
        let range = f64::from(STEPS * held.scales.iter().copied().fold(0.0, f32::max));
        if largest * WASTED < range {
            let [largest, range] = [largest, range].map(three_digits);
            return format!(
                "`{name}` reaches only {largest}, but its range is {range}, which leaves too few steps; \
                 {RECALIBRATE}, and without outliers"
            );
        }
        let shape = self.graph.shape(held.tensor);
        let comparison = Comparison {
            dims: &[shape.height * shape.width, shape.channels],
            found: &self.values_of(held.tensor, std::slice::from_ref(held), rounded),
            truth,
            scale: Scale::default(),
        };
        let findings = comparison.findings().into_iter();
        let findings =
            findings.filter(|it| it.counts && !matches!(it.part, Part::Channel { axis: 0, .. }));
        let mut parts: Vec<_> = findings.map(|it| (it.part, it.spread)).collect();
        // A channel with a single value has only its size to be judged by.
        let single = truth.len() * shape.height * shape.width == 1;
        for index in (0..shape.channels).filter(|_| single) {
            let part = Part::Channel { axis: 1, index };
            let mut spread = comparison.spread(part);
            spread.deviation = spread.mean.abs();
            parts.extend(spread.varies().then_some((part, spread)));
        }
        // The failure is already proven, so its cause is ranked as measured.
        let worst = (parts.into_iter()).max_by(|a, b| a.1.ratio().total_cmp(&b.1.ratio()));
        // A tensor that is held well is not at fault if later layers magnify its rounding.
        let least = WELL_HELD * self.finding.spread.ratio();
        let Some((part, spread)) = worst.filter(|(_, own)| alone && own.ratio() >= least) else {
            return format!(
                "rounding to 8 bits adds up over the layers, half of it by `{name}`, and the output \
                 varies too little to stand out from it; train for 8 bits, or give more varied samples"
            );
        };
        let (place, step) = match part {
            Part::Channel { index, .. } => (
                format!("channel {index} of `{name}`"),
                f64::from(held.scales[index]),
            ),
            _ => (format!("`{name}`"), range / f64::from(STEPS)),
        };
        let size = spread.mean.abs() + WASTED * spread.deviation;
        let (reason, fix) = if size * WASTED < largest {
            (
                format!(
                    "the tensor's other channels reach {}",
                    three_digits(largest)
                ),
                "bring the channels to like sizes",
            )
        } else if spread.mean.abs() > WASTED * spread.deviation {
            (
                format!(
                    "they must reach its offset of {}",
                    three_digits(spread.mean)
                ),
                "keep the offset outside the model",
            )
        } else {
            (
                format!("they must reach {}", three_digits(largest)),
                "narrow the tensor's range",
            )
        };
        let [deviation, step] = [spread.deviation, step].map(three_digits);
        let extent = match part {
            Part::Channel { .. } if single => "has a size of",
            _ => "varies by",
        };
        format!(
            "{place} {extent} {deviation}, but its 8-bit steps are {step} wide because {reason}; {fix}"
        )
    }
}

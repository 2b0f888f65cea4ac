//! Finds why an output is inaccurate, by experiment: the float graph is run again with only some
//! of what the chip does to its values, until the least that brings the error back is found.

use kiln_pim_machine::samples::Sample;
use kiln_pim_model::graph::{Graph, Port, TensorId};
use kiln_pim_model::{evaluate, evaluate_with};
use kiln_report::figures::three_digits;
use rayon::prelude::*;

use super::accuracy::{Comparison, Finding, Part, Scale};
use crate::masked::has_masked;
use crate::quantise::network::{Grid, Network};

/// An experiment explains an error if it gives this share of it, which is half of its square.
const EXPLAINS: f64 = std::f64::consts::FRAC_1_SQRT_2;
/// Values that stay this many times within their range waste two of their bits.
const WASTED: f64 = 4.0;
/// Equalising may widen a range 16 times, for the sake of the weights that read it.
const WASTED_FOR_WEIGHTS: f64 = 16.0 * WASTED;
/// A tensor is held well if its own error is under this share of the output's, each over its spread.
const WELL_HELD: f64 = 0.25;
const RECALIBRATE: &str = "calibrate on samples like these";
const WEIGHTS_AT_FAULT: &str = "the activations alone would do, so the cause is the rounding of the weights; \
    bring the inputs of each layer to like sizes, train for 8 bits, or give more varied samples";

/// A tensor that the chip holds.
struct Held<'a> {
    name: &'a str,
    tensor: TensorId,
    bits: u8,
    grid: &'a Grid,
}

/// What the chip makes of a value that is so many steps from its offset.
type Effect = fn(&Grid, f32) -> f32;

fn saturated(grid: &Grid, steps: f32) -> f32 {
    grid.saturate(steps)
}

fn rounded(grid: &Grid, steps: f32) -> f32 {
    grid.saturate(steps.round())
}

/// Wider values are given room beyond the calibration on purpose.
fn headroom(bits: u8) -> f64 {
    if bits > 8 { 4.0 } else { 1.0 }
}

pub(crate) struct Diagnosis<'a> {
    pub graph: &'a Graph,
    pub network: &'a Network,
    /// The tensors of the input ports.
    pub samples: &'a [Sample],
    pub port: &'a Port,
    /// The output's true values, by sample.
    pub truth: &'a [Vec<f32>],
    pub finding: Finding,
}

impl Diagnosis<'_> {
    /// The cause and its fix.
    pub(crate) fn in_words(&self) -> String {
        let held = Vec::from_iter(self.held());
        if let Some(name) = self.first_masked() {
            return format!(
                "`{name}` holds masked values, too far below the others for integers to span both; \
                 mask only before a Softmax, or with -100, or outside the model"
            );
        }
        let saturating = self.first_to_explain(&held, saturated);
        if let Some(cause) = saturating.and_then(|at| self.saturation(&held[at])) {
            return cause;
        }
        let Some(at) = self.first_to_explain(&held, rounded) else {
            // An input's steps are folded into weights, so its outliers coarsen those.
            let is_input = |it: &&Held| {
                self.graph
                    .inputs
                    .iter()
                    .any(|port| port.tensor == it.tensor)
            };
            let outliers = held
                .iter()
                .filter(is_input)
                .find_map(|it| self.unused_range(it, WASTED_FOR_WEIGHTS));
            return outliers.unwrap_or_else(|| WEIGHTS_AT_FAULT.to_owned());
        };
        let alone = self.share_of_error(&held[at..=at], rounded) >= EXPLAINS.powi(2);
        self.rounding(&held[at], alone)
    }

    fn first_masked(&self) -> Option<&str> {
        let first_in = |sample: &Sample| {
            let tensors = evaluate(self.graph, sample)
                .into_iter()
                .zip(&self.graph.tensors);
            let mut named = tensors.filter(|(_, tensor)| tensor.in_onnx.is_some());
            named.find_map(|(values, tensor)| has_masked(&[values]).then_some(&*tensor.name))
        };
        self.samples.par_iter().find_map_first(first_in)
    }

    /// Each as its narrowest reader gets it, in the order in which they are computed.
    fn held(&self) -> impl Iterator<Item = Held<'_>> {
        let values = &self.network.values;
        values.iter().filter_map(move |value| {
            let tensor = value.original?;
            let copies = values.iter().filter(|it| it.copy_of == Some(tensor));
            let narrowest = copies.fold(value, |a, b| if b.element < a.element { b } else { a });
            Some(Held {
                name: &value.name,
                bits: narrowest.element.bits(),
                grid: &narrowest.grid,
                tensor,
            })
        })
    }

    /// The last of the fewest leading tensors on which `effect` explains the error.
    fn first_to_explain(&self, held: &[Held], effect: Effect) -> Option<usize> {
        let explains = |last: usize| self.share_of_error(&held[..=last], effect) >= EXPLAINS;
        let last = held.len().checked_sub(1).filter(|&last| explains(last))?;
        Some(Vec::from_iter(0..last).partition_point(|&at| !explains(at)))
    }

    fn share_of_error(&self, held: &[Held], effect: Effect) -> f64 {
        let found = self.values_of(self.port.tensor, held, effect);
        let found = Vec::from_iter(
            found
                .iter()
                .map(|row| self.port.view.read(row).into_owned()),
        );
        let comparison = Comparison {
            dims: &self.port.dims,
            found: &found,
            truth: self.truth,
            scale: Scale::default(),
        };
        comparison.spread(self.finding.part).error / self.finding.spread.error
    }

    /// A tensor in each sample, when `effect` is applied to all of `held`.
    fn values_of(&self, wanted: TensorId, held: &[Held], effect: Effect) -> Vec<Vec<f32>> {
        let mut grids = vec![None; self.graph.tensors.len()];
        for it in held {
            grids[it.tensor.index()] = Some(it.grid);
        }
        let apply = |tensor: TensorId, values: &mut [f32]| {
            if let (Some(grid), shape) = (grids[tensor.index()], self.graph.shape(tensor)) {
                let steps = grid.steps(shape, values).into_iter();
                values.copy_from_slice(&grid.reals(shape, steps.map(|it| effect(grid, it))));
            }
        };
        let run = |sample: &Sample| evaluate_with(self.graph, sample, apply);
        let samples = self.samples.par_iter();
        samples
            .map(|sample| run(sample).swap_remove(wanted.index()))
            .collect()
    }

    /// None if its true values stay in range.
    fn saturation(&self, held: &Held) -> Option<String> {
        let truth = self.values_of(held.tensor, &[], rounded);
        let steps = truth
            .iter()
            .flat_map(|row| held.grid.steps(self.graph.shape(held.tensor), row));
        let excess = steps.fold(0.0, |most, it| it.abs().max(most)) / held.grid.bound() as f32;
        (excess > 1.0).then(|| format!(
            "`{}` saturates: it reaches {} times the range that calibration gave it; {RECALIBRATE}",
            held.name,
            three_digits(excess.into())
        ))
    }

    /// The complaint about a tensor that stays so many `times` within its range.
    fn unused_range(&self, held: &Held, times: f64) -> Option<String> {
        let truth = self.values_of(held.tensor, &[], rounded).concat();
        let largest = f64::from(truth.iter().fold(0.0, |most, x| x.abs().max(most)));
        let ends = held.grid.scale.zip(&held.grid.offset, |scale, offset| {
            offset.abs() + scale * held.grid.bound()
        });
        let range = ends.values().iter().copied().fold(0.0, f64::max);
        (largest * times * headroom(held.bits) < range).then(|| {
            let [largest, range] = [largest, range].map(three_digits);
            format!(
                "`{}` reaches only {largest}, but its range is {range}, which leaves too few steps; \
                 {RECALIBRATE}, and without outliers",
                held.name
            )
        })
    }

    /// `alone` says that rounding this tensor does the harm without the others' help.
    fn rounding(&self, held: &Held, alone: bool) -> String {
        if let Some(cause) = self.unused_range(held, WASTED) {
            return cause;
        }
        let name = held.name;
        let truth = &self.values_of(held.tensor, &[], rounded);
        let widest = held.grid.scale.values().iter().copied().fold(0.0, f64::max);
        let tensor = self.graph.tensor(held.tensor);
        let (channels, bits) = (tensor.channels(), held.bits);
        let rows = tensor.elements() / channels;
        let comparison = Comparison {
            dims: &[rows, channels],
            found: &self.values_of(held.tensor, std::slice::from_ref(held), rounded),
            truth,
            scale: Scale::default(),
        };
        let findings = comparison.findings().into_iter();
        let findings =
            findings.filter(|it| it.counts && !matches!(it.part, Part::Channel { axis: 0, .. }));
        let mut parts: Vec<_> = findings.map(|it| (it.part, it.spread)).collect();
        // A channel with a single value has only its size to be judged by.
        let single = truth.len() * rows == 1;
        for index in (0..channels).filter(|_| single) {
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
                "rounding adds up over the layers, half of it by `{name}`, and the output \
                 varies too little to stand out from it; train for 8 bits, or give more varied samples"
            );
        };
        let (place, step) = match part {
            Part::Channel { index, .. } => (
                format!("channel {index} of `{name}`"),
                held.grid.scale.expanded(&tensor.shape)[index],
            ),
            _ => (format!("`{name}`"), widest),
        };
        let [deviation, step] = [spread.deviation, step].map(three_digits);
        let extent = match part {
            Part::Channel { .. } if single => "has a size of",
            _ => "varies by",
        };
        format!(
            "{place} {extent} {deviation}, but its {bits}-bit steps are {step} wide, to span what \
             calibration showed; take outliers out of the samples, or narrow the tensor's range"
        )
    }
}

//! What is known of a tensor's scale beyond the samples that are checked. Those may all be
//! negatives of a classifier, or one value that happens to be near 0.

use kiln_pim_machine::samples::Sample;
use kiln_pim_model::graph::{Function, Graph, Op, Operand, concat};

use super::accuracy::HANDFUL;
use crate::quantise::Calibration;

/// Inputs that stay this many times within their calibrated range get only a few steps.
const TOO_WIDE: f32 = 16.0;

/// Whether the typical sample uses each input's calibrated range, in its size and, if there are
/// more than a handful, in how it differs from the next.
///
/// If not, the calibration is too wide for these samples. Outputs that barely move are then the
/// error to be found, and no wider scale may excuse them. Medians keep an outlier from hiding that.
/// The samples have the tensors of the input ports.
pub(crate) fn use_their_range(
    graph: &Graph,
    calibration: &Calibration,
    samples: &[Sample],
) -> bool {
    graph.inputs.iter().enumerate().all(|(input, port)| {
        let least = calibration.largest(port.tensor) / TOO_WIDE;
        let sizes = (samples.iter()).map(|sample| largest(sample[input].iter().copied()));
        let changes = samples.windows(2).map(|pair| {
            let pairs = pair[0][input].iter().zip(&pair[1][input]);
            largest(pairs.map(|(a, b)| a - b))
        });
        mostly_reach(sizes, least) && (samples.len() <= HANDFUL || mostly_reach(changes, least))
    })
}

/// Zeros are left out: a blank or a repeated input loses nothing to rounding.
fn mostly_reach(values: impl Iterator<Item = f32>, least: f32) -> bool {
    let (over, under): (Vec<f32>, Vec<f32>) =
        (values.filter(|&value| value > 0.0)).partition(|&value| value >= least);
    over.len() > under.len() || under.is_empty()
}

pub(crate) fn largest(values: impl Iterator<Item = f32>) -> f32 {
    values.fold(0.0, |most, value| value.abs().max(most))
}

/// The samples of the calibration at which each output is lowest and highest.
pub(crate) fn extremes(graph: &Graph, calibration: &Calibration) -> Vec<usize> {
    let mut samples = Vec::new();
    for rows in (0..graph.outputs.len()).map(|index| calibration.output(index)) {
        for sign in [-1.0, 1.0] {
            let peak = |row: &Vec<f32>| row.iter().fold(f32::MIN, |most, x| most.max(sign * x));
            let peaks = rows.iter().map(peak).enumerate();
            samples.extend(peaks.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(at, _)| at));
        }
    }
    samples
}

/// For each tensor and element, the width of the interval that a bounded function keeps it in,
/// or 0. A tensor that has no such element is left empty.
pub(crate) fn natural_ranges(graph: &Graph) -> Vec<Vec<f32>> {
    let mut ranges: Vec<Vec<f32>> = vec![Vec::new(); graph.tensors.len()];
    for node in &graph.nodes {
        let (shape, count) = (
            graph.shape(node.output),
            graph.tensor(node.output).elements(),
        );
        let of = |input: &Operand| match &*ranges[input.source.index()] {
            [] => vec![0.0; input.view.elements()],
            ranges => input.view.read(ranges).into_owned(),
        };
        let unbounded = (node.inputs.iter()).all(|it| ranges[it.source.index()].is_empty());
        let range = match &node.op {
            Op::Function(function) if let Some(span) = bounded_span(function) => vec![span; count],
            // HardSigmoid and HardTanh. A wider clip is a guard, which says nothing of the scale.
            Op::Clip { min, max } if *min >= -1.0 && *max <= 1.0 => vec![max - min; count],
            _ if unbounded => continue,
            Op::Linear { factors, .. } if factors.len() == 1 => {
                let mut scaled = of(&node.inputs[0]);
                factors[0].apply(shape, &mut scaled, |range, factor| *range *= factor.abs());
                scaled
            }
            Op::Concat { axis } => concat(
                &Vec::from_iter(node.inputs.iter().map(of)),
                shape[..*axis].iter().product(),
            ),
            _ => continue,
        };
        ranges[node.output.index()] = range;
    }
    ranges
}

/// The distance between the two values at which a function levels off, as Sigmoid and Tanh do.
fn bounded_span(function: &Function) -> Option<f32> {
    let ends = function.at(&[-1e12, -1e9, 1e9, 1e12]);
    let span = (ends[3] - ends[0]).abs();
    let is_level = [0, 2]
        .iter()
        .all(|&at| (ends[at] - ends[at + 1]).abs() < 1e-6 * span);
    (is_level && span <= 2.0).then_some(span as f32)
}

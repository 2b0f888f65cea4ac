//! Decides which tensors are worth 16 bits where 8 would be faster.
//!
//! Noise is the variance that rounding gives the outputs, as a share of their own. A tensor's
//! benefit is the noise that its second byte removes, over the share of time that this adds.

use kiln_pim_model::graph::{Graph, Node, Op, Reduction, TensorId};

use super::calibrate::Calibration;
use super::format::{Format, LEVELS_8};
use super::ranges::Ranges;
use super::sensitivity::Sensitivity;
use super::sum::UNLIMITED;

const LEAST_BENEFIT: f64 = 0.01;
/// Those whose benefit is less than clear add at most this share of time together.
const MOST_TIME: f64 = 0.1;
const CLEAR_BENEFIT: f64 = 0.1;
/// A clear benefit for no more than this share of time is taken, however little noise there is.
const NEGLIGIBLE_TIME: f64 = 0.004;
/// The time that an element takes, roughly and on any chip: to be made and passed on, more for its
/// second byte, and to be fed to crossbars, which a second byte doubles.
const ELEMENT_TIME: f64 = 3.0;
const WIDER_ELEMENT_TIME: f64 = 6.0;
const CROSSBAR_TIME: f64 = 40.0;

/// For each tensor, whether convolutions should read it in 16 bits, and whether the rest should.
pub(super) struct Widths {
    pub for_weights: Vec<bool>,
    pub otherwise: Vec<bool>,
}

struct Candidate {
    tensor: TensorId,
    is_for_weights: bool,
    noise: f64,
    time: f64,
}

impl Candidate {
    fn benefit(&self) -> f64 {
        self.noise / self.time
    }
}

impl Widths {
    /// Tensors get 16 bits, the greatest benefit first, until the others cause a tolerable error.
    pub(super) fn choose(
        graph: &Graph,
        calibration: &Calibration,
        sensitivity: &Sensitivity,
        tolerable_error: f64,
    ) -> Self {
        let none = || vec![false; graph.tensors.len()];
        let (mut may_be_narrow, mut on_crossbars, mut is_computed_on) = (none(), none(), none());
        for node in graph.nodes.iter().rev() {
            let is_window = matches!(node.op, Op::Conv(_) | Op::Pool(Reduction::Sum, _));
            for input in node.inputs.iter().map(|it| it.source.index()) {
                may_be_narrow[input] |=
                    is_window || only_moves(node) && may_be_narrow[node.output.index()];
                is_computed_on[input] |= !only_moves(node) && !matches!(node.op, Op::Conv(_));
                on_crossbars[input] |= uses_crossbars(node);
            }
        }
        let ids = (0..graph.tensors.len() as u32).map(TensorId);
        let time = |id: TensorId, each: f64| graph.tensor(id).elements() as f64 * each;
        let feeding = |id: TensorId| {
            if on_crossbars[id.index()] {
                CROSSBAR_TIME
            } else {
                0.0
            }
        };
        let total: f64 = ids
            .clone()
            .map(|id| time(id, ELEMENT_TIME + feeding(id)))
            .sum();

        let mut candidates = Vec::new();
        for tensor in ids.filter(|id| may_be_narrow[id.index()]) {
            let gains = sensitivity.of(tensor);
            let ranges = Ranges {
                tensor: graph.tensor(tensor),
                statistics: calibration.of(tensor),
                gains,
            };
            let variances = rounding_variances(&ranges, on_crossbars[tensor.index()]);
            let otherwise =
                is_computed_on[tensor.index()].then_some((false, &gains.otherwise, 0.0));
            for (is_for_weights, gains, more) in [(true, &gains.through_weights, feeding(tensor))]
                .into_iter()
                .chain(otherwise)
            {
                let noise: f64 = gains
                    .iter()
                    .zip(&variances)
                    .map(|(gain, variance)| gain * variance)
                    .sum();
                let time = time(tensor, WIDER_ELEMENT_TIME + more) / total;
                candidates.push(Candidate {
                    tensor,
                    is_for_weights,
                    noise,
                    time,
                });
            }
        }
        candidates.sort_by(|a, b| b.benefit().total_cmp(&a.benefit()));

        let mut widths = Self {
            for_weights: none(),
            otherwise: none(),
        };
        let mut noise: f64 = candidates.iter().map(|it| it.noise).sum();
        let mut time_left = MOST_TIME;
        for it in candidates {
            let is_clear = it.benefit() >= CLEAR_BENEFIT;
            let is_worth = is_clear || it.benefit() >= LEAST_BENEFIT && it.time <= time_left;
            if !(is_worth && noise > tolerable_error.powi(2)
                || is_clear && it.time <= NEGLIGIBLE_TIME)
            {
                continue;
            }
            time_left -= if is_clear { 0.0 } else { it.time };
            let chosen = if it.is_for_weights {
                &mut widths.for_weights
            } else {
                &mut widths.otherwise
            };
            chosen[it.tensor.index()] = true;
            noise -= it.noise;
        }
        widths
    }
}

/// Whether its result can keep its input's integers.
pub(super) fn only_moves(node: &Node) -> bool {
    match &node.op {
        Op::Pool(Reduction::Max, _) | Op::Concat { .. } => true,
        Op::Linear { factors, .. } => {
            matches!(&**factors, [only] if only.values().iter().all(|it| *it > 0.0))
        }
        _ => false,
    }
}

pub(super) fn uses_crossbars(node: &Node) -> bool {
    matches!(&node.op, Op::Conv(conv)
        if conv.groups != conv.bias.len() || conv.groups != node.inputs[0].view.row().0)
}

/// What 8 bits add to each channel, by rounding and by clipping. Zeros are held exactly.
fn rounding_variances(ranges: &Ranges, feeds_weights: bool) -> Vec<f64> {
    let limits = match ranges.statistics.whole.seen() {
        [0.0, _] => [0.0, f64::INFINITY],
        _ => UNLIMITED,
    };
    let grid = ranges.grid(
        Format {
            feeds_weights,
            ..Format::per_channel(LEVELS_8)
        },
        limits,
        false,
    );
    let steps = grid.scale.expanded(ranges.tensor.channel_dims());
    let channels = ranges.statistics.channels.iter().zip(steps);
    channels
        .map(|(channel, step)| {
            channel.nonzero / channel.count * step * step / 12.0 + channel.unforeseen()
        })
        .collect()
}

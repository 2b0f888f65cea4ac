//! Chooses each tensor's format, which is its width and the form of its scales, from what its
//! readers need.

use kiln_pim_machine::bundle::{FinalOperation, FinalStep, OutputSource};
use kiln_pim_model::graph::{Graph, Node, Op, Reduction, TensorId};

use super::calibrate::Calibration;
use super::network::{Element, Grid};
use super::sensitivity::Sensitivity;
use super::widths::{Widths, only_moves, uses_crossbars};
use crate::masked::has_masked;

pub(super) const LEVELS_8: i32 = i8::MAX as i32;
pub(super) const LEVELS_16: i32 = i16::MAX as i32;

/// Beyond this, a step of a 16-bit logit changes its probability by several percent.
const LARGEST_NARROW_LOGIT: f32 = 512.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Format {
    /// The largest magnitude of its integers.
    pub levels: i32,
    /// One scale and offset for all channels.
    pub is_uniform: bool,
    /// No offset.
    pub is_symmetric: bool,
    /// Its scales are folded into weights, which then need them to suit each other.
    pub feeds_weights: bool,
    /// Those weights have fewer than 8 bits.
    pub has_coarse_weights: bool,
}

impl Format {
    pub(super) const fn per_channel(levels: i32) -> Self {
        Self {
            levels,
            is_uniform: false,
            is_symmetric: false,
            feeds_weights: false,
            has_coarse_weights: false,
        }
    }

    pub(super) const fn uniform(self) -> Self {
        Self {
            is_uniform: true,
            ..self
        }
    }

    pub(super) const fn symmetric(self) -> Self {
        Self {
            is_symmetric: true,
            ..self
        }
    }

    /// For an operand of a product that sums `depth` terms.
    pub(super) fn for_products(depth: usize) -> Self {
        let levels = (i32::MAX as usize / depth).isqrt() as i32 - 1;
        Self::per_channel(levels.clamp(1, LEVELS_16))
            .uniform()
            .symmetric()
    }

    /// For values of which a sum takes `count` times their size.
    pub(super) fn for_sums(count: usize) -> Self {
        Self::per_channel((i32::MAX as usize / count).saturating_sub(1).max(1) as i32)
    }

    /// For an output of this magnitude, to which the host applies `steps`.
    fn for_host(steps: &[FinalStep], largest: f32, has_masked: bool) -> Self {
        match steps.first().map(|step| step.operation) {
            Some(FinalOperation::Softmax) if largest > LARGEST_NARROW_LOGIT => {
                Self::per_channel(i32::MAX).uniform()
            }
            _ if has_masked => Self::per_channel(i32::MAX).uniform(),
            // Values that are equal must stay so, since the first of them wins.
            Some(FinalOperation::Top { .. }) => Self::per_channel(LEVELS_16).uniform(),
            _ => Self::per_channel(LEVELS_16),
        }
    }

    pub(super) fn at_most(self, levels: i32) -> Self {
        Self {
            levels: self.levels.min(levels),
            ..self
        }
    }

    pub(super) fn element(self) -> Element {
        Element::holding(self.levels)
    }

    /// Whether integers on this grid will do. An input's may go one step further down.
    pub(super) fn admits(self, grid: &Grid) -> bool {
        let is_uniform = grid.scale.uniform().is_some() && grid.offset.uniform().is_some();
        (-self.levels - 1 <= grid.range[0] && grid.range[1] <= self.levels)
            && (is_uniform || !self.is_uniform)
            && (grid.offset.uniform() == Some(0.0) || !self.is_symmetric)
    }
}

/// The lowest integer is then a round one. The many values just above it, as after a Relu, share
/// their high bits, so the ADCs' errors in those drives stay the same and can be corrected.
fn aligned(levels: i32) -> i32 {
    const ROUND: i32 = 1024;
    if levels > ROUND {
        levels / ROUND * ROUND
    } else {
        levels
    }
}

/// What a tensor's readers ask of it.
#[derive(Clone, Default)]
struct Demands {
    formats: Vec<Format>,
    /// Readers that take any format: elementwise ones, and pools.
    is_computed_on: bool,
    is_pooled: bool,
    is_multiplied: bool,
    /// Whether those should have 16 bits, even though a convolution gets 8.
    is_delicate: bool,
}

/// By tensor.
pub(super) struct Formats {
    stored: Vec<Format>,
    wide_for_weights: Vec<bool>,
    has_coarse_weights: bool,
}

impl Formats {
    pub(super) fn choose(
        graph: &Graph,
        calibration: &Calibration,
        sensitivity: &Sensitivity,
        tolerable_error: f64,
        has_coarse_weights: bool,
    ) -> Self {
        let Widths {
            for_weights,
            otherwise,
        } = Widths::choose(graph, calibration, sensitivity, tolerable_error);
        let mut formats = Self {
            stored: vec![Format::per_channel(LEVELS_16); graph.tensors.len()],
            wide_for_weights: for_weights,
            has_coarse_weights,
        };

        let mut demands = vec![Demands::default(); graph.tensors.len()];
        for output in &graph.host.interface.outputs {
            if let OutputSource::Region(port) = output.source {
                let tensor = graph.outputs[port].tensor;
                demands[tensor.index()].formats.push(Format::for_host(
                    &output.steps,
                    calibration.largest(tensor),
                    has_masked(calibration.output(port)),
                ));
            }
        }
        let settle = |formats: &mut Self, demands: &mut [Demands], id: TensorId| {
            let own = &mut demands[id.index()];
            own.is_delicate |= own.is_computed_on && otherwise[id.index()];
            formats.stored[id.index()] = own.format();
        };
        for node in graph.nodes.iter().rev() {
            settle(&mut formats, &mut demands, node.output);
            for input in &node.inputs {
                let (earlier, later) = demands.split_at_mut(node.output.index());
                earlier[input.source.index()].add(node, &formats, &later[0]);
            }
        }
        for port in &graph.inputs {
            settle(&mut formats, &mut demands, port.tensor);
            // The host saturates an input to its whole width, and no further.
            let format = &mut formats.stored[port.tensor.index()];
            if format.levels < i32::MAX {
                format.levels = format.element().most().min(LEVELS_16);
            }
        }
        formats
    }

    /// How the tensor is held, if it is held at all.
    pub(super) fn stored(&self, tensor: TensorId) -> Format {
        self.stored[tensor.index()]
    }

    /// What a node that is not elementwise must be given.
    pub(super) fn required(&self, node: &Node) -> Option<Format> {
        let input = node.inputs.first()?;
        Some(match &node.op {
            Op::Conv(conv) => {
                let wide = self.wide_for_weights[input.source.index()];
                let sums =
                    Format::for_sums(LEVELS_8 as usize * conv.weights.len() / conv.bias.len());
                Format {
                    feeds_weights: uses_crossbars(node),
                    has_coarse_weights: self.has_coarse_weights && uses_crossbars(node),
                    ..Format::per_channel(if wide {
                        aligned(sums.levels).clamp(LEVELS_8, LEVELS_16)
                    } else {
                        LEVELS_8
                    })
                }
            }
            Op::MatMul => Format::for_products(input.view.row().0),
            Op::Pool(Reduction::Sum, [rows, columns]) => {
                Format::for_sums(rows.kernel * columns.kernel).at_most(LEVELS_16)
            }
            Op::Pool(Reduction::Max, _) => Format::per_channel(LEVELS_16),
            Op::Reduce(Reduction::Sum) => Format::for_sums(input.view.row().0).uniform(),
            Op::Reduce(Reduction::Max) => Format::per_channel(i32::MAX).uniform(),
            _ => return None,
        })
    }
}

impl Demands {
    /// `passed_on` are the demands on the node's own result.
    fn add(&mut self, node: &Node, formats: &Formats, passed_on: &Self) {
        match (&node.op, formats.required(node)) {
            _ if only_moves(node) => {
                self.formats.extend(&passed_on.formats);
                self.formats.dedup();
                self.is_computed_on |= passed_on.is_computed_on;
                self.is_pooled |= passed_on.is_pooled;
                self.is_multiplied |= passed_on.is_multiplied;
                self.is_delicate |= passed_on.is_delicate;
            }
            (Op::Pool(..), _) => (self.is_computed_on, self.is_pooled) = (true, true),
            (Op::Reduce(Reduction::Max), Some(format)) => {
                self.formats.push(format.at_most(LEVELS_16))
            }
            (_, Some(format)) => self.formats.push(format),
            (op, None) => {
                self.is_computed_on = true;
                self.is_multiplied |= matches!(op, Op::Multiply);
            }
        }
    }

    /// The finest that is asked for. The other readers get a copy.
    fn format(&self) -> Format {
        let formats = self.formats.iter().copied();
        let asked = match formats.clone().all(|it| it.is_symmetric) {
            true => formats.min_by_key(|it| it.levels),
            false => formats.max_by_key(|it| (it.levels.min(LEVELS_16), it.is_uniform)),
        };
        let free = Format {
            is_symmetric: self.is_multiplied,
            ..Format::per_channel(LEVELS_16)
        };
        match asked {
            Some(format) if format.levels <= LEVELS_8 && self.is_delicate => free,
            // Only a sum along rows takes 32 bits, and only where nothing else must carry them.
            Some(format) if self.is_computed_on || self.formats.len() > 1 => Format {
                is_symmetric: format.is_symmetric || format.is_uniform && self.is_multiplied,
                ..format.at_most(LEVELS_16)
            },
            Some(format) => format,
            None if self.is_pooled && !self.is_delicate => Format::per_channel(LEVELS_8),
            None => free,
        }
    }
}

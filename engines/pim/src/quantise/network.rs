//! The quantised network: integer operators whose results are defined to the bit.

use std::sync::OnceLock;

use kiln_pim_machine::bundle::Interface;
use kiln_pim_model::Filters;
use kiln_pim_model::graph::{self, Port, Reduction, Slide, Table, View, Window};
use serde::{Deserialize, Serialize};

use super::program::Program;
use crate::id::id;

id!(
    /// A tensor of the quantised network.
    ValueId => Value
);
id!(NodeId => Node);

pub(crate) type Operand = graph::Operand<ValueId>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
pub(crate) enum Element {
    Int8,
    Int16,
    Int32,
}

impl Element {
    /// The narrowest that holds every integer of this magnitude.
    pub(crate) fn holding(magnitude: i32) -> Self {
        let narrow = [Self::Int8, Self::Int16].into_iter();
        let mut fitting = narrow.filter(|element| magnitude <= element.most());
        fitting.next().unwrap_or(Self::Int32)
    }

    pub(crate) fn bits(self) -> u8 {
        8 << self as u8
    }

    pub(crate) fn bytes(self) -> usize {
        1 << self as usize
    }

    pub(crate) fn most(self) -> i32 {
        i32::MAX >> (32 - self.bits())
    }
}

/// What a value's integers mean: each stands for `integer * scale + offset`.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Grid {
    /// Positive.
    pub scale: Table<f64>,
    pub offset: Table<f64>,
    /// The least and the greatest integer that can occur, whatever the input.
    pub range: [i32; 2],
}

impl Grid {
    pub(crate) fn bound(&self) -> f64 {
        f64::from(self.range[0])
            .abs()
            .max(f64::from(self.range[1]).abs())
    }

    /// The grid of `view` of a value of this shape.
    pub(crate) fn through(&self, view: &View, shape: &[usize]) -> Self {
        Self {
            scale: self.scale.through(view, shape),
            offset: self.offset.through(view, shape),
            range: self.range,
        }
    }

    /// How many steps from the offset each real is, not yet rounded.
    pub(crate) fn steps(&self, shape: &[usize], reals: &[f32]) -> Vec<f32> {
        let mut steps = reals.to_vec();
        self.offset
            .apply(shape, &mut steps, |x, offset| *x -= offset as f32);
        self.scale
            .apply(shape, &mut steps, |x, scale| *x /= scale as f32);
        steps
    }

    pub(crate) fn reals(&self, shape: &[usize], steps: impl Iterator<Item = f32>) -> Vec<f32> {
        let mut reals = Vec::from_iter(steps);
        self.scale
            .apply(shape, &mut reals, |x, scale| *x *= scale as f32);
        self.offset
            .apply(shape, &mut reals, |x, offset| *x += offset as f32);
        reals
    }

    pub(crate) fn saturate(&self, steps: f32) -> f32 {
        steps.clamp(self.range[0] as f32, self.range[1] as f32)
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Value {
    pub name: String,
    pub shape: Vec<usize>,
    pub element: Element,
    pub grid: Grid,
    /// The float tensor that this value approximates.
    pub original: Option<graph::TensorId>,
    /// Set instead if it is that tensor again, in a form that one of its readers needs.
    pub copy_of: Option<graph::TensorId>,
    /// None for an input of the network.
    pub producer: Option<NodeId>,
}

impl Value {
    pub(crate) fn elements(&self) -> usize {
        self.shape.iter().product()
    }
}

/// How exactly crossbars are to compute a convolution.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub(crate) struct Precision {
    pub weight_bits: u8,
    /// How often the rows that an mvmul uses are halved, which eases its ADCs' work.
    pub row_halvings: u8,
}

/// A convolution without bias. Taps that fall on padding add nothing.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Conv {
    pub windows: [Window; 2],
    pub groups: usize,
    /// Indexed `[output channel][kernel row][kernel column][input channel within the group]`.
    pub weights: Vec<i8>,
    pub precision: Precision,
    /// The weights as the reference takes them, from its first run on.
    #[serde(skip)]
    pub(super) packed: OnceLock<Filters<i16>>,
}

/// Shapes are as for the float graph's operators. Sums and products are exact, in 32 bits, and the
/// quantiser has made sure that no input can overflow them.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) enum Op {
    Conv(Conv),
    /// Its inputs have one width.
    MatMul,
    Pool(Reduction, [Window; 2]),
    Reduce(Reduction),
    /// The only operator that rounds.
    Elementwise(Program),
    /// Of inputs of one width. Where their tiles line up, it moves nothing.
    Concat {
        axis: usize,
    },
}

impl Op {
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Conv(_) => "conv",
            Self::MatMul => "matmul",
            Self::Pool(Reduction::Sum, _) => "sum-pool",
            Self::Pool(Reduction::Max, _) => "max-pool",
            Self::Reduce(Reduction::Sum) => "sum",
            Self::Reduce(Reduction::Max) => "max",
            Self::Elementwise(program) if program.steps.is_empty() => "copy",
            Self::Elementwise(_) => "elementwise",
            Self::Concat { .. } => "concat",
        }
    }

    /// Whether its result is built up by additions, on any number of cores. Exactly one
    /// elementwise node reads such a value, and reads it in place.
    pub(crate) fn accumulates(&self) -> bool {
        matches!(self, Self::Conv(_) | Self::Pool(Reduction::Sum, _))
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Node {
    pub name: String,
    pub op: Op,
    pub inputs: Vec<Operand>,
    pub output: ValueId,
}

/// Nodes are in dependency order. Each output is a copy that nothing else reads.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Network {
    pub values: Vec<Value>,
    pub nodes: Vec<Node>,
    pub inputs: Vec<(Port, ValueId)>,
    pub outputs: Vec<(Port, ValueId)>,
    /// The float graph has it too, so it need not be saved.
    #[serde(skip)]
    pub interface: Interface,
}

impl Network {
    pub(crate) fn shape(&self, value: ValueId) -> &[usize] {
        &self.values[value].shape
    }

    pub(crate) fn element(&self, operand: &Operand) -> Element {
        self.values[operand.source].element
    }

    /// Whether the operand is its value, unchanged.
    pub(crate) fn is_identity(&self, operand: &Operand) -> bool {
        operand.view.is_identity(self.shape(operand.source))
    }

    pub(crate) fn node_ids(&self) -> impl Iterator<Item = NodeId> + use<> {
        (0..self.nodes.len()).map(NodeId::new)
    }

    pub(crate) fn conv(&self, node: NodeId) -> Option<&Conv> {
        match &self.nodes[node].op {
            Op::Conv(conv) => Some(conv),
            _ => None,
        }
    }

    /// The bits of the widest weights, if there are any.
    pub(crate) fn weight_bits(&self) -> Option<u8> {
        self.node_ids()
            .filter_map(|it| Some(self.conv(it)?.precision.weight_bits))
            .max()
    }

    /// The multiply-accumulates of a node, those with padding included.
    pub(crate) fn macs(&self, node: &Node) -> u64 {
        let output = &self.values[node.output];
        let each = match &node.op {
            Op::Conv(conv) => conv.weights.len() / output.shape[3],
            Op::MatMul => node.inputs[0].view.row().0,
            _ => 0,
        };
        (each * output.elements()) as u64
    }

    /// Whether it is a convolution, and not a depthwise one, which the vector unit can run.
    pub(crate) fn needs_crossbars(&self, node: &Node) -> bool {
        let is_depthwise =
            |groups| groups == node.inputs[0].view.row().0 && groups == self.shape(node.output)[3];
        matches!(&node.op, Op::Conv(conv) if !is_depthwise(conv.groups))
    }

    /// Of a convolution or a pool with these windows.
    pub(crate) fn slide(&self, node: &Node, windows: [Window; 2]) -> Slide {
        Slide::new(windows, &node.inputs[0].view.dims, self.shape(node.output))
    }
}

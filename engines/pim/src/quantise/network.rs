//! The quantised network: integer operators whose results are defined to the bit.

use kiln_pim_model::graph::{self, Port, Shape, Source, Window};

use crate::id::id;

id!(
    /// A tensor of the quantised network.
    ValueId => Value
);
id!(NodeId => Node);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    Int8,
    Int32,
}

impl Element {
    pub fn bytes(self) -> usize {
        match self {
            Self::Int8 => 1,
            Self::Int32 => 4,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Value {
    pub name: String,
    pub shape: Shape,
    pub element: Element,
    /// For each channel, the real value of one step. Empty for 32-bit values, whose meaning is
    /// in the multipliers of the node that reads them.
    pub scales: Vec<f32>,
    /// The float tensor that this value approximates.
    pub original: Option<graph::TensorId>,
    /// None for an input of the network.
    pub producer: Option<NodeId>,
}

/// A convolution without bias, from 8 bits to exact 32-bit sums.
#[derive(Clone, Debug)]
pub struct Conv {
    pub rows: Window,
    pub columns: Window,
    pub groups: usize,
    /// Indexed `[output channel][kernel row][kernel column][input channel within the group]`.
    pub weights: Vec<i8>,
}

/// `clamp((bias + sum(multipliers[k] * input k)) >> shifts)`, the only operator that rounds.
///
/// Element `i` takes entry `i % len` of each vector, and all have one length: the channel count
/// or the element count. The bias includes the half that rounds to nearest. The constants are
/// such that no input can overflow 32 bits.
#[derive(Clone, Debug)]
pub struct Rescale {
    pub multipliers: Vec<Vec<i32>>,
    pub bias: Vec<i32>,
    pub shifts: Vec<i32>,
    /// The bounds of an 8-bit result. A 32-bit result has none.
    pub clamp: Option<(i8, i8)>,
}

/// A function from Q16.16 to Q16.16.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Curve {
    Sigmoid,
    Tanh,
}

#[derive(Clone, Debug)]
pub enum Op {
    Conv(Conv),
    /// The 32-bit sum under each window.
    SumPool {
        rows: Window,
        columns: Window,
    },
    MaxPool {
        rows: Window,
        columns: Window,
    },
    /// The 32-bit product of two 8-bit inputs.
    Product,
    Rescale(Rescale),
    Curve(Curve),
    /// Moves nothing: a reader finds each channel in the input that holds it.
    Concat,
    Rearrange(Vec<Source>),
    /// Collects a value as an output of the network.
    Export,
}

impl Op {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Conv(_) => "conv",
            Self::SumPool { .. } => "sum-pool",
            Self::MaxPool { .. } => "max-pool",
            Self::Product => "product",
            Self::Rescale(_) => "rescale",
            Self::Curve(Curve::Sigmoid) => "sigmoid",
            Self::Curve(Curve::Tanh) => "tanh",
            Self::Concat => "concat",
            Self::Rearrange(_) => "rearrange",
            Self::Export => "export",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Node {
    pub name: String,
    pub op: Op,
    pub inputs: Vec<ValueId>,
    pub output: ValueId,
}

/// Nodes are in dependency order. A 32-bit value has exactly one reader.
#[derive(Clone, Debug, Default)]
pub struct Network {
    pub values: Vec<Value>,
    pub nodes: Vec<Node>,
    pub inputs: Vec<(Port, ValueId)>,
    pub outputs: Vec<(Port, ValueId)>,
}

impl Network {
    pub fn shape(&self, value: ValueId) -> Shape {
        self.values[value].shape
    }

    pub(crate) fn node_ids(&self) -> impl Iterator<Item = NodeId> + use<> {
        (0..self.nodes.len()).map(NodeId::new)
    }

    pub fn conv(&self, node: NodeId) -> Option<&Conv> {
        match &self.nodes[node].op {
            Op::Conv(conv) => Some(conv),
            _ => None,
        }
    }
}

//! The float graph: a few operators over tensors of any rank, into which ONNX's many are rewritten.
//!
//! A tensor is a row-major array, and its last axis holds its channels. An operator reads each
//! input through a [`View`], so moving data is no operator of its own.

use kiln_pim_machine::samples::Sample;
use serde::{Deserialize, Serialize};

use crate::ImportError;
pub use crate::function::{Function, Primitive};
pub use crate::host::Host;
pub use crate::table::{Table, concat};
pub use crate::view::View;
pub use crate::window::{Image, Slide, Window};

/// Index into [`Graph::tensors`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
pub struct TensorId(pub u32);

impl TensorId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Debug)]
pub struct Tensor {
    /// The ONNX value's name, or one derived from it.
    pub name: String,
    /// It has at least one axis, and at least one element.
    pub shape: Vec<usize>,
    /// How many of the last axes count its channels. Joined attention heads have two.
    pub channel_axes: usize,
    /// Set when the file has a value called `name`: the permutation that reads its elements.
    pub in_onnx: Option<View>,
    /// Values that it is known to reach, even if no sample shows them.
    pub reaches: Option<[f32; 2]>,
}

impl Tensor {
    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn channel_dims(&self) -> &[usize] {
        &self.shape[self.shape.len() - self.channel_axes..]
    }

    pub fn channels(&self) -> usize {
        self.channel_dims().iter().product()
    }
}

/// An input of an operator.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub struct Operand<Id = TensorId> {
    pub source: Id,
    pub view: View,
}

/// A convolution with zero padding. A dense layer is one with a kernel of 1 x 1.
#[derive(Clone, Debug)]
pub struct Conv {
    pub windows: [Window; 2],
    pub groups: usize,
    /// Indexed `[output channel][kernel row][kernel column][input channel within the group]`.
    pub weights: Vec<f32>,
    /// One for each output channel.
    pub bias: Vec<f32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum Reduction {
    Sum,
    Max,
}

#[derive(Clone, Debug)]
pub enum Op {
    /// A product with constant weights, from one [`Image`] to another.
    Conv(Conv),
    /// From `[.., m, k]` and `[.., n, k]` to `[.., m, n]`: each row of one times each of the other.
    MatMul,
    /// Reduces what lies under each window of an [`Image`]. For a maximum, that is never nothing.
    Pool(Reduction, [Window; 2]),
    /// Reduces the last axis to a size of 1.
    Reduce(Reduction),
    /// `offset + sum(factors[k] * input k)`. With one input it can be a copy, and with none it is
    /// a constant. This and the next three read views of the output's shape.
    Linear {
        factors: Vec<Table<f32>>,
        offset: Table<f32>,
    },
    Multiply,
    /// Either bound may be infinite: Relu is `0..inf`.
    Clip {
        min: f32,
        max: f32,
    },
    Function(Function),
    Concat {
        axis: usize,
    },
}

#[derive(Clone, Debug)]
pub struct Node {
    /// The ONNX node's name, for messages.
    pub name: String,
    pub op: Op,
    pub inputs: Vec<Operand>,
    pub output: TensorId,
}

/// An array that the host gives to the chip, or gets from it.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Port {
    pub name: String,
    pub tensor: TensorId,
    /// The permutation that reads the tensor in the host's order.
    pub view: View,
    /// The shape of the host's array.
    pub dims: Vec<usize>,
    /// Of an output: whether the model gives it an integer type.
    pub is_integer: bool,
}

/// Nodes are in dependency order, and each leads to an output.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    pub tensors: Vec<Tensor>,
    pub nodes: Vec<Node>,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    /// What lies between the ports and the model's own inputs and outputs.
    pub host: Host,
}

impl Op {
    pub fn copy() -> Self {
        Self::Linear {
            factors: vec![Table::scalar(1.0)],
            offset: Table::scalar(0.0),
        }
    }

    pub fn is_copy(&self) -> bool {
        matches!(self, Self::Linear { factors, offset }
            if *factors == [Table::scalar(1.0)] && *offset == Table::scalar(0.0))
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Conv(_) => "conv",
            Self::MatMul => "matmul",
            Self::Pool(Reduction::Sum, _) => "sum-pool",
            Self::Pool(Reduction::Max, _) => "max-pool",
            Self::Reduce(Reduction::Sum) => "sum",
            Self::Reduce(Reduction::Max) => "max",
            Self::Linear { .. } if self.is_copy() => "copy",
            Self::Linear { .. } => "linear",
            Self::Multiply => "multiply",
            Self::Clip { .. } => "clip",
            Self::Function(_) => "function",
            Self::Concat { .. } => "concat",
        }
    }
}

impl Graph {
    pub fn tensor(&self, id: TensorId) -> &Tensor {
        &self.tensors[id.index()]
    }

    pub fn shape(&self, id: TensorId) -> &[usize] {
        &self.tensor(id).shape
    }

    /// Whether the operand is its tensor, unchanged.
    pub fn is_identity(&self, operand: &Operand) -> bool {
        operand.view.is_identity(self.shape(operand.source))
    }

    /// For each tensor, how often a node or an output reads it.
    pub fn reader_counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.tensors.len()];
        let operands = self.nodes.iter().flat_map(|node| &node.inputs);
        let read = operands.map(|operand| operand.source);
        for tensor in read.chain(self.outputs.iter().map(|port| port.tensor)) {
            counts[tensor.index()] += 1;
        }
        counts
    }

    /// Each input port's tensor, given a sample of the model's own inputs.
    pub fn feed(&self, sample: &Sample) -> Result<Vec<Vec<f32>>, ImportError> {
        let names = self.inputs.iter().map(|port| &*port.name);
        let arrays = self.host.feed(names, sample)?.into_iter().zip(&self.inputs);
        Ok(arrays
            .map(|(array, port)| port.view.unread(&array))
            .collect())
    }

    /// The host's array for each output port, given every tensor.
    pub fn results(&self, tensors: &[Vec<f32>]) -> Vec<Vec<f32>> {
        let array = |port: &Port| port.view.read(&tensors[port.tensor.index()]).into_owned();
        self.outputs.iter().map(array).collect()
    }

    /// About how long an evaluation takes, in multiplications. It is not 0.
    pub fn work(&self) -> usize {
        const FOR_EACH_ELEMENT: usize = 32;
        let products: usize = self
            .nodes
            .iter()
            .map(|node| self.multiplications(node))
            .sum();
        1 + products + FOR_EACH_ELEMENT * self.tensors.iter().map(Tensor::elements).sum::<usize>()
    }

    /// The multiplications that a node's products take.
    pub fn multiplications(&self, node: &Node) -> usize {
        let output = self.tensor(node.output);
        output.elements()
            * match &node.op {
                Op::Conv(conv) => conv.weights.len() / conv.bias.len(),
                Op::MatMul => node.inputs[0].view.row().0,
                _ => 0,
            }
    }
}

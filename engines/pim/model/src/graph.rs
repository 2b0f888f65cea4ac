//! The float graph: a few operators over feature maps, into which ONNX's many are rewritten.

/// Index into [`Graph::tensors`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TensorId(pub u32);

impl TensorId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A feature map's extent. Elements lie row by row, with the channel innermost.
///
/// Work is split by rows, so a sequence is `length x 1 x channels`; a vector is `1 x 1 x length`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub height: usize,
    pub width: usize,
    pub channels: usize,
}

impl Shape {
    pub fn elements(self) -> usize {
        self.height * self.width * self.channels
    }
}

/// How a tensor's elements are ordered in the ONNX array that it stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Order {
    /// Channel, row, column.
    ChannelsFirst,
    /// Row, column, channel: the tensor's own order.
    ChannelsLast,
}

#[derive(Clone, Debug)]
pub struct Tensor {
    /// The ONNX value's name, or one derived from it.
    pub name: String,
    pub shape: Shape,
    /// Set when the file has a value called `name` with exactly these elements, in this order.
    pub onnx_order: Option<Order>,
}

/// A sliding window along one axis. Output `o` reads inputs
/// `o * stride + tap * dilation - pad_before`, and the output's shape says how many there are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
    pub pad_before: usize,
}

impl Window {
    /// The taps of output `output` that fall inside an input of `extent`, each with its position.
    pub fn taps(
        self,
        output: usize,
        extent: usize,
    ) -> impl ExactSizeIterator<Item = (usize, usize)> {
        let start = output * self.stride;
        let first_at = |padded: usize| padded.saturating_sub(start).div_ceil(self.dilation);
        let inside = first_at(self.pad_before)..first_at(self.pad_before + extent).min(self.kernel);
        inside.map(move |tap| (tap, start + tap * self.dilation - self.pad_before))
    }
}

/// A convolution with zero padding. A dense layer is one whose kernel and stride cover its input.
#[derive(Clone, Debug)]
pub struct Conv {
    pub rows: Window,
    pub columns: Window,
    pub groups: usize,
    /// Indexed `[output channel][kernel row][kernel column][input channel within the group]`.
    pub weights: Vec<f32>,
    /// One for each output channel.
    pub bias: Vec<f32>,
}

/// One input of an [`Op::Linear`], scaled.
///
/// Element `i` of the tensor takes `factors[i % factors.len()]`: the length is 1, the channel
/// count or the element count.
pub type Factors = Vec<f32>;

/// Where an element of an [`Op::Rearrange`] comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Zero,
    /// Element `offset` of the node's input number `input`.
    Element {
        input: u32,
        offset: u32,
    },
}

#[derive(Clone, Debug)]
pub enum Op {
    Conv(Conv),
    /// The largest input under each window. Every window holds at least one input.
    MaxPool {
        rows: Window,
        columns: Window,
    },
    /// The sum of the inputs under each window, over that output pixel's divisor.
    /// There is one divisor for all pixels, or one for each.
    AveragePool {
        rows: Window,
        columns: Window,
        divisors: Vec<u32>,
    },
    /// `offset + sum(factors[k] * input k)` over inputs of the output's shape. This is Add, Sub,
    /// Sum, arithmetic with a constant, and a batch norm that cannot fold.
    Linear {
        factors: Vec<Factors>,
        offset: Factors,
    },
    /// The product of two inputs of the output's shape.
    Multiply,
    /// Either bound may be infinite: Relu is `0..inf`.
    Clip {
        min: f32,
        max: f32,
    },
    LeakyRelu {
        slope: f32,
    },
    Sigmoid,
    Tanh,
    /// Joins inputs of equal height and width along the channels.
    Concat,
    /// Any other movement of data, with one source for each output element.
    Rearrange(Vec<Source>),
}

#[derive(Clone, Debug)]
pub struct Node {
    /// The ONNX node's name, for messages.
    pub name: String,
    pub op: Op,
    pub inputs: Vec<TensorId>,
    pub output: TensorId,
}

/// An input or output of the model.
#[derive(Clone, Debug)]
pub struct Port {
    pub name: String,
    pub tensor: TensorId,
    /// The ONNX shape, with a batch of 1.
    pub dims: Vec<usize>,
    pub order: Order,
    /// On an output: a final Softmax, which the host applies, over these axes of `dims`.
    pub softmax_axes: Option<std::ops::Range<usize>>,
}

/// Nodes are in dependency order, and each leads to an output. No tensor is empty.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    pub tensors: Vec<Tensor>,
    pub nodes: Vec<Node>,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
}

impl Graph {
    pub fn shape(&self, tensor: TensorId) -> Shape {
        self.tensors[tensor.index()].shape
    }

    /// For each tensor, how often a node or an output reads it.
    pub fn reader_counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.tensors.len()];
        let read = self.nodes.iter().flat_map(|node| &node.inputs);
        for tensor in read.chain(self.outputs.iter().map(|port| &port.tensor)) {
            counts[tensor.index()] += 1;
        }
        counts
    }
}

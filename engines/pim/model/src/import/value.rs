//! What an ONNX value is during import: a constant, or a view of the graph's tensors.

use std::rc::Rc;

use super::array::Array;
use crate::error::{Result, refuse};
use crate::graph::{Order, Shape, TensorId};
use crate::limits::Budget;

#[derive(Clone)]
pub(crate) enum Value {
    Floats(Array<f32>),
    /// Integers of any width, and booleans.
    Ints(Array<i64>),
    /// A value that depends on the model's inputs.
    Live(View),
    /// The result of a Softmax, which can only leave the model.
    Softmax(Softmax),
}

#[derive(Clone)]
pub(crate) struct View {
    pub dims: Vec<usize>,
    pub backing: Backing,
    /// The ONNX value that has exactly these elements.
    pub name: Option<Rc<str>>,
    /// Set on the result of a constant Pad, which a sliding window can absorb.
    pub padding: Option<Rc<Padding>>,
}

#[derive(Clone)]
pub(crate) enum Backing {
    /// All of one tensor, read in this order.
    Whole(TensorId, Order),
    /// The origin of each element, in ONNX order.
    Scattered(Rc<Vec<Element>>),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Element {
    Constant(f32),
    Stored(TensorId, u32),
}

pub(crate) struct Padding {
    pub inner: View,
    /// Before and after, for each axis.
    pub pads: Vec<[usize; 2]>,
    pub value: f32,
}

#[derive(Clone)]
pub(crate) struct Softmax {
    pub logits: View,
    pub node: String,
    /// The logits are an `outer x extent x rest` array, normalised along the middle.
    pub outer: usize,
    pub extent: usize,
}

/// A way to store an ONNX array as a feature map.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Layout {
    pub shape: Shape,
    pub order: Order,
}

impl Layout {
    /// Takes the first axis after the batch, or the last one, as the channels.
    pub(crate) fn of(dims: &[usize], order: Order) -> Self {
        let dims = dims.strip_prefix(&[1]).unwrap_or(dims);
        let split = match order {
            Order::ChannelsFirst => dims.split_first(),
            Order::ChannelsLast => dims.split_last(),
        };
        let (&channels, space) = split.unwrap_or((&1, &[]));
        let (height, width) = match space {
            [_, .., width] => (space[..space.len() - 1].iter().product(), *width),
            line => (line.iter().product(), 1),
        };
        let shape = Shape {
            height,
            width,
            channels,
        };
        Self { shape, order }
    }

    /// Whether both store an array alike. Order is moot for one pixel or one channel.
    pub(crate) fn same_as(self, other: Self) -> bool {
        let moot = self.shape.channels == 1 || self.shape.channels == self.shape.elements();
        self.shape == other.shape && (self.order == other.order || moot)
    }

    /// Where element `index` of the ONNX array is stored.
    pub(crate) fn offset(self, index: usize) -> u32 {
        let pixels = self.shape.height * self.shape.width;
        match self.order {
            Order::ChannelsFirst => (index % pixels * self.shape.channels + index / pixels) as u32,
            Order::ChannelsLast => index as u32,
        }
    }
}

impl View {
    pub(crate) fn new(dims: Vec<usize>, backing: Backing) -> Self {
        Self {
            dims,
            backing,
            name: None,
            padding: None,
        }
    }

    pub(crate) fn whole(dims: Vec<usize>, tensor: TensorId, order: Order) -> Self {
        Self::new(dims, Backing::Whole(tensor, order))
    }

    /// `dims` must have the same element count.
    pub(crate) fn reshaped(&self, dims: Vec<usize>) -> Self {
        Self {
            name: self.name.clone(),
            ..Self::new(dims, self.backing.clone())
        }
    }
}

impl Value {
    pub(crate) fn dims(&self) -> &[usize] {
        match self {
            Self::Floats(array) => &array.dims,
            Self::Ints(array) => &array.dims,
            Self::Live(view) | Self::Softmax(Softmax { logits: view, .. }) => &view.dims,
        }
    }

    pub(crate) fn is_constant(&self) -> bool {
        matches!(self, Self::Floats(_) | Self::Ints(_))
    }

    /// `dims` must have the same element count.
    pub(crate) fn reshaped(&self, dims: Vec<usize>) -> Self {
        match self {
            Self::Floats(array) => Self::Floats(array.reshaped(dims)),
            Self::Ints(array) => Self::Ints(array.reshaped(dims)),
            Self::Live(view) => Self::Live(view.reshaped(dims)),
            Self::Softmax(softmax) => Self::Softmax(Softmax {
                logits: softmax.logits.reshaped(dims),
                ..softmax.clone()
            }),
        }
    }

    /// A constant's elements as floats.
    pub(crate) fn floats(&self, budget: &mut Budget) -> Result<Array<f32>> {
        match self {
            Self::Floats(array) => Ok(array.clone()),
            Self::Ints(array) => array.map(budget, |x| x as f32),
            _ => refuse!(
                Unsupported,
                "this operator is supported only on constants, not on values that depend on \
                 the model's input"
            ),
        }
    }

    /// A value that the chip computes.
    pub(crate) fn view(&self) -> Result<&View> {
        match self {
            Self::Live(view) => Ok(view),
            Self::Softmax(softmax) => Err(softmax.not_final()),
            _ => refuse!(
                Unsupported,
                "its data is a constant; fold this node when exporting the model"
            ),
        }
    }
}

impl Softmax {
    pub(crate) fn not_final(&self) -> crate::ImportError {
        let message =
            "the host applies Softmax, so it must be the last step before an output".to_owned();
        crate::ImportError {
            node: Some(format!("`{}` (Softmax)", self.node)),
            ..crate::ImportError::new(crate::ErrorKind::Unsupported, message)
        }
    }
}

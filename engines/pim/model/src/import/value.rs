//! What an ONNX value is during import: a constant, the host's, or a view of one of the tensors.

use std::sync::Arc;

use kiln_pim_machine::bundle::FinalStep;

use super::array::Array;
use super::masks::Mask;
use crate::error::{Result, refuse};
use crate::graph::{Operand, TensorId, View};
use crate::limits::Budget;
use crate::onnx;

#[derive(Clone)]
pub(crate) enum Value {
    Floats(Array<f32>),
    /// Integers of any width, and booleans.
    Ints(Array<i64>),
    /// What the host computes before the chip starts, under a shape that may since have changed.
    Host(Vec<usize>, Arc<HostValue>),
    /// What the chip computes.
    Live(Live),
    /// What only the host can compute after the chip, so that it can only leave the model.
    Final(Vec<usize>, Arc<Final>),
}

#[derive(Clone)]
pub(crate) struct Live {
    /// It has the value's elements in order, but perhaps not under the value's `dims`: a reshape
    /// waits until an operator needs it, since it may take a copy.
    pub operand: Operand,
    pub dims: Vec<usize>,
    /// Whether the file gives it an integer or boolean type. The chip holds reals all the same.
    pub is_integer: bool,
    /// Set on the result of a constant Pad, which a sliding window can absorb.
    pub padding: Option<Arc<Padding>>,
    /// Set on logits to which a mask has been applied.
    pub mask: Option<Arc<Mask>>,
    /// Set on the result of a Softmax, which the host applies instead if it is an output.
    pub on_host: Option<Arc<Final>>,
    /// Set on the quantised result of a Softmax: what `on_host` is once that is undone.
    pub before_quantising: Option<Arc<Final>>,
}

pub(crate) struct HostValue {
    pub name: String,
    /// The constants that it is when all integer inputs are 0, and when they are 1. They give its
    /// shape, and both of the values that a mask takes.
    pub probes: [Value; 2],
    /// Whether it holds rows of a table of floats. The host only moves those.
    pub is_looked_up: bool,
}

pub(crate) struct Padding {
    pub inner: Live,
    /// Before and after, for each axis.
    pub pads: Vec<[usize; 2]>,
    pub value: f32,
}

pub(crate) struct Final {
    pub source: Live,
    pub steps: Vec<FinalStep>,
    /// The node of the last step, as `` `name` (Operator) ``.
    pub node: String,
}

impl Live {
    pub(crate) fn new(source: TensorId, view: View) -> Self {
        Self {
            dims: view.dims.clone(),
            operand: Operand { source, view },
            is_integer: false,
            padding: None,
            mask: None,
            on_host: None,
            before_quantising: None,
        }
    }

    /// `dims` must have the same element count.
    pub(crate) fn reshaped(&self, dims: Vec<usize>) -> Self {
        Self {
            padding: self.padding.clone().filter(|_| dims == self.dims),
            mask: self.mask.clone().filter(|_| dims == self.dims),
            dims,
            ..self.clone()
        }
    }
}

impl Final {
    /// `step`, after any that the host would apply to get `input`.
    pub(crate) fn after(input: Live, step: FinalStep, node: &onnx::Node) -> Self {
        let (source, mut steps) = match &input.on_host {
            Some(earlier) => (earlier.source.clone(), earlier.steps.clone()),
            None => (input, Vec::new()),
        };
        steps.push(step);
        let node = format!("`{}` ({})", node.label(), node.operator());
        Self {
            source,
            steps,
            node,
        }
    }
}

impl From<Live> for Value {
    fn from(live: Live) -> Self {
        Self::Live(live)
    }
}

impl From<f32> for Value {
    fn from(number: f32) -> Self {
        Self::Floats(Array::scalar(number))
    }
}

impl Value {
    pub(crate) fn dims(&self) -> &[usize] {
        match self {
            Self::Floats(array) => &array.dims,
            Self::Ints(array) => &array.dims,
            Self::Live(Live { dims, .. }) | Self::Host(dims, _) | Self::Final(dims, _) => dims,
        }
    }

    pub(crate) fn is_constant(&self) -> bool {
        matches!(self, Self::Floats(_) | Self::Ints(_))
    }

    pub(crate) fn is_integer(&self) -> bool {
        match self {
            Self::Floats(_) => false,
            Self::Ints(_) | Self::Final(..) => true,
            Self::Host(_, host) => host.probes[0].is_integer(),
            Self::Live(live) => live.is_integer,
        }
    }

    /// Says whether a value on the chip is an integer.
    pub(crate) fn typed(self, is_integer: bool) -> Self {
        match self {
            Self::Live(live) => Self::Live(Live { is_integer, ..live }),
            other => other,
        }
    }

    /// Its number, if it is a constant with only one.
    pub(crate) fn uniform(&self) -> Option<f32> {
        fn only<T: Copy + PartialEq>(values: &[T]) -> Option<T> {
            (values.first().copied()).filter(|first| values.iter().all(|it| it == first))
        }
        match self {
            Self::Floats(array) => only(&array.data),
            Self::Ints(array) => only(&array.data).map(|number| number as f32),
            _ => None,
        }
    }

    /// `dims` must have the same element count.
    pub(crate) fn reshaped(&self, dims: Vec<usize>) -> Self {
        match self {
            Self::Floats(array) => Self::Floats(array.reshaped(dims)),
            Self::Ints(array) => Self::Ints(array.reshaped(dims)),
            Self::Live(live) => Self::Live(live.reshaped(dims)),
            Self::Host(_, host) => Self::Host(dims, host.clone()),
            Self::Final(_, last) => Self::Final(dims, last.clone()),
        }
    }

    /// A constant's elements as floats.
    pub(crate) fn floats(&self, budget: &mut Budget) -> Result<Array<f32>> {
        match self {
            Self::Floats(array) => Ok(array.clone()),
            Self::Ints(array) => array.map(budget, |x| x as f32),
            _ => refuse!(
                Unsupported,
                "this operator is supported only on constants and integer inputs, not on values \
                 that the chip computes"
            ),
        }
    }
}

//! One ONNX node with its inputs resolved, and typed access to its attributes.

use std::collections::HashMap;
use std::path::Path;

use super::array::Array;
use super::value::Value;
use crate::error::{Result, refuse};
use crate::onnx::{self, element};

pub(crate) struct Call<'a> {
    pub node: &'a onnx::Node,
    pub opset: i64,
    /// Where external data is.
    pub folder: Option<&'a Path>,
    /// See [`element_types`].
    pub elements: &'a HashMap<&'a str, i32>,
    /// `None` stands for an optional input that was left out.
    pub inputs: Vec<Option<Value>>,
    pub feeds_softmax: bool,
}

impl Call<'_> {
    /// The same node and attributes, for an operator that is another one in disguise.
    pub(crate) fn with_inputs(&self, inputs: impl IntoIterator<Item = Option<Value>>) -> Self {
        Self {
            inputs: inputs.into_iter().collect(),
            ..*self
        }
    }

    /// The code of an input's element type, if the file shows it.
    pub(crate) fn element(&self, index: usize) -> Option<i32> {
        self.elements.get(&**self.node.input.get(index)?).copied()
    }

    pub(crate) fn optional(&self, index: usize) -> Option<&Value> {
        self.inputs.get(index)?.as_ref()
    }

    pub(crate) fn input(&self, index: usize) -> Result<&Value> {
        match self.optional(index) {
            Some(value) => Ok(value),
            None => refuse!(Invalid, "input {index} is missing"),
        }
    }

    /// Every input of an operator that takes one or more.
    pub(crate) fn all_inputs(&self) -> Result<Vec<&Value>> {
        let indices = 0..self.inputs.len().max(1);
        indices.map(|index| self.input(index)).collect()
    }

    /// An optional input that must be a constant of floats.
    pub(crate) fn floats_input(&self, index: usize) -> Result<Option<&Array<f32>>> {
        match self.optional(index) {
            None => Ok(None),
            Some(Value::Floats(array)) => Ok(Some(array)),
            Some(_) => self.not_constant(index, "floats"),
        }
    }

    /// A required input that must be a constant of floats.
    pub(crate) fn weights(&self, index: usize) -> Result<&Array<f32>> {
        match self.input(index)? {
            Value::Floats(array) => Ok(array),
            _ => self.not_constant(index, "floats"),
        }
    }

    /// An optional input that must be one constant number.
    pub(crate) fn scalar_input(&self, index: usize) -> Result<Option<f32>> {
        match self.optional(index) {
            None => Ok(None),
            Some(Value::Floats(array)) if array.data.len() == 1 => Ok(Some(array.data[0])),
            Some(Value::Ints(array)) if array.data.len() == 1 => Ok(Some(array.data[0] as f32)),
            Some(_) => self.not_constant(index, "one number"),
        }
    }

    /// A list that older opsets give as the attribute `name`, and newer ones as an input.
    pub(crate) fn list(&self, name: &str, index: usize) -> Result<Option<&[i64]>> {
        match self.optional(index) {
            None => Ok(self.ints(name)),
            Some(Value::Ints(array)) => Ok(Some(&array.data)),
            Some(_) => self.not_constant(index, "integers"),
        }
    }

    pub(crate) fn required_list(&self, name: &str, index: usize) -> Result<&[i64]> {
        match self.list(name, index)? {
            Some(list) => Ok(list),
            None => refuse!(Invalid, "`{name}` is missing"),
        }
    }

    fn not_constant<T>(&self, index: usize, of: &str) -> Result<T> {
        let name = self.node.input.get(index).map_or("?", |name| name);
        if self.input(index)?.is_constant() {
            refuse!(Invalid, "input `{name}` must hold {of}");
        }
        refuse!(
            Unsupported,
            "input `{name}` depends on the model's input, but the chip needs it to be a constant; \
             export the model with its weights and with fixed shapes, and pick computed values by \
             an index outside the model"
        )
    }

    pub(crate) fn attribute(&self, name: &str) -> Option<&onnx::Attribute> {
        self.node.attribute.iter().find(|it| it.name == name)
    }

    // Some writers leave out a number that is zero, so an attribute without one means zero.
    pub(crate) fn int(&self, name: &str, default: i64) -> i64 {
        self.attribute(name).map_or(default, onnx::Attribute::int)
    }

    pub(crate) fn float(&self, name: &str, default: f32) -> f32 {
        self.attribute(name).map_or(default, onnx::Attribute::float)
    }

    pub(crate) fn flag(&self, name: &str) -> bool {
        self.int(name, 0) != 0
    }

    pub(crate) fn ints(&self, name: &str) -> Option<&[i64]> {
        self.attribute(name).map(|it| it.ints.as_slice())
    }

    pub(crate) fn text<'s>(&'s self, name: &str, default: &'s str) -> &'s str {
        let given = self.attribute(name).map(onnx::Attribute::text);
        given.map_or(default, |text| str::from_utf8(text).unwrap_or("?"))
    }
}

/// The element types of a graph's inputs, constants and casts.
pub(crate) fn element_types(graph: &onnx::Graph) -> HashMap<&str, i32> {
    let inputs = graph
        .input
        .iter()
        .filter_map(|it| Some((&*it.name, it.tensor()?.element)));
    let weights = graph.initializer.iter().map(|it| (&*it.name, it.data_type));
    let results = graph.node.iter().filter_map(|node| {
        let mut attributes = node.attribute.iter();
        let element = match &*node.op_type {
            "Cast" => attributes.find(|it| it.name == "to")?.int() as i32,
            "Constant" => attributes.next()?.tensor.as_ref()?.data_type,
            "DynamicQuantizeLinear" => element::UINT8,
            _ => return None,
        };
        Some((&**node.output.first()?, element))
    });
    inputs.chain(weights).chain(results).collect()
}

/// An axis of an array of this rank. A negative one counts from the end.
pub(crate) fn axis(given: i64, rank: usize) -> Result<usize> {
    let rank = rank as i64;
    if !(-rank..rank).contains(&given) {
        refuse!(Invalid, "axis {given} is out of range for {rank} axes");
    }
    Ok(given.rem_euclid(rank) as usize)
}

/// Distinct axes of an array of this rank: the given ones, or else all.
pub(crate) fn axes(given: Option<&[i64]>, rank: usize) -> Result<Vec<usize>> {
    let Some(given) = given else {
        return Ok((0..rank).collect());
    };
    let mut axes = Vec::new();
    for &one in given {
        let axis = axis(one, rank)?;
        if axes.contains(&axis) {
            refuse!(Invalid, "axis {one} is listed twice");
        }
        axes.push(axis);
    }
    Ok(axes)
}

/// Numbers that may not be negative, such as a shape.
pub(crate) fn sizes(what: &str, given: &[i64]) -> Result<Vec<usize>> {
    let size = |&size| match usize::try_from(size) {
        Ok(size) => Ok(size),
        Err(_) => refuse!(Invalid, "{what} may not hold the negative number {size}"),
    };
    given.iter().map(size).collect()
}

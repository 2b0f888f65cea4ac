//! One ONNX node with its inputs resolved, and typed access to its attributes.

use super::array::Array;
use super::value::Value;
use crate::error::{Result, refuse};
use crate::model::Parsed;
use crate::onnx;

pub(crate) struct Call<'a> {
    pub node: &'a onnx::Node,
    pub model: &'a Parsed<'a>,
    /// `None` stands for an optional input that was left out.
    pub inputs: Vec<Option<Value>>,
    /// Which of the node's outputs is wanted.
    pub output: usize,
}

impl Call<'_> {
    pub(crate) fn opset(&self) -> i64 {
        self.model.opset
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
        let name = &self.node.input[index];
        if self.input(index)?.is_constant() {
            refuse!(Invalid, "input `{name}` must hold {of}");
        }
        refuse!(
            Unsupported,
            "input `{name}` depends on the model's input, but the chip needs it to be a constant; \
             export the model with its weights and with fixed shapes"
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

//! The real numbers that a QuantizeLinear's or DequantizeLinear's integers stand for.

use std::collections::HashMap;

use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::{NodeProto, TensorProto};

pub(crate) type Constants<'a> = HashMap<&'a str, &'a TensorProto>;

/// There is one scale and zero point, or one for each index of `axis`.
#[derive(Clone, PartialEq)]
pub(crate) struct Grid {
    scales: Vec<f64>,
    zeros: Vec<f64>,
    axis: i64,
}

impl Grid {
    /// None if it is not constant, or is in blocks.
    pub(crate) fn of(node: &NodeProto, constants: &Constants) -> Option<Self> {
        let operand = |name: &String| numbers(constants.get(name.as_str())?);
        let scales = operand(node.input.get(1)?)?;
        let zeros = zero_point(node).map_or(Some(vec![0.0; scales.len()]), operand)?;
        let plain = attribute(node, "block_size").is_none_or(|size| size == 0);
        let axis = attribute(node, "axis").filter(|_| scales.len() > 1);
        (plain && zeros.len() == scales.len()).then_some(Self {
            scales,
            zeros,
            axis: axis.unwrap_or(1),
        })
    }

    /// The real values at which integers within `limits` saturate, if all channels share them.
    pub(crate) fn bounds(&self, limits: [f64; 2]) -> Option<[f32; 2]> {
        let channels = self.scales.iter().zip(&self.zeros);
        let mut bounds =
            channels.map(|(scale, zero)| limits.map(|end| ((end - zero) * scale) as f32));
        let first = bounds.next()?;
        bounds.all(|other| other == first).then_some(first)
    }

    pub(crate) fn quantise(
        &self,
        dims: &[i64],
        values: &[f64],
        [low, high]: [f64; 2],
    ) -> Option<Vec<f64>> {
        self.map(dims, values, |value, scale, zero| {
            // In 32 bits, as a runtime divides, so that a tie stays one.
            let steps = (value as f32 / scale as f32).round_ties_even();
            (f64::from(steps) + zero).clamp(low, high)
        })
    }

    pub(crate) fn dequantise(&self, dims: &[i64], integers: &[f64]) -> Option<Vec<f64>> {
        self.map(dims, integers, |value, scale, zero| (value - zero) * scale)
    }

    /// Applies `convert` to each value, with its scale and zero point.
    fn map(
        &self,
        dims: &[i64],
        values: &[f64],
        convert: impl Fn(f64, f64, f64) -> f64,
    ) -> Option<Vec<f64>> {
        let (channels, mut stride) = (self.scales.len(), 1);
        if channels != 1 {
            let axis = self.axis.checked_rem_euclid(dims.len() as i64)? as usize;
            (dims[axis] == channels as i64).then_some(())?;
            let mut inner = dims[axis + 1..].iter();
            stride = usize::try_from(inner.try_fold(1_i64, |n, &dim| n.checked_mul(dim))?).ok()?;
        }
        let one = |(index, &value): (usize, &f64)| {
            let channel = index.checked_div(stride)? % channels;
            Some(convert(value, self.scales[channel], self.zeros[channel]))
        };
        values.iter().enumerate().map(one).collect()
    }
}

/// The least and the greatest integer that a QuantizeLinear makes.
pub(crate) fn limits(node: &NodeProto, constants: &Constants) -> Option<[f64; 2]> {
    let element = match (zero_point(node), attribute(node, "output_dtype")) {
        (Some(name), _) => constants.get(name.as_str())?.data_type,
        (None, None | Some(0)) => DataType::Uint8 as i32,
        (None, Some(stated)) => stated.try_into().ok()?,
    };
    match DataType::try_from(element).ok()? {
        DataType::Uint8 => Some([u8::MIN, u8::MAX].map(f64::from)),
        DataType::Int8 => Some([i8::MIN, i8::MAX].map(f64::from)),
        DataType::Uint16 => Some([u16::MIN, u16::MAX].map(f64::from)),
        DataType::Int16 => Some([i16::MIN, i16::MAX].map(f64::from)),
        _ => None,
    }
}

fn zero_point(node: &NodeProto) -> Option<&String> {
    node.input.get(2).filter(|name| !name.is_empty())
}

fn attribute(node: &NodeProto, name: &str) -> Option<i64> {
    Some(node.attribute.iter().find(|it| it.name == name)?.i)
}

/// None if it is empty, is external data or has another type.
pub(crate) fn numbers(tensor: &TensorProto) -> Option<Vec<f64>> {
    let raw = &tensor.raw_data;
    let (bytes, pairs, words) = (
        raw.iter(),
        raw.as_chunks().0.iter(),
        raw.as_chunks().0.iter(),
    );
    let mut values: Vec<f64> = match DataType::try_from(tensor.data_type).ok()? {
        DataType::Int8 => bytes.map(|byte| byte.cast_signed().into()).collect(),
        DataType::Uint8 => bytes.map(|&byte| byte.into()).collect(),
        DataType::Int16 => pairs.map(|&pair| i16::from_le_bytes(pair).into()).collect(),
        DataType::Uint16 => pairs.map(|&pair| u16::from_le_bytes(pair).into()).collect(),
        DataType::Int32 => words.map(|&word| i32::from_le_bytes(word).into()).collect(),
        DataType::Float => words.map(|&word| f32::from_le_bytes(word).into()).collect(),
        _ => return None,
    };
    values.extend(tensor.int32_data.iter().copied().map(f64::from));
    values.extend(tensor.float_data.iter().copied().map(f64::from));
    (!values.is_empty()).then_some(values)
}

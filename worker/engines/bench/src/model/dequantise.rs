//! Turns a model in the QDQ form back into a float one, with the weights that its integers stand for.

use std::collections::HashMap;

use kiln_pim_model::Model;
use prost::Message;
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::{ModelProto, NodeProto, TensorProto};

use super::bad_input;
use crate::Result;

type Weights<'a> = HashMap<&'a str, &'a TensorProto>;

pub fn to_float(model: &Model) -> Result<Vec<u8>> {
    let mut proto = ModelProto::decode(model.bytes()).map_err(bad_input)?;
    let graph = proto.graph.get_or_insert_default();
    let weights: Weights = graph
        .initializer
        .iter()
        .map(|it| (it.name.as_str(), it))
        .collect();
    let (mut nodes, mut floats) = (Vec::new(), Vec::new());
    for node in &graph.node {
        let refuse = || {
            bad_input(format!(
                "{}: the PIM back end cannot undo `{}` ({}); give a float model, or a QDQ one with \
                 constant scales and no external data",
                model.name(),
                node.name,
                node.op_type
            ))
        };
        let constant = node
            .input
            .first()
            .and_then(|name| weights.get(name.as_str()));
        match (node.op_type.as_str(), constant) {
            ("DequantizeLinear", Some(integers)) => {
                floats.push(weight(node, integers, &weights).ok_or_else(refuse)?);
            }
            ("DequantizeLinear", None) => nodes.push(replaced(node, "Identity")),
            // Quantisers drop a Relu whose work the range's lower end does.
            ("QuantizeLinear", None) if starts_at_zero(node, &weights).ok_or_else(refuse)? => {
                nodes.push(replaced(node, "Relu"));
            }
            ("QuantizeLinear", _) => nodes.push(replaced(node, "Identity")),
            _ => nodes.push(node.clone()),
        }
    }
    graph.node = nodes;
    graph.initializer.extend(floats);
    graph.value_info.clear();
    Ok(proto.encode_to_vec())
}

fn replaced(node: &NodeProto, operator: &str) -> NodeProto {
    NodeProto {
        name: node.name.clone(),
        op_type: operator.to_owned(),
        input: node.input.iter().take(1).cloned().collect(),
        output: node.output.clone(),
        ..NodeProto::default()
    }
}

fn starts_at_zero(node: &NodeProto, weights: &Weights) -> Option<bool> {
    let Some(name) = node.input.get(2).filter(|name| !name.is_empty()) else {
        return Some(true);
    };
    let zero = weights.get(name.as_str())?;
    let lowest = if zero.data_type == DataType::Int8 as i32 {
        -128.0
    } else {
        0.0
    };
    Some(numbers(zero)?.iter().all(|&point| point == lowest))
}

fn weight(node: &NodeProto, integers: &TensorProto, weights: &Weights) -> Option<TensorProto> {
    let operand = |index: usize| numbers(weights.get(node.input.get(index)?.as_str())?);
    let scales = operand(1)?;
    let zeros = match node.input.get(2).filter(|name| !name.is_empty()) {
        Some(_) => operand(2)?,
        None => vec![0.0; scales.len()],
    };
    let mut stride = 1;
    if scales.len() != 1 {
        let axis = node
            .attribute
            .iter()
            .find(|it| it.name == "axis")
            .map_or(1, |it| it.i);
        let axis = axis.checked_rem_euclid(integers.dims.len() as i64)? as usize;
        (integers.dims[axis] == scales.len() as i64).then_some(())?;
        let inner = integers.dims[axis + 1..]
            .iter()
            .try_fold(1_i64, |n, &dim| n.checked_mul(dim));
        stride = usize::try_from(inner?).ok()?;
    }
    let float = |(index, value): (usize, f64)| {
        let channel = index.checked_div(stride)?.checked_rem(scales.len())?;
        Some(((value - zeros.get(channel)?) * scales[channel]) as f32)
    };
    Some(TensorProto {
        name: node.output.first()?.clone(),
        dims: integers.dims.clone(),
        data_type: DataType::Float as i32,
        float_data: numbers(integers)?
            .into_iter()
            .enumerate()
            .map(float)
            .collect::<Option<_>>()?,
        ..TensorProto::default()
    })
}

fn numbers(tensor: &TensorProto) -> Option<Vec<f64>> {
    let (bytes, words) = (tensor.raw_data.iter(), tensor.raw_data.as_chunks().0.iter());
    let mut values: Vec<f64> = match DataType::try_from(tensor.data_type).ok()? {
        DataType::Int8 => bytes.map(|byte| byte.cast_signed().into()).collect(),
        DataType::Uint8 => bytes.map(|&byte| byte.into()).collect(),
        DataType::Int32 => words.map(|&word| i32::from_le_bytes(word).into()).collect(),
        DataType::Float => words.map(|&word| f32::from_le_bytes(word).into()).collect(),
        _ => return None,
    };
    values.extend(tensor.int32_data.iter().copied().map(f64::from));
    values.extend(tensor.float_data.iter().copied().map(f64::from));
    (!values.is_empty()).then_some(values)
}

//! The model's inputs and outputs.

use std::collections::HashSet;

use kiln_pim_machine::bundle::{Input, Output, OutputSource};
use kiln_pim_machine::samples::Element;

use super::lowering::Lowering;
use super::prefix;
use super::value::{Live, Value};
use crate::error::{Result, refuse};
use crate::graph::Port;
use crate::onnx;

/// Floats and bytes are data for the chip. Wider integers and booleans go to the host's prefix.
pub(crate) fn add_input(
    lowering: &mut Lowering,
    input: &Input,
    nodes: &[&onnx::Node],
) -> Result<Value> {
    if matches!(input.element, Element::Integer | Element::Bool) {
        return prefix::input(lowering, input);
    }
    let mut order = Vec::from_iter(0..input.shape.len());
    if input.shape.len() > 2 && has_channels_first(input, nodes) {
        order[1..].rotate_left(1);
    }
    let live = lowering.add_port(&input.name, &input.shape, &order)?;
    lowering.name(&live, &input.name);
    Ok(Value::Live(live).typed(input.element != Element::Float))
}

/// Guesses the channel axis from the first operator downstream that has an opinion. A wrong guess
/// costs a copy on the chip, and never changes the result.
fn has_channels_first(input: &Input, nodes: &[&onnx::Node]) -> bool {
    let mut derived = HashSet::from([&*input.name]);
    for node in nodes {
        let Some(operand) = node.input.iter().position(|it| derived.contains(&**it)) else {
            continue;
        };
        let perm = node.attribute.iter().find(|it| it.name == "perm");
        let second_axis = perm.and_then(|perm| perm.ints.get(1)).copied();
        match &*node.op_type {
            "Transpose" if second_axis == Some(input.shape.len() as i64 - 1) => return false,
            "MatMul" | "MatMulInteger" | "QLinearMatMul" => {
                return operand > 0 && input.shape.len() == 3;
            }
            "Attention" | "Einsum" | "GRU" | "LSTM" | "LayerNormalization" | "RMSNormalization"
            | "RNN" | "Softmax" => return false,
            "Reshape" | "Flatten" => return input.shape.len() > 3,
            name if name.contains("Conv") || name.contains("Pool") => return true,
            "Shape" => {}
            _ => derived.extend(node.output.iter().map(String::as_str)),
        }
    }
    true
}

pub(crate) fn add_output(
    lowering: &mut Lowering,
    outputs: &mut Vec<Output>,
    name: &str,
    value: &Value,
) -> Result<()> {
    if outputs.iter().any(|output| output.name == name) {
        refuse!(Invalid, "output `{name}` is listed twice; remove one");
    }
    if value.dims().contains(&0) {
        refuse!(
            Unsupported,
            "output `{name}` is empty; remove it from the outputs"
        );
    }
    name.clone_into(&mut lowering.node_name);
    let (source, steps) = match value {
        Value::Final(_, last)
        | Value::Live(Live {
            on_host: Some(last),
            ..
        }) => (add_port(lowering, name, &last.source)?, last.steps.clone()),
        _ if value.is_constant() => {
            let values = value.floats(&mut lowering.budget)?.into_vec();
            if !values.iter().all(|value| value.is_finite()) {
                refuse!(
                    Invalid,
                    "output `{name}` is a constant with NaN or infinity in it"
                );
            }
            (OutputSource::Constant(values), Vec::new())
        }
        _ => {
            let live = lowering.live(value)?;
            (add_port(lowering, name, &live)?, Vec::new())
        }
    };
    outputs.push(Output {
        name: name.to_owned(),
        shape: value.dims().to_vec(),
        source,
        steps,
    });
    Ok(())
}

/// A TopK's values and indices share one port.
fn add_port(lowering: &mut Lowering, name: &str, live: &Live) -> Result<OutputSource> {
    let mut operand = live.operand.clone();
    if !operand
        .view
        .is_permutation_of(lowering.graph.shape(operand.source))
    {
        operand = lowering.copy(&operand, &operand.view.memory_order())?;
    }
    let ports = &mut lowering.graph.outputs;
    let same = |port: &Port| port.tensor == operand.source && port.view == operand.view;
    let index = ports.iter().position(same).unwrap_or(ports.len());
    if index == ports.len() {
        ports.push(Port {
            name: name.to_owned(),
            tensor: operand.source,
            view: operand.view,
            dims: live.dims.clone(),
            is_integer: live.is_integer,
        });
    }
    Ok(OutputSource::Region(index))
}

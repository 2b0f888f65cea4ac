//! The model's inputs and outputs.

use std::collections::HashSet;
use std::ops::Range;

use super::lowering::Lowering;
use super::value::{Layout, Softmax, Value, View};
use crate::error::{Result, refuse};
use crate::graph::{Order, Port};
use crate::onnx::{self, element};

/// The name and shape of each input that is not a weight. A symbolic batch is 1.
pub(crate) fn declared_inputs(graph: &onnx::Graph) -> Result<Vec<(&str, Vec<usize>)>> {
    let mut seen: HashSet<&str> = graph.initializer.iter().map(|it| &*it.name).collect();
    let inputs = graph.input.iter().filter(|it| seen.insert(&it.name));
    inputs.map(|it| Ok((&*it.name, input_dims(it)?))).collect()
}

fn input_dims(input: &onnx::ValueInfo) -> Result<Vec<usize>> {
    let name = &input.name;
    let Some(tensor) = input.value_type.as_ref().and_then(|it| it.tensor.as_ref()) else {
        refuse!(Unsupported, "input `{name}` is not a tensor");
    };
    if !element::is_float(tensor.element) {
        refuse!(
            Unsupported,
            "input `{name}` has the element type {}; export the model with float inputs",
            element::name(tensor.element)
        );
    }
    let Some(shape) = &tensor.shape else {
        refuse!(
            Unsupported,
            "input `{name}` has no shape; export the model with a fixed one"
        );
    };
    let size = |(axis, dim): (usize, &onnx::Dimension)| match dim.value {
        Some(size @ 1..) => Ok(size as usize),
        _ if axis == 0 => Ok(1),
        _ => refuse!(
            Unsupported,
            "axis {axis} of input `{name}` has the open size `{}`, but only the batch may be open; \
             export the model with a fixed size",
            dim.symbol.as_deref().unwrap_or("?")
        ),
    };
    shape.dim.iter().enumerate().map(size).collect()
}

pub(crate) fn add_input(
    lowering: &mut Lowering,
    name: &str,
    dims: Vec<usize>,
    nodes: &[&onnx::Node],
) -> Result<Value> {
    lowering.budget.count(&dims)?;
    let order = input_order(name, &dims, nodes);
    let tensor = lowering.add_tensor(Layout::of(&dims, order).shape)?;
    let mut value = Value::Live(View::whole(dims.clone(), tensor, order));
    lowering.name(&mut value, name);
    lowering.graph.inputs.push(Port {
        name: name.to_owned(),
        tensor,
        dims,
        order,
        softmax_axes: None,
    });
    Ok(value)
}

/// Guesses the channel axis from the first operator downstream that has an opinion. A wrong guess
/// costs a copy on the chip, and never changes the result.
fn input_order(name: &str, dims: &[usize], nodes: &[&onnx::Node]) -> Order {
    let mut derived = HashSet::from([name]);
    for node in nodes {
        let Some(operand) = node.input.iter().position(|it| derived.contains(&**it)) else {
            continue;
        };
        let perm = node.attribute.iter().find(|it| it.name == "perm");
        let second_axis = perm.and_then(|perm| perm.ints.get(1)).copied();
        match &*node.op_type {
            "Transpose" if second_axis == Some(dims.len() as i64 - 1) => {
                return Order::ChannelsLast;
            }
            "MatMul" | "Gemm" if operand == 0 => return Order::ChannelsLast,
            "Conv" | "MaxPool" | "AveragePool" | "Reshape" | "Flatten" | "MatMul" => break,
            "Shape" => {}
            _ => derived.extend(node.output.iter().map(String::as_str)),
        }
    }
    Order::ChannelsFirst
}

pub(crate) fn add_output(lowering: &mut Lowering, name: &str, value: Value) -> Result<()> {
    let (view, softmax_axes) = match &value {
        Value::Live(view) => (view, None),
        Value::Softmax(softmax) => (&softmax.logits, Some(softmax_axes(softmax)?)),
        _ => refuse!(
            Unsupported,
            "output `{name}` does not depend on the model's input; remove it from the outputs"
        ),
    };
    if lowering.graph.outputs.iter().any(|port| port.name == name) {
        refuse!(Invalid, "output `{name}` is listed twice; remove one");
    }
    name.clone_into(&mut lowering.node_name);
    let layout = lowering.best_layout(view);
    let mut tensor = lowering.place(view, layout)?;
    let mut ports = lowering.graph.inputs.iter().chain(&lowering.graph.outputs);
    // Each port gets a tensor of its own, since each has its own region of memory.
    if ports.any(|port| port.tensor == tensor) {
        tensor = lowering.copy(view, layout)?;
    }
    lowering.graph.outputs.push(Port {
        name: name.to_owned(),
        tensor,
        dims: view.dims.clone(),
        order: layout.order,
        softmax_axes,
    });
    Ok(())
}

/// The axes that a Softmax covers, after any reshaping of its result.
fn softmax_axes(softmax: &Softmax) -> Result<Range<usize>> {
    let dims = &softmax.logits.dims;
    let spans = |axes: &Range<usize>| {
        dims[..axes.start].iter().product::<usize>() == softmax.outer
            && dims[axes.clone()].iter().product::<usize>() == softmax.extent
    };
    let starts = (0..dims.len()).rev();
    let mut ranges = starts.flat_map(|start| (start + 1..=dims.len()).map(move |end| start..end));
    ranges.find(spans).ok_or_else(|| softmax.not_final())
}

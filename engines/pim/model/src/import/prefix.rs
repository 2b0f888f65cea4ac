//! The prefix: the nodes that depend only on integer inputs and constants, up to and including
//! table look-ups. The chip cannot address memory by data, so the host runs them. It does that by
//! folding them, with a sample as the constants.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use kiln_pim_machine::bundle::{Input, Interface};
use kiln_pim_machine::samples::Sample;
use prost::Message;

use super::array::Array;
use super::call::{Call, element_types};
use super::lowering::{Lowering, Upload};
use super::value::{HostValue, Value};
use super::{literal, operators, sort};
use crate::Limits;
use crate::error::{Result, refuse};
use crate::graph::Graph;
use crate::model::Parsed;
use crate::onnx::{self, attribute, element};

pub(super) fn input(cx: &mut Lowering, input: &Input) -> Result<Value> {
    let count = cx.budget.admit::<[i64; 2]>(&input.shape)?;
    let host = HostValue {
        name: input.name.clone(),
        probes: [0, 1].map(|it| Value::Ints(Array::new(input.shape.clone(), vec![it; count]))),
        is_looked_up: false,
    };
    Ok(Value::Host(input.shape.clone(), host.into()))
}

/// The node's outputs, if it belongs to the prefix.
pub(super) fn lower_on_host(cx: &mut Lowering, call: &Call) -> Result<Option<Vec<Value>>> {
    let (rule, mut hosts) = (operators::host_rule(call.node), Vec::new());
    for (index, value) in call.inputs.iter().enumerate() {
        match value {
            Some(Value::Host(_, host)) if rule.takes(index, host.is_looked_up) => hosts.push(host),
            Some(value) if !value.is_constant() => return Ok(None),
            _ => {}
        }
    }
    if hosts.is_empty() {
        return Ok(None);
    }
    let looks_up =
        call.node.op_type.starts_with("Gather") && matches!(call.input(0)?, Value::Floats(_));
    let is_looked_up = looks_up || hosts.iter().any(|host| host.is_looked_up);
    let mut probe = |nth: usize| {
        let constant = |value: &Value| match value {
            Value::Host(dims, host) => host.probes[nth].reshaped(dims.clone()),
            constant => constant.clone(),
        };
        let inputs = call.inputs.iter().map(|it| it.as_ref().map(constant));
        let call = Call {
            feeds_softmax: false,
            ..call.with_inputs(inputs)
        };
        operators::lower(cx, &call)
    };
    // A probe is no sample, so one of them may divide by zero or miss a table of one row.
    let (first, second) = match (probe(0), probe(1)) {
        (Ok(first), Ok(second)) => (first, second),
        (Ok(only), _) | (_, Ok(only)) => (only.clone(), only),
        (Err(error), _) => return Err(error),
    };
    let outputs = first.into_iter().zip(second).zip(&call.node.output);
    let value = |((first, second), name): ((Value, Value), &String)| {
        let dims = first.dims().to_vec();
        let host = HostValue {
            name: name.clone(),
            probes: [first, second],
            is_looked_up,
        };
        Value::Host(dims, host.into())
    };
    Ok(Some(outputs.map(value).collect()))
}

/// The part of `model` that computes the graph's uploaded inputs, as an ONNX file of its own.
pub(super) fn extract(
    model: &Parsed,
    graph: &Graph,
    inputs: &[Input],
    uploads: &HashMap<String, Upload>,
    shapes: &HashMap<String, onnx::Tensor>,
) -> Result<Option<Vec<u8>>> {
    let mut prefix = onnx::Graph {
        name: "prefix".to_owned(),
        node: model.graph.node.clone(),
        ..onnx::Graph::default()
    };
    (prefix.node).retain(|node| !node.output.iter().any(|name| shapes.contains_key(name)));
    let mut constants: HashMap<&str, &onnx::Tensor> =
        (model.graph.initializer.iter().map(|it| (&*it.name, it))).collect();
    constants.extend(shapes.iter().map(|(name, tensor)| (&**name, tensor)));

    for port in &graph.inputs {
        if let Some(upload) = uploads.get(&port.name) {
            add_output(&mut prefix, &port.name, &port.dims, upload);
        }
    }
    if prefix.output.is_empty() {
        return Ok(None);
    }
    let needed = sort::needed_nodes(&prefix, prefix.output.iter().map(|it| &*it.name))?;
    prefix.node = needed.into_iter().cloned().collect();
    let mut seen = HashSet::new();
    for name in prefix
        .node
        .iter()
        .flat_map(|node| &node.input)
        .filter(|it| seen.insert(*it))
    {
        if let Some(tensor) = constants.get(&**name) {
            let tensor = literal::embedded(tensor, model.folder)?;
            prefix.initializer.push(onnx::Tensor {
                name: name.clone(),
                ..tensor
            });
        } else if let Some(input) = inputs.iter().find(|input| input.name == *name) {
            let declared = model.graph.input.iter().find(|it| it.name == *name);
            let element = declared
                .and_then(|it| it.tensor())
                .map_or(0, |it| it.element);
            prefix
                .input
                .push(onnx::ValueInfo::new(name, element, Some(&input.shape)));
        }
    }
    let attributes = prefix.node.iter_mut().flat_map(|node| &mut node.attribute);
    for tensor in attributes.filter_map(|attribute| attribute.tensor.as_deref_mut()) {
        *tensor = literal::embedded(tensor, model.folder)?;
    }
    Ok(Some(onnx::Model::new(prefix, model.opset).encode_to_vec()))
}

fn add_output(prefix: &mut onnx::Graph, name: &str, dims: &[usize], upload: &Upload) {
    let floats = upload
        .floor
        .map_or(name.to_owned(), |_| format!("{name}:floats"));
    let mut cast = onnx::Node::new("Cast", [upload.value.clone()], &floats);
    cast.attribute.push(onnx::Attribute {
        name: "to".to_owned(),
        kind: attribute::INT,
        int: Some(element::FLOAT.into()),
        ..onnx::Attribute::default()
    });
    prefix.node.push(cast);
    if let Some(floor) = upload.floor {
        let floor = onnx::Tensor {
            name: format!("{name}:floor"),
            ..onnx::Tensor::floats(&[], &[floor])
        };
        prefix
            .node
            .push(onnx::Node::new("Max", [floats, floor.name.clone()], name));
        prefix.initializer.push(floor);
    }
    prefix
        .output
        .push(onnx::ValueInfo::new(name, element::FLOAT, Some(dims)));
}

/// A prefix with all that depends on no input folded.
pub(crate) struct Prefix {
    graph: onnx::Graph,
    opset: i64,
    limits: Limits,
    constants: HashMap<String, Value>,
}

impl Prefix {
    pub(crate) fn load(model: Parsed, interface: &Interface, limits: &Limits) -> Result<Self> {
        let outputs = model.graph.output.iter().map(|output| &*output.name);
        let nodes = Vec::from_iter(
            sort::needed_nodes(&model.graph, outputs)?
                .into_iter()
                .cloned(),
        );
        let (mut cx, mut constants) = (Lowering::new(*limits), HashMap::new());
        for tensor in &model.graph.initializer {
            constants.insert(
                tensor.name.clone(),
                literal::decode(tensor, None, &mut cx.budget)?,
            );
        }
        let mut varying: HashSet<String> =
            interface.inputs.iter().map(|it| it.name.clone()).collect();
        let (elements, mut kept) = (element_types(&model.graph), Vec::new());
        for node in nodes {
            if node.input.iter().any(|name| varying.contains(name)) {
                varying.extend(node.output.iter().filter(|it| !it.is_empty()).cloned());
                kept.push(node);
            } else {
                fold(&mut cx, &node, model.opset, &elements, &mut constants)?;
            }
        }
        let read: HashSet<&String> = kept.iter().flat_map(|node| &node.input).collect();
        constants.retain(|name, _| read.contains(name));
        Ok(Self {
            graph: onnx::Graph {
                node: kept,
                initializer: Vec::new(),
                ..model.graph
            },
            opset: model.opset,
            limits: *limits,
            constants,
        })
    }

    /// Each of its outputs, by name.
    pub(crate) fn run(&self, inputs: &[Input], sample: &Sample) -> Result<HashMap<&str, Vec<f32>>> {
        let (mut cx, mut values) = (Lowering::new(self.limits), self.constants.clone());
        for (input, array) in inputs.iter().zip(sample) {
            if self.graph.input.iter().any(|it| it.name == input.name) {
                let array = Array::new(
                    input.shape.clone(),
                    array.iter().map(|&x| x as i64).collect(),
                );
                values.insert(input.name.clone(), Value::Ints(array));
            }
        }
        let elements = element_types(&self.graph);
        for node in &self.graph.node {
            fold(&mut cx, node, self.opset, &elements, &mut values)?;
        }
        let mut outputs = HashMap::new();
        for output in &self.graph.output {
            if let Some(Value::Floats(array)) = values.remove(&output.name) {
                outputs.insert(&*output.name, Arc::unwrap_or_clone(array.data));
            }
        }
        Ok(outputs)
    }

    pub(crate) fn operators(&self) -> Vec<&str> {
        let mut seen = HashSet::new();
        let is_own = |node: &&onnx::Node| !node.name.is_empty() || node.op_type != "Cast";
        let operators = self
            .graph
            .node
            .iter()
            .filter(is_own)
            .map(|node| &*node.op_type);
        operators
            .filter(|operator| seen.insert(*operator))
            .collect()
    }
}

fn fold(
    cx: &mut Lowering,
    node: &onnx::Node,
    opset: i64,
    elements: &HashMap<&str, i32>,
    values: &mut HashMap<String, Value>,
) -> Result<()> {
    let input = |name: &String| match values.get(name) {
        None if !name.is_empty() => refuse!(Invalid, "no input, weight or node provides `{name}`"),
        value => Ok(value.cloned()),
    };
    let call = Call {
        inputs: node.input.iter().map(input).collect::<Result<_>>()?,
        node,
        opset,
        folder: None,
        elements,
        feeds_softmax: false,
    };
    let results = operators::lower(cx, &call).map_err(|error| error.at_node(node))?;
    let named = node.output.iter().cloned().zip(results);
    values.extend(named.filter(|(name, _)| !name.is_empty()));
    Ok(())
}

//! Turns a model in the QDQ form back into a float one.
//!
//! Weights become the floats that their integers stand for. An activation's QuantizeLinear becomes
//! a Clip to its range, because quantisers drop a Relu or Clip whose work that range does.

mod grid;

use std::collections::{HashMap, HashSet};

use kiln_pim_model::Model;
use prost::Message;
use tract_onnx::pb::attribute_proto::AttributeType;
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::{AttributeProto, ModelProto, NodeProto, TensorProto};

use super::bad_input;
use crate::Result;
use grid::{Constants, Grid, numbers};

/// Operators whose results are elements of their first input, whatever those stand for.
const MOVES: &[&str] = &[
    "Expand",
    "Flatten",
    "Gather",
    "GlobalMaxPool",
    "Identity",
    "MaxPool",
    "Reshape",
    "Slice",
    "Split",
    "Squeeze",
    "Tile",
    "Transpose",
    "Unsqueeze",
];
/// From this opset on, Clip's bounds are inputs and not attributes.
const CLIP_INPUTS: i64 = 11;
/// A range for probabilities ends one step short of 1 in many quantisers.
const ALL_PROBABILITIES: f32 = 0.99;

pub(crate) fn to_float(model: &Model) -> Result<Vec<u8>> {
    let mut proto = ModelProto::decode(model.bytes()).map_err(bad_input)?;
    let mut opsets = proto.opset_import.iter();
    let opset = opsets.find(|it| matches!(it.domain.as_str(), "" | "ai.onnx"));
    let opset = opset.map_or(CLIP_INPUTS, |it| it.version);
    let graph = proto.graph.get_or_insert_default();
    let initializers = graph.initializer.iter().map(|it| (it.name.as_str(), it));
    let mut rewriter = Rewriter {
        opset,
        constants: initializers
            .chain(graph.node.iter().filter_map(constant))
            .collect(),
        ..Rewriter::default()
    };
    for node in &graph.node {
        rewriter.rewrite(node).ok_or_else(|| {
            bad_input(format!(
                "{}: the PIM back end cannot undo `{}` ({}); give a float model, or a QDQ one with \
                 constant scales, one for each activation, and no external data",
                model.name(),
                node.name,
                node.op_type
            ))
        })?;
    }
    let Rewriter { nodes, floats, .. } = rewriter;
    graph.node = nodes;
    graph.initializer.extend(floats);
    graph.value_info.clear();
    Ok(proto.encode_to_vec())
}

fn constant(node: &NodeProto) -> Option<(&str, &TensorProto)> {
    let value = node
        .attribute
        .first()
        .filter(|_| node.op_type == "Constant")?;
    Some((node.output.first()?, value.t.as_ref()?))
}

/// The maps are by the name of a value in the original model.
#[derive(Default)]
struct Rewriter<'a> {
    opset: i64,
    constants: Constants<'a>,
    /// The shapes and integers of weights that the model itself quantises.
    rounded: HashMap<&'a str, (&'a [i64], Vec<f64>)>,
    /// Activations that were integers, and are now the reals that those stood for.
    integers: HashMap<&'a str, Grid>,
    /// Activations that are known to lie within a range.
    bounds: HashMap<&'a str, [f32; 2]>,
    probabilities: HashSet<&'a str>,
    nodes: Vec<NodeProto>,
    floats: Vec<TensorProto>,
}

impl<'a> Rewriter<'a> {
    /// None if the node has no float equivalent.
    fn rewrite(&mut self, node: &'a NodeProto) -> Option<()> {
        match node.op_type.as_str() {
            "QuantizeLinear" => self.quantise(node),
            "DequantizeLinear" => self.dequantise(node),
            _ => self.keep(node),
        }
    }

    fn quantise(&mut self, node: &'a NodeProto) -> Option<()> {
        let (input, output) = (node.input.first()?.as_str(), node.output.first()?.as_str());
        let grid = Grid::of(node, &self.constants)?;
        let limits = grid::limits(node, &self.constants)?;
        if let Some(&weight) = self.constants.get(input) {
            let integers = grid.quantise(&weight.dims, &numbers(weight)?, limits)?;
            self.rounded.insert(output, (&weight.dims, integers));
            return Some(());
        }
        let [low, high] = grid.bounds(limits)?;
        let known = self.bounds.get(input);
        let within = known.is_some_and(|&[least, most]| low <= least && most <= high);
        let holds_probabilities = low <= 0.0 && high >= ALL_PROBABILITIES;
        let replacement = if within || (holds_probabilities && self.probabilities.contains(input)) {
            replaced(node, "Identity")
        } else {
            self.clip(node, [low, high])
        };
        self.nodes.push(replacement);
        self.integers.insert(output, grid);
        self.bounds.insert(output, [low, high]);
        Some(())
    }

    fn clip(&mut self, node: &NodeProto, bounds: [f32; 2]) -> NodeProto {
        let mut clip = replaced(node, "Clip");
        for (end, bound) in ["min", "max"].into_iter().zip(bounds) {
            if self.opset < CLIP_INPUTS {
                clip.attribute.push(AttributeProto {
                    name: end.to_owned(),
                    r#type: AttributeType::Float.into(),
                    f: bound,
                    ..AttributeProto::default()
                });
            } else {
                let name = format!("{}:{end}", node.output.concat());
                self.floats.push(tensor(&name, &[], vec![bound]));
                clip.input.push(name);
            }
        }
        clip
    }

    fn dequantise(&mut self, node: &'a NodeProto) -> Option<()> {
        let (input, output) = (node.input.first()?.as_str(), node.output.first()?.as_str());
        let grid = Grid::of(node, &self.constants)?;
        if let Some(made_with) = self.integers.get(input) {
            (*made_with == grid).then_some(())?;
            self.bounds.insert(output, *self.bounds.get(input)?);
            self.nodes.push(replaced(node, "Identity"));
            return Some(());
        }
        let stored = self.constants.get(input);
        let stored = stored.and_then(|it| Some((&it.dims[..], numbers(it)?)));
        let (dims, integers) = stored.or_else(|| self.rounded.get(input).cloned())?;
        let reals = grid.dequantise(dims, &integers)?.into_iter();
        (self.floats).push(tensor(
            output,
            dims,
            reals.map(|real| real as f32).collect(),
        ));
        Some(())
    }

    fn keep(&mut self, node: &'a NodeProto) -> Option<()> {
        let inputs = || node.input.iter().map(String::as_str);
        let moves = MOVES.contains(&node.op_type.as_str());
        // Arithmetic on the integers themselves would mean something else on their reals.
        let computes = !moves && node.op_type != "Shape";
        let is_integer = |name| self.integers.contains_key(name);
        if inputs().any(|name| self.rounded.contains_key(name))
            || (computes && inputs().any(is_integer))
        {
            return None;
        }
        let source = inputs().next().filter(|_| moves).unwrap_or_default();
        for output in node.output.iter().map(String::as_str) {
            if let Some(grid) = self.integers.get(source).cloned() {
                self.integers.insert(output, grid);
            }
            if let Some(&bounds) = self.bounds.get(source) {
                self.bounds.insert(output, bounds);
            }
            if node.op_type == "Softmax" || self.probabilities.contains(source) {
                self.probabilities.insert(output);
            }
        }
        self.nodes.push(node.clone());
        Some(())
    }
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

fn tensor(name: &str, dims: &[i64], values: Vec<f32>) -> TensorProto {
    TensorProto {
        name: name.to_owned(),
        dims: dims.to_vec(),
        data_type: DataType::Float as i32,
        float_data: values,
        ..TensorProto::default()
    }
}

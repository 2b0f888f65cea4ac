//! Turns a decoded ONNX model into a [`Graph`].
//!
//! Each node is lowered in dependency order. What does not depend on an input is folded on the
//! spot. What only moves data becomes a view, and costs a node only if an operator that computes
//! needs it in a layout that no tensor has.

mod array;
mod call;
mod literal;
mod lowering;
mod operators;
mod ports;
mod simplify;
mod sort;
mod value;

use std::collections::HashMap;

pub use operators::supported_operators;

use crate::error::{Result, refuse};
use crate::graph::Graph;
use crate::model::Parsed;
use crate::{Limits, onnx};
use call::Call;
use lowering::Lowering;
use value::Value;

pub(crate) fn run(model: &Parsed, limits: &Limits) -> Result<Graph> {
    let outputs = model.graph.output.iter().map(|output| &*output.name);
    let nodes = sort::needed_nodes(&model.graph, outputs)?;
    operators::check_supported(&nodes)?;

    let mut importer = Importer::new(model, &nodes, limits);
    for (name, dims) in ports::declared_inputs(&model.graph)? {
        let value = ports::add_input(&mut importer.lowering, name, dims, &nodes)?;
        importer.values.insert(name, value);
    }
    for node in nodes {
        importer.lower(node).map_err(|error| error.at_node(node))?;
    }
    for output in &model.graph.output {
        let value = importer.take(&output.name)?;
        ports::add_output(&mut importer.lowering, &output.name, value)?;
    }
    simplify::run(importer.lowering.graph)
}

struct Importer<'a> {
    model: &'a Parsed<'a>,
    lowering: Lowering,
    initializers: HashMap<&'a str, &'a onnx::Tensor>,
    values: HashMap<&'a str, Value>,
    /// How often each value is still to be read. A value is dropped after its last reader.
    reads_left: HashMap<&'a str, usize>,
}

impl<'a> Importer<'a> {
    fn new(model: &'a Parsed, nodes: &[&'a onnx::Node], limits: &Limits) -> Self {
        let mut reads_left = HashMap::new();
        let outputs = model.graph.output.iter().map(|output| &output.name);
        for name in nodes.iter().flat_map(|node| &node.input).chain(outputs) {
            *reads_left.entry(name.as_str()).or_default() += 1;
        }
        reads_left.remove("");
        let initializers = model.graph.initializer.iter();
        Self {
            model,
            lowering: Lowering::new(*limits),
            initializers: initializers.map(|tensor| (&*tensor.name, tensor)).collect(),
            values: HashMap::new(),
            reads_left,
        }
    }

    fn lower(&mut self, node: &'a onnx::Node) -> Result<()> {
        let inputs = node.input.iter().map(|name| match name.as_str() {
            "" => Ok(None),
            name => self.take(name).map(Some),
        });
        let mut call = Call {
            inputs: inputs.collect::<Result<_>>()?,
            node,
            model: self.model,
            output: 0,
        };
        node.label().clone_into(&mut self.lowering.node_name);
        for (index, name) in node.output.iter().enumerate() {
            if self.reads_left.contains_key(name.as_str()) {
                call.output = index;
                let mut value = operators::lower(&mut self.lowering, &call)?;
                self.lowering.name(&mut value, name);
                self.values.insert(name, value);
            }
        }
        Ok(())
    }

    /// Reads a value once.
    fn take(&mut self, name: &'a str) -> Result<Value> {
        let value = match (self.values.remove(name), self.initializers.get(name)) {
            (Some(value), _) => value,
            (None, Some(tensor)) => {
                literal::decode(tensor, self.model.folder, &mut self.lowering.budget)?
            }
            (None, None) => refuse!(Invalid, "no input, weight or node provides `{name}`"),
        };
        if let Some(left @ 2..) = self.reads_left.get_mut(name) {
            *left -= 1;
            self.values.insert(name, value.clone());
        }
        Ok(value)
    }
}

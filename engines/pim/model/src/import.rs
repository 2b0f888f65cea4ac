//! Turns a decoded ONNX model into a [`Graph`].
//!
//! Each node is lowered in dependency order. What does not depend on an input is folded on the
//! spot. What depends only on integer inputs is left to the host. What only moves data becomes a
//! view, and costs a node only if no strides can express it.

mod array;
mod call;
mod elementwise;
mod fuse;
mod literal;
mod lowering;
mod masks;
mod moves;
mod operators;
mod ports;
mod prefix;
mod product;
mod reduction;
mod simplify;
mod sort;
mod value;

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

pub use masks::MASK_THRESHOLD;
pub use operators::supported_operators;
pub(crate) use prefix::Prefix;

use crate::error::{Result, refuse};
use crate::graph::{Graph, Host};
use crate::model::{Parsed, check_opset};
use crate::{ImportError, Limits, Model, onnx, signature};
use call::Call;
use lowering::Lowering;
use value::Value;

/// Imports the ONNX file at `path`.
pub fn import(path: &Path, limits: &Limits) -> Result<Graph> {
    Model::open(path, limits)?.import(limits)
}

impl Model {
    pub fn import(&self, limits: &Limits) -> Result<Graph> {
        let graph = self.parse(limits).and_then(|parsed| run(&parsed, limits));
        graph.map_err(|error| error.in_model(self.name()))
    }
}

fn run(model: &Parsed, limits: &Limits) -> Result<Graph> {
    check_opset(model.opset)?;
    if model.graph.output.is_empty() {
        refuse!(Invalid, "the graph has no outputs");
    }
    let outputs = model.graph.output.iter().map(|output| &*output.name);
    let nodes = sort::needed_nodes(&model.graph, outputs)?;
    let (inputs, mut obstacles) = signature::fixed(signature::declared(&model.graph)?, model.dims);
    let sizes_are_guessed = !obstacles.is_empty();

    let mut importer = Importer::new(model, &nodes, limits);
    for input in &inputs {
        let value = ports::add_input(&mut importer.lowering, input, &nodes)?;
        importer.values.insert(&input.name, value);
    }
    obstacles.extend(operators::unsupported(&nodes));
    let mut found = importer.lower_all(&nodes);
    // A shape that does not fit may only follow from the guess.
    found.retain(|error| !sizes_are_guessed || error.kind != crate::ErrorKind::Invalid);
    obstacles.extend(found);
    ImportError::of_all(obstacles)?;

    let mut outputs = Vec::new();
    for output in &model.graph.output {
        let value = importer.take(&output.name)?;
        ports::add_output(&mut importer.lowering, &mut outputs, &output.name, &value)?;
    }
    let (lowering, shapes) = (importer.lowering, importer.shapes);
    let uploads = lowering.uploads;
    let mut graph = simplify::run(lowering.graph, &uploads, lowering.is_quantised)?;
    let prefix = prefix::extract(model, &graph, &inputs, &uploads, &shapes)?;
    let interface = kiln_pim_machine::bundle::Interface {
        prefix: prefix.map(Arc::from),
        inputs,
        outputs,
    };
    graph.host = Host::new(interface, limits)?;
    Ok(graph)
}

struct Importer<'a> {
    model: &'a Parsed<'a>,
    lowering: Lowering,
    initializers: HashMap<&'a str, &'a onnx::Tensor>,
    values: HashMap<&'a str, Value>,
    /// How often each value is still to be read. A value is dropped after its last reader.
    reads_left: HashMap<&'a str, usize>,
    /// The element types that the file states or implies.
    elements: HashMap<&'a str, i32>,
    /// The values that flow into a Softmax.
    logits: HashSet<&'a str>,
    /// What each Shape and Size gave, so that the prefix needs nothing of the chip's.
    shapes: HashMap<String, onnx::Tensor>,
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
            elements: call::element_types(&model.graph),
            logits: masks::logits(nodes),
            shapes: HashMap::new(),
        }
    }

    /// Goes on past a node that is refused, with all that does not depend on it.
    fn lower_all(&mut self, nodes: &[&'a onnx::Node]) -> Vec<ImportError> {
        let (mut errors, mut lost) = (Vec::new(), HashSet::new());
        for &node in nodes {
            if operators::is_supported(node) && !node.input.iter().any(|it| lost.contains(it)) {
                match self.lower(node) {
                    Ok(()) => continue,
                    Err(error) => errors.push(error.at_node(node)),
                }
                if errors
                    .last()
                    .is_some_and(|it| it.kind == crate::ErrorKind::Limit)
                {
                    break;
                }
            }
            lost.extend(node.output.iter().filter(|name| !name.is_empty()));
        }
        errors
    }

    fn lower(&mut self, node: &'a onnx::Node) -> Result<()> {
        let inputs = node.input.iter().map(|name| match name.as_str() {
            "" => Ok(None),
            name => self.take(name).map(Some),
        });
        let call = Call {
            inputs: inputs.collect::<Result<_>>()?,
            node,
            opset: self.model.opset,
            folder: self.model.folder,
            elements: &self.elements,
            feeds_softmax: (node.output.iter()).any(|name| self.logits.contains(&**name)),
        };
        node.label().clone_into(&mut self.lowering.node_name);
        let values = match prefix::lower_on_host(&mut self.lowering, &call)? {
            Some(values) => values,
            None => operators::lower(&mut self.lowering, &call)?,
        };
        // A mask that was softened has other values than the file's.
        let mask = call.optional(0).and_then(masks::Mask::of);
        let is_exact = !(call.feeds_softmax && self.lowering.has_masks)
            && mask.and_then(masks::Mask::undefining).is_none();
        let mut values = values.into_iter();
        for name in &node.output {
            let value = values.next();
            if !self.reads_left.contains_key(name.as_str()) {
                continue;
            }
            let Some(value) = value else {
                refuse!(
                    Unsupported,
                    "its extra output `{name}` is used, which is not supported; \
                     export the model for inference"
                );
            };
            match &value {
                Value::Live(live) if is_exact => self.lowering.name(live, name),
                Value::Ints(array) if matches!(&*node.op_type, "Shape" | "Size") => {
                    let shape = onnx::Tensor::ints(&array.dims, &array.data);
                    self.shapes.insert(name.clone(), shape);
                }
                _ => {}
            }
            self.values.insert(name, value);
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

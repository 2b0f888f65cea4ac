//! Writes small ONNX models, for the zoo and for tests.
//!
//! ```
//! use kiln_pim_model::Limits;
//! use kiln_pim_model::builder::Builder;
//!
//! let mut net = Builder::new("example", 13);
//! let image = net.input("image", &[1, 3, 8, 8]);
//! let weights = net.weights(&[4, 3, 3, 3]);
//! let conv = net.node("Conv", &[&image, &weights]).ints("strides", &[2, 2]).output();
//! net.output(&conv);
//! assert_eq!(net.finish().import(&Limits::default())?.outputs[0].dims, [1, 4, 3, 3]);
//! # Ok::<(), kiln_pim_model::ImportError>(())
//! ```

use prost::Message;

use crate::Model;
use crate::onnx::{self, attribute, element};
use crate::seeded::Noise;

/// A model under construction. Values are known by their names, and `""` skips an optional input.
pub struct Builder {
    graph: onnx::Graph,
    opset: i64,
    noise: Noise,
}

/// A node that still takes attributes.
#[must_use = "the node is added when its outputs are asked for"]
pub struct NodeBuilder<'a> {
    graph: &'a mut onnx::Graph,
    node: onnx::Node,
}

impl Builder {
    /// The name also seeds the weights.
    pub fn new(name: &str, opset: i64) -> Self {
        let mix = |seed: u64, byte| seed.wrapping_mul(131).wrapping_add(u64::from(byte));
        Self {
            graph: onnx::Graph {
                name: name.to_owned(),
                ..Default::default()
            },
            opset,
            noise: Noise::new(name.bytes().fold(0, mix)),
        }
    }

    /// A float input. A size of 0 stands for a symbolic one.
    pub fn input(&mut self, name: &str, dims: &[usize]) -> String {
        self.typed_input(name, dims, element::FLOAT)
    }

    /// An input whose elements have the type with this code in ONNX, such as 7 for int64.
    pub fn typed_input(&mut self, name: &str, dims: &[usize], element: i32) -> String {
        let input = onnx::ValueInfo::new(name, element, Some(dims));
        self.graph.input.push(input);
        name.to_owned()
    }

    pub fn output(&mut self, value: &str) {
        self.graph
            .output
            .push(onnx::ValueInfo::new(value, element::FLOAT, None));
    }

    pub fn floats(&mut self, dims: &[usize], values: &[f32]) -> String {
        self.initializer(onnx::Tensor::floats(dims, values))
    }

    pub fn scalar(&mut self, value: f32) -> String {
        self.floats(&[], &[value])
    }

    /// A list of 64-bit integers.
    pub fn ints(&mut self, values: &[i64]) -> String {
        self.int_array(&[values.len()], values)
    }

    pub fn int_array(&mut self, dims: &[usize], values: &[i64]) -> String {
        self.initializer(onnx::Tensor::ints(dims, values))
    }

    /// Bytes whose type has this code in ONNX: 2 for uint8, 3 for int8 or 9 for bool.
    pub fn bytes(&mut self, dims: &[usize], values: &[u8], element: i32) -> String {
        self.initializer(onnx::Tensor::new(element, dims, values.to_vec()))
    }

    /// Seeded values, spread evenly with this mean and standard deviation.
    pub fn random(&mut self, dims: &[usize], mean: f32, deviation: f32) -> String {
        let mut values = self.draw(dims.iter().product(), deviation);
        values.iter_mut().for_each(|value| *value += mean);
        self.floats(dims, &values)
    }

    /// Seeded weights with the outputs on the first axis, scaled to keep the input's variance.
    pub fn weights(&mut self, dims: &[usize]) -> String {
        let fan_in: usize = dims.iter().skip(1).product();
        self.random(dims, 0.0, (fan_in as f32).sqrt().recip())
    }

    pub(crate) fn draw(&mut self, len: usize, deviation: f32) -> Vec<f32> {
        self.noise.vector(len, deviation)
    }

    fn initializer(&mut self, mut tensor: onnx::Tensor) -> String {
        let name = format!("initializer_{}", self.graph.initializer.len());
        tensor.name.clone_from(&name);
        self.graph.initializer.push(tensor);
        name
    }

    pub fn node(&mut self, operator: &str, inputs: &[&str]) -> NodeBuilder<'_> {
        let node = onnx::Node {
            name: format!("{}_{}", operator.to_lowercase(), self.graph.node.len()),
            op_type: operator.to_owned(),
            input: inputs.iter().map(|&name| name.to_owned()).collect(),
            ..Default::default()
        };
        let graph = &mut self.graph;
        NodeBuilder { graph, node }
    }

    /// Adds a node without attributes, and returns its output.
    pub fn apply(&mut self, operator: &str, inputs: &[&str]) -> String {
        self.node(operator, inputs).output()
    }

    pub fn finish(self) -> Model {
        let name = self.graph.name.clone();
        let model = onnx::Model::new(self.graph, self.opset);
        Model::from_bytes(&name, model.encode_to_vec())
    }
}

impl NodeBuilder<'_> {
    pub fn named(mut self, name: &str) -> Self {
        name.clone_into(&mut self.node.name);
        self
    }

    pub fn int(self, name: &str, value: i64) -> Self {
        self.with(name, attribute::INT, |it| it.int = Some(value))
    }

    pub fn ints(self, name: &str, values: &[i64]) -> Self {
        self.with(name, attribute::INTS, |it| it.ints = values.to_vec())
    }

    pub fn float(self, name: &str, value: f32) -> Self {
        self.with(name, attribute::FLOAT, |it| it.float = Some(value))
    }

    pub fn floats(self, name: &str, values: &[f32]) -> Self {
        self.with(name, attribute::FLOATS, |it| it.floats = values.to_vec())
    }

    pub fn text(self, name: &str, value: &str) -> Self {
        self.with(name, attribute::STRING, |it| it.text = Some(value.into()))
    }

    pub fn tensor(self, name: &str, dims: &[usize], values: &[f32]) -> Self {
        let tensor = Box::new(onnx::Tensor::floats(dims, values));
        self.with(name, attribute::TENSOR, |it| it.tensor = Some(tensor))
    }

    fn with(mut self, name: &str, kind: i32, set: impl FnOnce(&mut onnx::Attribute)) -> Self {
        let mut attribute = onnx::Attribute {
            name: name.to_owned(),
            kind,
            ..Default::default()
        };
        set(&mut attribute);
        self.node.attribute.push(attribute);
        self
    }

    /// Adds the node with one output, which has the node's name.
    pub fn output(self) -> String {
        let [output] = self.outputs();
        output
    }

    pub fn outputs<const N: usize>(mut self) -> [String; N] {
        let names = std::array::from_fn(|index| match index {
            0 => self.node.name.clone(),
            _ => format!("{}_{index}", self.node.name),
        });
        self.node.output = names.to_vec();
        self.graph.node.push(self.node);
        names
    }
}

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
        let dim = dims.iter().map(|&size| onnx::Dimension {
            value: (size > 0).then_some(size as i64),
            symbol: (size == 0).then(|| "N".to_owned()),
        });
        let shape = onnx::Shape { dim: dim.collect() };
        self.graph.input.push(float_value(name, Some(shape)));
        name.to_owned()
    }

    pub fn output(&mut self, value: &str) {
        self.graph.output.push(float_value(value, None));
    }

    pub fn floats(&mut self, dims: &[usize], values: &[f32]) -> String {
        self.initializer(float_tensor(dims, values))
    }

    pub fn scalar(&mut self, value: f32) -> String {
        self.floats(&[], &[value])
    }

    /// A list of 64-bit integers.
    pub fn ints(&mut self, values: &[i64]) -> String {
        self.int_array(&[values.len()], values)
    }

    pub fn int_array(&mut self, dims: &[usize], values: &[i64]) -> String {
        let bytes = values.iter().flat_map(|value| value.to_le_bytes());
        self.initializer(tensor(element::INT64, dims, bytes.collect()))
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
        let model = onnx::Model {
            ir_version: 8,
            producer_name: "kiln".to_owned(),
            graph: Some(self.graph),
            opset_import: vec![onnx::OperatorSet {
                domain: String::new(),
                version: self.opset,
            }],
        };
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
        let tensor = Box::new(float_tensor(dims, values));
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

fn float_tensor(dims: &[usize], values: &[f32]) -> onnx::Tensor {
    let bytes = values.iter().flat_map(|value| value.to_le_bytes());
    tensor(element::FLOAT, dims, bytes.collect())
}

fn tensor(data_type: i32, dims: &[usize], bytes: Vec<u8>) -> onnx::Tensor {
    onnx::Tensor {
        dims: dims.iter().map(|&dim| dim as i64).collect(),
        data_type,
        raw_data: bytes.into(),
        ..Default::default()
    }
}

fn float_value(name: &str, shape: Option<onnx::Shape>) -> onnx::ValueInfo {
    let element = element::FLOAT;
    let tensor = Some(onnx::TensorType { element, shape });
    onnx::ValueInfo {
        name: name.to_owned(),
        value_type: Some(onnx::Type { tensor }),
    }
}

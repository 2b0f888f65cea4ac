//! The part of ONNX's protobuf schema that import reads and the builder writes.

use prost::Message;
use prost::bytes::Bytes;

/// The codes of `Tensor::data_type`.
pub(crate) mod element {
    pub(crate) const FLOAT: i32 = 1;
    pub(crate) const UINT8: i32 = 2;
    pub(crate) const INT8: i32 = 3;
    pub(crate) const UINT16: i32 = 4;
    pub(crate) const INT16: i32 = 5;
    pub(crate) const INT32: i32 = 6;
    pub(crate) const INT64: i32 = 7;
    pub(crate) const BOOL: i32 = 9;
    pub(crate) const FLOAT16: i32 = 10;
    pub(crate) const DOUBLE: i32 = 11;
    pub(crate) const UINT32: i32 = 12;
    pub(crate) const UINT64: i32 = 13;
    pub(crate) const BFLOAT16: i32 = 16;

    pub(crate) fn is_float(code: i32) -> bool {
        matches!(code, FLOAT | FLOAT16 | DOUBLE | BFLOAT16)
    }

    pub(crate) fn bytes(code: i32) -> usize {
        match code {
            UINT8 | INT8 | BOOL => 1,
            UINT16 | INT16 | FLOAT16 | BFLOAT16 => 2,
            INT64 | UINT64 | DOUBLE => 8,
            _ => 4,
        }
    }

    /// The least and the greatest value of an integer type.
    pub(crate) fn range(code: i32) -> Option<[i64; 2]> {
        let signed = |bits: u32| [i64::MIN >> (64 - bits), i64::MAX >> (64 - bits)];
        let unsigned = |bits: u32| [0, i64::MAX >> (63 - bits.min(63))];
        Some(match code {
            UINT8 => unsigned(8),
            UINT16 => unsigned(16),
            UINT32 => unsigned(32),
            UINT64 => unsigned(64),
            INT8 => signed(8),
            INT16 => signed(16),
            INT32 => signed(32),
            INT64 => signed(64),
            _ => return None,
        })
    }

    pub(crate) fn name(code: i32) -> String {
        const NAMES: &str = "undefined float32 uint8 int8 uint16 int16 int32 int64 string bool \
                             float16 float64 uint32 uint64 complex64 complex128 bfloat16";
        let known = usize::try_from(code).ok();
        let known = known.and_then(|code| NAMES.split(' ').nth(code));
        known.map_or_else(|| format!("number {code}"), str::to_owned)
    }
}

/// The codes of `Attribute::kind`.
pub(crate) mod attribute {
    pub(crate) const FLOAT: i32 = 1;
    pub(crate) const INT: i32 = 2;
    pub(crate) const STRING: i32 = 3;
    pub(crate) const TENSOR: i32 = 4;
    pub(crate) const FLOATS: i32 = 6;
    pub(crate) const INTS: i32 = 7;
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Model {
    #[prost(int64, tag = "1")]
    pub ir_version: i64,
    #[prost(string, tag = "2")]
    pub producer_name: String,
    #[prost(message, optional, tag = "7")]
    pub graph: Option<Graph>,
    #[prost(message, repeated, tag = "8")]
    pub opset_import: Vec<OperatorSet>,
    #[prost(message, repeated, tag = "25")]
    pub functions: Vec<Function>,
}

/// An operator that the model defines for itself.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Function {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, repeated, tag = "4")]
    pub input: Vec<String>,
    #[prost(string, repeated, tag = "5")]
    pub output: Vec<String>,
    #[prost(message, repeated, tag = "7")]
    pub node: Vec<Node>,
    #[prost(message, repeated, tag = "9")]
    pub opset_import: Vec<OperatorSet>,
    #[prost(string, tag = "10")]
    pub domain: String,
    /// The attributes that have defaults.
    #[prost(message, repeated, tag = "11")]
    pub defaults: Vec<Attribute>,
    #[prost(string, tag = "13")]
    pub overload: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct OperatorSet {
    #[prost(string, tag = "1")]
    pub domain: String,
    #[prost(int64, tag = "2")]
    pub version: i64,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Graph {
    #[prost(message, repeated, tag = "1")]
    pub node: Vec<Node>,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(message, repeated, tag = "5")]
    pub initializer: Vec<Tensor>,
    #[prost(message, repeated, tag = "11")]
    pub input: Vec<ValueInfo>,
    #[prost(message, repeated, tag = "12")]
    pub output: Vec<ValueInfo>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Node {
    #[prost(string, repeated, tag = "1")]
    pub input: Vec<String>,
    #[prost(string, repeated, tag = "2")]
    pub output: Vec<String>,
    #[prost(string, tag = "3")]
    pub name: String,
    #[prost(string, tag = "4")]
    pub op_type: String,
    #[prost(message, repeated, tag = "5")]
    pub attribute: Vec<Attribute>,
    #[prost(string, tag = "7")]
    pub domain: String,
    #[prost(string, tag = "8")]
    pub overload: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Attribute {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(float, optional, tag = "2")]
    pub float: Option<f32>,
    #[prost(int64, optional, tag = "3")]
    pub int: Option<i64>,
    #[prost(bytes = "vec", optional, tag = "4")]
    pub text: Option<Vec<u8>>,
    #[prost(message, optional, boxed, tag = "5")]
    pub tensor: Option<Box<Tensor>>,
    #[prost(message, optional, tag = "6")]
    pub graph: Option<Graph>,
    #[prost(float, repeated, packed = "false", tag = "7")]
    pub floats: Vec<f32>,
    #[prost(int64, repeated, packed = "false", tag = "8")]
    pub ints: Vec<i64>,
    #[prost(bytes = "vec", repeated, tag = "9")]
    pub texts: Vec<Vec<u8>>,
    #[prost(int32, tag = "20")]
    pub kind: i32,
    /// In a function: the attribute of the call whose value this one takes.
    #[prost(string, tag = "21")]
    pub reference: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Tensor {
    #[prost(int64, repeated, packed = "false", tag = "1")]
    pub dims: Vec<i64>,
    #[prost(int32, tag = "2")]
    pub data_type: i32,
    #[prost(float, repeated, tag = "4")]
    pub float_data: Vec<f32>,
    #[prost(int32, repeated, tag = "5")]
    pub int32_data: Vec<i32>,
    #[prost(int64, repeated, tag = "7")]
    pub int64_data: Vec<i64>,
    #[prost(string, tag = "8")]
    pub name: String,
    #[prost(bytes = "bytes", tag = "9")]
    pub raw_data: Bytes,
    #[prost(double, repeated, tag = "10")]
    pub double_data: Vec<f64>,
    #[prost(uint64, repeated, tag = "11")]
    pub uint64_data: Vec<u64>,
    #[prost(message, repeated, tag = "13")]
    pub external_data: Vec<Entry>,
    /// 1 when `external_data` says where the elements are.
    #[prost(int32, tag = "14")]
    pub data_location: i32,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Entry {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(string, tag = "2")]
    pub value: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ValueInfo {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, tag = "2")]
    pub value_type: Option<Type>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Type {
    #[prost(message, optional, tag = "1")]
    pub tensor: Option<TensorType>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct TensorType {
    #[prost(int32, tag = "1")]
    pub element: i32,
    #[prost(message, optional, tag = "2")]
    pub shape: Option<Shape>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Shape {
    #[prost(message, repeated, tag = "1")]
    pub dim: Vec<Dimension>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Dimension {
    #[prost(int64, optional, tag = "1")]
    pub value: Option<i64>,
    #[prost(string, optional, tag = "2")]
    pub symbol: Option<String>,
}

pub(crate) fn is_default_domain(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

impl Node {
    pub(crate) fn new<const N: usize>(operator: &str, inputs: [String; N], output: &str) -> Self {
        Self {
            op_type: operator.to_owned(),
            input: inputs.into(),
            output: vec![output.to_owned()],
            ..Self::default()
        }
    }

    /// The node's name, which is optional, or else that of its first output.
    pub(crate) fn label(&self) -> &str {
        match self.output.first() {
            Some(output) if self.name.is_empty() => output,
            _ => &self.name,
        }
    }

    /// The operator, with its domain unless that is ONNX's own.
    pub(crate) fn operator(&self) -> String {
        if is_default_domain(&self.domain) {
            self.op_type.clone()
        } else {
            format!("{}.{}", self.domain, self.op_type)
        }
    }
}

impl Graph {
    /// Initializers, and the tensors in nodes' attributes and subgraphs.
    pub(crate) fn tensors(&self) -> Vec<&Tensor> {
        let mut tensors = Vec::from_iter(&self.initializer);
        for attribute in self.node.iter().flat_map(|node| &node.attribute) {
            tensors.extend(attribute.tensor.as_deref());
            tensors.extend(attribute.graph.iter().flat_map(Self::tensors));
        }
        tensors
    }
}

impl Tensor {
    pub(crate) fn new(data_type: i32, dims: &[usize], bytes: Vec<u8>) -> Self {
        Self {
            dims: dims.iter().map(|&dim| dim as i64).collect(),
            data_type,
            raw_data: bytes.into(),
            ..Self::default()
        }
    }

    pub(crate) fn floats(dims: &[usize], values: &[f32]) -> Self {
        let bytes = values.iter().flat_map(|value| value.to_le_bytes());
        Self::new(element::FLOAT, dims, bytes.collect())
    }

    pub(crate) fn ints(dims: &[usize], values: &[i64]) -> Self {
        let bytes = values.iter().flat_map(|value| value.to_le_bytes());
        Self::new(element::INT64, dims, bytes.collect())
    }
}

impl ValueInfo {
    /// Without `dims` its shape is not stated. A size of 0 stands for a symbolic one.
    pub(crate) fn new(name: &str, element: i32, dims: Option<&[usize]>) -> Self {
        let dimension = |&size: &usize| Dimension {
            value: (size > 0).then_some(size as i64),
            symbol: (size == 0).then(|| "N".to_owned()),
        };
        let shape = dims.map(|dims| Shape {
            dim: dims.iter().map(dimension).collect(),
        });
        let tensor = Some(TensorType { element, shape });
        Self {
            name: name.to_owned(),
            value_type: Some(Type { tensor }),
        }
    }

    pub(crate) fn tensor(&self) -> Option<&TensorType> {
        self.value_type.as_ref()?.tensor.as_ref()
    }
}

impl Model {
    pub(crate) fn new(graph: Graph, opset: i64) -> Self {
        Self {
            ir_version: 8,
            producer_name: "kiln".to_owned(),
            graph: Some(graph),
            opset_import: vec![OperatorSet {
                domain: String::new(),
                version: opset,
            }],
            functions: Vec::new(),
        }
    }
}

//! What a model takes and gives, and samples for it.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use kiln_pim_machine::samples::{self, Element, Sample};
use kiln_pim_model::Model;
use prost::Message;
use serde::{Deserialize, Serialize};
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::tensor_shape_proto::dimension::Value as Dimension;
use tract_onnx::pb::{GraphProto, ModelProto, ValueInfoProto, type_proto};

use super::{Port, bad_input, borrowed};
use crate::{Result, numbers};

const SEEDED_SAMPLES: u64 = 4;
const LIMIT: u64 = samples::DEFAULT_MAX_BYTES;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Precision {
    Float32,
    Float16,
    Int8,
}

impl Precision {
    /// The relative error within which rounding alone keeps a result.
    pub fn tolerance(self) -> f64 {
        match self {
            Self::Float32 => 1e-3,
            Self::Float16 => 0.02,
            Self::Int8 => 0.2,
        }
    }

    fn of(graph: &GraphProto) -> Self {
        let quantised = |operator: &str| {
            ["QLinear", "uantizeLinear", "Integer"]
                .iter()
                .any(|part| operator.contains(part))
        };
        let mut types = graph.initializer.iter().map(|tensor| tensor.data_type);
        if graph.node.iter().any(|node| quantised(&node.op_type)) {
            Self::Int8
        } else if types.any(|element| element == DataType::Float16 as i32) {
            Self::Float16
        } else {
            Self::Float32
        }
    }
}

#[derive(Debug, thiserror::Error)]
enum SignatureError {
    #[error(transparent)]
    Decode(#[from] prost::DecodeError),
    #[error("it needs at least one input and one output")]
    NoPorts,
    #[error("no input has a dimension `{symbol}`; leave it out of --dim")]
    UnusedDimension { symbol: String },
    #[error("input `{input}` is not a tensor")]
    NotATensor { input: String },
    #[error("input `{input}` must hold floats, booleans or common integers")]
    ElementType { input: String },
    #[error("input `{input}` has no shape; export it with one")]
    NoShape { input: String },
    #[error(
        "input `{input}` has the open dimension `{symbol}`; give its size with --dim {symbol}=N"
    )]
    OpenDimension { input: String, symbol: String },
    #[error("axis {axis} of input `{input}` has no size or name; export it with one")]
    UnnamedAxis { input: String, axis: usize },
}

pub(crate) struct Signature {
    pub(super) inputs: Vec<Port>,
    /// Of each input.
    pub elements: Vec<DataType>,
    pub outputs: Vec<String>,
    pub precision: Precision,
}

impl Signature {
    pub(crate) fn of(model: &Model, dims: &BTreeMap<String, u32>) -> Result<Self> {
        Self::decode(model.bytes(), dims)
            .map_err(|error| bad_input(format!("{}: {error}", model.name())))
    }

    fn decode(onnx: &[u8], dims: &BTreeMap<String, u32>) -> Result<Self, SignatureError> {
        let graph = ModelProto::decode(onnx)?.graph.unwrap_or_default();
        let weights: HashSet<_> = graph.initializer.iter().map(|it| &it.name).collect();
        let mut unused: HashSet<_> = dims.keys().collect();
        let inputs = graph.input.iter().filter(|it| !weights.contains(&it.name));
        let inputs = inputs.map(|input| port(input, dims, &mut unused));
        let (inputs, elements): (Vec<_>, _) = inputs.collect::<Result<_, _>>()?;
        if let Some(symbol) = unused.into_iter().min().cloned() {
            return Err(SignatureError::UnusedDimension { symbol });
        }
        if inputs.is_empty() || graph.output.is_empty() {
            return Err(SignatureError::NoPorts);
        }
        Ok(Self {
            inputs,
            elements,
            outputs: graph.output.iter().map(|it| it.name.clone()).collect(),
            precision: Precision::of(&graph),
        })
    }

    /// Those in the file, or else seeded ones.
    pub(crate) fn samples(&self, file: Option<&Path>) -> Result<Vec<Sample>> {
        match file {
            Some(file) => samples::read(file, &borrowed(&self.inputs), LIMIT).map_err(bad_input),
            None => self.seeded(SEEDED_SAMPLES),
        }
    }

    /// More like the seeded ones, and none of them.
    pub(crate) fn seeded_calibration(&self) -> Result<Vec<Sample>> {
        Ok(self
            .seeded(3 * SEEDED_SAMPLES)?
            .split_off(SEEDED_SAMPLES as usize))
    }

    /// Normal for floats, and 0 or 1 for integers, which suits both indices and masks.
    fn seeded(&self, count: u64) -> Result<Vec<Sample>> {
        let size =
            |port: &Port| (port.shape.iter()).fold(1_u64, |n, &dim| n.saturating_mul(dim as u64));
        if self.inputs.iter().map(size).fold(0, u64::saturating_add) > LIMIT / 4 / count {
            return Err(bad_input(
                "seeded inputs for this model would be over the limit of 4 GiB; give --inputs",
            ));
        }
        let mut noise = numbers::normal(0);
        let mut array = |(port, element): (&Port, &DataType)| {
            let draws = noise.by_ref().take(size(port) as usize);
            match element {
                DataType::Float | DataType::Float16 | DataType::Double => {
                    draws.map(|draw| draw as f32).collect()
                }
                _ => draws.map(|draw| f32::from(draw > 0.0)).collect(),
            }
        };
        let sample = |_| {
            self.inputs
                .iter()
                .zip(&self.elements)
                .map(&mut array)
                .collect()
        };
        Ok((0..count).map(sample).collect())
    }
}

fn port(
    input: &ValueInfoProto,
    dims: &BTreeMap<String, u32>,
    unused: &mut HashSet<&String>,
) -> Result<(Port, DataType), SignatureError> {
    use DataType::{Bool, Double, Float, Float16, Int8, Int32, Int64, Uint8};
    let name = || input.name.clone();
    let Some(type_proto::Value::TensorType(tensor)) = input.r#type.clone().and_then(|it| it.value)
    else {
        return Err(SignatureError::NotATensor { input: name() });
    };
    let element = [Float, Float16, Double, Int8, Uint8, Int32, Int64, Bool]
        .into_iter()
        .find(|&known| known as i32 == tensor.elem_type)
        .ok_or_else(|| SignatureError::ElementType { input: name() })?;
    let declared = tensor
        .shape
        .ok_or_else(|| SignatureError::NoShape { input: name() })?;
    let size = |(axis, dimension)| match dimension {
        Some(Dimension::DimValue(size @ 1..)) => Ok(size as usize),
        Some(Dimension::DimParam(symbol)) if dims.contains_key(&symbol) => {
            unused.remove(&symbol);
            Ok(dims[&symbol] as usize)
        }
        _ if axis == 0 => Ok(1),
        Some(Dimension::DimParam(symbol)) => Err(SignatureError::OpenDimension {
            input: name(),
            symbol,
        }),
        _ => Err(SignatureError::UnnamedAxis {
            input: name(),
            axis,
        }),
    };
    let shape = declared
        .dim
        .into_iter()
        .map(|it| it.value)
        .enumerate()
        .map(size);
    let port = Port {
        name: name(),
        shape: shape.collect::<Result<_, _>>()?,
        element: match element {
            Uint8 => Element::Uint8,
            Int8 => Element::Int8,
            Int32 | Int64 => Element::Integer,
            Bool => Element::Bool,
            _ => Element::Float,
        },
    };
    Ok((port, element))
}

//! Decodes a tensor in the file, of any numeric type and wherever its bytes are kept.

use std::path::Path;

use half::{bf16, f16};

use super::array::Array;
use super::call::sizes;
use super::value::Value;
use crate::error::{Result, refuse};
use crate::limits::Budget;
use crate::model::external::Extent;
use crate::onnx::{self, element};

pub(crate) fn decode(
    tensor: &onnx::Tensor,
    folder: Option<&Path>,
    budget: &mut Budget,
) -> Result<Value> {
    let mut literal = Literal {
        dims: sizes(&format!("the shape of `{}`", tensor.name), &tensor.dims)?,
        extent: Extent::of(tensor, folder)?,
        tensor,
        budget,
    };
    let narrow = || tensor.int32_data.iter().map(|&x| i64::from(x));
    let halves = || tensor.int32_data.iter().map(|&x| x as u16);
    let unsigned = || tensor.uint64_data.iter().map(|&x| x as i64);
    let half = |bits| f16::from_bits(bits).to_f32();
    let brain = |bits| bf16::from_bits(bits).to_f32();
    use Value::{Floats, Ints};
    Ok(match tensor.data_type {
        element::FLOAT => {
            Floats(literal.read(f32::from_le_bytes, tensor.float_data.iter().copied())?)
        }
        element::DOUBLE => Floats(literal.read(
            |bytes| f64::from_le_bytes(bytes) as f32,
            tensor.double_data.iter().map(|&x| x as f32),
        )?),
        element::FLOAT16 => {
            Floats(literal.read(|b| half(u16::from_le_bytes(b)), halves().map(half))?)
        }
        element::BFLOAT16 => {
            Floats(literal.read(|b| brain(u16::from_le_bytes(b)), halves().map(brain))?)
        }
        element::INT64 => {
            Ints(literal.read(i64::from_le_bytes, tensor.int64_data.iter().copied())?)
        }
        element::INT32 => Ints(literal.read(|b| i32::from_le_bytes(b).into(), narrow())?),
        element::INT16 => Ints(literal.read(|b| i16::from_le_bytes(b).into(), narrow())?),
        element::INT8 => Ints(literal.read(|b| i8::from_le_bytes(b).into(), narrow())?),
        element::UINT64 => Ints(literal.read(i64::from_le_bytes, unsigned())?),
        element::UINT32 => Ints(literal.read(|b| u32::from_le_bytes(b).into(), unsigned())?),
        element::UINT16 => Ints(literal.read(|b| u16::from_le_bytes(b).into(), narrow())?),
        element::UINT8 | element::BOOL => Ints(literal.read(|[b]| b.into(), narrow())?),
        other => refuse!(
            Unsupported,
            "tensor `{}` has the element type {}; export the model in float32",
            tensor.name,
            element::name(other)
        ),
    })
}

/// The tensor with its own copy of any external data.
pub(crate) fn embedded(tensor: &onnx::Tensor, folder: Option<&Path>) -> Result<onnx::Tensor> {
    let Some(extent) = Extent::of(tensor, folder)? else {
        return Ok(tensor.clone());
    };
    let dims = sizes(&format!("the shape of `{}`", tensor.name), &tensor.dims)?;
    let bytes = dims.iter().product::<usize>() * element::bytes(tensor.data_type);
    Ok(onnx::Tensor::new(
        tensor.data_type,
        &dims,
        extent.read(bytes)?,
    ))
}

struct Literal<'a> {
    tensor: &'a onnx::Tensor,
    dims: Vec<usize>,
    extent: Option<Extent>,
    budget: &'a mut Budget,
}

impl Literal<'_> {
    /// The elements from raw bytes, `N` to each, or else from the tensor's typed list.
    fn read<T: Copy, const N: usize>(
        &mut self,
        from_bytes: impl Fn([u8; N]) -> T,
        listed: impl Iterator<Item = T>,
    ) -> Result<Array<T>> {
        let count = self.budget.admit::<T>(&self.dims)?;
        let external = self.extent.as_ref().map(|extent| extent.read(count * N));
        let external = external.transpose()?;
        let (whole, stray) = external
            .as_deref()
            .unwrap_or(&self.tensor.raw_data)
            .as_chunks();
        let data: Vec<T> = match whole {
            [] => listed.collect(),
            _ => whole.iter().map(|bytes| from_bytes(*bytes)).collect(),
        };
        if data.len() != count || !stray.is_empty() {
            refuse!(
                Invalid,
                "tensor `{}` holds {} elements, but its shape {:?} calls for {count}; \
                 export the model again",
                self.tensor.name,
                data.len(),
                self.dims
            );
        }
        Ok(Array::new(self.dims.clone(), data))
    }
}

//! Operators of quantised files. The compiler chooses scales that suit the chip, so it takes the
//! reals that the file's integers stand for. It keeps the file's ranges, since quantisers drop a
//! Relu or Clip whose work a range does, but not its rounding of activations.

use super::{attention, dense, window};
use crate::error::{Result, refuse};
use crate::graph::Primitive;
use crate::import::array::{Array, Selection};
use crate::import::call::{Call, axis};
use crate::import::lowering::Lowering;
use crate::import::value::Value;
use crate::onnx::element;

type Operator = fn(&mut Lowering, &Call) -> Result<Value>;

/// A range for probabilities ends one step short of 1 in many quantisers.
const ALL_PROBABILITIES: f32 = 0.99;

/// A scale or a zero point, in a shape that broadcasts to `dims`. It is one number, or goes along
/// axis `along`, or has blocks of that axis.
fn parameter(
    cx: &mut Lowering,
    call: &Call,
    index: usize,
    dims: &[usize],
    along: i64,
) -> Result<Option<Array<f32>>> {
    let Some(given) = call.optional(index) else {
        return Ok(None);
    };
    if !given.is_constant() {
        refuse!(Unsupported, "its scales and zero points must be constants");
    }
    let shaped = match (given.dims(), call.int("block_size", 0)) {
        ([] | [1], _) => given.reshaped(Vec::new()),
        (own, size @ 1..) if own.len() == dims.len() => {
            let blocked = axis(along, dims.len())?;
            let position = |at, index| {
                Some(if at == blocked {
                    index / size as usize
                } else {
                    index
                })
                .filter(|&it| it < own[at])
            };
            cx.select(given, &Selection::new(dims.to_vec(), position), f32::NAN)?
        }
        (&[count], _) => {
            let mut shape = vec![1; dims.len() - axis(along, dims.len())?];
            shape[0] = count;
            given.reshaped(shape)
        }
        _ => given.clone(),
    };
    shaped.floats(&mut cx.budget).map(Some)
}

/// Input `data`, less the zero point in input `zero`.
fn centred(cx: &mut Lowering, call: &Call, data: usize, zero: usize, along: i64) -> Result<Value> {
    scaled(cx, call, data, Array::scalar(1.0), zero, along)
}

/// The reals that input `data` stands for. Its scale and zero point are the next two inputs.
fn dequantised(cx: &mut Lowering, call: &Call, data: usize, along: i64) -> Result<Value> {
    let scale = required(parameter(
        cx,
        call,
        data + 1,
        call.input(data)?.dims(),
        along,
    )?)?;
    scaled(cx, call, data, scale, data + 2, along)
}

fn scaled(
    cx: &mut Lowering,
    call: &Call,
    data: usize,
    scale: Array<f32>,
    zero: usize,
    along: i64,
) -> Result<Value> {
    let data = call.input(data)?;
    cx.is_quantised |= !data.is_constant();
    let zero = parameter(cx, call, zero, data.dims(), along)?.unwrap_or(Array::scalar(0.0));
    let (zero, minus) = (
        Value::Floats(zero),
        scale.map(&mut cx.budget, |scale| -scale)?,
    );
    let reals = cx.linear(&[(data, scale), (&zero, minus)])?;
    Ok(match (reals, data) {
        (Value::Live(mut reals), Value::Live(data)) => {
            reals.on_host.clone_from(&data.before_quantising);
            reals.into()
        }
        (reals, _) => reals,
    })
}

fn required(scale: Option<Array<f32>>) -> Result<Array<f32>> {
    match scale {
        Some(scale) if scale.data.iter().all(|it| it.is_finite() && *it != 0.0) => Ok(scale),
        _ => refuse!(
            Invalid,
            "it needs scales that are finite and not 0; leave the nodes that apply a mask out of the quantisation"
        ),
    }
}

/// The integers for `reals`, by the scale in input `scale` and the zero point after it.
fn quantised(cx: &mut Lowering, call: &Call, reals: &Value, scale: usize) -> Result<Value> {
    let stated = Some(call.int("output_dtype", 0) as i32).filter(|&code| code != 0);
    let code = call.element(scale + 1).or(stated).unwrap_or(element::UINT8);
    let Some([least, most]) = element::range(code).map(|range| range.map(|end| end as f32)) else {
        refuse!(
            Unsupported,
            "it quantises to {}; use 8 or 16 bits",
            element::name(code)
        );
    };
    let along = call.int("axis", 1);
    let zero = parameter(cx, call, scale + 1, reals.dims(), along)?.unwrap_or(Array::scalar(0.0));
    let scale = required(parameter(cx, call, scale, reals.dims(), along)?)?;
    if reals.is_constant() {
        let floats = reals.floats(&mut cx.budget)?;
        let steps = floats.zip(&mut cx.budget, &scale, |x, scale| {
            (x / scale).round_ties_even()
        })?;
        let integer = |steps: f32, zero: f32| (steps + zero).clamp(least, most) as i64;
        return steps.zip(&mut cx.budget, &zero, integer).map(Value::Ints);
    }
    cx.is_quantised = true;
    let (&[step], &[zero]) = (&**scale.data, &**zero.data) else {
        let factors = scale.map(&mut cx.budget, f32::recip)?;
        let steps = cx.linear(&[(reals, factors), (&Value::Floats(zero), Array::scalar(1.0))])?;
        return Ok(cx.clip(&steps, least, most)?.typed(true));
    };
    // Clipping first lets the DequantizeLinear that follows undo the rest.
    let ends = [least, most].map(|end| (end - zero) * step);
    let [min, max] = [ends[0].min(ends[1]), ends[0].max(ends[1])];
    let clipped = cx.clip(reals, min, max)?;
    Ok(
        match (cx.affine(&clipped, step.recip(), zero)?.typed(true), reals) {
            (Value::Live(mut steps), Value::Live(reals))
                if min <= 0.0 && max >= ALL_PROBABILITIES =>
            {
                steps.before_quantising.clone_from(&reals.on_host);
                steps.into()
            }
            (steps, _) => steps,
        },
    )
}

pub(crate) fn quantize_linear(cx: &mut Lowering, call: &Call) -> Result<Value> {
    quantised(cx, call, call.input(0)?, 1)
}

pub(crate) fn dequantize_linear(cx: &mut Lowering, call: &Call) -> Result<Value> {
    dequantised(cx, call, 0, call.int("axis", 1))
}

/// It never saturates, so the reals themselves will do, with a scale of 1 and no zero point.
pub(crate) fn dynamic_quantize_linear(cx: &mut Lowering, call: &Call) -> Result<Vec<Value>> {
    cx.is_quantised = true;
    Ok(vec![
        call.input(0)?.clone(),
        1.0.into(),
        Value::Ints(Array::scalar(0)),
    ])
}

pub(crate) fn mat_mul_integer(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let (a, b) = (centred(cx, call, 0, 2, -2)?, centred(cx, call, 1, 3, -1)?);
    cx.mat_mul(&a, &b)
}

pub(crate) fn conv_integer(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let (input, weights) = (centred(cx, call, 0, 2, 1)?, centred(cx, call, 1, 3, 0)?);
    window::conv(cx, &call.with_inputs([Some(input), Some(weights)]))
}

pub(crate) fn q_linear_mat_mul(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let (a, b) = (dequantised(cx, call, 0, -2)?, dequantised(cx, call, 3, -1)?);
    let product = cx.mat_mul(&a, &b)?;
    quantised(cx, call, &product, 6)
}

/// A bias counts steps of the product of the scales in inputs 1 and 4.
fn bias(cx: &mut Lowering, call: &Call, index: usize) -> Result<Option<Value>> {
    let Some(steps) = call.optional(index) else {
        return Ok(None);
    };
    let step = cx.multiply(call.input(1)?, call.input(4)?)?;
    cx.multiply(steps, &step).map(Some)
}

pub(crate) fn q_linear_conv(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let (input, weights) = (dequantised(cx, call, 0, 1)?, dequantised(cx, call, 3, 0)?);
    let inputs = [Some(input), Some(weights), bias(cx, call, 8)?];
    let result = window::conv(cx, &call.with_inputs(inputs))?;
    quantised(cx, call, &result, 6)
}

pub(crate) fn q_gemm(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let outputs = if call.flag("transB") { 0 } else { 1 };
    let (a, b) = (
        dequantised(cx, call, 0, 0)?,
        dequantised(cx, call, 3, outputs)?,
    );
    let mut result = dense::gemm(cx, &call.with_inputs([Some(a), Some(b)]))?;
    if let Some(bias) = bias(cx, call, 6)? {
        let alpha = Array::scalar(call.float("alpha", 1.0));
        result = cx.linear(&[(&result, Array::scalar(1.0)), (&bias, alpha)])?;
    }
    match call.optional(7) {
        Some(_) => quantised(cx, call, &result, 7),
        None => Ok(result),
    }
}

pub(super) fn unary(cx: &mut Lowering, call: &Call, operator: Operator) -> Result<Value> {
    if call.flag("channels_last") {
        refuse!(
            Unsupported,
            "`channels_last` is not supported; save the model without layout optimisations"
        );
    }
    let input = dequantised(cx, call, 0, 1)?;
    let result = operator(cx, &call.with_inputs([Some(input)]))?;
    quantised(cx, call, &result, 3)
}

pub(super) fn binary(
    cx: &mut Lowering,
    call: &Call,
    operator: fn(&mut Lowering, &Value, &Value) -> Result<Value>,
) -> Result<Value> {
    let (a, b) = (dequantised(cx, call, 0, 1)?, dequantised(cx, call, 3, 1)?);
    let result = operator(cx, &a, &b)?;
    quantised(cx, call, &result, 6)
}

pub(crate) fn q_linear_sigmoid(cx: &mut Lowering, call: &Call) -> Result<Value> {
    unary(cx, call, |cx, call| {
        cx.apply(call.input(0)?, Primitive::Sigmoid)
    })
}

pub(crate) fn q_linear_softmax(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let call = Call {
        opset: call.int("opset", call.opset),
        ..call.with_inputs(call.inputs.clone())
    };
    unary(cx, &call, attention::softmax)
}

pub(crate) fn q_linear_concat(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let parts = (2..call.inputs.len())
        .step_by(3)
        .map(|data| dequantised(cx, call, data, 1));
    let parts = parts.collect::<Result<Vec<_>>>()?;
    let joined = super::join::concat(cx, &call.with_inputs(parts.into_iter().map(Some)))?;
    quantised(cx, call, &joined, 0)
}

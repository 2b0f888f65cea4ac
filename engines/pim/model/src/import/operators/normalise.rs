//! Normalisations, as reductions and elementwise arithmetic.

use crate::error::{Result, refuse};
use crate::graph::Function::Argument;
use crate::graph::Primitive::{self, Abs, Clip, Power};
use crate::graph::{Function, Reduction};
use crate::import::array::{Array, Selection};
use crate::import::call::{Call, axis};
use crate::import::elementwise::Term;
use crate::import::lowering::Lowering;
use crate::import::value::Value;

/// A norm is taken to be at least this, so that zeros stay zeros.
const LEAST_NORM: f64 = 1e-12;
/// From this epsilon on, the factor of a row of zeros is not far beyond the others.
const TAMING_EPSILON: f32 = 0.01;

pub(crate) fn batch_norm(cx: &mut Lowering, call: &Call) -> Result<Value> {
    if call.flag("training_mode") {
        refuse!(
            Unsupported,
            "it is in training mode; export the model for inference"
        );
    }
    let input = call.input(0)?;
    let mut parameter = |index| {
        call.weights(index)?;
        per_channel(call, index)?.floats(&mut cx.budget)
    };
    let [gain, bias, mean, variance] = [parameter(1)?, parameter(2)?, parameter(3)?, parameter(4)?];
    let epsilon = call.float("epsilon", 1e-5);
    let scale = gain.zip(&mut cx.budget, &variance, |gain, it| {
        gain / (it + epsilon).sqrt()
    })?;
    let shift = mean.zip(&mut cx.budget, &scale, |mean, scale| mean * scale)?;
    let shift = Value::Floats(bias.zip(&mut cx.budget, &shift, |bias, shift| bias - shift)?);
    cx.linear(&[(input, scale), (&shift, Array::scalar(1.0))])
}

/// An input with a value for each channel of the first, in a shape that broadcasts to that.
fn per_channel(call: &Call, index: usize) -> Result<Value> {
    let (dims, given) = (call.input(0)?.dims(), call.input(index)?);
    let channels = dims.get(1).copied().unwrap_or(1);
    if given.dims().iter().product::<usize>() != channels {
        refuse!(
            Invalid,
            "`{}` has the shape {:?}, but the input has {channels} channels",
            call.node.input[index],
            given.dims()
        );
    }
    let mut shape = vec![channels];
    shape.resize(dims.len().saturating_sub(1).max(1), 1);
    Ok(given.reshaped(shape))
}

/// Any factor leaves a row of zeros as it is. Its own is huge, and would take all of the range.
fn unless_blank(factor: Function) -> Function {
    factor.times(Primitive::Step.into())
}

/// The value over its root mean square along `axes`, and the factor that did it.
fn over_rms(cx: &mut Lowering, call: &Call, value: &Value, axes: &[usize]) -> Result<[Value; 2]> {
    let squares = cx.multiply(value, value)?;
    let mean = cx.mean(&squares, axes)?;
    let epsilon = call.float("epsilon", 1e-5);
    let guarded = Argument.then(Primitive::RELU).affine(1.0, epsilon.into());
    let factor = guarded.then(Power(-0.5));
    let is_an_output = call.node.output.get(2).is_some_and(|name| !name.is_empty());
    let factor = cx.apply(
        &mean,
        if is_an_output || epsilon >= TAMING_EPSILON {
            factor
        } else {
            unless_blank(factor)
        },
    )?;
    Ok([cx.multiply(value, &factor)?, factor])
}

/// The standardised value, its mean, and the reciprocal of its deviation.
fn standardised(
    cx: &mut Lowering,
    call: &Call,
    value: &Value,
    axes: &[usize],
) -> Result<[Value; 3]> {
    let mean = cx.mean(value, axes)?;
    let centred = cx.subtract(value, &mean)?;
    let [result, factor] = over_rms(cx, call, &centred, axes)?;
    Ok([result, mean, factor])
}

fn scaled(cx: &mut Lowering, value: &Value, gain: &Value, bias: Option<&Value>) -> Result<Value> {
    let product = cx.multiply(value, gain)?;
    bias.map_or(Ok(product.clone()), |bias| cx.add(&product, bias))
}

fn last_axes(call: &Call) -> Result<Vec<usize>> {
    let rank = call.input(0)?.dims().len();
    Ok((axis(call.int("axis", -1), rank)?..rank).collect())
}

pub(crate) fn layer_norm(cx: &mut Lowering, call: &Call) -> Result<Vec<Value>> {
    let [result, mean, factor] = standardised(cx, call, call.input(0)?, &last_axes(call)?)?;
    Ok(vec![
        scaled(cx, &result, call.input(1)?, call.optional(2))?,
        mean,
        factor,
    ])
}

pub(crate) fn rms_norm(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let [result, _] = over_rms(cx, call, call.input(0)?, &last_axes(call)?)?;
    cx.multiply(&result, call.input(1)?)
}

pub(crate) fn instance_norm(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let input = call.input(0)?;
    let [result, ..] = standardised(cx, call, input, &Vec::from_iter(2..input.dims().len()))?;
    scaled(
        cx,
        &result,
        &per_channel(call, 1)?,
        Some(&per_channel(call, 2)?),
    )
}

pub(crate) fn group_norm(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let input = call.input(0)?;
    let (groups, dims) = match (usize::try_from(call.int("num_groups", 0)), input.dims()) {
        (Ok(groups @ 1..), [batch, channels, space @ ..]) if channels % groups == 0 => (
            groups,
            [&[*batch, groups, channels / groups], space].concat(),
        ),
        (_, dims) => refuse!(
            Invalid,
            "`num_groups` does not divide the channels of {dims:?}"
        ),
    };
    let axes = Vec::from_iter(2..dims.len());
    let [result, ..] = standardised(cx, call, &input.reshaped(dims.clone()), &axes)?;
    // Opset 18 has a gain and a bias for each group, and later ones for each channel.
    if call.input(1)?.dims() == [groups] && call.input(2)?.dims() == [groups] {
        let shape = [&[groups][..], &vec![1; axes.len()]].concat();
        let [gain, bias] = [call.input(1)?, call.input(2)?].map(|it| it.reshaped(shape.clone()));
        return Ok(scaled(cx, &result, &gain, Some(&bias))?.reshaped(input.dims().to_vec()));
    }
    let result = result.reshaped(input.dims().to_vec());
    scaled(
        cx,
        &result,
        &per_channel(call, 1)?,
        Some(&per_channel(call, 2)?),
    )
}

pub(crate) fn lp_norm(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let input = call.input(0)?;
    let axis = axis(call.int("axis", -1), input.dims().len())?;
    let (powers, p) = match call.int("p", 2) {
        1 => (cx.apply(input, Abs)?, 1.0),
        2 => (cx.multiply(input, input)?, 2.0),
        p => refuse!(Invalid, "`p` is {p}, and must be 1 or 2"),
    };
    let sum = cx.reduce(&powers, &[axis], Reduction::Sum)?;
    let guarded = Argument.then(Clip(LEAST_NORM.powf(p), f64::INFINITY));
    let factor = cx.apply(&sum, unless_blank(guarded.then(Power(-p.recip()))))?;
    cx.multiply(input, &factor)
}

pub(crate) fn lrn(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let input = call.input(0)?;
    let (Ok(size @ 1..), &[_, channels, ..]) = (usize::try_from(call.int("size", 0)), input.dims())
    else {
        refuse!(
            Invalid,
            "it needs a positive `size`, and an input with channels"
        );
    };
    let (before, after) = (((size - 1) / 2).min(channels), (size / 2).min(channels));
    let mut dims = input.dims().to_vec();
    dims[1] += before + after;
    let position = |axis, index: usize| match axis {
        1 => index
            .checked_sub(before)
            .filter(|&channel| channel < channels),
        _ => Some(index),
    };
    let squares = cx.multiply(input, input)?;
    let padded = cx.select(&squares, &Selection::new(dims, position), 0.0)?;
    let shifted = (0..=before + after).map(|start| cx.slice(&padded, 1, start, channels));
    let shifted = shifted.collect::<Result<Vec<_>>>()?;
    let share = Array::scalar(call.float("alpha", 1e-4) / size as f32);
    let terms: Vec<Term> = shifted.iter().map(|it| (it, share.clone())).collect();
    let energy = cx.linear(&terms)?;
    let guarded = Argument
        .then(Primitive::RELU)
        .affine(1.0, call.float("bias", 1.0).into());
    let factor = cx.apply(
        &energy,
        guarded.then(Power((-call.float("beta", 0.75)).into())),
    )?;
    cx.multiply(input, &factor)
}

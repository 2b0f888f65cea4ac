//! Elementwise arithmetic with broadcasting, and batch normalisation.

use super::constant::{combine, reduce_inputs};
use crate::error::{Result, refuse};
use crate::graph::{Factors, Op, TensorId};
use crate::import::array::{Array, broadcast_dims, with_rank};
use crate::import::call::Call;
use crate::import::lowering::{Lowering, shortest_factors};
use crate::import::value::{Layout, Value};
use crate::to_stored_order;

/// A value, and the constant by which it is multiplied.
pub(crate) type Term<'a> = (&'a Value, Array<f32>);

/// The sum of the terms.
pub(crate) fn linear(cx: &mut Lowering, terms: &[Term]) -> Result<Value> {
    let mut constant = Array::scalar(0.0);
    let mut dims = Vec::new();
    let mut live = Vec::new();
    for (value, factor) in terms {
        dims = broadcast_dims(&broadcast_dims(&dims, value.dims())?, &factor.dims)?;
        if value.is_constant() {
            let floats = value.floats(&mut cx.budget)?;
            let product = floats.zip(&mut cx.budget, factor, |a, b| a * b)?;
            constant = constant.zip(&mut cx.budget, &product, |a, b| a + b)?;
        } else {
            live.push((*value, factor));
        }
    }
    if live.is_empty() {
        return Ok(Value::Floats(constant));
    }
    let (values, factors): (Vec<_>, Vec<_>) = live.into_iter().unzip();
    let (inputs, layout) = align(cx, &values, &dims)?;
    let mut spread = |array| spread(cx, array, &dims, layout);
    let offset = spread(&constant)?;
    let factors = factors.into_iter().map(spread).collect::<Result<_>>()?;
    cx.compute(Op::Linear { factors, offset }, inputs, &dims, layout)
}

/// Broadcasts live values to `dims` and stores them alike, in a layout that one has if possible.
fn align(cx: &mut Lowering, values: &[&Value], dims: &[usize]) -> Result<(Vec<TensorId>, Layout)> {
    let mut views = Vec::new();
    for value in values {
        views.push(cx.broadcast(value, dims)?.view()?.clone());
    }
    let existing = views.iter().find_map(|view| cx.layout(view));
    let layout = existing.unwrap_or_else(|| cx.best_layout(&views[0]));
    let tensors = views.iter().map(|view| cx.place(view, layout));
    Ok((tensors.collect::<Result<_>>()?, layout))
}

/// A constant, broadcast to `dims`, as the factors of a tensor in `layout`.
fn spread(
    cx: &mut Lowering,
    constant: &Array<f32>,
    dims: &[usize],
    layout: Layout,
) -> Result<Factors> {
    // The usual cases need no expanding: one number, or one for each channel.
    let own = with_rank(&constant.dims, dims.len());
    let per_channel = Layout::of(&own, layout.order).shape;
    let stored = if constant.data.len() == 1
        || (Layout::of(dims, layout.order) == layout
            && own.first() == dims.first()
            && per_channel.channels == layout.shape.channels
            && per_channel.channels == constant.data.len())
    {
        constant.data.to_vec()
    } else {
        let full = constant.broadcast(&mut cx.budget, dims)?;
        to_stored_order(&full.data, layout.shape, layout.order)
    };
    Ok(shortest_factors(stored, layout.shape))
}

pub(crate) fn multiply(cx: &mut Lowering, a: &Value, b: &Value) -> Result<Value> {
    match (a.is_constant(), b.is_constant()) {
        (true, true) => combine(cx, a, b, i64::checked_mul, |a, b| a * b),
        (true, false) => multiply(cx, b, a),
        (false, true) => {
            let factor = b.floats(&mut cx.budget)?;
            linear(cx, &[(a, factor)])
        }
        (false, false) => {
            let dims = broadcast_dims(a.dims(), b.dims())?;
            let (inputs, layout) = align(cx, &[a, b], &dims)?;
            cx.compute(Op::Multiply, inputs, &dims, layout)
        }
    }
}

pub(crate) fn sum(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let inputs = call.all_inputs()?;
    if inputs.len() == 1 || inputs.iter().all(|input| input.is_constant()) {
        return reduce_inputs(cx, call, i64::checked_add, |a, b| a + b);
    }
    let terms: Vec<Term> = inputs.iter().map(|&it| (it, Array::scalar(1.0))).collect();
    linear(cx, &terms)
}

pub(crate) fn sub(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let (a, b) = (call.input(0)?, call.input(1)?);
    if a.is_constant() && b.is_constant() {
        return combine(cx, a, b, i64::checked_sub, |a, b| a - b);
    }
    linear(cx, &[(a, Array::scalar(1.0)), (b, Array::scalar(-1.0))])
}

pub(crate) fn mul(cx: &mut Lowering, call: &Call) -> Result<Value> {
    multiply(cx, call.input(0)?, call.input(1)?)
}

pub(crate) fn neg(cx: &mut Lowering, call: &Call) -> Result<Value> {
    multiply(cx, call.input(0)?, &Value::Ints(Array::scalar(-1)))
}

pub(crate) fn div(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let (a, b) = (call.input(0)?, call.input(1)?);
    if a.is_constant() && b.is_constant() {
        return combine(cx, a, b, i64::checked_div, |a, b| a / b);
    }
    let factor = call.weights(1)?.map(&mut cx.budget, f32::recip)?;
    linear(cx, &[(a, factor)])
}

pub(crate) fn batch_norm(cx: &mut Lowering, call: &Call) -> Result<Value> {
    if call.flag("training_mode") {
        refuse!(
            Unsupported,
            "it is in training mode; export the model for inference"
        );
    }
    let input = call.input(0)?;
    let channels = input.dims().get(1).copied().unwrap_or(1);
    let parameter = |index| match call.weights(index)? {
        array if array.data.len() == channels => Ok(&array.data),
        array => refuse!(
            Invalid,
            "`{}` has the shape {:?}, but the input has {channels} channels",
            call.node.input[index],
            array.dims
        ),
    };
    let (gain, bias) = (parameter(1)?, parameter(2)?);
    let (mean, variance) = (parameter(3)?, parameter(4)?);
    let epsilon = call.float("epsilon", 1e-5);
    let scale = |c: usize| gain[c] / (variance[c] + epsilon).sqrt();
    let shift = |c: usize| bias[c] - mean[c] * scale(c);

    let mut dims = vec![channels];
    dims.resize(input.dims().len().saturating_sub(1).max(1), 1);
    let scale = Array::new(dims.clone(), (0..channels).map(scale).collect());
    let shift = Value::Floats(Array::new(dims, (0..channels).map(shift).collect()));
    linear(cx, &[(input, scale), (&shift, Array::scalar(1.0))])
}

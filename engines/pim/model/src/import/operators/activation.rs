//! Functions of one element, and the final Softmax.

use super::arithmetic::{linear, multiply};
use crate::error::{Result, refuse};
use crate::graph::Op;
use crate::import::array::Array;
use crate::import::call::{Call, axis};
use crate::import::lowering::Lowering;
use crate::import::value::{Softmax, Value};

/// Adds `op`, or applies `fold` if the input is a constant.
fn unary(cx: &mut Lowering, input: &Value, op: Op, fold: impl Fn(f32) -> f32) -> Result<Value> {
    if let Value::Floats(array) = input {
        return Ok(Value::Floats(array.map(&mut cx.budget, fold)?));
    }
    let view = input.view()?;
    let layout = cx.best_layout(view);
    let tensor = cx.place(view, layout)?;
    cx.compute(op, vec![tensor], &view.dims, layout)
}

fn clamp(cx: &mut Lowering, input: &Value, min: f32, max: f32) -> Result<Value> {
    if min.is_nan() || max.is_nan() {
        refuse!(Invalid, "a bound is NaN");
    }
    // Exporters spell an open bound as the largest float. Crossed bounds give the upper one.
    let open = |bound: f32| match bound.abs() {
        f32::MAX => bound * f32::INFINITY,
        _ => bound,
    };
    let (min, max) = (open(min.min(max)), open(max));
    if let Value::Ints(array) = input {
        let clamped = array.map(&mut cx.budget, |x| x.clamp(min as i64, max as i64))?;
        return Ok(Value::Ints(clamped));
    }
    unary(cx, input, Op::Clip { min, max }, |x| x.clamp(min, max))
}

pub(crate) fn relu(cx: &mut Lowering, call: &Call) -> Result<Value> {
    clamp(cx, call.input(0)?, 0.0, f32::INFINITY)
}

pub(crate) fn clip(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let min = call.scalar_input(1)?.unwrap_or(call.float("min", f32::MIN));
    let max = call.scalar_input(2)?.unwrap_or(call.float("max", f32::MAX));
    clamp(cx, call.input(0)?, min, max)
}

pub(crate) fn leaky_relu(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let slope = call.float("alpha", 0.01);
    let fold = |x: f32| if x < 0.0 { x * slope } else { x };
    unary(cx, call.input(0)?, Op::LeakyRelu { slope }, fold)
}

/// `slope * x + (1 - slope) * relu(x)`.
pub(crate) fn prelu(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let (input, slope) = (call.input(0)?, call.weights(1)?);
    let positive = clamp(cx, input, 0.0, f32::INFINITY)?;
    let rest = slope.map(&mut cx.budget, |slope| 1.0 - slope)?;
    linear(cx, &[(input, slope.clone()), (&positive, rest)])
}

pub(crate) fn sigmoid(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let fold = |x: f32| 1.0 / (1.0 + (-x).exp());
    unary(cx, call.input(0)?, Op::Sigmoid, fold)
}

pub(crate) fn tanh(cx: &mut Lowering, call: &Call) -> Result<Value> {
    unary(cx, call.input(0)?, Op::Tanh, f32::tanh)
}

fn ramp(cx: &mut Lowering, input: &Value, alpha: f32, beta: f32) -> Result<Value> {
    let one = Value::Floats(Array::scalar(1.0));
    let terms = [(input, Array::scalar(alpha)), (&one, Array::scalar(beta))];
    let line = linear(cx, &terms)?;
    clamp(cx, &line, 0.0, 1.0)
}

pub(crate) fn hard_sigmoid(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let (alpha, beta) = (call.float("alpha", 0.2), call.float("beta", 0.5));
    ramp(cx, call.input(0)?, alpha, beta)
}

pub(crate) fn hard_swish(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let gate = ramp(cx, call.input(0)?, 1.0 / 6.0, 0.5)?;
    multiply(cx, call.input(0)?, &gate)
}

pub(crate) fn softmax(_: &mut Lowering, call: &Call) -> Result<Value> {
    let logits = call.input(0)?.view()?.clone();
    let dims = &logits.dims;
    // Before opset 13 it covers every axis from the given one on.
    let single_axis = call.opset() >= 13;
    let default = if single_axis { -1 } else { 1 };
    let first = axis(call.int("axis", default), dims.len())?;
    let end = if single_axis { first + 1 } else { dims.len() };
    Ok(Value::Softmax(Softmax {
        node: call.node.label().to_owned(),
        outer: dims[..first].iter().product(),
        extent: dims[first..end].iter().product(),
        logits,
    }))
}

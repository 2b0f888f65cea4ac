//! Functions of one element.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use crate::error::{Result, refuse};
use crate::graph::Function::{self, Argument};
use crate::graph::Primitive::{self, Abs, Clip, Erf, Exp, Power, Sigmoid, Softplus, Tanh};
use crate::import::call::Call;
use crate::import::lowering::Lowering;
use crate::import::value::Value;

pub(crate) fn relu(cx: &mut Lowering, call: &Call) -> Result<Value> {
    cx.clip(call.input(0)?, 0.0, f32::INFINITY)
}

pub(crate) fn clip(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let min = call.scalar_input(1)?.unwrap_or(call.float("min", f32::MIN));
    let max = call.scalar_input(2)?.unwrap_or(call.float("max", f32::MAX));
    if min.is_nan() || max.is_nan() {
        refuse!(Invalid, "a bound is NaN");
    }
    // Exporters spell an open bound as the largest float. Crossed bounds give the upper one.
    let open = |bound: f32| match bound.abs() {
        f32::MAX => bound * f32::INFINITY,
        _ => bound,
    };
    cx.clip(call.input(0)?, open(min.min(max)), open(max))
}

fn parameter(call: &Call, name: &str, default: f32) -> Result<f64> {
    match call.float(name, default) {
        value if value.is_finite() => Ok(value.into()),
        value => refuse!(
            Invalid,
            "`{name}` is {value}; check the trained model for NaN or infinity"
        ),
    }
}

/// The argument where it is positive, and elsewhere `negative` of it, which is 0 at 0.
fn rectifier(negative: Function) -> Function {
    let below = negative.of(&Function::from(Clip(f64::NEG_INFINITY, 0.0)).into());
    Function::from(Primitive::RELU).plus((*below).clone())
}

pub(crate) fn leaky_relu(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let slope = parameter(call, "alpha", 0.01)?;
    cx.apply(call.input(0)?, rectifier(Argument.affine(slope, 0.0)))
}

/// `slope * x + (1 - slope) * relu(x)`.
pub(crate) fn prelu(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let (input, slope) = (call.input(0)?, call.weights(1)?);
    let positive = cx.clip(input, 0.0, f32::INFINITY)?;
    let rest = slope.map(&mut cx.budget, |slope| 1.0 - slope)?;
    cx.linear(&[(input, slope.clone()), (&positive, rest)])
}

/// `alpha * (exp(x / width) - 1)` below 0.
fn exponential_unit(alpha: f64, width: f64) -> Function {
    rectifier(
        Argument
            .affine(width.recip(), 0.0)
            .then(Exp)
            .affine(alpha, -alpha),
    )
}

pub(crate) fn elu(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let alpha = parameter(call, "alpha", 1.0)?;
    cx.apply(call.input(0)?, exponential_unit(alpha, 1.0))
}

pub(crate) fn celu(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let alpha = parameter(call, "alpha", 1.0)?;
    cx.apply(call.input(0)?, exponential_unit(alpha, alpha))
}

pub(crate) fn selu(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let unit = exponential_unit(parameter(call, "alpha", 1.673_263_2)?, 1.0);
    cx.apply(
        call.input(0)?,
        unit.affine(parameter(call, "gamma", 1.050_701)?, 0.0),
    )
}

fn ramp(alpha: f64, beta: f64) -> Function {
    Argument.affine(alpha, beta).then(Clip(0.0, 1.0))
}

pub(crate) fn hard_sigmoid(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let (alpha, beta) = (call.float("alpha", 0.2), call.float("beta", 0.5));
    let line = cx.affine(call.input(0)?, alpha, beta)?;
    cx.clip(&line, 0.0, 1.0)
}

pub(crate) fn hard_swish(cx: &mut Lowering, call: &Call) -> Result<Value> {
    cx.apply(call.input(0)?, Argument.times(ramp(1.0 / 6.0, 0.5)))
}

pub(crate) fn swish(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let gate = Argument
        .affine(parameter(call, "alpha", 1.0)?, 0.0)
        .then(Sigmoid);
    cx.apply(call.input(0)?, Argument.times(gate))
}

pub(crate) fn mish(cx: &mut Lowering, call: &Call) -> Result<Value> {
    cx.apply(
        call.input(0)?,
        Argument.times(Argument.then(Softplus).then(Tanh)),
    )
}

pub(crate) fn softsign(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let reciprocal = Argument.then(Abs).affine(1.0, 1.0).then(Power(-1.0));
    cx.apply(call.input(0)?, Argument.times(reciprocal))
}

pub(crate) fn gelu(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let curve = match call.text("approximate", "none") {
        "none" => Argument.affine(FRAC_1_SQRT_2, 0.0).then(Erf),
        "tanh" => {
            let cubic = Argument.plus(Argument.then(Power(3.0)).affine(0.044_715, 0.0));
            cubic.affine(FRAC_2_PI.sqrt(), 0.0).then(Tanh)
        }
        other => refuse!(
            Invalid,
            "`approximate` is `{other}`, which ONNX does not define"
        ),
    };
    cx.apply(call.input(0)?, Argument.times(curve.affine(0.5, 0.5)))
}

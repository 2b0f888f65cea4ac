//! Elementwise arithmetic with broadcasting. On constants that are integers, it is exact.

use super::constant::{combine, reduce_inputs};
use crate::error::{Result, refuse};
use crate::graph::Function::Argument;
use crate::graph::Primitive::{Abs, Exp, Power};
use crate::import::array::{Array, broadcast_dims};
use crate::import::call::Call;
use crate::import::elementwise::Term;
use crate::import::lowering::Lowering;
use crate::import::value::Value;

/// A Pow takes a pass over its input for each distinct exponent.
const MAX_EXPONENTS: usize = 8;

fn all_constant(call: &Call) -> bool {
    call.inputs.iter().flatten().all(Value::is_constant)
}

/// The inputs, with any mask among them softened.
fn terms(cx: &mut Lowering, call: &Call, may_be_whole: bool) -> Result<Vec<Value>> {
    let term = |input: &Value| match call.feeds_softmax {
        true => cx.soften(input, may_be_whole),
        false => Ok(input.clone()),
    };
    call.all_inputs()?.into_iter().map(term).collect()
}

fn weighted_sum(cx: &mut Lowering, inputs: &[Value], factor: f32) -> Result<Value> {
    let terms: Vec<Term> = inputs
        .iter()
        .map(|it| (it, Array::scalar(factor)))
        .collect();
    cx.linear(&terms)
}

pub(crate) fn sum(cx: &mut Lowering, call: &Call) -> Result<Value> {
    if all_constant(call) {
        return reduce_inputs(cx, call, i64::checked_add, |a, b| a + b);
    }
    if let (true, &[a, b]) = (call.feeds_softmax, &*call.all_inputs()?) {
        for [logits, term] in [[a, b], [b, a]] {
            if let Some(masked) = cx.add_mask(logits, term)? {
                return Ok(masked);
            }
        }
    }
    let inputs = terms(cx, call, false)?;
    Ok(weighted_sum(cx, &inputs, 1.0)?.typed(call.input(0)?.is_integer()))
}

pub(crate) fn mean(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let inputs = Vec::from_iter(call.all_inputs()?.into_iter().cloned());
    weighted_sum(cx, &inputs, 1.0 / inputs.len() as f32)
}

pub(crate) fn sub(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let (a, b) = (call.input(0)?, call.input(1)?);
    if all_constant(call) {
        return combine(cx, a, b, i64::checked_sub, |a, b| a - b);
    }
    Ok(cx.subtract(a, b)?.typed(a.is_integer()))
}

pub(crate) fn mul(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let (a, b) = (call.input(0)?, call.input(1)?);
    if all_constant(call) {
        return combine(cx, a, b, i64::checked_mul, |a, b| a * b);
    }
    let factors = terms(cx, call, true)?;
    let product = cx.multiply(&factors[0], &factors[1])?.typed(a.is_integer());
    let (logits, factor) = if a.is_constant() { (b, a) } else { (a, b) };
    cx.keep_hidden(product, logits, factor.uniform())
}

pub(crate) fn neg(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let (input, minus) = (call.input(0)?, Value::Ints(Array::scalar(-1)));
    mul(cx, &call.with_inputs([Some(input.clone()), Some(minus)]))
}

pub(crate) fn div(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let (a, b) = (call.input(0)?, call.input(1)?);
    if all_constant(call) {
        return combine(cx, a, b, i64::checked_div, |a, b| a / b);
    }
    if a.is_integer() {
        refuse!(
            Unsupported,
            "the chip cannot divide integers; cast them to floats first"
        );
    }
    let quotient = cx.divide(a, b)?;
    cx.keep_hidden(quotient, a, b.uniform().map(f32::recip))
}

pub(crate) fn abs(cx: &mut Lowering, call: &Call) -> Result<Value> {
    match call.input(0)? {
        Value::Ints(array) => array
            .map(&mut cx.budget, i64::saturating_abs)
            .map(Value::Ints),
        input => Ok(cx.apply(input, Abs)?.typed(input.is_integer())),
    }
}

pub(crate) fn max(cx: &mut Lowering, call: &Call) -> Result<Value> {
    match all_constant(call) {
        true => reduce_inputs(cx, call, |a, b| Some(a.max(b)), f32::max),
        false => extreme(cx, call, |bound| [bound, f32::INFINITY]),
    }
}

pub(crate) fn min(cx: &mut Lowering, call: &Call) -> Result<Value> {
    match all_constant(call) {
        true => reduce_inputs(cx, call, |a, b| Some(a.min(b)), f32::min),
        false => extreme(cx, call, |bound| [f32::NEG_INFINITY, bound]),
    }
}

/// The largest or smallest of the inputs, given the range to which one number clips the others.
fn extreme(cx: &mut Lowering, call: &Call, range: fn(f32) -> [f32; 2]) -> Result<Value> {
    let mut inputs = call.all_inputs()?;
    inputs.sort_by_key(|input| input.is_constant());
    let mut result = inputs[0].clone();
    for &next in &inputs[1..] {
        let dims = broadcast_dims(result.dims(), next.dims())?;
        result = match next.uniform() {
            // Exporters guard a mask with the lowest float, which bounds nothing.
            Some(bound) if range(bound).iter().all(|it| it.abs() >= f32::MAX) => result,
            Some(bound) if !bound.is_nan() => cx.clip(&result, range(bound)[0], range(bound)[1])?,
            _ => {
                let difference = cx.subtract(&result, next)?;
                let excess = cx.clip(&difference, range(0.0)[0], range(0.0)[1])?;
                cx.add(&excess, next)?
            }
        };
        result = cx.broadcast(&result, &dims)?;
    }
    Ok(result.typed(inputs[0].is_integer()))
}

pub(crate) fn pow(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let (base, exponent) = (call.input(0)?, call.input(1)?);
    if all_constant(call) {
        return combine(
            cx,
            base,
            exponent,
            |a, b| a.checked_pow(b.try_into().ok()?),
            f32::powf,
        );
    }
    if base.is_integer() {
        refuse!(
            Unsupported,
            "the chip cannot raise integers to a power; cast them to floats first"
        );
    }
    if base.is_constant() {
        let logarithms = base.floats(&mut cx.budget)?.map(&mut cx.budget, f32::ln)?;
        let scaled = cx.linear(&[(exponent, logarithms)])?;
        return cx.apply(&scaled, Exp);
    }
    if !exponent.is_constant() {
        refuse!(Unsupported, "its base or its exponent must be a constant");
    }
    let exponents = exponent.floats(&mut cx.budget)?;
    let mut distinct = exponents.data.to_vec();
    distinct.sort_by(f32::total_cmp);
    distinct.dedup();
    if distinct.len() > MAX_EXPONENTS {
        refuse!(
            Unsupported,
            "it has over {MAX_EXPONENTS} different exponents"
        );
    }
    let mut powers = Vec::new();
    for &one in &distinct {
        let power = match one {
            2.0 => cx.multiply(base, base)?,
            _ => cx.apply(base, Argument.then(Power(one.into())))?,
        };
        powers.push((
            power,
            exponents.map(&mut cx.budget, |it| f32::from(it == one))?,
        ));
    }
    cx.linear(&Vec::from_iter(
        powers.iter().map(|(power, taken)| (power, taken.clone())),
    ))
}

//! Comparisons and choices. On the chip, a boolean is the real 0 or 1.

use super::constant::{combine, doubles};
use crate::error::{Result, refuse};
use crate::graph::Primitive;
use crate::import::array::{Array, broadcast_dims};
use crate::import::call::Call;
use crate::import::lowering::Lowering;
use crate::import::value::Value::{self, Floats, Ints};

fn compare(cx: &mut Lowering, a: &Value, b: &Value, holds: fn(f64, f64) -> bool) -> Result<Value> {
    let (a, b) = (doubles(cx, a)?, doubles(cx, b)?);
    a.zip(&mut cx.budget, &b, |a, b| holds(a, b).into())
        .map(Ints)
}

fn exceeds(cx: &mut Lowering, a: &Value, b: &Value) -> Result<Value> {
    if a.is_constant() && b.is_constant() {
        return compare(cx, a, b, |a, b| a > b);
    }
    let difference = cx.subtract(a, b)?;
    // Equal integers may be stored a little apart.
    let margin = cx.affine(&difference, 1.0, if a.is_integer() { -0.5 } else { 0.0 })?;
    Ok(cx.apply(&margin, Primitive::Step)?.typed(true))
}

fn negated(cx: &mut Lowering, truths: &Value) -> Result<Value> {
    match truths.is_constant() {
        true => compare(cx, truths, &0.0.into(), |a, b| a == b),
        false => Ok(cx.affine(truths, -1.0, 1.0)?.typed(true)),
    }
}

pub(crate) fn equal(cx: &mut Lowering, call: &Call) -> Result<Value> {
    compare(cx, call.input(0)?, call.input(1)?, |a, b| a == b)
}

pub(crate) fn xor(cx: &mut Lowering, call: &Call) -> Result<Value> {
    compare(cx, call.input(0)?, call.input(1)?, |a, b| a != b)
}

pub(crate) fn greater(cx: &mut Lowering, call: &Call) -> Result<Value> {
    exceeds(cx, call.input(0)?, call.input(1)?)
}

pub(crate) fn less(cx: &mut Lowering, call: &Call) -> Result<Value> {
    exceeds(cx, call.input(1)?, call.input(0)?)
}

pub(crate) fn greater_or_equal(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let less = less(cx, call)?;
    negated(cx, &less)
}

pub(crate) fn less_or_equal(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let greater = greater(cx, call)?;
    negated(cx, &greater)
}

pub(crate) fn not(cx: &mut Lowering, call: &Call) -> Result<Value> {
    negated(cx, call.input(0)?)
}

fn both(cx: &mut Lowering, a: &Value, b: &Value) -> Result<Value> {
    match a.is_constant() && b.is_constant() {
        true => combine(cx, a, b, i64::checked_mul, |a, b| a * b),
        false => Ok(cx.multiply(a, b)?.typed(true)),
    }
}

pub(crate) fn and(cx: &mut Lowering, call: &Call) -> Result<Value> {
    both(cx, call.input(0)?, call.input(1)?)
}

pub(crate) fn or(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let (a, b) = (negated(cx, call.input(0)?)?, negated(cx, call.input(1)?)?);
    let neither = both(cx, &a, &b)?;
    negated(cx, &neither)
}

/// The chip's integers stand for no NaN.
pub(crate) fn is_nan(cx: &mut Lowering, call: &Call) -> Result<Value> {
    match call.input(0)? {
        Floats(array) => array.map(&mut cx.budget, |x| x.is_nan().into()).map(Ints),
        input => cx.broadcast(&Ints(Array::scalar(0)), input.dims()),
    }
}

/// ONNX's `Where`.
pub(crate) fn choose(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let (condition, arms) = (call.input(0)?, [call.input(1)?, call.input(2)?]);
    if !call.feeds_softmax || call.inputs.iter().flatten().all(Value::is_constant) {
        return Ok(select(cx, condition, arms)?.typed(arms[0].is_integer()));
    }
    let softened = [cx.soften(arms[0], true)?, cx.soften(arms[1], true)?];
    let result = select(cx, condition, softened.each_ref())?.typed(arms[0].is_integer());
    cx.note_filled(result, condition, arms)
}

pub(super) fn select(cx: &mut Lowering, condition: &Value, [a, b]: [&Value; 2]) -> Result<Value> {
    fn pick<T: Copy>(cx: &mut Lowering, on: &Array<f64>, arms: [&Array<T>; 2]) -> Result<Array<T>> {
        let taken = on.zip(&mut cx.budget, arms[0], |on, x| (on != 0.0).then_some(x))?;
        taken.zip(&mut cx.budget, arms[1], Option::unwrap_or)
    }
    if let Some(truth) = condition.uniform() {
        let dims = broadcast_dims(condition.dims(), &broadcast_dims(a.dims(), b.dims())?)?;
        return cx.broadcast(if truth != 0.0 { a } else { b }, &dims);
    }
    if [condition, a, b].iter().all(|value| value.is_constant()) {
        let condition = doubles(cx, condition)?;
        if let (Ints(a), Ints(b)) = (a, b) {
            return pick(cx, &condition, [a, b]).map(Ints);
        }
        let (a, b) = (a.floats(&mut cx.budget)?, b.floats(&mut cx.budget)?);
        return pick(cx, &condition, [&a, &b]).map(Floats);
    }
    let otherwise = negated(cx, condition)?;
    let (a, b) = (cx.multiply(a, condition)?, cx.multiply(b, &otherwise)?);
    cx.add(&a, &b)
}

pub(crate) fn trilu(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let input = call.input(0)?;
    let [.., rows, columns] = *input.dims() else {
        refuse!(Invalid, "its input needs at least two axes");
    };
    let shift = call.scalar_input(1)?.unwrap_or(0.0) as i64;
    let is_kept = |at: usize| match (at % columns) as i64 - (at / columns) as i64 {
        diagonal if call.int("upper", 1) != 0 => i64::from(diagonal >= shift),
        diagonal => i64::from(diagonal <= shift),
    };
    let kept = (0..cx.budget.admit::<i64>(&[rows, columns])?).map(is_kept);
    let kept = Ints(Array::new(vec![rows, columns], kept.collect()));
    let zero = if input.is_integer() {
        Ints(Array::scalar(0))
    } else {
        0.0.into()
    };
    Ok(select(cx, &kept, [input, &zero])?.typed(input.is_integer()))
}

//! Makes constants, and folds the arithmetic that exporters do on shapes and weights.

use crate::error::{Result, refuse};
use crate::import::array::Array;
use crate::import::call::{Call, sizes};
use crate::import::literal;
use crate::import::lowering::Lowering;
use crate::import::value::Value::{self, Floats, Ints};
use crate::onnx::element;

type IntOp = fn(i64, i64) -> Option<i64>;
type FloatOp = fn(f32, f32) -> f32;

/// The tensor in the attribute `value`.
fn embedded(cx: &mut Lowering, call: &Call) -> Option<Result<Value>> {
    let tensor = call.attribute("value")?.tensor.as_deref()?;
    Some(literal::decode(tensor, call.folder, &mut cx.budget))
}

pub(crate) fn constant(cx: &mut Lowering, call: &Call) -> Result<Value> {
    if let Some(value) = embedded(cx, call) {
        return value;
    }
    Ok(
        match call.node.attribute.first().map(|it| (&*it.name, it)) {
            Some(("value_float", it)) => Floats(Array::scalar(it.float())),
            Some(("value_int", it)) => Ints(Array::scalar(it.int())),
            Some(("value_floats", it)) => Floats(Array::vector(it.floats.clone())),
            Some(("value_ints", it)) => Ints(Array::vector(it.ints.clone())),
            _ => refuse!(Unsupported, "its value is not a dense array of numbers"),
        },
    )
}

pub(crate) fn constant_of_shape(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let dims = sizes("the shape", call.required_list("shape", 0)?)?;
    let value = embedded(cx, call).unwrap_or(Ok(Floats(Array::scalar(0.0))))?;
    match value {
        Floats(one) if one.data.len() == 1 => filled(cx, dims, one.data[0]).map(Floats),
        Ints(one) if one.data.len() == 1 => filled(cx, dims, one.data[0]).map(Ints),
        _ => refuse!(Invalid, "`value` must hold one number"),
    }
}

fn filled<T: Copy>(cx: &mut Lowering, dims: Vec<usize>, value: T) -> Result<Array<T>> {
    let count = cx.budget.admit::<T>(&dims)?;
    Ok(Array::new(dims, vec![value; count]))
}

pub(crate) fn shape(_: &mut Lowering, call: &Call) -> Result<Value> {
    let dims = call.input(0)?.dims();
    let rank = dims.len() as i64;
    let bound = |at: i64| (if at < 0 { at + rank } else { at }).clamp(0, rank) as usize;
    let wanted = dims.get(bound(call.int("start", 0))..bound(call.int("end", rank)));
    let wanted = wanted.unwrap_or_default().iter().map(|&dim| dim as i64);
    Ok(Ints(Array::vector(wanted.collect())))
}

pub(crate) fn size(_: &mut Lowering, call: &Call) -> Result<Value> {
    let count: usize = call.input(0)?.dims().iter().product();
    Ok(Ints(Array::scalar(count as i64)))
}

pub(crate) fn cast(cx: &mut Lowering, call: &Call) -> Result<Value> {
    convert(cx, call.input(0)?, call.int("to", 0) as i32)
}

pub(crate) fn cast_like(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let like = if call.input(1)?.is_integer() {
        element::INT64
    } else {
        element::FLOAT
    };
    let to = call.element(1).unwrap_or(like);
    convert(cx, call.input(0)?, to)
}

fn convert(cx: &mut Lowering, value: &Value, to: i32) -> Result<Value> {
    let (budget, range) = (&mut cx.budget, element::range(to));
    let wrapped = |x: i64, [least, most]: [i64; 2]| match most.checked_sub(least) {
        Some(span) if span < i64::MAX => (x.wrapping_sub(least) & span) + least,
        _ => x,
    };
    Ok(match (value, to, range) {
        (Ints(_), ..) if element::is_float(to) => Floats(value.floats(budget)?),
        _ if element::is_float(to) => value.clone().typed(false),
        (Ints(array), element::BOOL, _) => Ints(array.map(budget, |x| (x != 0).into())?),
        (Floats(array), element::BOOL, _) => Ints(array.map(budget, |x| (x != 0.0).into())?),
        (Ints(array), _, Some(range)) => Ints(array.map(budget, |x| wrapped(x, range))?),
        (Floats(array), _, Some(range)) => Ints(array.map(budget, |x| wrapped(x as i64, range))?),
        (_, element::INT32 | element::INT64, _) if value.is_integer() => value.clone(),
        _ => refuse!(
            Unsupported,
            "a cast to {} is not supported here; keep the model's data in floats, and give masks \
             and tokens an integer type",
            element::name(to)
        ),
    })
}

pub(crate) fn range(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let mut operand = |index| match *doubles(cx, call.input(index)?)?.data.as_slice() {
        [value] => Ok(value),
        _ => refuse!(Invalid, "input {index} must hold one number"),
    };
    let (start, limit, delta) = (operand(0)?, operand(1)?, operand(2)?);
    if delta == 0.0 {
        refuse!(Invalid, "its step is 0");
    }
    let count = ((limit - start) / delta).ceil() as usize;
    let values = (0..cx.budget.admit::<i64>(&[count])?).map(|i| start + i as f64 * delta);
    Ok(match call.input(0)? {
        Ints(_) => Ints(Array::vector(values.map(|x| x as i64).collect())),
        _ => Floats(Array::vector(values.map(|x| x as f32).collect())),
    })
}

pub(super) fn doubles(cx: &mut Lowering, value: &Value) -> Result<Array<f64>> {
    match value {
        Ints(array) => array.map(&mut cx.budget, |x| x as f64),
        _ => value.floats(&mut cx.budget)?.map(&mut cx.budget, f64::from),
    }
}

pub(crate) fn map(cx: &mut Lowering, call: &Call, f: fn(f32) -> f32) -> Result<Value> {
    let floats = call.input(0)?.floats(&mut cx.budget)?;
    floats.map(&mut cx.budget, f).map(Floats)
}

/// Two constants, element by element: exactly if both are integers.
pub(crate) fn combine(
    cx: &mut Lowering,
    a: &Value,
    b: &Value,
    on_ints: IntOp,
    on_floats: FloatOp,
) -> Result<Value> {
    let budget = &mut cx.budget;
    if let (Ints(a), Ints(b)) = (a, b) {
        let results = a.zip(budget, b, on_ints)?;
        if results.data.contains(&None) {
            refuse!(Invalid, "its integer result overflows or divides by zero");
        }
        return results.map(budget, Option::unwrap_or_default).map(Ints);
    }
    let (a, b) = (a.floats(budget)?, b.floats(budget)?);
    a.zip(budget, &b, on_floats).map(Floats)
}

/// Combines all of a node's inputs, from the left.
pub(crate) fn reduce_inputs(
    cx: &mut Lowering,
    call: &Call,
    on_ints: IntOp,
    on_floats: FloatOp,
) -> Result<Value> {
    let inputs = call.all_inputs()?;
    inputs[1..]
        .iter()
        .try_fold(inputs[0].clone(), |so_far, next| {
            combine(cx, &so_far, next, on_ints, on_floats)
        })
}

pub(crate) fn modulo(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let on_ints: IntOp = if call.flag("fmod") {
        i64::checked_rem
    } else {
        |a, b| a.checked_rem(b)?.checked_add(b)?.checked_rem(b)
    };
    reduce_inputs(cx, call, on_ints, |a, b| a % b)
}

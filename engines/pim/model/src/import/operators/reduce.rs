//! Reductions over whole axes, and the choice of an output's top entries.

use kiln_pim_machine::bundle::{FinalOperation, FinalStep};

use crate::error::{Result, refuse};
use crate::graph::Function::Argument;
use crate::graph::Primitive::{self, Abs, Power};
use crate::graph::Reduction::{Max, Sum};
use crate::import::call::{Call, axes, axis};
use crate::import::lowering::Lowering;
use crate::import::value::{Final, Value};

type Reduce = fn(&mut Lowering, &Value, &[usize]) -> Result<Value>;

pub(crate) fn global_average_pool(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let input = call.input(0)?;
    cx.mean(input, &Vec::from_iter(2..input.dims().len()))
}

pub(crate) fn global_max_pool(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let input = call.input(0)?;
    cx.reduce(input, &Vec::from_iter(2..input.dims().len()), Max)
}

pub(crate) fn reduce_mean(cx: &mut Lowering, call: &Call) -> Result<Value> {
    over_listed_axes(cx, call, Lowering::mean)
}

pub(crate) fn reduce_sum(cx: &mut Lowering, call: &Call) -> Result<Value> {
    over_listed_axes(cx, call, |cx, input, axes| cx.reduce(input, axes, Sum))
}

pub(crate) fn reduce_max(cx: &mut Lowering, call: &Call) -> Result<Value> {
    over_listed_axes(cx, call, |cx, input, axes| cx.reduce(input, axes, Max))
}

pub(crate) fn reduce_min(cx: &mut Lowering, call: &Call) -> Result<Value> {
    over_listed_axes(cx, call, |cx, input, axes| {
        if input.is_constant() {
            return cx.fold(input, axes, |a, b| Some(a.min(b)), f32::min);
        }
        let negated = cx.affine(input, -1.0, 0.0)?;
        let most = cx.reduce(&negated, axes, Max)?;
        cx.affine(&most, -1.0, 0.0)
    })
}

pub(crate) fn reduce_prod(cx: &mut Lowering, call: &Call) -> Result<Value> {
    call.input(0)?.floats(&mut cx.budget)?;
    over_listed_axes(cx, call, |cx, input, axes| {
        cx.fold(input, axes, i64::checked_mul, |a, b| a * b)
    })
}

pub(crate) fn reduce_l1(cx: &mut Lowering, call: &Call) -> Result<Value> {
    over_listed_axes(cx, call, |cx, input, axes| {
        let sizes = cx.apply(input, Abs)?;
        cx.reduce(&sizes, axes, Sum)
    })
}

fn sum_of_squares(cx: &mut Lowering, input: &Value, axes: &[usize]) -> Result<Value> {
    let squares = cx.multiply(input, input)?;
    cx.reduce(&squares, axes, Sum)
}

pub(crate) fn reduce_sum_square(cx: &mut Lowering, call: &Call) -> Result<Value> {
    over_listed_axes(cx, call, sum_of_squares)
}

pub(crate) fn reduce_l2(cx: &mut Lowering, call: &Call) -> Result<Value> {
    over_listed_axes(cx, call, |cx, input, axes| {
        let sum = sum_of_squares(cx, input, axes)?;
        cx.apply(&sum, Argument.then(Primitive::RELU).then(Power(0.5)))
    })
}

fn over_listed_axes(cx: &mut Lowering, call: &Call, reduce: Reduce) -> Result<Value> {
    let input = call.input(0)?;
    let reduced = match call.list("axes", 1)?.filter(|axes| !axes.is_empty()) {
        None if call.flag("noop_with_empty_axes") => Vec::new(),
        listed => axes(listed, input.dims().len())?,
    };
    let result = reduce(cx, input, &reduced)?.typed(input.is_integer());
    Ok(without_axes(call, result, &reduced))
}

fn without_axes(call: &Call, result: Value, reduced: &[usize]) -> Value {
    let is_kept = |axis: &usize| call.int("keepdims", 1) != 0 || !reduced.contains(axis);
    let kept = (0..result.dims().len()).filter(is_kept);
    result.reshaped(kept.map(|axis| result.dims()[axis]).collect())
}

pub(crate) fn arg_max(cx: &mut Lowering, call: &Call) -> Result<Value> {
    arg_extreme(cx, call, true)
}

pub(crate) fn arg_min(cx: &mut Lowering, call: &Call) -> Result<Value> {
    arg_extreme(cx, call, false)
}

fn arg_extreme(cx: &mut Lowering, call: &Call, largest: bool) -> Result<Value> {
    let axis = axis(call.int("axis", 0), call.input(0)?.dims().len())?;
    let index = top(cx, call, axis, 1, largest, true)?;
    Ok(without_axes(call, index, &[axis]))
}

pub(crate) fn top_k(cx: &mut Lowering, call: &Call) -> Result<Vec<Value>> {
    let axis = axis(call.int("axis", -1), call.input(0)?.dims().len())?;
    let k = call.scalar_input(1)?.unwrap_or(call.int("k", 0) as f32) as usize;
    let largest = call.int("largest", 1) != 0;
    [false, true]
        .into_iter()
        .map(|indices| top(cx, call, axis, k, largest, indices))
        .collect()
}

fn top(
    cx: &mut Lowering,
    call: &Call,
    axis: usize,
    k: usize,
    largest: bool,
    indices: bool,
) -> Result<Value> {
    let input = call.input(0)?;
    let mut dims = input.dims().to_vec();
    if !(1..=dims[axis]).contains(&k) {
        refuse!(Invalid, "it takes {k} entries of an axis of {}", dims[axis]);
    }
    let operation = FinalOperation::Top {
        k,
        largest,
        prefer_last: call.flag("select_last_index"),
        indices,
    };
    let step = FinalStep::over(&dims, axis..axis + 1, operation);
    dims[axis] = k;
    Ok(Value::Final(
        dims,
        Final::after(cx.live(input)?, step, call.node).into(),
    ))
}

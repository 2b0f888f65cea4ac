//! Indexing and running sums, as exporters use them on constants, tokens and masks.

use crate::error::{Result, refuse};
use crate::graph::View;
use crate::import::array::{Array, Selection};
use crate::import::call::{Call, axis};
use crate::import::lowering::Lowering;
use crate::import::value::Value::{self, Floats, Ints};

pub(super) fn position(index: i64, extent: usize) -> Result<usize> {
    let extent = extent as i64;
    if !(-extent..extent).contains(&index) {
        refuse!(Invalid, "index {index} is outside an axis of {extent}");
    }
    Ok(index.rem_euclid(extent) as usize)
}

/// The blocks of `input` with these numbers, as an array of shape `dims`.
fn blocks(cx: &mut Lowering, input: &Value, numbers: &[usize], dims: Vec<usize>) -> Result<Value> {
    let size = cx
        .budget
        .count(&dims)?
        .checked_div(numbers.len())
        .unwrap_or(0);
    let count: usize = input.dims().iter().product();
    let rows = input.reshaped(vec![count.checked_div(size).unwrap_or(0), size]);
    let position = |axis, index| Some(if axis == 0 { numbers[index] } else { index });
    let picked = cx.select(
        &rows,
        &Selection::new(vec![numbers.len(), size], position),
        0.0,
    )?;
    Ok(picked.reshaped(dims))
}

pub(crate) fn gather_elements(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let (input, dims) = (call.input(0)?, call.input(1)?.dims());
    let indices = call.required_list("indices", 1)?;
    let mut view = View::whole(input.dims());
    let axis = axis(call.int("axis", 0), view.dims.len())?;
    let fits = |at: usize| at == axis || dims[at] <= view.dims[at];
    if dims.len() != view.dims.len() || !(0..dims.len()).all(fits) {
        refuse!(
            Invalid,
            "indices of shape {dims:?} do not fit data of shape {:?}",
            view.dims
        );
    }
    let (extent, stride) = (view.dims[axis], std::mem::take(&mut view.strides[axis]));
    view.dims = dims.to_vec();
    let mut numbers = Vec::new();
    view.for_each(|at| numbers.push(at));
    for (number, &index) in numbers.iter_mut().zip(indices) {
        *number += position(index, extent)? * stride as usize;
    }
    blocks(cx, input, &numbers, dims.to_vec())
}

pub(crate) fn gather_nd(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let (input, indices) = (call.input(0)?, call.required_list("indices", 1)?);
    let (from, batch) = (input.dims(), call.int("batch_dims", 0).max(0) as usize);
    let (depth, outer) = match call.input(1)?.dims().split_last() {
        Some((&depth @ 1.., outer))
            if batch.saturating_add(depth) <= from.len() && outer.starts_with(&from[..batch]) =>
        {
            (depth, outer)
        }
        _ => refuse!(Invalid, "its indices do not fit data of shape {from:?}"),
    };
    let per_batch: usize = outer[batch..].iter().product();
    let number = |(nth, index): (usize, &[i64])| {
        let mut axes = index.iter().zip(&from[batch..]);
        axes.try_fold(nth / per_batch, |at, (&index, &size)| {
            Ok(at * size + position(index, size)?)
        })
    };
    let numbers = indices.chunks(depth).enumerate().map(number);
    let numbers = numbers.collect::<Result<Vec<_>>>()?;
    blocks(
        cx,
        input,
        &numbers,
        [outer, &from[batch + depth..]].concat(),
    )
}

pub(crate) fn cum_sum(cx: &mut Lowering, call: &Call) -> Result<Value> {
    fn sums<T: Copy + Default>(
        array: &Array<T>,
        lines: &View,
        exclusive: bool,
        add: fn(T, T) -> T,
    ) -> Array<T> {
        let (mut sums, mut sum, mut seen) = (array.data.to_vec(), T::default(), 0);
        lines.for_each(|at| {
            let before = if seen % lines.row().0 == 0 {
                T::default()
            } else {
                sum
            };
            (sum, seen) = (add(before, array.data[at]), seen + 1);
            sums[at] = if exclusive { before } else { sum };
        });
        Array::new(array.dims.clone(), sums)
    }
    let input = call.input(0)?;
    let mut lines = View::whole(input.dims());
    let axis = axis(
        call.scalar_input(1)?.unwrap_or(0.0) as i64,
        lines.dims.len(),
    )?;
    if call.flag("reverse") {
        lines = lines.stepped(
            axis,
            lines.dims[axis].saturating_sub(1),
            -1,
            lines.dims[axis],
        );
    }
    let order = (0..lines.dims.len()).filter(|&at| at != axis).chain([axis]);
    let (lines, exclusive) = (
        lines.permuted(&Vec::from_iter(order)),
        call.flag("exclusive"),
    );
    cx.budget.admit::<i64>(input.dims())?;
    Ok(match input {
        Ints(array) => Ints(sums(array, &lines, exclusive, i64::saturating_add)),
        _ => Floats(sums(
            &input.floats(&mut cx.budget)?,
            &lines,
            exclusive,
            |a, b| a + b,
        )),
    })
}

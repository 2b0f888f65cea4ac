//! Operators that pick or repeat elements along axes.

use std::sync::Arc;

use super::lookup;
use crate::error::{Result, refuse};
use crate::import::array::{Selection, broadcast_dims, stretch};
use crate::import::call::{Call, axes, axis, sizes};
use crate::import::lowering::Lowering;
use crate::import::value::{Padding, Value};

pub(crate) fn transpose(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let input = call.input(0)?;
    let rank = input.dims().len();
    let permutation = match call.ints("perm") {
        None => (0..rank).rev().collect(),
        Some(given) if given.len() == rank => axes(Some(given), rank)?,
        Some(given) => refuse!(Invalid, "`perm` is {given:?}, for {rank} axes"),
    };
    cx.transpose(input, &permutation)
}

pub(crate) fn slice(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let input = call.input(0)?;
    let mut dims = input.dims().to_vec();
    let starts = call.required_list("starts", 1)?;
    let ends = call.required_list("ends", 2)?;
    let leading: Vec<i64> = (0..starts.len() as i64).collect();
    let sliced = axes(call.list("axes", 3)?.or(Some(&leading)), dims.len())?;
    let ones = vec![1; starts.len()];
    let steps = call.list("steps", 4)?.unwrap_or(&ones);
    if [ends.len(), sliced.len(), steps.len()] != [starts.len(); 3] || steps.contains(&0) {
        refuse!(
            Invalid,
            "it needs a start, an end and a step other than 0 for each axis"
        );
    }

    let mut walks = vec![(0, 1); dims.len()];
    for (i, &axis) in sliced.iter().enumerate() {
        let (extent, step) = (dims[axis] as i64, steps[i]);
        let wrap = |at: i64| if at < 0 { at + extent } else { at };
        let (start, end) = (wrap(starts[i]), wrap(ends[i]));
        let (start, span) = if step > 0 {
            let start = start.clamp(0, extent);
            (start, end.clamp(0, extent) - start)
        } else {
            let start = start.max(0).min(extent - 1);
            (start, start - end.clamp(-1, extent - 1))
        };
        dims[axis] = (span.max(0) as u64).div_ceil(step.unsigned_abs()) as usize;
        walks[axis] = (start, step);
    }
    let position =
        |axis: usize, index| Some((walks[axis].0 + index as i64 * walks[axis].1) as usize);
    cx.select(input, &Selection::new(dims, position), 0.0)
}

pub(crate) fn gather(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let input = call.input(0)?;
    let axis = axis(call.int("axis", 0), input.dims().len())?;
    let indices = call.required_list("indices", 1)?;
    let position = |&index: &i64| lookup::position(index, input.dims()[axis]);
    let indices = indices.iter().map(position).collect::<Result<Vec<_>>>()?;
    let replacing = |middle| [&input.dims()[..axis], middle, &input.dims()[axis + 1..]].concat();
    let (count, dims) = ([indices.len()], replacing(call.input(1)?.dims()));
    cx.budget.count(&dims)?;
    let position = |at, index: usize| match at == axis {
        true => Some(indices[index]),
        false => Some(index),
    };
    let picked = cx.select(input, &Selection::new(replacing(&count), position), 0.0)?;
    Ok(picked.reshaped(dims))
}

pub(crate) fn expand(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let input = call.input(0)?;
    let wanted = sizes("the shape", call.required_list("shape", 1)?)?;
    cx.broadcast(input, &broadcast_dims(input.dims(), &wanted)?)
}

pub(crate) fn tile(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let input = call.input(0)?;
    let repeats = sizes("`repeats`", call.required_list("repeats", 1)?)?;
    if repeats.len() != input.dims().len() {
        refuse!(Invalid, "`repeats` needs one number for each axis");
    }
    let dims = input.dims().iter().zip(repeats);
    let dims: Vec<usize> = dims.map(|(dim, times)| dim.saturating_mul(times)).collect();
    cx.select(input, &stretch(input.dims(), &dims), 0.0)
}

/// The input's sizes, the block size, and whether the channels go by block before channel.
fn blocks(call: &Call) -> Result<([usize; 4], usize, bool)> {
    let (Ok(dims), Ok(size @ 1..=65536)) = (
        call.input(0)?.dims().try_into(),
        call.int("blocksize", 0).try_into(),
    ) else {
        refuse!(
            Invalid,
            "it needs an input of four axes, and a positive `blocksize`"
        );
    };
    match call.text("mode", "DCR") {
        mode @ ("DCR" | "CRD") => Ok((dims, size, mode == "DCR")),
        other => refuse!(Invalid, "`mode` is `{other}`, which ONNX does not define"),
    }
}

pub(crate) fn depth_to_space(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let ([batch, channels, height, width], size, blocks_first) = blocks(call)?;
    let depth = channels / (size * size);
    if depth * size * size != channels {
        refuse!(
            Invalid,
            "{channels} channels do not divide into blocks of {size} x {size}"
        );
    }
    let (dims, order) = match blocks_first {
        true => (
            vec![batch, size, size, depth, height, width],
            [0, 3, 4, 1, 5, 2],
        ),
        false => (
            vec![batch, depth, size, size, height, width],
            [0, 1, 4, 2, 5, 3],
        ),
    };
    let moved = cx.transpose(&call.input(0)?.reshaped(dims), &order)?;
    Ok(moved.reshaped(vec![batch, depth, height * size, width * size]))
}

pub(crate) fn space_to_depth(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let ([batch, channels, height, width], size, blocks_first) = blocks(call)?;
    if height % size != 0 || width % size != 0 {
        refuse!(
            Invalid,
            "{height} x {width} pixels do not divide into blocks of {size} x {size}"
        );
    }
    let dims = vec![batch, channels, height / size, size, width / size, size];
    let order = if blocks_first {
        [0, 3, 5, 1, 2, 4]
    } else {
        [0, 1, 3, 5, 2, 4]
    };
    let moved = cx.transpose(&call.input(0)?.reshaped(dims), &order)?;
    Ok(moved.reshaped(vec![
        batch,
        channels * size * size,
        height / size,
        width / size,
    ]))
}

pub(crate) fn pad(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let input = call.input(0)?;
    let from = input.dims();
    let pads = pads(call, from.len())?;
    let value = call.scalar_input(2)?.unwrap_or(call.float("value", 0.0));
    let mode = call.text("mode", "constant");
    // Where a position outside an axis of `extent` reads from.
    let outside: fn(i64, i64) -> Option<i64> = match mode {
        "constant" => |_, _| None,
        "edge" => |at, extent| Some(at.clamp(0, extent - 1)),
        "wrap" => |at, extent| Some(at.rem_euclid(extent)),
        "reflect" => |at, extent| {
            let period = (2 * (extent - 1)).max(1);
            Some(at.rem_euclid(period).min((-at).rem_euclid(period)))
        },
        _ => refuse!(Invalid, "`mode` is `{mode}`, which ONNX does not define"),
    };

    let padded = |(&dim, [before, after]): (&usize, &[i64; 2])| dim as i64 + before + after;
    let dims: Vec<i64> = from.iter().zip(&pads).map(padded).collect();
    let position = |axis: usize, index| {
        // Negative pads crop first, so that the other modes repeat only what is left.
        let [before, after] = pads[axis];
        let first = (-before).max(0);
        let extent = from[axis] as i64 - first + after.min(0);
        let at = match index as i64 - before.max(0) {
            _ if extent <= 0 => return None,
            at if (0..extent).contains(&at) => at,
            at => outside(at, extent)?,
        };
        Some((first + at) as usize)
    };
    let selection = Selection::new(sizes("the padded shape", &dims)?, position);
    let mut result = cx.select(input, &selection, value)?;

    if let (Value::Live(result), Value::Live(inner)) = (&mut result, input)
        && mode == "constant"
        && pads.as_flattened().iter().all(|&pad| pad >= 0)
    {
        result.padding = Some(Arc::new(Padding {
            inner: inner.clone(),
            pads: pads
                .iter()
                .map(|pair| pair.map(|pad| pad as usize))
                .collect(),
            value,
        }));
    }
    Ok(result)
}

/// What is added before and after each axis.
fn pads(call: &Call, rank: usize) -> Result<Vec<[i64; 2]>> {
    let given = call.required_list("pads", 1)?;
    let padded = axes(call.list("axes", 3)?, rank)?;
    if given.len() != 2 * padded.len() || given.iter().any(|&pad| i32::try_from(pad).is_err()) {
        refuse!(
            Invalid,
            "`pads` needs two 32-bit numbers for each of {} axes",
            padded.len()
        );
    }
    let mut pads = vec![[0; 2]; rank];
    for (i, &axis) in padded.iter().enumerate() {
        pads[axis] = [given[i], given[padded.len() + i]];
    }
    Ok(pads)
}

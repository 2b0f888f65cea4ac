//! Softmax, and the Attention operator.

use kiln_pim_machine::bundle::{FinalOperation, FinalStep};

use super::logic::select;
use crate::error::{Result, refuse};
use crate::graph::Function::Argument;
use crate::graph::Primitive::{Clip, Exp, Log, Power, Tanh};
use crate::graph::Reduction;
use crate::import::array::{Array, Selection, broadcast_dims};
use crate::import::call::{Call, axis};
use crate::import::lowering::Lowering;
use crate::import::masks::{HIDDEN, Mask};
use crate::import::value::{Final, Live, Value};

/// The logits less their maximum, their exponentials, and the sum of those.
fn exponentials(cx: &mut Lowering, logits: &Value, axes: &[usize]) -> Result<[Value; 3]> {
    let count: usize = axes.iter().map(|&axis| logits.dims()[axis]).product();
    let most = cx.reduce(logits, axes, Reduction::Max)?;
    let below = cx.subtract(logits, &most)?;
    let weights = cx.apply(
        &below,
        Argument.then(Clip(f64::NEG_INFINITY, 0.0)).then(Exp),
    )?;
    let total = cx.reduce(&weights, axes, Reduction::Sum)?;
    let total = cx.reaches(total, [1.0, count as f32]);
    Ok([below, cx.reaches(weights, [0.0, 1.0]), total])
}

/// With `hidden`, a row of the last axis that is all hidden gives zeros.
fn probabilities(
    cx: &mut Lowering,
    logits: &Value,
    axes: &[usize],
    hidden: Option<&Value>,
) -> Result<Value> {
    let count: usize = axes.iter().map(|&axis| logits.dims()[axis]).product();
    let [_, weights, total] = exponentials(cx, logits, axes)?;
    let share = cx.apply(
        &total,
        Argument.then(Clip(1.0, count as f64)).then(Power(-1.0)),
    )?;
    let mut share = cx.reaches(share, [1.0 / count as f32, 1.0]);
    if let Some(hidden) = hidden.filter(|_| axes == [logits.dims().len() - 1]) {
        let has_visible = cx.has_visible(hidden)?;
        if has_visible.uniform() != Some(1.0) {
            let kept = cx.multiply(&share, &has_visible)?;
            share = cx.reaches(kept, [0.0, 1.0]);
        }
    }
    let result = cx.multiply(&weights, &share)?;
    Ok(cx.reaches(result, [0.0, 1.0]))
}

/// The logits, and the axes that one distribution covers.
fn logits(cx: &mut Lowering, call: &Call) -> Result<(Value, std::ops::Range<usize>)> {
    let input = call.input(0)?;
    if input.dims().contains(&0) {
        refuse!(Unsupported, "a tensor is empty, which the chip cannot hold");
    }
    // Before opset 13 it covers every axis from the given one on.
    let (single_axis, rank) = (call.opset >= 13, input.dims().len());
    let first = axis(call.int("axis", if single_axis { -1 } else { 1 }), rank)?;
    let end = if single_axis { first + 1 } else { rank };
    Ok((cx.masked(input.clone()), first..end))
}

pub(crate) fn softmax(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let (logits, axes) = logits(cx, call)?;
    let step = FinalStep::over(logits.dims(), axes.clone(), FinalOperation::Softmax);
    let hidden = Mask::of(&logits).and_then(Mask::undefining);
    match probabilities(cx, &logits, &Vec::from_iter(axes), hidden)? {
        Value::Live(result) => {
            let on_host = Some(Final::after(cx.live(&logits)?, step, call.node).into());
            Ok(Live { on_host, ..result }.into())
        }
        constant => Ok(constant),
    }
}

pub(crate) fn log_softmax(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let (logits, axes) = logits(cx, call)?;
    let [below, _, total] = exponentials(cx, &logits, &Vec::from_iter(axes))?;
    let logarithm = cx.apply(&total, Argument.then(Clip(1.0, f64::INFINITY)).then(Log))?;
    let result = cx.subtract(&below, &logarithm)?;
    cx.refilled(result, &logits)
}

/// The result, the keys and the values with those of the past, and the scores at some stage.
pub(crate) fn attention(cx: &mut Lowering, call: &Call) -> Result<Vec<Value>> {
    let query = heads(cx, call.input(0)?, call.int("q_num_heads", 0))?;
    let mut present = Vec::new();
    for (new, past) in [(1, 4), (2, 5)] {
        let new = heads(cx, call.input(new)?, call.int("kv_num_heads", 0))?;
        present.push(cx.concat(
            &Vec::from_iter(call.optional(past).into_iter().chain([&new])),
            2,
        )?);
    }
    let [[batch, count, length, depth], [_, shared, keys, _]] =
        [&query, &present[0]].map(four_axes);
    if shared == 0 || count % shared != 0 || present.iter().any(|it| it.dims().len() != 4) {
        refuse!(
            Invalid,
            "{count} heads of queries cannot share {shared} heads of keys"
        );
    }
    // Heads that share their keys get an axis of their own, along which those are broadcast.
    let grouped = |value: &Value| match four_axes(value) {
        [batch, heads, rows, columns] if heads == count => {
            value.reshaped(vec![batch, shared, count / shared, rows, columns])
        }
        [batch, heads, rows, columns] => value.reshaped(vec![batch, heads, 1, rows, columns]),
    };
    let scores = cx.rows_by_rows(&grouped(&query), &grouped(&present[0]))?;
    let dims = vec![batch, count, length, keys];
    if scores.dims().iter().product::<usize>() != dims.iter().product::<usize>() {
        refuse!(Invalid, "its queries and keys have different batch sizes");
    }
    let scale = call.float("scale", (depth as f32).sqrt().recip());
    let scaled = cx.affine(&scores.reshaped(dims.clone()), scale, 0.0)?;
    let mut scores = scaled.clone();
    let cap = f64::from(call.float("softcap", 0.0));
    if cap > 0.0 {
        scores = cx.apply(
            &scores,
            Argument
                .affine(cap.recip(), 0.0)
                .then(Tanh)
                .affine(cap, 0.0),
        )?;
    }
    let mask = mask(cx, call, &dims)?;
    let logits = cx.add(&scores, &mask)?;
    let masked = cx.masked(logits.clone());
    let hidden = cx.hidden_by(&mask)?;
    let weights = probabilities(cx, &masked, &[3], Some(&hidden))?;

    let result = cx.mat_mul(&grouped(&weights), &grouped(&present[1]))?;
    let width = present[1].dims()[3];
    let mut result = result.reshaped(vec![batch, count, length, width]);
    if call.input(0)?.dims().len() == 3 {
        result = cx
            .transpose(&result, &[0, 2, 1, 3])?
            .reshaped(vec![batch, length, count * width]);
    }
    let stage = match call.int("qk_matmul_output_mode", 0) {
        0 => Some(scaled),
        1 => Some(scores),
        // Hidden logits are minus infinity in the file, and no integer is.
        2 => matches!(&mask, Value::Floats(it) if it.data.iter().all(|&it| is_visible(it)))
            .then_some(logits),
        _ => Some(weights),
    };
    Ok([result].into_iter().chain(present).chain(stage).collect())
}

/// Of a sum of masks, some of which may only weigh the keys.
fn is_visible(mask: f32) -> bool {
    mask > HIDDEN / 2.0
}

fn four_axes(value: &Value) -> [usize; 4] {
    value.dims().try_into().unwrap_or_default()
}

/// As `[batch, heads, length, depth]`.
fn heads(cx: &mut Lowering, value: &Value, count: i64) -> Result<Value> {
    match (value.dims(), usize::try_from(count)) {
        ([_, _, _, _], _) => Ok(value.clone()),
        (&[batch, length, width], Ok(count @ 1..)) if width % count == 0 => cx.transpose(
            &value.reshaped(vec![batch, length, count, width / count]),
            &[0, 2, 1, 3],
        ),
        (dims, _) => refuse!(
            Invalid,
            "an input of shape {dims:?} does not split into {count} heads"
        ),
    }
}

/// What is added to scores of shape `dims`.
fn mask(cx: &mut Lowering, call: &Call, dims: &[usize]) -> Result<Value> {
    let (queries, keys) = (dims[2], dims[3]);
    let past = call.optional(4).map_or(0, |it| four_axes(it)[2]) as i64;
    // Each batch's number of real keys, and the position of its first query.
    let batches = match call.list("nonpad_kv_seqlen", 6)? {
        Some(counts) => Vec::from_iter(
            counts
                .iter()
                .map(|&count| (count, count.saturating_sub(queries as i64))),
        ),
        None => vec![(keys as i64, past)],
    };
    let reach = |name| {
        Some(call.int(name, -1))
            .filter(|&size| size >= 0)
            .unwrap_or(i64::MAX)
    };
    let behind = reach("left_window_size");
    let ahead = if call.flag("is_causal") {
        0
    } else {
        reach("right_window_size")
    };
    let shape = vec![batches.len(), 1, queries, keys];
    let mut added = Vec::with_capacity(cx.budget.admit::<f32>(&shape)?);
    for (count, first) in batches {
        for query in (0..queries as i64).map(|query| first.saturating_add(query)) {
            let visible = query.saturating_sub(behind)
                ..count.min(query.saturating_add(ahead).saturating_add(1));
            added.extend(
                (0..keys as i64).map(|key| if visible.contains(&key) { 0.0 } else { HIDDEN }),
            );
        }
    }
    let mut mask = Value::Floats(Array::new(shape, added));
    cx.has_masks |= mask.uniform() != Some(0.0);

    if let Some(given) = call.optional(3) {
        let mut given = match given.is_integer() {
            true => select(cx, given, [&0.0.into(), &HIDDEN.into()])?,
            false => cx.soften(given, true)?,
        };
        cx.has_masks = true;
        // A mask that is too short hides the keys beyond it.
        if let [outer @ .., short] = given.dims()
            && (2..keys).contains(short)
        {
            let (rank, short, padded) = (outer.len(), *short, [outer, &[keys]].concat());
            let position = |axis, index| Some(index).filter(|_| axis < rank || index < short);
            given = cx.select(&given, &Selection::new(padded, position), HIDDEN)?;
        }
        mask = cx.add(&mask, &given)?;
    }
    if broadcast_dims(mask.dims(), dims)? != dims {
        refuse!(Invalid, "its mask does not fit scores of shape {dims:?}");
    }
    Ok(mask)
}

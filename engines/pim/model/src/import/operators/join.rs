//! Concat and Split.

use crate::error::{Result, refuse};
use crate::graph::{Op, Order};
use crate::import::array::{Array, Selection};
use crate::import::call::{Call, axis, sizes};
use crate::import::lowering::Lowering;
use crate::import::value::{Layout, Value};

pub(crate) fn concat(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let parts = call.all_inputs()?;
    let mut dims = parts[0].dims().to_vec();
    let axis = axis(call.int("axis", 1), dims.len())?;
    for part in &parts[1..] {
        let (first, own) = (parts[0].dims(), part.dims());
        let agrees = |at: usize| at == axis || own[at] == first[at];
        if own.len() != first.len() || !(0..own.len()).all(agrees) {
            refuse!(
                Invalid,
                "shapes {first:?} and {own:?} cannot be joined along axis {axis}"
            );
        }
        dims[axis] += own[axis];
    }
    cx.budget.count(&dims)?;

    if let Some(joined) = along_channels(cx, &parts, axis, &dims) {
        return joined;
    }
    let ints = parts.iter().map(|part| match part {
        Value::Ints(array) => Some(array.clone()),
        _ => None,
    });
    if let Some(ints) = ints.collect::<Option<Vec<_>>>() {
        return Array::concat(&mut cx.budget, &ints, axis, dims).map(Value::Ints);
    }
    if parts.iter().all(|part| part.is_constant()) {
        let floats = parts.iter().map(|part| part.floats(&mut cx.budget));
        let floats = floats.collect::<Result<Vec<_>>>()?;
        return Array::concat(&mut cx.budget, &floats, axis, dims).map(Value::Floats);
    }
    let elements = parts.iter().map(|part| cx.elements(part));
    let elements = elements.collect::<Result<Vec<_>>>()?;
    let joined = Array::concat(&mut cx.budget, &elements, axis, dims)?;
    Ok(cx.gathered(joined))
}

/// An [`Op::Concat`], if `axis` holds the channels of tensors that exist already.
fn along_channels(
    cx: &mut Lowering,
    parts: &[&Value],
    axis: usize,
    dims: &[usize],
) -> Option<Result<Value>> {
    let order = match axis {
        _ if parts.len() < 2 || dims[0] != 1 => return None,
        1 => Order::ChannelsFirst,
        _ if axis + 1 == dims.len() => Order::ChannelsLast,
        _ => return None,
    };
    let stored = |part: &&Value| cx.stored(part.view().ok()?, Layout::of(part.dims(), order));
    let inputs = parts.iter().map(stored).collect::<Option<_>>()?;
    Some(cx.compute(Op::Concat, inputs, dims, Layout::of(dims, order)))
}

pub(crate) fn split(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let input = call.input(0)?;
    let mut dims = input.dims().to_vec();
    let axis = axis(call.int("axis", 0), dims.len())?;
    let (extent, count) = (dims[axis], call.node.output.len());
    let lengths = match call.list("split", 1)? {
        Some(lengths) if !lengths.is_empty() => sizes("`split`", lengths)?,
        _ => {
            let share = extent.div_ceil(count);
            let length = |part: usize| share.min(extent.saturating_sub(part * share));
            (0..count).map(length).collect()
        }
    };
    if lengths.len() != count || lengths.iter().copied().fold(0, usize::saturating_add) != extent {
        refuse!(
            Invalid,
            "the lengths {lengths:?} do not split an axis of {extent} into {count} outputs"
        );
    }
    let start: usize = lengths[..call.output].iter().sum();
    dims[axis] = lengths[call.output];
    let position = |at, index| Some(if at == axis { start + index } else { index });
    cx.select(input, &Selection::new(dims, position), 0.0)
}

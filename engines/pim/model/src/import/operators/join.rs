//! Concat and Split.

use crate::error::{Result, refuse};
use crate::import::call::{Call, axis, sizes};
use crate::import::lowering::Lowering;
use crate::import::value::Value;

pub(crate) fn concat(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let parts = call.all_inputs()?;
    let axis = axis(call.int("axis", 1), parts[0].dims().len())?;
    cx.concat(&parts, axis)
}

pub(crate) fn split(cx: &mut Lowering, call: &Call) -> Result<Vec<Value>> {
    let input = call.input(0)?;
    let dims = input.dims();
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
    let mut start = 0;
    let part = |length| {
        start += length;
        cx.slice(input, axis, start - length, length)
    };
    lengths.into_iter().map(part).collect()
}

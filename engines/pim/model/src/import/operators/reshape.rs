//! Operators that keep the elements in order, and so cost nothing.

use crate::error::{Result, refuse};
use crate::import::call::{Call, axes, axis};
use crate::import::lowering::Lowering;
use crate::import::value::Value;

pub(crate) fn identity(_: &mut Lowering, call: &Call) -> Result<Value> {
    call.input(0).cloned()
}

pub(crate) fn dropout(_: &mut Lowering, call: &Call) -> Result<Value> {
    if call
        .scalar_input(2)?
        .is_some_and(|training| training != 0.0)
    {
        refuse!(
            Unsupported,
            "it is in training mode; export the model for inference"
        );
    }
    call.input(0).cloned()
}

pub(crate) fn reshape(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let input = call.input(0)?;
    let wanted = call.required_list("shape", 1)?;
    let size = |(axis, &size): (usize, &i64)| match size {
        -1 => Some(1),
        0 if !call.flag("allowzero") => input.dims().get(axis).copied(),
        _ => usize::try_from(size).ok(),
    };
    let count: usize = input.dims().iter().product();
    if let Some(mut dims) = wanted
        .iter()
        .enumerate()
        .map(size)
        .collect::<Option<Vec<_>>>()
    {
        let known = dims.iter().copied().fold(1, usize::saturating_mul);
        if let Some(open) = wanted.iter().position(|&size| size == -1) {
            dims[open] = count.checked_div(known).unwrap_or(0);
        }
        if dims.iter().copied().fold(1, usize::saturating_mul) == count {
            cx.budget.count(&dims)?;
            return Ok(input.reshaped(dims));
        }
    }
    refuse!(
        Invalid,
        "the shape {:?} cannot be reshaped to {wanted:?}; if that holds a batch size, \
         export the model with a batch of 1",
        input.dims()
    )
}

pub(crate) fn flatten(_: &mut Lowering, call: &Call) -> Result<Value> {
    let input = call.input(0)?;
    let rank = input.dims().len();
    let split = match call.int("axis", 1) {
        end if end == rank as i64 => rank,
        given => axis(given, rank)?,
    };
    let (outer, inner) = input.dims().split_at(split);
    Ok(input.reshaped(vec![outer.iter().product(), inner.iter().product()]))
}

pub(crate) fn squeeze(_: &mut Lowering, call: &Call) -> Result<Value> {
    let input = call.input(0)?;
    let dims = input.dims();
    let listed = call.list("axes", 1)?.filter(|axes| !axes.is_empty());
    let candidates = axes(listed, dims.len())?;
    if listed.is_some() && candidates.iter().any(|&axis| dims[axis] != 1) {
        refuse!(Invalid, "axes {candidates:?} of {dims:?} are not all 1");
    }
    let kept = (0..dims.len()).filter(|axis| dims[*axis] != 1 || !candidates.contains(axis));
    Ok(input.reshaped(kept.map(|axis| dims[axis]).collect()))
}

pub(crate) fn unsqueeze(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let input = call.input(0)?;
    let listed = call.required_list("axes", 1)?;
    let rank = input.dims().len() + listed.len();
    cx.budget.count(&vec![1; rank])?;
    let mut added = axes(Some(listed), rank)?;
    added.sort_unstable();
    let mut dims = input.dims().to_vec();
    added.into_iter().for_each(|axis| dims.insert(axis, 1));
    Ok(input.reshaped(dims))
}

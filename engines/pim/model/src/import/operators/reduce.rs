//! Means and maxima over whole axes, which become pools.

use super::dense::{covering, project};
use crate::error::Result;
use crate::graph::{Op, Order, Shape};
use crate::import::array::Array;
use crate::import::call::{Call, axes};
use crate::import::lowering::Lowering;
use crate::import::value::{Layout, Value, View};

#[derive(Clone, Copy, PartialEq)]
enum Reduction {
    Mean,
    Max,
}

pub(crate) fn global_average_pool(cx: &mut Lowering, call: &Call) -> Result<Value> {
    over_space(cx, call.input(0)?, Reduction::Mean)
}

pub(crate) fn global_max_pool(cx: &mut Lowering, call: &Call) -> Result<Value> {
    over_space(cx, call.input(0)?, Reduction::Max)
}

pub(crate) fn reduce_mean(cx: &mut Lowering, call: &Call) -> Result<Value> {
    over_listed_axes(cx, call, Reduction::Mean)
}

pub(crate) fn reduce_max(cx: &mut Lowering, call: &Call) -> Result<Value> {
    over_listed_axes(cx, call, Reduction::Max)
}

fn over_space(cx: &mut Lowering, input: &Value, reduction: Reduction) -> Result<Value> {
    reduce(cx, input, &Vec::from_iter(2..input.dims().len()), reduction)
}

fn over_listed_axes(cx: &mut Lowering, call: &Call, reduction: Reduction) -> Result<Value> {
    let input = call.input(0)?;
    let listed = call.list("axes", 1)?.filter(|axes| !axes.is_empty());
    if listed.is_none() && call.flag("noop_with_empty_axes") {
        return Ok(input.clone());
    }
    let reduced = axes(listed, input.dims().len())?;
    let result = reduce(cx, input, &reduced, reduction)?;
    if call.int("keepdims", 1) != 0 {
        return Ok(result);
    }
    let kept = (0..input.dims().len()).filter(|axis| !reduced.contains(axis));
    Ok(result.reshaped(kept.map(|axis| input.dims()[axis]).collect()))
}

/// The reduced axes remain, with a size of 1.
fn reduce(cx: &mut Lowering, input: &Value, axes: &[usize], reduction: Reduction) -> Result<Value> {
    let view = input.view()?;
    let mut dims = view.dims.clone();
    axes.iter().for_each(|&axis| dims[axis] = 1);
    if dims == view.dims {
        return Ok(input.clone());
    }
    if let [1, _, height, width] = *view.dims
        && dims[1] == view.dims[1]
        && (dims[2], dims[3]) != (1, 1)
    {
        let window = [(2, height), (3, width)].map(|(axis, extent)| match dims[axis] {
            1 => extent,
            _ => 1,
        });
        let layout = Layout::of(&view.dims, Order::ChannelsFirst);
        return pool(cx, view, layout, window, &dims, reduction);
    }

    // Otherwise move the reduced axes last, so that each result comes from one row of a matrix.
    let (reduced, kept): (Vec<_>, Vec<_>) = (0..dims.len()).partition(|it| axes.contains(it));
    let rows: usize = dims.iter().product();
    let length: usize = reduced.iter().map(|&axis| view.dims[axis]).product();
    let matrix = cx.transpose(input, &[kept, reduced].concat())?;
    let matrix = matrix.view()?.reshaped(vec![rows, length]);
    let layout = match cx.layout(&matrix) {
        Some(own) if own.shape.channels == rows => Layout {
            order: Order::ChannelsFirst,
            ..own
        },
        Some(own) if own.shape.channels == length && reduction == Reduction::Mean => {
            let weights = Array::new(vec![1, length], vec![1.0 / length as f32; length]);
            return Ok(project(cx, &matrix, &weights)?.reshaped(dims));
        }
        _ => Layout::of(&[1, rows, length], Order::ChannelsFirst),
    };
    let window = [layout.shape.height, layout.shape.width];
    pool(cx, &matrix, layout, window, &dims, reduction)
}

fn pool(
    cx: &mut Lowering,
    view: &View,
    layout: Layout,
    [height, width]: [usize; 2],
    dims: &[usize],
    reduction: Reduction,
) -> Result<Value> {
    let input = cx.place(view, layout)?;
    let (rows, columns) = (covering(height), covering(width));
    let op = match reduction {
        Reduction::Max => Op::MaxPool { rows, columns },
        Reduction::Mean => Op::AveragePool {
            rows,
            columns,
            divisors: vec![(height * width) as u32],
        },
    };
    let shape = Shape {
        height: layout.shape.height / height,
        width: layout.shape.width / width,
        ..layout.shape
    };
    cx.compute(op, vec![input], dims, Layout { shape, ..layout })
}

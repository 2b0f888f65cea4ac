//! Gemm and MatMul with one constant operand, which become convolutions.

use super::arithmetic::linear;
use crate::error::{Result, refuse};
use crate::graph::{Conv, Op, Order, Shape, Window};
use crate::import::array::{Array, with_rank};
use crate::import::call::Call;
use crate::import::lowering::Lowering;
use crate::import::value::{Layout, Value, View};
use crate::to_stored_order;

/// A window that takes `extent` inputs at a time, without overlap.
pub(crate) fn covering(extent: usize) -> Window {
    Window {
        kernel: extent,
        stride: extent,
        dilation: 1,
        pad_before: 0,
    }
}

pub(crate) fn gemm(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let (a, b) = (call.input(0)?, call.input(1)?);
    if a.dims().len() != 2 || b.dims().len() != 2 {
        let (a, b) = (a.dims(), b.dims());
        refuse!(Invalid, "it needs two matrices, not {a:?} and {b:?}");
    }
    let a = if call.flag("transA") {
        flip(cx, a)?
    } else {
        a.clone()
    };
    let b = if call.flag("transB") {
        b.clone()
    } else {
        flip(cx, b)?
    };
    let product = rows_by_rows(cx, &a, &b)?;
    let mut terms = vec![(&product, Array::scalar(call.float("alpha", 1.0)))];
    terms.extend(
        call.optional(2)
            .map(|c| (c, Array::scalar(call.float("beta", 1.0)))),
    );
    linear(cx, &terms)
}

pub(crate) fn mat_mul(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let (a, b) = (call.input(0)?, call.input(1)?);
    // A vector stands for a matrix of one row on the left, or of one column on the right.
    let (a_matrix, b_rows) = match (a.dims(), b.dims()) {
        ([], _) | (_, []) => refuse!(Invalid, "an operand is a scalar"),
        (left, right) => (
            match *left {
                [len] => a.reshaped(vec![1, len]),
                _ => a.clone(),
            },
            match *right {
                [len] => b.reshaped(vec![1, len]),
                _ => flip(cx, b)?,
            },
        ),
    };
    let product = rows_by_rows(cx, &a_matrix, &b_rows)?;
    let mut dims = product.dims().to_vec();
    if a.dims().len() == 1 {
        dims.remove(dims.len() - 2);
    }
    if b.dims().len() == 1 {
        dims.pop();
    }
    Ok(product.reshaped(dims))
}

/// Swaps the last two axes.
fn flip(cx: &mut Lowering, value: &Value) -> Result<Value> {
    let rank = value.dims().len();
    let mut permutation: Vec<usize> = (0..rank).collect();
    permutation.swap(rank - 2, rank - 1);
    cx.transpose(value, &permutation)
}

/// `a` times the transpose of `b`. Both have at least two axes.
fn rows_by_rows(cx: &mut Lowering, a: &Value, b: &Value) -> Result<Value> {
    if a.dims().last() != b.dims().last() || a.dims().contains(&0) || b.dims().contains(&0) {
        let [left, right] = [a, b].map(|it| it.dims().last().copied().unwrap_or(0));
        refuse!(
            Invalid,
            "its operands are empty or do not match: the inner sizes are {left} and {right}"
        );
    }
    match (a, b) {
        (Value::Floats(a), Value::Floats(b)) => fold(cx, a, b),
        (_, Value::Floats(weights)) => project(cx, a.view()?, weights),
        (Value::Floats(weights), _) => {
            let transposed = project(cx, b.view()?, weights)?;
            flip(cx, &transposed)
        }
        _ => refuse!(
            Unsupported,
            "neither operand is a constant of floats, and a crossbar only multiplies by fixed weights"
        ),
    }
}

/// The shape of `data` times the transpose of `weights`, which must be one matrix.
fn product_dims(data: &[usize], weights: &[usize]) -> Result<Vec<usize>> {
    let (stack, matrix) = weights.split_at(weights.len() - 2);
    if stack.iter().any(|&dim| dim != 1) {
        refuse!(
            Unsupported,
            "its weights are a stack of matrices, and only a single matrix is supported"
        );
    }
    let mut dims = with_rank(data, weights.len());
    dims.pop();
    dims.push(matrix[0]);
    Ok(dims)
}

fn fold(cx: &mut Lowering, a: &Array<f32>, b: &Array<f32>) -> Result<Value> {
    let dims = product_dims(&a.dims, &b.dims)?;
    let mut data = Vec::with_capacity(cx.budget.admit::<f32>(&dims)?);
    let depth = a.dims[a.dims.len() - 1];
    for row in a.data.chunks(depth) {
        let dot = |other: &[f32]| row.iter().zip(other).map(|(x, y)| x * y).sum::<f32>();
        data.extend(b.data.chunks(depth).map(dot));
    }
    Ok(Value::Floats(Array::new(dims, data)))
}

/// The product of each row of `data` with each row of `weights`. Neither may be empty.
pub(crate) fn project(cx: &mut Lowering, data: &View, weights: &Array<f32>) -> Result<Value> {
    let dims = product_dims(&data.dims, &weights.dims)?;
    let depth = data.dims[data.dims.len() - 1];
    let outputs = weights.data.len() / depth;

    // A flattened map stays where it is, under a kernel that covers it. Otherwise each row is
    // one pixel's channels.
    let own = cx.layout(data);
    let (layout, [height, width]) = match own {
        Some(own) if own.shape.elements() == depth => (own, [own.shape.height, own.shape.width]),
        Some(own) if own.shape.channels == depth => {
            let order = Order::ChannelsLast;
            (Layout { order, ..own }, [1, 1])
        }
        _ => (Layout::of(&data.dims, Order::ChannelsLast), [1, 1]),
    };
    let input = cx.place(data, layout)?;
    let kernel = Shape {
        height,
        width,
        channels: layout.shape.channels,
    };
    let mut filters = Vec::with_capacity(cx.budget.admit::<f32>(&weights.dims)?);
    for row in weights.data.chunks(depth) {
        filters.extend(to_stored_order(row, kernel, layout.order));
    }
    let conv = Conv {
        rows: covering(height),
        columns: covering(width),
        groups: 1,
        weights: filters,
        bias: vec![0.0; outputs],
    };
    let shape = Shape {
        height: layout.shape.height / height,
        width: layout.shape.width / width,
        channels: outputs,
    };
    let order = Order::ChannelsLast;
    cx.compute(Op::Conv(conv), vec![input], &dims, Layout { shape, order })
}

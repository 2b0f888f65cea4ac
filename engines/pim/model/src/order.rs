//! Converts between the order of an ONNX array and the order in which a tensor is stored.

use crate::graph::{Order, Shape};

/// Reorders an ONNX array's elements as the tensor stores them.
///
/// # Panics
/// If `values` does not have the shape's element count.
pub fn to_stored_order<T: Copy>(values: &[T], shape: Shape, order: Order) -> Vec<T> {
    reorder(values, shape.channels, shape.height * shape.width, order)
}

/// Reorders a stored tensor's elements as the ONNX array has them.
///
/// # Panics
/// If `values` does not have the shape's element count.
pub fn to_onnx_order<T: Copy>(values: &[T], shape: Shape, order: Order) -> Vec<T> {
    reorder(values, shape.height * shape.width, shape.channels, order)
}

fn reorder<T: Copy>(values: &[T], rows: usize, columns: usize, order: Order) -> Vec<T> {
    assert_eq!(values.len(), rows * columns, "values must fill the shape");
    if order == Order::ChannelsLast {
        return values.to_vec();
    }
    let mut transposed = Vec::with_capacity(values.len());
    for column in 0..columns {
        transposed.extend(values[column..].iter().step_by(columns));
    }
    transposed
}

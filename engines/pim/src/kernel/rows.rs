//! Kernels that take their inputs row by row: products of two computed tensors, reductions of the
//! last axis, and concatenation.

use std::ops::Range;

use kiln_pim_machine::isa::VectorOp::{Vvdmul, Vvmax};
use kiln_pim_model::graph::{Reduction, View};

use super::assembler::Assembler;
use super::gather::Gather;
use super::task::{VectorTask, operand};
use crate::chip::widths;
use crate::layout::{Address, Cuts, Extent, Repeated, pieces};
use crate::quantise::network::Element;

/// So many rows of the first operand stay in registers while the second's go by.
const ROWS_IN_REGISTERS: usize = 8;

/// Each index of some axes, as a box of one element along them.
fn indices(extent: &[Range<usize>]) -> Vec<Extent> {
    Cuts(
        extent
            .iter()
            .map(|range| pieces(range.clone(), 1).collect())
            .collect(),
    )
    .extents()
}

/// The address of each row of a box of input `k`, which takes the rows whole.
fn rows(
    task: &VectorTask,
    asm: &mut Assembler,
    k: usize,
    leading: &[Range<usize>],
    spares: &mut Vec<Option<Address>>,
) -> Vec<Address> {
    let (value, view) = task.inputs[k];
    let (len, stride) = view.row();
    let mut addresses = Vec::new();
    view.within(&[leading, std::slice::from_ref(&(0..len))].concat())
        .for_each_row(|start| {
            let mut row = Gather::new(value.element);
            match stride {
                1 => row.add_range(value, start, len),
                _ => row.add_view(
                    value,
                    &View {
                        dims: vec![len],
                        strides: vec![stride],
                        offset: start,
                    },
                ),
            }
            spares.resize(spares.len().max(addresses.len() + 1), None);
            addresses.push(row.contiguous(asm, &mut spares[addresses.len()]));
        });
    addresses
}

pub(super) fn mat_mul(task: &VectorTask, asm: &mut Assembler) {
    let (stack, matrix) = task.extent.split_at(task.extent.len() - 2);
    let (widths, depth) = (
        widths(task.inputs[0].0.element, Element::Int32),
        task.inputs[0].1.row().0,
    );
    let (mut spares, mut to) = ([Vec::new(), Vec::new()], task.output_start());
    for index in indices(stack) {
        let [a, b] = [0, 1].map(|k| {
            rows(
                task,
                asm,
                k,
                &[&*index, &matrix[k..=k]].concat(),
                &mut spares[k],
            )
        });
        for some in a.chunks(ROWS_IN_REGISTERS) {
            for (column, &right) in b.iter().enumerate() {
                for (row, &left) in some.iter().enumerate() {
                    asm.binary(
                        Vvdmul,
                        widths,
                        to + 4 * (row * b.len() + column),
                        [left, right],
                        depth,
                    );
                }
            }
            to = to + 4 * some.len() * b.len();
        }
    }
}

/// A sum is a product with these.
pub(super) fn ones(task: &VectorTask) -> Vec<Repeated> {
    let (value, view) = task.inputs[0];
    vec![operand([1], view.row().0, value.element)]
}

pub(super) fn reduce(task: &VectorTask, asm: &mut Assembler, reduction: Reduction) {
    let (element, len) = (task.inputs[0].0.element, task.inputs[0].1.row().0);
    let (widths, size) = (widths(element, task.output.element), element.bytes());
    let mut halves = None;
    let rows = rows(
        task,
        asm,
        0,
        &task.extent[..task.extent.len() - 1],
        &mut Vec::new(),
    );
    for (index, mut row) in rows.into_iter().enumerate() {
        let to = task.output_start() + index * task.output.element.bytes();
        if reduction == Reduction::Sum {
            asm.binary(Vvdmul, widths, to, [row, task.constants(false)], len);
            continue;
        }
        // Halves of an odd length overlap, which a maximum does not mind.
        let mut left = len;
        while left > 2 {
            let (half, larger) = (
                left.div_ceil(2),
                *halves.get_or_insert_with(|| asm.scratch(len * size)),
            );
            asm.binary(
                Vvmax,
                widths,
                larger,
                [row, row + (left - half) * size],
                half,
            );
            (row, left) = (larger, half);
        }
        asm.binary(Vvmax, widths, to, [row, row + (left - 1) * size], 1);
    }
}

pub(super) fn concat(task: &VectorTask, asm: &mut Assembler, axis: usize) {
    let (wanted, mut start) = (&task.extent[axis], 0);
    let mut parts = Vec::new();
    for &(value, view) in &task.inputs {
        let own = wanted.start.saturating_sub(start)
            ..wanted.end.saturating_sub(start).min(view.dims[axis]);
        start += view.dims[axis];
        parts.extend((!own.is_empty()).then_some((value, view, own)));
    }
    let mut gather = Gather::new(task.output.element);
    for outer in indices(&task.extent[..axis]) {
        for (value, view, own) in &parts {
            let extent = [&*outer, std::slice::from_ref(own), &task.extent[axis + 1..]].concat();
            gather.add_view(value, &view.within(&extent));
        }
    }
    gather.copy_to(asm, task.output_start());
}

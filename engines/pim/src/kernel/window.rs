//! Sliding windows on the vector unit: pools, and depthwise convolutions.

use std::ops::Range;

use kiln_pim_machine::isa::VectorOp::{Vvadd, Vvmax, Vvmul};
use kiln_pim_model::graph::{Image, Window};

use super::assembler::Assembler;
use super::gather::Gather;
use super::task::{VectorTask, operand};
use crate::chip::{WORDS, widths};
use crate::layout::{Address, Repeated};
use crate::quantise::network::{Conv, Element};

/// The pixels that one instruction of a sum takes, and that its weights are repeated for. Tiles
/// share those, so it is the same for all.
fn run_pixels(task: &VectorTask) -> usize {
    let widths = task.output.cuts.0[2].iter().map(Range::len);
    task.run_rows(1).min(widths.max().unwrap_or(1))
}

/// A depthwise convolution's weights, tap by tap.
pub(super) fn depthwise_weights(task: &VectorTask, conv: &Conv) -> Vec<Repeated> {
    let (taps, len) = (
        conv.windows[0].kernel * conv.windows[1].kernel,
        run_pixels(task) * task.channels().len(),
    );
    let one_tap = |tap: usize| {
        let weights = task
            .channels()
            .map(|c| i32::from(conv.weights[c * taps + tap]));
        operand(weights, len, task.inputs[0].0.element)
    };
    (0..taps).map(one_tap).collect()
}

/// The weights of a plain sum, which only widen.
pub(super) fn ones(task: &VectorTask) -> Vec<Repeated> {
    vec![operand(
        [1],
        run_pixels(task) * task.channels().len(),
        task.inputs[0].0.element,
    )]
}

/// Each row of the tile: its image, its number there and its address.
fn output_rows(task: &VectorTask) -> impl Iterator<Item = (usize, usize, Address)> {
    let (start, size) = (task.output_start(), task.output.element.bytes());
    let bytes = task.extent[2].len() * task.channels().len() * size;
    let rows = task.extent[1].clone();
    let all = task.extent[0]
        .clone()
        .flat_map(move |image| rows.clone().map(move |y| (image, y)));
    all.zip(0..)
        .map(move |((image, y), nth)| (image, y, start + nth * bytes))
}

/// The columns of the input that the tile's windows reach.
fn input_columns(task: &VectorTask, window: Window) -> Range<usize> {
    let (outputs, width) = (&task.extent[2], task.inputs[0].1.dims[2]);
    if outputs.len() == task.output.shape[2] {
        return 0..width;
    }
    let last = (outputs.end - 1) * window.stride + (window.kernel - 1) * window.dilation;
    let [start, end] = [outputs.start * window.stride, last + 1]
        .map(|it| it.saturating_sub(window.pad_before).min(width));
    start..end
}

fn input_row(task: &VectorTask, image: usize, row: usize, columns: &Range<usize>) -> Gather {
    task.gather(
        0,
        &[
            image..image + 1,
            row..row + 1,
            columns.clone(),
            task.channels(),
        ],
    )
}

/// Adds the weighted inputs of `input_rows` to the sums of the tile.
pub(super) fn sum(
    task: &VectorTask,
    asm: &mut Assembler,
    [rows, columns]: [Window; 2],
    input_rows: &Range<usize>,
    weighted: bool,
) {
    let (input, element) = (Image::of(&task.inputs[0].1.dims), task.inputs[0].0.element);
    let (depth, widen) = (task.channels().len(), widths(element, Element::Int32));
    let run = if columns.stride == 1 {
        run_pixels(task)
    } else {
        1
    };
    let products = asm.scratch(4 * run * depth);
    let (mut spare, read) = (None, input_columns(task, columns));
    for (image, y, sums) in output_rows(task) {
        for (row_tap, row) in rows
            .taps(y, input.height)
            .filter(|(_, row)| input_rows.contains(row) && !read.is_empty())
        {
            let from = input_row(task, image, row, &read).contiguous(asm, &mut spare);
            for column_tap in 0..columns.kernel {
                let tap = if weighted {
                    row_tap * columns.kernel + column_tap
                } else {
                    0
                };
                let weights =
                    task.constants(false) + tap * run_pixels(task) * depth * element.bytes();
                let reached = reach(columns, column_tap, input.width, &task.extent[2]);
                for x in reached.clone().step_by(run) {
                    let len = run.min(reached.end - x) * depth;
                    let pixel = from
                        + (column(columns, column_tap, x) - read.start) * depth * element.bytes();
                    let to = sums + 4 * (x - task.extent[2].start) * depth;
                    asm.binary(Vvmul, widen, products, [pixel, weights], len);
                    asm.binary(Vvadd, WORDS, to, [to, products], len);
                }
            }
        }
    }
}

/// Takes the maximum down whole rows first, and then along the row that results.
pub(super) fn max(task: &VectorTask, asm: &mut Assembler, [rows, columns]: [Window; 2]) {
    let (input, element) = (Image::of(&task.inputs[0].1.dims), task.output.element);
    let (depth, Range { start, end }) = (task.channels().len(), task.extent[2].clone());
    let read = input_columns(task, columns);
    let (pixel_bytes, widths) = (depth * element.bytes(), widths(element, element));
    let tallest = asm.scratch(read.len() * pixel_bytes);
    let mut spares = [None; 2];
    for (image, y, to) in output_rows(task) {
        let mut line: Option<Address> = None;
        for (_, row) in rows.taps(y, input.height) {
            let from = input_row(task, image, row, &read)
                .contiguous(asm, &mut spares[usize::from(line.is_some())]);
            line = Some(line.map_or(from, |earlier| {
                asm.binary(Vvmax, widths, tallest, [earlier, from], read.len() * depth);
                tallest
            }));
        }
        let Some(line) = line else { continue };

        let window = |x| columns.taps(x, input.width);
        let mut x = start;
        while x < end {
            // At stride 1, neighbours whose windows are cut alike share their instructions.
            let alike = |&next: &usize| {
                window(next)
                    .map(|(tap, _)| tap)
                    .eq(window(x).map(|(tap, _)| tap))
            };
            let pixels = 1
                + (x + 1..end)
                    .take_while(|next| columns.stride == 1 && alike(next))
                    .count();
            let sources = Vec::from_iter(
                window(x).map(|(_, column)| line + (column - read.start) * pixel_bytes),
            );
            let to = to + (x - start) * pixel_bytes;
            if let [only] = *sources {
                asm.copy(to, only, pixels * pixel_bytes);
            }
            for (index, &next) in sources.iter().enumerate().skip(1) {
                let so_far = if index == 1 { sources[0] } else { to };
                asm.binary(Vvmax, widths, to, [so_far, next], pixels * depth);
            }
            x += pixels;
        }
    }
}

/// Those of `outputs` for which `tap` falls on an input and not on padding.
fn reach(window: Window, tap: usize, inputs: usize, outputs: &Range<usize>) -> Range<usize> {
    let first_at_or_after = |input: usize| {
        (input + window.pad_before)
            .saturating_sub(tap * window.dilation)
            .div_ceil(window.stride)
    };
    first_at_or_after(0).max(outputs.start)..first_at_or_after(inputs).min(outputs.end)
}

fn column(window: Window, tap: usize, output: usize) -> usize {
    output * window.stride + tap * window.dilation - window.pad_before
}

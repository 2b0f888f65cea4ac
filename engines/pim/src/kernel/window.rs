//! Sliding windows on the vector unit: pools, and depthwise convolutions.

use std::ops::Range;

use kiln_pim_machine::isa::VectorOp::{Vvadd, Vvmax, Vvmul};
use kiln_pim_model::graph::Window;

use super::Operands;
use super::assembler::{Address, Assembler};
use super::gather::Gather;
use crate::chip::{BYTES, WIDEN, WORDS};
use crate::quantise::network::Conv;
use crate::tile::Patch;

/// A depthwise convolution's weights, tap by tap, each repeated for `pixels` pixels.
pub(crate) fn depthwise_weights(conv: &Conv, channels: Range<usize>, pixels: usize) -> Vec<u8> {
    let taps = conv.rows.kernel * conv.columns.kernel;
    let one_tap = |tap| {
        channels
            .clone()
            .cycle()
            .take(pixels * channels.len())
            .map(move |c| c * taps + tap)
    };
    (0..taps)
        .flat_map(one_tap)
        .map(|index| conv.weights[index] as u8)
        .collect()
}

/// Adds the weighted inputs of `input_rows` to the sums of the patch. With `weighted` unset the
/// constants are one run of ones, which only widens.
pub(crate) fn sum(
    task: &Operands,
    asm: &mut Assembler,
    [rows, columns]: [Window; 2],
    input_rows: &Range<usize>,
    weighted: bool,
) {
    let (input, depth) = (task.inputs[0], task.patch.channels.len());
    let run = if columns.stride == 1 {
        task.run_pixels
    } else {
        1
    };
    let products = asm.scratch(4 * run * depth);
    let mut spare = None;
    for y in task.patch.rows.clone() {
        let sums = task.output_row(y);
        for (row_tap, row) in rows
            .taps(y, input.shape.height)
            .filter(|(_, row)| input_rows.contains(row))
        {
            let from = input_row(task, row).contiguous(asm, &mut spare);
            for column_tap in 0..columns.kernel {
                let tap = if weighted {
                    row_tap * columns.kernel + column_tap
                } else {
                    0
                };
                let weights = task.constants() + tap * task.run_pixels * depth;
                let reached = reach(
                    columns,
                    column_tap,
                    input.shape.width,
                    task.output.shape.width,
                );
                for x in reached.clone().step_by(run) {
                    let len = run.min(reached.end - x) * depth;
                    let (pixel, to) = (
                        from + column(columns, column_tap, x) * depth,
                        sums + 4 * x * depth,
                    );
                    asm.binary(Vvmul, WIDEN, products, [pixel, weights], len);
                    asm.binary(Vvadd, WORDS, to, [to, products], len);
                }
            }
        }
    }
}

/// Takes the maximum down whole rows first, and then along the row that results.
pub(crate) fn max(task: &Operands, asm: &mut Assembler, [rows, columns]: [Window; 2]) {
    let (input, depth) = (task.inputs[0], task.patch.channels.len());
    let row_bytes = input.shape.width * depth;
    let tallest = asm.scratch(row_bytes);
    let mut spares = [None; 2];
    for y in task.patch.rows.clone() {
        let mut line: Option<Address> = None;
        for (_, row) in rows.taps(y, input.shape.height) {
            let from =
                input_row(task, row).contiguous(asm, &mut spares[usize::from(line.is_some())]);
            line = Some(line.map_or(from, |earlier| {
                asm.binary(Vvmax, BYTES, tallest, [earlier, from], row_bytes);
                tallest
            }));
        }
        let Some(line) = line else { continue };

        let window = |x| columns.taps(x, input.shape.width);
        let mut x = 0;
        while x < task.output.shape.width {
            // At stride 1, neighbours whose windows are cut alike share their instructions.
            let alike = |&next: &usize| {
                window(next)
                    .map(|(tap, _)| tap)
                    .eq(window(x).map(|(tap, _)| tap))
            };
            let followers = (x + 1..task.output.shape.width)
                .take_while(|next| columns.stride == 1 && alike(next));
            let pixels = 1 + followers.count();
            let sources: Vec<Address> =
                window(x).map(|(_, column)| line + column * depth).collect();
            max_of(
                asm,
                task.output_row(y) + x * depth,
                &sources,
                pixels * depth,
            );
            x += pixels;
        }
    }
}

fn max_of(asm: &mut Assembler, to: Address, sources: &[Address], len: usize) {
    if let [only] = *sources {
        asm.copy(to, only, len);
    }
    for (index, &next) in sources.iter().enumerate().skip(1) {
        asm.binary(
            Vvmax,
            BYTES,
            to,
            [if index == 1 { sources[0] } else { to }, next],
            len,
        );
    }
}

fn input_row(task: &Operands, row: usize) -> Gather {
    Gather::patch(
        task.inputs[0],
        &Patch {
            rows: row..row + 1,
            channels: task.patch.channels.clone(),
        },
    )
}

/// The outputs for which `tap` falls on an input and not on padding.
fn reach(window: Window, tap: usize, inputs: usize, outputs: usize) -> Range<usize> {
    let first_at_or_after = |input: usize| {
        (input + window.pad_before)
            .saturating_sub(tap * window.dilation)
            .div_ceil(window.stride)
    };
    first_at_or_after(0)..first_at_or_after(inputs).min(outputs)
}

fn column(window: Window, tap: usize, output: usize) -> usize {
    output * window.stride + tap * window.dilation - window.pad_before
}

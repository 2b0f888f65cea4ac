//! Convolution on crossbars: feed each chunk of a block to its group, and add what comes out to
//! the sums of every output that the chunk touches.

use std::ops::Range;

use kiln_pim_machine::isa::VectorOp::Vvadd;

use super::Context;
use super::assembler::{Address, Assembler};
use super::gather::Gather;
use crate::chip::WORDS;
use crate::tile::{Chunk, Part};

/// Part of an mvmul's result, by byte offset, and the sums that it belongs to.
struct Addition {
    offset: usize,
    sums: Address,
    elements: usize,
}

/// The buffers of one of the mvmuls that are in flight together.
struct Lane {
    input: Option<Address>,
    output: Address,
    additions: Vec<Addition>,
}

pub(crate) fn assemble(
    context: &Context,
    asm: &mut Assembler,
    part: &Part,
    rows: Range<usize>,
    columns: Range<usize>,
) {
    let chip = context.chip;
    let widest = part.groups.iter().copied().max().unwrap_or(0);
    let new_lane = |_| Lane {
        input: None,
        output: asm.scratch(4 * widest * chip.columns),
        additions: Vec::new(),
    };
    let mut lanes: Vec<Lane> = (0..chip.rob_size.min(part.groups.len()))
        .map(new_lane)
        .collect();
    let mut busy = 0;

    let steps = rows.flat_map(|y| columns.clone().map(move |x| (y, x)));
    for (turn, step) in steps.enumerate() {
        for (index, chunk) in part.chunks().iter().enumerate() {
            let (input, additions) = (
                inputs(context, part, chunk, step),
                additions(context, part, chunk, step),
            );
            if input.is_all_zeros() || additions.is_empty() {
                continue;
            }
            let lane = &mut lanes[busy];
            let from = input
                .in_place()
                .filter(|_| input.bytes() == chip.rows)
                .unwrap_or_else(|| {
                    // A short chunk leaves a tail that meets zero weights, but must have been written.
                    let staging = *lane.input.get_or_insert_with(|| {
                        let staging = asm.scratch(chip.rows);
                        asm.zero(staging, chip.rows);
                        staging
                    });
                    input.copy_to(asm, staging);
                    staging
                });
            let group = (turn * part.chunks().len() + index) % part.groups.len();
            asm.mvmul(lane.output, from, group, part.groups[group]);
            lane.additions = additions;
            busy += 1;
            if busy == lanes.len() {
                accumulate(asm, &lanes);
                busy = 0;
            }
        }
    }
    accumulate(asm, &lanes[..busy]);
}

fn accumulate(asm: &mut Assembler, lanes: &[Lane]) {
    for lane in lanes {
        for &Addition {
            offset,
            sums,
            elements,
        } in &lane.additions
        {
            asm.binary(Vvadd, WORDS, sums, [sums, lane.output + offset], elements);
        }
    }
}

fn inputs(
    context: &Context,
    part: &Part,
    chunk: &Chunk,
    (step_y, step_x): (usize, usize),
) -> Gather {
    let (block, value) = (&part.block, context.layout.value(part.input));
    let mut gather = Gather::default();
    for (row, column, channels) in block.pixels(chunk) {
        match (
            block.rows.input(step_y, row),
            block.columns.input(step_x, column),
        ) {
            (Some(y), Some(x)) => {
                gather.pixel(
                    value,
                    y,
                    x,
                    part.first_channel + channels.start..part.first_channel + channels.end,
                );
            }
            _ => gather.push(None, channels.len()),
        }
    }
    gather
}

fn additions(
    context: &Context,
    part: &Part,
    chunk: &Chunk,
    (step_y, step_x): (usize, usize),
) -> Vec<Addition> {
    let mut additions: Vec<Addition> = Vec::new();
    let mut offset = 0;
    for ((node, channels), footprint) in part.outputs.iter().zip(&chunk.footprints) {
        let value = context.layout.value(context.network.nodes[*node].output);
        for (dy, dx) in footprint.pixels().filter(|_| !channels.is_empty()) {
            let y = part.block.rows.output(step_y, dy, value.shape.height);
            let x = part.block.columns.output(step_x, dx, value.shape.width);
            if let (Some(y), Some(x)) = (y, x) {
                let (sums, elements) = (value.locate(y, x, channels.start).0, channels.len());
                match additions.last_mut() {
                    Some(last)
                        if last.offset + 4 * last.elements == offset
                            && last.sums + 4 * last.elements == sums =>
                    {
                        last.elements += elements;
                    }
                    _ => additions.push(Addition {
                        offset,
                        sums,
                        elements,
                    }),
                }
            }
            offset += 4 * channels.len();
        }
    }
    additions
}

//! Convolution on crossbars: feed each chunk of a block to its group, and add what comes out to
//! the sums of every output that the chunk touches.

use kiln_pim_machine::isa::VectorOp::Vvadd;
use kiln_pim_model::graph::Image;

use super::assembler::Assembler;
use super::gather::Gather;
use crate::chip::{Chip, WORDS};
use crate::layout::{Address, Layout, ValueLayout};
use crate::mapping::{Chunk, Part};
use crate::quantise::network::Network;

/// An image, and the block's step down it and across it.
type Step = [usize; 3];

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

pub(super) fn assemble(
    chip: &Chip,
    network: &Network,
    layout: &Layout,
    asm: &mut Assembler,
    part: &Part,
    steps: impl Iterator<Item = Step>,
) {
    let source = layout.value(part.input.source);
    let input_bytes = chip.rows * source.element.bytes();
    let outputs = part
        .outputs
        .iter()
        .map(|(node, _)| layout.value(network.nodes[*node].output));
    let outputs = Vec::from_iter(outputs);
    let widest = part.groups.iter().copied().max().unwrap_or(0);
    let new_lane = |_| Lane {
        input: None,
        output: asm.scratch(4 * widest * chip.columns(part.precision.weight_bits)),
        additions: Vec::new(),
    };
    let mut lanes: Vec<Lane> = (0..chip.rob_size.min(part.groups.len()))
        .map(new_lane)
        .collect();
    let mut busy = 0;

    for (turn, step) in steps.enumerate() {
        for (index, chunk) in part.chunks().iter().enumerate() {
            let (input, additions) = (
                inputs(source, part, chunk, step),
                additions(&outputs, part, chunk, step),
            );
            if input.is_all_zeros() || additions.is_empty() {
                continue;
            }
            let lane = &mut lanes[busy];
            let from = input
                .in_place()
                .filter(|_| input.bytes() == input_bytes)
                .unwrap_or_else(|| {
                    // A short chunk leaves a tail that meets zero weights, but must have been written.
                    let staging = *lane.input.get_or_insert_with(|| {
                        let staging = asm.scratch(input_bytes);
                        asm.zero(staging, input_bytes);
                        staging
                    });
                    input.copy_to(asm, staging);
                    staging
                });
            let group = (turn * part.chunks().len() + index) % part.groups.len();
            asm.mvmul(
                lane.output,
                (from, source.element),
                group,
                (part.groups[group], part.precision.weight_bits),
            );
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
    value: &ValueLayout,
    part: &Part,
    chunk: &Chunk,
    [image, step_y, step_x]: Step,
) -> Gather {
    let (block, mut gather) = (&part.block, Gather::new(value.element));
    for (row, column, channels) in block.pixels(chunk) {
        match (
            block.rows.input(step_y, row),
            block.columns.input(step_x, column),
        ) {
            (Some(y), Some(x)) => {
                let first =
                    part.input
                        .view
                        .position(&[image, y, x, part.first_channel + channels.start]);
                gather.add_range(value, first, channels.len());
            }
            _ => gather.add_zeros(channels.len()),
        }
    }
    gather
}

fn additions(
    outputs: &[&ValueLayout],
    part: &Part,
    chunk: &Chunk,
    [image, step_y, step_x]: Step,
) -> Vec<Addition> {
    let mut additions: Vec<Addition> = Vec::new();
    let mut offset = 0;
    for (((_, channels), footprint), value) in
        part.outputs.iter().zip(&chunk.footprints).zip(outputs)
    {
        let shape = Image::of(&value.shape);
        for (dy, dx) in footprint.pixels().filter(|_| !channels.is_empty()) {
            let y = part.block.rows.output(step_y, dy, shape.height);
            let x = part.block.columns.output(step_x, dx, shape.width);
            if let (Some(y), Some(x)) = (y, x) {
                let pixel = (image * shape.height + y) * shape.width + x;
                let (sums, elements) = (
                    value.locate(pixel * shape.channels + channels.start).0,
                    channels.len(),
                );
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

//! Moves bytes to new places, in the longest evenly spaced runs that it can find.

use kiln_pim_machine::isa::VectorOp::Vmv;
use kiln_pim_model::graph::Source;

use super::Operands;
use super::assembler::{Address, Assembler};
use crate::chip::BYTES;

pub(crate) fn assemble(task: &Operands, asm: &mut Assembler, sources: &[Source]) {
    let shape = task.output.shape;
    let pixels = task.patch.rows.start * shape.width..task.patch.rows.end * shape.width;
    let wanted =
        pixels.flat_map(|pixel| &sources[pixel * shape.channels..][task.patch.channels.clone()]);
    let addresses: Vec<Option<Address>> = wanted.map(|&source| locate(task, source)).collect();

    let mut done = 0;
    while let Some(&first) = addresses.get(done) {
        let (to, rest) = (task.output_start() + done, &addresses[done..]);
        let run = |stride: usize| {
            (0..rest.len())
                .take_while(|&i| rest[i] == first.map(|from| from + i * stride))
                .count()
        };
        let stride = match (first, rest.get(1)) {
            (Some(from), Some(Some(next)))
                if next.place == from.place && next.offset > from.offset =>
            {
                next.offset - from.offset
            }
            _ => 1,
        };
        let len = run(stride);
        match first {
            None => asm.zero(to, len),
            Some(from) if stride == 1 => asm.copy(to, from, len),
            Some(from) => asm.unary(Vmv, BYTES, to, (from, Some(stride as i32)), len),
        }
        done += len;
    }
}

fn locate(task: &Operands, source: Source) -> Option<Address> {
    let Source::Element { input, offset } = source else {
        return None;
    };
    let value = task.inputs[input as usize];
    let (pixel, channel) = (
        offset as usize / value.shape.channels,
        offset as usize % value.shape.channels,
    );
    Some(
        value
            .locate(
                pixel / value.shape.width,
                pixel % value.shape.width,
                channel,
            )
            .0,
    )
}

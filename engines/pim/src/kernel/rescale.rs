//! Multiply, add, shift and clamp.

use kiln_pim_machine::isa::VectorOp::{Vrsl, Vrsu, Vvadd, Vvmul, Vvsra};
use kiln_pim_model::graph::Shape;

use super::Operands;
use super::assembler::Assembler;
use crate::chip::{NARROW, WIDEN, WORDS};
use crate::quantise::network::Rescale;
use crate::tile::Patch;

/// Whether the constants differ from pixel to pixel, so that each patch needs its own.
pub(crate) fn varies(rescale: &Rescale, shape: Shape) -> bool {
    rescale.bias.len() > shape.channels
}

/// The biases, the shifts and each input's multipliers as words, then ones as bytes, each for the
/// first `pixels` pixels of the patch.
pub(crate) fn constants(rescale: &Rescale, shape: Shape, patch: &Patch, pixels: usize) -> Vec<u8> {
    let first = patch.rows.start * shape.width;
    let elements = (first..first + pixels).flat_map(|pixel| {
        patch
            .channels
            .clone()
            .map(move |c| pixel * shape.channels + c)
    });
    let tables = [&rescale.bias, &rescale.shifts]
        .into_iter()
        .chain(&rescale.multipliers);
    let words =
        tables.flat_map(|table| elements.clone().map(|element| table[element % table.len()]));
    words
        .flat_map(i32::to_le_bytes)
        .chain(elements.clone().map(|_| 1))
        .collect()
}

pub(crate) fn assemble(task: &Operands, asm: &mut Assembler, rescale: &Rescale) {
    let inputs = task.contiguous_inputs(asm);
    let run = task.run_pixels * task.patch.channels.len();
    let table = |index: usize| task.constants() + 4 * run * index;
    let (bias, shifts, ones) = (table(0), table(1), table(2 + inputs.len()));
    let total = asm.scratch(4 * run);
    let term = if inputs.len() > 1 {
        asm.scratch(4 * run)
    } else {
        total
    };

    for start in (0..task.elements()).step_by(run) {
        let len = run.min(task.elements() - start);
        for (k, (&input, value)) in inputs.iter().zip(&task.inputs).enumerate() {
            let product = if k == 0 { total } else { term };
            let mut from = input + start * value.element_bytes;
            if value.element_bytes == 1 {
                asm.binary(Vvmul, WIDEN, product, [from, ones], len);
                from = product;
            }
            asm.binary(Vvmul, WORDS, product, [from, table(2 + k)], len);
            if k > 0 {
                asm.binary(Vvadd, WORDS, total, [total, term], len);
            }
        }
        asm.binary(Vvadd, WORDS, total, [total, bias], len);
        let to = task.output_start() + start * task.output.element_bytes;
        let Some((min, max)) = rescale.clamp else {
            asm.binary(Vvsra, WORDS, to, [total, shifts], len);
            continue;
        };
        asm.binary(Vvsra, WORDS, total, [total, shifts], len);
        asm.unary(Vrsl, WORDS, total, (total, Some(min.into())), len);
        asm.unary(Vrsu, NARROW, to, (total, Some(max.into())), len);
    }
}

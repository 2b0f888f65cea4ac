//! What can be checked of a bundle, a target and samples before anything runs.

use std::sync::Arc;

use super::Frame;
use crate::bundle::{Bundle, Matrix};
use crate::isa::{CoreProgram, Instruction};
use crate::target::Target;

pub fn check(bundle: &Bundle, target: &Target, samples: &[Frame]) -> Result<(), String> {
    bundle.check()?;
    bundle.program.check(target).map_err(|error| error.0)?;
    let memories = [
        (
            "local",
            bundle.local_memory_bytes,
            Some(target.local_memory_bytes()),
        ),
        (
            "global",
            bundle.global_memory_bytes,
            target.global_memory_bytes(),
        ),
    ];
    for (kind, needed, size) in memories {
        if let Some(size) = size.filter(|size| needed > *size) {
            return Err(format!(
                "the program needs {needed} bytes of {kind} memory, and the chip has {size}"
            ));
        }
    }
    for (core, matrices) in bundle.program.cores.iter().zip(&bundle.matrices) {
        check_stream(core, matrices, target)?;
    }
    let sizes = || bundle.inputs.iter().map(|region| region.elements());
    match samples
        .iter()
        .position(|it| !it.iter().map(Vec::len).eq(sizes()))
    {
        Some(index) => Err(format!(
            "sample {index} does not fill the inputs, whose sizes are {:?}",
            Vec::from_iter(sizes())
        )),
        None => Ok(()),
    }
}

fn check_stream(
    core: &CoreProgram,
    matrices: &[Arc<Matrix>],
    target: &Target,
) -> Result<(), String> {
    let id = core.core.0;
    for (index, instruction) in core.instructions.iter().enumerate() {
        let problem = match *instruction {
            Instruction::Setbw { ibiw, obiw } if ibiw.min(obiw) == 0 || ibiw.max(obiw) > 32 => {
                "widths run from 1 to 32 bits".to_owned()
            }
            Instruction::Ld { rs1: pair, .. } | Instruction::St { rd: pair, .. }
                if pair.0 % 2 == 1 =>
            {
                "a global address starts at an even register".to_owned()
            }
            Instruction::Vector { len: 0, .. } => "the vector is empty".to_owned(),
            Instruction::Mvmul { mbiw, .. } if mbiw != 8 => "weights have 8 bits".to_owned(),
            _ => continue,
        };
        return Err(format!(
            "core {id}, instruction {index} ({instruction}): {problem}"
        ));
    }
    for (group, (matrix, &crossbars)) in matrices.iter().zip(&core.groups).enumerate() {
        let rows = target.crossbar_rows();
        let columns = target.crossbar_columns().saturating_mul(crossbars as usize);
        if (matrix.rows, matrix.columns) != (rows, columns) {
            return Err(format!(
                "group {group} of core {id} holds {rows} x {columns} weights, but its matrix is {} x {}",
                matrix.rows, matrix.columns
            ));
        }
    }
    match core.instructions.as_slice() {
        [_, .., last] if last.unit().is_some() => Ok(()),
        _ => Err(format!(
            "core {id} needs at least two instructions, the last a matrix, vector or transfer one, \
             or pimsim-nn cannot finish or repeat it"
        )),
    }
}

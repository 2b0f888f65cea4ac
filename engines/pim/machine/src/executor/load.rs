//! What can be checked of a bundle, a target and samples before anything runs.

use std::sync::Arc;

use super::{Frame, Space};
use crate::bundle::{Bundle, Inconsistency, Matrix};
use crate::isa::{CoreProgram, Instruction, OperandError, ProgramError};
use crate::target::Target;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    Bundle(#[from] Inconsistency),
    #[error(transparent)]
    Program(#[from] ProgramError),
    #[error("the program needs {needed} bytes of {space}, and the chip has {size}")]
    Memory {
        space: Space,
        needed: u64,
        size: u64,
    },
    #[error("group {group} of core {core} holds {} x {} weights, but its matrix is {} x {}", holds[0], holds[1], matrix[0], matrix[1])]
    MatrixShape {
        core: u32,
        group: usize,
        holds: [usize; 2],
        matrix: [usize; 2],
    },
    #[error("group {group} of core {core} has a weight that does not fit its {bits} bits")]
    WeightRange { core: u32, group: usize, bits: u8 },
    #[error(
        "core {core} needs at least two instructions, the last a matrix, vector or transfer one, \
         or pimsim-nn cannot finish or repeat it"
    )]
    Unfinishable { core: u32 },
    #[error("sample {index} does not fill the inputs, whose sizes are {sizes:?}")]
    SampleSize { index: usize, sizes: Vec<usize> },
}

pub(crate) fn check(bundle: &Bundle, target: &Target, samples: &[Frame]) -> Result<(), LoadError> {
    bundle.check()?;
    bundle.program.check(target)?;
    let memories = [
        (
            Space::Local,
            bundle.local_memory_bytes,
            Some(target.local_memory_bytes()),
        ),
        (
            Space::Global,
            bundle.global_memory_bytes,
            target.global_memory_bytes(),
        ),
    ];
    for (space, needed, size) in memories {
        if let Some(size) = size.filter(|size| needed > *size) {
            return Err(LoadError::Memory {
                space,
                needed,
                size,
            });
        }
    }
    for (core, matrices) in bundle.program.cores.iter().zip(&bundle.matrices) {
        check_stream(core, matrices, target)?;
    }
    let sizes = || bundle.inputs.iter().map(|region| region.bytes());
    match samples
        .iter()
        .position(|it| !it.iter().map(Vec::len).eq(sizes()))
    {
        Some(index) => Err(LoadError::SampleSize {
            index,
            sizes: sizes().collect(),
        }),
        None => Ok(()),
    }
}

fn check_stream(
    core: &CoreProgram,
    matrices: &[Arc<Matrix>],
    target: &Target,
) -> Result<(), LoadError> {
    let (id, weight_bits) = (core.core.0, core.weight_bits());
    for (index, &instruction) in core.instructions.iter().enumerate() {
        let error = match instruction {
            Instruction::Setbw { ibiw, obiw } if ibiw.min(obiw) == 0 || ibiw.max(obiw) > 32 => {
                OperandError::Widths
            }
            Instruction::Ld { rs1: pair, .. } | Instruction::St { rd: pair, .. }
                if pair.0 % 2 == 1 =>
            {
                OperandError::OddAddressRegister
            }
            Instruction::Vector { len: 0, .. } => OperandError::EmptyVector,
            Instruction::Mvmul { mbiw, group, .. }
                if mbiw > 8 || mbiw != weight_bits[group as usize] =>
            {
                OperandError::WeightBits
            }
            _ => continue,
        };
        return Err(ProgramError::Operand {
            core: core.core,
            index,
            instruction,
            error,
        }
        .into());
    }
    for (group, (matrix, &crossbars)) in matrices.iter().zip(&core.groups).enumerate() {
        let rows = target.crossbar_rows();
        let bits = weight_bits[group];
        let columns = (target.weight_columns(bits) as usize).saturating_mul(crossbars as usize);
        if bits < 8
            && matrix
                .weights
                .iter()
                .any(|weight| !(-1..=0).contains(&(weight >> (bits - 1))))
        {
            return Err(LoadError::WeightRange {
                core: id,
                group,
                bits,
            });
        }
        if (matrix.rows, matrix.columns) != (rows, columns) {
            return Err(LoadError::MatrixShape {
                core: id,
                group,
                holds: [rows, columns],
                matrix: [matrix.rows, matrix.columns],
            });
        }
    }
    match core.instructions.as_slice() {
        [_, .., last] if last.unit().is_some() => Ok(()),
        _ => Err(LoadError::Unfinishable { core: id }),
    }
}

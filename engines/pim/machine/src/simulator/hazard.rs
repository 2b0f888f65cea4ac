//! The local addresses that an instruction touches, and those that pimsim-nn believes it to.

use crate::isa::{Instruction, VectorOp, Widths};
use crate::listing::Quirk;

/// A range with both ends included, so that buffers which merely touch also conflict.
#[derive(Clone, Copy, Hash)]
struct Extent(i32, i32);

#[derive(Clone, Copy, Hash)]
pub(crate) struct Footprint {
    reads: [Extent; 2],
    write: Extent,
    /// Whether another write to its own must wait.
    orders_writes: bool,
}

impl Extent {
    const EMPTY: Self = Self(i32::MAX, i32::MIN);

    fn new(start: i32, bytes: u64) -> Self {
        Self(start, start.wrapping_add(bytes as i32))
    }

    fn overlaps(self, other: Self) -> bool {
        self.1 >= other.0 && self.0 <= other.1
    }
}

impl Footprint {
    pub(crate) const EMPTY: Self = Self {
        reads: [Extent::EMPTY; 2],
        write: Extent::EMPTY,
        orders_writes: false,
    };

    pub(crate) fn conflicts(&self, other: &Self) -> bool {
        let reads = |a: &Self, b: &Self| a.reads.iter().any(|read| read.overlaps(b.write));
        reads(self, other)
            || reads(other, self)
            || (self.orders_writes && self.write.overlaps(other.write))
    }

    /// What an instruction really reads and writes. An mvmul's operands take `matrix_bytes`.
    pub(crate) fn exact(
        instruction: &Instruction,
        registers: [i32; 3],
        widths: Widths,
        quirk: &Quirk,
        matrix_bytes: [u64; 2],
    ) -> Self {
        use VectorOp::*;
        let (input, output) = (widths.input_bytes(), widths.output_bytes());
        let at = |operand: usize, count: u64, size: u64| {
            let offset = quirk
                .offset_value
                .wrapping_mul((quirk.offset_select >> operand) & 1);
            let start = registers[operand].wrapping_add(offset.wrapping_mul(size as i32));
            (count * size)
                .checked_sub(1)
                .map_or(Extent::EMPTY, |last| Extent::new(start, last))
        };
        let none = Extent::EMPTY;
        let (reads, write) = match *instruction {
            Instruction::Mvmul { .. } => {
                ([at(1, matrix_bytes[0], 1), none], at(0, matrix_bytes[1], 1))
            }
            Instruction::Vector { op, len, .. } => {
                let len = u64::from(len);
                let second = if op.reads_two_vectors() {
                    at(2, len, input)
                } else {
                    none
                };
                let first = match op {
                    Vmv | Vavg => {
                        let Extent(start, end) = at(1, len.min(1), input);
                        let reach =
                            registers[2].wrapping_mul((len.saturating_sub(1) * input) as i32);
                        Extent(
                            start.wrapping_add(reach.min(0)),
                            end.wrapping_add(reach.max(0)),
                        )
                    }
                    _ => at(1, len, input),
                };
                let write = match op {
                    Vvdmul | Vavg => at(0, 1, output),
                    Vvadd | Vvsub | Vvmax | Vrelu | Vmv => at(0, len, input),
                    _ => at(0, len, output),
                };
                ([first, second], write)
            }
            Instruction::Lmv { len, .. } => ([at(1, len.into(), 1), none], at(0, len.into(), 1)),
            Instruction::Lldi { len: size, .. }
            | Instruction::Ld { size, .. }
            | Instruction::Recv { size, .. } => ([none; 2], at(0, size.into(), 1)),
            Instruction::St { size, .. } | Instruction::Send { size, .. } => {
                ([at(1, size.into(), 1), none], none)
            }
            _ => ([none; 2], none),
        };
        Self {
            reads,
            write,
            orders_writes: true,
        }
    }

    /// An mvmul, whose operands take `bytes`.
    pub(crate) fn of_mvmul([rd, rs1, _]: [i32; 3], read_bytes: u64, write_bytes: u64) -> Self {
        Self {
            reads: [Extent::new(rs1, read_bytes), Extent::EMPTY],
            write: Extent::new(rd, write_bytes),
            ..Self::EMPTY
        }
    }

    pub(crate) fn of_vector(
        op: VectorOp,
        len: u64,
        registers: [i32; 3],
        widths: Widths,
        quirk: &Quirk,
    ) -> Self {
        use VectorOp::*;
        let (input, output) = (widths.input_bytes(), widths.output_bytes());
        let [rd, rs1, rs2] = registers;
        let [to_rd, to_rs1, to_rs2] = offsets(quirk);
        let at =
            |base: i32, offset: i32, size: u64| base.wrapping_add(offset.wrapping_mul(size as i32));
        let second = match op {
            Vmv => return Self::EMPTY,
            Vavg | Vrelu | Vtanh | Vsigm => Extent::EMPTY,
            // The cap is taken for the address of a second vector.
            Vrsu | Vrsl => Extent::new(rs2, len * input),
            _ => Extent::new(at(rs2, to_rs2, input), len * input),
        };
        let write = match op {
            Vavg => Extent::new(rd, output),
            Vvdmul => Extent::new(rd, len * output),
            Vvadd | Vvsub | Vvmax => Extent::new(at(rd, to_rd, input), len * input),
            Vrelu => Extent::new(at(rd, to_rd, input), len * output),
            _ => Extent::new(at(rd, to_rd, output), len * output),
        };
        let reads = [Extent::new(at(rs1, to_rs1, input), len * input), second];
        Self {
            reads,
            write,
            ..Self::EMPTY
        }
    }

    pub(crate) fn of_transfer(
        instruction: &Instruction,
        [rd, rs1, _]: [i32; 3],
        quirk: &Quirk,
    ) -> Self {
        let [to_rd, to_rs1, _] = offsets(quirk);
        let from = |base: i32, bytes: u32| Extent::new(base.wrapping_add(to_rs1), bytes.into());
        let to = |base: i32, bytes: u32| Extent::new(base.wrapping_add(to_rd), bytes.into());
        let (read, write) = match *instruction {
            // The local address of these two is lost when the global one is read.
            Instruction::Ld { size, .. } => (Extent::EMPTY, to(0, size)),
            Instruction::St { size, .. } => (from(0, size), Extent::EMPTY),
            Instruction::Lldi { .. } => (Extent::EMPTY, to(rd, 1)),
            Instruction::Lmv { len, .. } => {
                let size = quirk.size.unwrap_or(len);
                (from(rs1, size), to(rd, size))
            }
            Instruction::Send { size, .. } => (from(rs1, size), Extent::EMPTY),
            Instruction::Recv { size, .. } => (Extent::EMPTY, to(rd, size)),
            _ => return Self::EMPTY,
        };
        let reads = [read, Extent::EMPTY];
        Self {
            reads,
            write,
            ..Self::EMPTY
        }
    }
}

/// What is added to `rd`, `rs1` and `rs2`. For the last two pimsim-nn tests the bits of the value,
/// where it means those of the selector.
fn offsets(quirk: &Quirk) -> [i32; 3] {
    let value = quirk.offset_value;
    let chosen = [quirk.offset_select & 1, value & 2, value & 4];
    chosen.map(|bit| if bit == 0 { 0 } else { value })
}

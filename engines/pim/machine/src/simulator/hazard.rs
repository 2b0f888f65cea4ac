//! The local addresses that pimsim-nn believes an instruction to touch, mistakes included.

use crate::isa::{Instruction, VectorOp, Widths};
use crate::listing::Quirk;

/// A range with both ends included, so that buffers which merely touch also conflict.
#[derive(Clone, Copy, Hash)]
struct Extent(i32, i32);

#[derive(Clone, Copy, Hash)]
pub(crate) struct Footprint {
    reads: [Extent; 2],
    write: Extent,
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
    };

    /// Two writes never conflict.
    pub(crate) fn conflicts(&self, other: &Self) -> bool {
        let reads = |a: &Self, b: &Self| a.reads.iter().any(|read| read.overlaps(b.write));
        reads(self, other) || reads(other, self)
    }

    /// An mvmul, whose operands take `bytes`.
    pub(crate) fn of_mvmul([rd, rs1, _]: [i32; 3], read_bytes: u64, write_bytes: u64) -> Self {
        Self {
            reads: [Extent::new(rs1, read_bytes), Extent::EMPTY],
            write: Extent::new(rd, write_bytes),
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
        Self { reads, write }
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
        Self { reads, write }
    }
}

/// What is added to `rd`, `rs1` and `rs2`. For the last two pimsim-nn tests the bits of the value,
/// where it means those of the selector.
fn offsets(quirk: &Quirk) -> [i32; 3] {
    let value = quirk.offset_value;
    let chosen = [quirk.offset_select & 1, value & 2, value & 4];
    chosen.map(|bit| if bit == 0 { 0 } else { value })
}

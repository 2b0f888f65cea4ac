//! Builds a task's instructions on symbolic addresses, timing them as it goes.
//!
//! The code assumes nothing about registers on entry, so its length and its duration are the same
//! on every core and wherever the allocator puts its buffers.

use kiln_pim_machine::isa::{Instruction, REGISTERS, Reg, VectorOp, Widths};

use super::clock::{Clock, MemoryRange, Unit};
use crate::chip::{Chip, Cycles, padded, widths};
use crate::layout::{Address, Place, TileId};
use crate::quantise::network::Element;

/// A task's instructions. Groups are numbered within the task's part.
#[derive(Default)]
pub(crate) struct Code {
    pub instructions: Vec<Instruction>,
    /// The `sldi`s, by index, to whose value a buffer's address must be added.
    pub relocations: Vec<(usize, Place)>,
    pub summary: CodeSummary,
}

/// What the passes before lowering need to know of a task's code.
#[derive(Default)]
pub(crate) struct CodeSummary {
    pub length: usize,
    /// The tiles that it reads and does not write.
    pub reads: Vec<TileId>,
    pub writes: Vec<TileId>,
    pub scratch_bytes: usize,
    pub cycles: Cycles,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Operand {
    Address(Address),
    Number(i32),
}

pub(crate) struct Assembler<'a> {
    chip: &'a Chip<'a>,
    code: Code,
    clock: Clock,
    widths: Option<Widths>,
    /// What the registers hold, the most recently used last.
    registers: Vec<(Operand, Reg)>,
}

impl<'a> Assembler<'a> {
    pub(crate) fn new(chip: &'a Chip) -> Self {
        let clock = Clock::new(chip.rob_size);
        Self {
            chip,
            code: Code::default(),
            clock,
            widths: None,
            registers: Vec::new(),
        }
    }

    pub(crate) fn finish(mut self) -> Code {
        let CodeSummary {
            length,
            reads,
            writes,
            cycles,
            ..
        } = &mut self.code.summary;
        for tiles in [&mut *reads, &mut *writes] {
            tiles.sort_unstable();
            tiles.dedup();
        }
        reads.retain(|tile| writes.binary_search(tile).is_err());
        (*length, *cycles) = (self.code.instructions.len(), self.clock.finish());
        self.code
    }

    pub(crate) fn scratch(&mut self, bytes: usize) -> Address {
        let offset = self.code.summary.scratch_bytes;
        self.code.summary.scratch_bytes += padded(bytes);
        Address {
            place: Place::Scratch,
            offset,
        }
    }

    pub(crate) fn zero(&mut self, to: Address, bytes: usize) {
        let instruction = Instruction::Lldi {
            rd: self.address(to),
            imm: 0,
            len: bytes as u32,
        };
        self.issue(
            instruction,
            Unit::Transfer,
            self.chip.fill(bytes),
            [None; 2],
            MemoryRange(to, bytes),
        );
    }

    pub(crate) fn copy(&mut self, to: Address, from: Address, bytes: usize) {
        let instruction = Instruction::Lmv {
            rd: self.address(to),
            rs1: self.address(from),
            len: bytes as u32,
        };
        let reads = [Some(MemoryRange(from, bytes)), None];
        self.issue(
            instruction,
            Unit::Transfer,
            self.chip.copy(bytes),
            reads,
            MemoryRange(to, bytes),
        );
    }

    pub(crate) fn mvmul(
        &mut self,
        to: Address,
        (from, input): (Address, Element),
        group: usize,
        crossbars: usize,
    ) {
        self.set_widths(widths(input, Element::Int32));
        let (rd, rs1) = (self.address(to), self.address(from));
        let instruction = Instruction::Mvmul {
            rd,
            rs1,
            group: group as u32,
            mbiw: 8,
            relu: false,
        };
        let reads = [
            Some(MemoryRange(from, self.chip.rows * input.bytes())),
            None,
        ];
        let write = MemoryRange(to, 4 * crossbars * self.chip.columns);
        self.issue(
            instruction,
            Unit::Group(group),
            self.chip.mvmul(crossbars, input),
            reads,
            write,
        );
    }

    /// An operation on two vectors.
    pub(crate) fn binary(
        &mut self,
        op: VectorOp,
        widths: Widths,
        to: Address,
        from: [Address; 2],
        len: usize,
    ) {
        self.vector(
            op,
            widths,
            to,
            (from[0], Some(Operand::Address(from[1]))),
            len,
        );
    }

    /// An operation on a vector and perhaps a number: a cap or a stride.
    pub(crate) fn unary(
        &mut self,
        op: VectorOp,
        widths: Widths,
        to: Address,
        from: (Address, Option<i32>),
        len: usize,
    ) {
        self.vector(op, widths, to, (from.0, from.1.map(Operand::Number)), len);
    }

    fn vector(
        &mut self,
        op: VectorOp,
        widths: Widths,
        to: Address,
        from: (Address, Option<Operand>),
        len: usize,
    ) {
        self.set_widths(widths);
        let (rd, rs1) = (self.address(to), self.address(from.0));
        let rs2 = from.1.map_or(Reg(0), |operand| self.register(operand));
        let span = |address| MemoryRange(address, len * widths.input_bytes() as usize);
        let second = match from.1 {
            Some(Operand::Address(address)) => Some(span(address)),
            _ => None,
        };
        let results = if op == VectorOp::Vvdmul { 1 } else { len };
        let write = MemoryRange(to, results * widths.output_bytes() as usize);
        let instruction = Instruction::Vector {
            op,
            rd,
            rs1,
            rs2,
            len: len as u32,
        };
        self.issue(
            instruction,
            Unit::Vector,
            self.chip.vector(op, len, widths),
            [Some(span(from.0)), second],
            write,
        );
    }

    fn issue(
        &mut self,
        instruction: Instruction,
        unit: Unit,
        body: Cycles,
        reads: [Option<MemoryRange>; 2],
        write: MemoryRange,
    ) {
        let note =
            |tiles: &mut Vec<TileId>, MemoryRange(address, _): MemoryRange| match address.place {
                Place::Tile(tile) if tiles.last() != Some(&tile) => tiles.push(tile),
                _ => {}
            };
        reads
            .iter()
            .flatten()
            .for_each(|&read| note(&mut self.code.summary.reads, read));
        note(&mut self.code.summary.writes, write);
        self.clock.issue(unit, body, reads, write);
        self.code.instructions.push(instruction);
    }

    fn set_widths(&mut self, widths: Widths) {
        if self.widths.replace(widths) != Some(widths) {
            self.scalar(Instruction::Setbw {
                ibiw: widths.ibiw,
                obiw: widths.obiw,
            });
        }
    }

    fn address(&mut self, address: Address) -> Reg {
        self.register(Operand::Address(address))
    }

    /// A register that holds `operand`. Replacing the least recently used one never disturbs
    /// another operand of the same instruction.
    fn register(&mut self, operand: Operand) -> Reg {
        let rd = match self
            .registers
            .iter()
            .rposition(|(held, _)| *held == operand)
        {
            Some(position) => self.registers.remove(position).1,
            None => {
                let rd = match self.registers.len() {
                    REGISTERS => self.registers.remove(0).1,
                    used => Reg(used as u8),
                };
                let imm = match operand {
                    Operand::Number(number) => number,
                    Operand::Address(Address { place, offset }) => {
                        self.code
                            .relocations
                            .push((self.code.instructions.len(), place));
                        offset as i32
                    }
                };
                self.scalar(Instruction::Sldi { rd, imm });
                rd
            }
        };
        self.registers.push((operand, rd));
        rd
    }

    fn scalar(&mut self, instruction: Instruction) {
        self.clock.scalar();
        self.code.instructions.push(instruction);
    }
}

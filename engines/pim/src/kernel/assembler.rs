//! Builds a task's instructions on symbolic addresses, timing them as it goes.
//!
//! The code assumes nothing about registers on entry, so its length and its duration are the same
//! on every core and wherever the allocator puts its buffers.

use kiln_pim_machine::isa::{CoreId, CoreProgram, Instruction, REGISTERS, Reg, VectorOp, Widths};
use kiln_pim_machine::simulator::time_alone;
use rustc_hash::FxHashMap;

use crate::chip::{Chip, Cycles, ISSUE, padded, widths};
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
    /// Without leakage.
    pub energy_pj: f64,
}

/// A range of local memory.
#[derive(Clone, Copy)]
struct MemoryRange(Address, usize);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Operand {
    Address(Address),
    Number(i32),
}

pub(crate) struct Assembler<'a> {
    chip: &'a Chip<'a>,
    code: Code,
    /// The crossbars of each group so far.
    groups: Vec<u32>,
    /// How far into each buffer the code reaches, if instructions overlap.
    reach: FxHashMap<Place, usize>,
    widths: Option<Widths>,
    /// What the registers hold, the most recently used last.
    registers: Vec<(Operand, Reg)>,
}

impl<'a> Assembler<'a> {
    pub(crate) fn new(chip: &'a Chip) -> Self {
        Self {
            chip,
            code: Code::default(),
            groups: Vec::new(),
            reach: FxHashMap::default(),
            widths: None,
            registers: Vec::new(),
        }
    }

    pub(crate) fn finish(mut self) -> Code {
        let CodeSummary {
            length,
            reads,
            writes,
            energy_pj,
            ..
        } = &mut self.code.summary;
        for tiles in [&mut *reads, &mut *writes] {
            tiles.sort_unstable();
            tiles.dedup();
        }
        reads.retain(|tile| writes.binary_search(tile).is_err());
        *length = self.code.instructions.len();
        *energy_pj += *length as f64 * self.chip.target.control_pj();
        if let Some(cycles) = self.overlapped_cycles() {
            self.code.summary.cycles = cycles;
        }
        self.code
    }

    /// The simulator's time, where that is not just the sum over the instructions. It is the mean
    /// of two runs in a row, because a task overlaps some of its neighbours and not others.
    fn overlapped_cycles(&mut self) -> Option<Cycles> {
        const FILLING: Cycles = 2;
        let mut end = 0;
        for reach in self.reach.values_mut() {
            end += std::mem::replace(reach, end);
        }
        let mut instructions = (end > 0).then(|| self.code.instructions.clone())?;
        for (index, place) in &self.code.relocations {
            if let Instruction::Sldi { imm, .. } = &mut instructions[*index] {
                *imm = imm.wrapping_add(*self.reach.get(place)? as i32);
            }
        }
        let core = CoreProgram {
            core: CoreId(0),
            groups: self.groups.clone(),
            instructions: instructions.repeat(2),
        };
        Some((self.chip.cycles(time_alone(core, self.chip.target).ok()?) - FILLING).div_ceil(2))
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
        self.code.summary.energy_pj += self.chip.local_memory().write_pj(bytes as u64);
        self.issue(
            instruction,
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
        self.code.summary.energy_pj += self.chip.copy_pj(bytes);
        self.issue(
            instruction,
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
        (crossbars, weight_bits): (usize, u8),
    ) {
        self.set_widths(widths(input, Element::Int32));
        let (rd, rs1) = (self.address(to), self.address(from));
        let instruction = Instruction::Mvmul {
            rd,
            rs1,
            group: group as u32,
            mbiw: weight_bits,
            relu: false,
        };
        let reads = [
            Some(MemoryRange(from, self.chip.rows * input.bytes())),
            None,
        ];
        let write = MemoryRange(to, 4 * crossbars * self.chip.columns(weight_bits));
        self.groups.resize(self.groups.len().max(group + 1), 1);
        self.groups[group] = crossbars as u32;
        self.code.summary.energy_pj += self.chip.mvmul_pj(crossbars, weight_bits, input);
        self.issue(
            instruction,
            1 + self.chip.mvmul(crossbars, weight_bits, input),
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
        self.code.summary.energy_pj += self.chip.target.vector_pj(op, len as u64, widths);
        self.issue(
            instruction,
            self.chip.vector(op, len, widths),
            [Some(span(from.0)), second],
            write,
        );
    }

    fn issue(
        &mut self,
        instruction: Instruction,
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
        if self.chip.rob_size > 1 {
            for &MemoryRange(address, bytes) in reads.iter().flatten().chain([&write]) {
                let reach = self.reach.entry(address.place).or_default();
                *reach = padded(address.offset + bytes).max(*reach);
            }
        }
        self.code.summary.cycles += body + ISSUE;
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
        self.code.summary.cycles += 1;
        self.code.instructions.push(instruction);
    }
}

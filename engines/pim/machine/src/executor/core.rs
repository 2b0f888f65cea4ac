//! One core, and the instructions that involve no other.

use std::sync::Arc;

use super::arithmetic::Alu;
use super::clock::{Clock, Stamp};
use super::global::GlobalMemory;
use super::local::LocalMemory;
use super::{Crossbars, ExecutionError, Product, Site, Violation};
use crate::bundle::{Bundle, Matrix};
use crate::isa::{CoreProgram, Instruction, REGISTERS, Reg, ScalarOp, Widths};

pub(crate) struct CoreState<'a> {
    program: &'a CoreProgram,
    matrices: &'a [Arc<Matrix>],
    /// Where the core is in the program's list.
    position: usize,
    pub pass: usize,
    index: usize,
    registers: [i32; REGISTERS],
    widths: Option<Widths>,
    pub memory: LocalMemory,
    pub clock: Clock,
}

/// What the cores share, or take turns to use.
pub(crate) struct SharedUnits<'a> {
    pub global: GlobalMemory<'a>,
    pub alu: Alu,
    /// None if they are exact.
    pub crossbars: Option<Crossbars<'a>>,
    pub buffer: Vec<u8>,
}

impl<'a> CoreState<'a> {
    pub(crate) fn new(bundle: &'a Bundle, position: usize) -> Self {
        Self {
            program: &bundle.program.cores[position],
            matrices: &bundle.matrices[position],
            position,
            pass: 0,
            index: 0,
            registers: [0; REGISTERS],
            widths: None,
            memory: LocalMemory::new(bundle.local_memory_bytes),
            clock: Clock::new(position, bundle.program.cores.len()),
        }
    }

    pub(crate) fn instruction(&self) -> Instruction {
        self.program.instructions[self.index]
    }

    pub(crate) fn site(&self) -> Site {
        Site {
            core: self.program.core,
            pass: self.pass,
            index: self.index,
            instruction: self.instruction(),
        }
    }

    pub(crate) fn stamp(&self) -> Stamp {
        self.clock.stamp(self.position, self.site())
    }

    pub(crate) fn error(&self, violation: Violation) -> ExecutionError {
        let site = self.site();
        ExecutionError::At { site, violation }
    }

    /// Ends the epoch that another core has just heard of.
    pub(crate) fn tick(&mut self) {
        self.clock.tick(self.position);
    }

    pub(crate) fn advance(&mut self) {
        self.index += 1;
        if self.index == self.program.instructions.len() {
            (self.pass, self.index) = (self.pass + 1, 0);
        }
    }

    fn value(&self, register: Reg) -> i32 {
        self.registers[usize::from(register.0)]
    }

    pub(crate) fn address(&self, register: Reg) -> i64 {
        self.value(register).into()
    }

    fn global_address(&self, high: Reg) -> u64 {
        let half = |register| u64::from(self.value(register).cast_unsigned());
        half(high) << 32 | half(Reg(high.0 + 1))
    }

    /// Runs the current instruction. `None` means that it needs another core.
    pub(crate) fn run_alone(&mut self, units: &mut SharedUnits) -> Option<Result<(), Violation>> {
        use Instruction::*;
        Some(match self.instruction() {
            Send { .. } | Recv { .. } | Sync { .. } | Wait { .. } => return None,
            Sldi { rd, imm } => self.set(rd, imm.into()),
            Saddi { rd, rs1, imm } => self.set(rd, self.address(rs1) + i64::from(imm)),
            Smuli { rd, rs1, imm } => self.set(rd, self.address(rs1) * i64::from(imm)),
            Scalar { op, rd, rs1, rs2 } => {
                let (a, b) = (self.address(rs1), self.address(rs2));
                match op {
                    ScalarOp::Add => self.set(rd, a + b),
                    ScalarOp::Sub => self.set(rd, a - b),
                    ScalarOp::Mul => self.set(rd, a * b),
                }
            }
            Setbw { ibiw, obiw } => {
                self.widths = Some(Widths::new(ibiw, obiw));
                Ok(())
            }
            Mvmul {
                rd,
                rs1,
                group,
                relu,
                ..
            } => self.widths().and_then(|widths| {
                let operands = [self.value(rd), self.value(rs1), 0];
                let product = Product {
                    segment: 0,
                    core: self.position,
                    group: group as usize,
                    sample: self.pass,
                    instruction: self.index,
                    input_bits: widths.ibiw,
                    inputs: &[],
                    matrix: &self.matrices[group as usize],
                };
                let multiply = |inputs: &[i32]| {
                    let product = Product { inputs, ..product };
                    match &mut units.crossbars {
                        Some(crossbars) => crossbars(&product),
                        None => product.exact(),
                    }
                };
                let rows = product.matrix.rows;
                units
                    .alu
                    .mvmul(&mut self.memory, operands, widths, (rows, relu), multiply)
            }),
            Vector {
                op,
                rd,
                rs1,
                rs2,
                len,
            } => self.widths().and_then(|widths| {
                let operands = [rd, rs1, rs2].map(|register| self.value(register));
                units
                    .alu
                    .vector(&mut self.memory, operands, widths, op, len as usize)
            }),
            Ld { rd, rs1, size } => self.load(rd, rs1, size.into(), units),
            St { rd, rs1, size } => {
                self.memory
                    .read(self.address(rs1), size.into())
                    .and_then(|bytes| {
                        units.global.store(
                            self.global_address(rd),
                            bytes,
                            self.stamp(),
                            &self.clock,
                        )
                    })
            }
            Lldi { rd, imm, len } => self
                .memory
                .write(self.address(rd), len.into())
                .map(|bytes| bytes.fill(imm)),
            Lmv { rd, rs1, len } => self.copy(rd, rs1, len.into(), &mut units.buffer),
        })
    }

    fn widths(&self) -> Result<Widths, Violation> {
        self.widths.ok_or(Violation::NoWidths)
    }

    fn set(&mut self, register: Reg, value: i64) -> Result<(), Violation> {
        let overflow = |_| Violation::Overflow {
            element: 0,
            value,
            bits: 32,
        };
        self.registers[usize::from(register.0)] = value.try_into().map_err(overflow)?;
        Ok(())
    }

    fn load(
        &mut self,
        rd: Reg,
        rs1: Reg,
        bytes: u64,
        units: &mut SharedUnits,
    ) -> Result<(), Violation> {
        let SharedUnits { global, buffer, .. } = units;
        buffer.clear();
        global.load(
            self.global_address(rs1),
            bytes,
            self.stamp(),
            &self.clock,
            buffer,
        )?;
        self.fill(rd, buffer)
    }

    fn copy(
        &mut self,
        rd: Reg,
        rs1: Reg,
        bytes: u64,
        buffer: &mut Vec<u8>,
    ) -> Result<(), Violation> {
        self.memory
            .read(self.address(rs1), bytes)?
            .clone_into(buffer);
        self.fill(rd, buffer)
    }

    /// Writes `bytes` to local memory at the address in `register`.
    pub(crate) fn fill(&mut self, register: Reg, bytes: &[u8]) -> Result<(), Violation> {
        let destination = self
            .memory
            .write(self.address(register), bytes.len() as u64)?;
        destination.copy_from_slice(bytes);
        Ok(())
    }
}

//! A core's front end: its registers and element widths, which no other core can affect.

use super::energy::Activations;
use crate::isa::{Instruction, REGISTERS, Reg, ScalarOp, Widths};

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct FrontEnd {
    registers: [i32; REGISTERS],
    /// `ibiw` and `obiw`, which are 0 until a `setbw`.
    widths: [u8; 2],
    /// What was last on the register file's wires. A part wakes only when its inputs change.
    read_names: ([u8; 3], bool),
    read_values: [i32; 3],
    written: (u8, i32),
    just_written: bool,
    /// Whether each of the last two instructions went to a unit, the older first.
    in_units: [bool; 2],
}

impl FrontEnd {
    pub(crate) fn widths(&self) -> Widths {
        Widths::new(self.widths[0], self.widths[1])
    }

    /// Takes in one instruction, and returns the values of its `rd`, `rs1` and `rs2`.
    pub(crate) fn decode(
        &mut self,
        instruction: &Instruction,
        count: &mut Activations,
    ) -> [i32; 3] {
        let names = instruction.registers().map(|it| it.unwrap_or_default().0);
        let values = names.map(|name| self.registers[usize::from(name)]);
        let is_global = matches!(instruction, Instruction::Ld { .. } | Instruction::St { .. });

        let rewired = (names, is_global) != self.read_names;
        count.fetch += 1;
        count.decode += 1 + u64::from(values != self.read_values || is_global != self.read_names.1);
        count.register_read += u64::from(rewired || self.just_written);
        (self.read_names, self.read_values) = ((names, is_global), values);
        self.just_written = false;

        let [_, a, b] = values;
        match *instruction {
            Instruction::Setbw { ibiw, obiw } => self.widths = [ibiw, obiw],
            Instruction::Sldi { rd, imm } => self.write(rd, imm, count),
            Instruction::Saddi { rd, imm, .. } => self.write(rd, a.wrapping_add(imm), count),
            Instruction::Smuli { rd, imm, .. } => self.write(rd, a.wrapping_mul(imm), count),
            Instruction::Scalar { op, rd, .. } => {
                let result = match op {
                    ScalarOp::Add => a.wrapping_add(b),
                    ScalarOp::Sub => a.wrapping_sub(b),
                    ScalarOp::Mul => a.wrapping_mul(b),
                };
                self.write(rd, result, count);
            }
            _ => {}
        }
        // Two places behind a busy unit an instruction is held in decode. A scalar runs there all
        // the same, and then sees its own result.
        if self.in_units[0] && std::mem::take(&mut self.just_written) {
            self.read_values = names.map(|name| self.registers[usize::from(name)]);
            count.decode += u64::from(self.read_values != values);
            count.register_read += 1;
        }
        self.in_units = [self.in_units[1], instruction.unit().is_some()];
        values
    }

    fn write(&mut self, register: Reg, value: i32, count: &mut Activations) {
        self.registers[usize::from(register.0)] = value;
        self.just_written = self.written != (register.0, value);
        self.written = (register.0, value);
        count.scalar += 1;
        count.register_write += u64::from(self.just_written);
        count.register_read += u64::from(self.just_written);
    }
}

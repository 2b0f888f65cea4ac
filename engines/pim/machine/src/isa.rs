//! pimsim-nn's instruction set.

mod check;
mod error;
mod text;

pub use error::{OperandError, ProgramError};

/// Registers in each core.
pub const REGISTERS: usize = 32;
/// Counters for `sync` and `wait` in each core.
pub const EVENT_REGISTERS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
pub struct CoreId(pub u32);

impl CoreId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reg(pub u8);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScalarOp {
    Add,
    Sub,
    Mul,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VectorOp {
    Vvadd,
    Vvsub,
    Vvmul,
    Vvdmul,
    Vvmax,
    Vvsll,
    Vvsra,
    Vavg,
    Vrelu,
    Vtanh,
    Vsigm,
    Vmv,
    Vrsu,
    Vrsl,
}

/// A global address is held by an even register (the high half) and the one after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Instruction {
    Sldi {
        rd: Reg,
        imm: i32,
    },
    Scalar {
        op: ScalarOp,
        rd: Reg,
        rs1: Reg,
        rs2: Reg,
    },
    Saddi {
        rd: Reg,
        rs1: Reg,
        imm: i32,
    },
    Smuli {
        rd: Reg,
        rs1: Reg,
        imm: i32,
    },
    Setbw {
        ibiw: u8,
        obiw: u8,
    },
    Mvmul {
        rd: Reg,
        rs1: Reg,
        group: u32,
        mbiw: u8,
        relu: bool,
    },
    Vector {
        op: VectorOp,
        rd: Reg,
        rs1: Reg,
        rs2: Reg,
        len: u32,
    },
    Ld {
        rd: Reg,
        rs1: Reg,
        size: u32,
    },
    St {
        rd: Reg,
        rs1: Reg,
        size: u32,
    },
    Lldi {
        rd: Reg,
        imm: u8,
        len: u32,
    },
    Lmv {
        rd: Reg,
        rs1: Reg,
        len: u32,
    },
    Send {
        rs1: Reg,
        core: CoreId,
        size: u32,
    },
    Recv {
        rd: Reg,
        core: CoreId,
        size: u32,
    },
    Sync {
        core: CoreId,
        event: u8,
    },
    Wait {
        event: u8,
        value: u32,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CoreProgram {
    pub core: CoreId,
    /// Crossbars in each group.
    pub groups: Vec<u32>,
    pub instructions: Vec<Instruction>,
}

/// The instruction streams of the cores that have work, by ascending id.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Program {
    pub cores: Vec<CoreProgram>,
}

/// The element widths, in bits, that `setbw` selects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Widths {
    pub ibiw: u8,
    pub obiw: u8,
}

impl Widths {
    pub const fn new(ibiw: u8, obiw: u8) -> Self {
        Self { ibiw, obiw }
    }

    pub fn input_bytes(self) -> u64 {
        u64::from(self.ibiw.div_ceil(8))
    }

    pub fn output_bytes(self) -> u64 {
        u64::from(self.obiw.div_ceil(8))
    }
}

impl VectorOp {
    /// Whether `rs2` is the address of a second vector.
    pub(crate) fn reads_two_vectors(self) -> bool {
        use VectorOp::*;
        matches!(self, Vvadd | Vvsub | Vvmul | Vvdmul | Vvmax | Vvsll | Vvsra)
    }
}

impl CoreProgram {
    /// The bits of each group's weights, as its last `mvmul` gives them. It is 8 without one.
    pub fn weight_bits(&self) -> Vec<u8> {
        let mut bits = vec![8; self.groups.len()];
        for instruction in &self.instructions {
            if let Instruction::Mvmul { group, mbiw, .. } = *instruction
                && let Some(bits) = bits.get_mut(group as usize)
            {
                *bits = mbiw;
            }
        }
        bits
    }
}

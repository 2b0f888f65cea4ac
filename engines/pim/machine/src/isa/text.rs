//! The names of instructions, and how messages show them.

use std::fmt;

use super::{Instruction, Reg, ScalarOp, VectorOp};

impl VectorOp {
    pub(crate) fn mnemonic(self) -> &'static str {
        match self {
            Self::Vvadd => "vvadd",
            Self::Vvsub => "vvsub",
            Self::Vvmul => "vvmul",
            Self::Vvdmul => "vvdmul",
            Self::Vvmax => "vvmax",
            Self::Vvsll => "vvsll",
            Self::Vvsra => "vvsra",
            Self::Vavg => "vavg",
            Self::Vrelu => "vrelu",
            Self::Vtanh => "vtanh",
            Self::Vsigm => "vsigm",
            Self::Vmv => "vmv",
            Self::Vrsu => "vrsu",
            Self::Vrsl => "vrsl",
        }
    }
}

impl Instruction {
    /// The `op` of the program format.
    pub(crate) fn mnemonic(&self) -> &'static str {
        match self {
            Self::Sldi { .. } => "sldi",
            Self::Scalar { op, .. } => match op {
                ScalarOp::Add => "sadd",
                ScalarOp::Sub => "ssub",
                ScalarOp::Mul => "smul",
            },
            Self::Saddi { .. } => "saddi",
            Self::Smuli { .. } => "smuli",
            Self::Setbw { .. } => "setbw",
            Self::Mvmul { .. } => "mvmul",
            Self::Vector { op, .. } => op.mnemonic(),
            Self::Ld { .. } => "ld",
            Self::St { .. } => "st",
            Self::Lldi { .. } => "lldi",
            Self::Lmv { .. } => "lmv",
            Self::Send { .. } => "send",
            Self::Recv { .. } => "recv",
            Self::Sync { .. } => "sync",
            Self::Wait { .. } => "wait",
        }
    }

    /// `rd`, `rs1` and `rs2`, where the instruction has them.
    pub fn registers(&self) -> [Option<Reg>; 3] {
        match *self {
            Self::Scalar { rd, rs1, rs2, .. } | Self::Vector { rd, rs1, rs2, .. } => {
                [Some(rd), Some(rs1), Some(rs2)]
            }
            Self::Saddi { rd, rs1, .. }
            | Self::Smuli { rd, rs1, .. }
            | Self::Mvmul { rd, rs1, .. }
            | Self::Ld { rd, rs1, .. }
            | Self::St { rd, rs1, .. }
            | Self::Lmv { rd, rs1, .. } => [Some(rd), Some(rs1), None],
            Self::Sldi { rd, .. } | Self::Lldi { rd, .. } | Self::Recv { rd, .. } => {
                [Some(rd), None, None]
            }
            Self::Send { rs1, .. } => [None, Some(rs1), None],
            Self::Setbw { .. } | Self::Sync { .. } | Self::Wait { .. } => [None; 3],
        }
    }

    /// Visits each operand with its key in the program format.
    pub(crate) fn for_each_field(&self, mut visit: impl FnMut(&'static str, i64)) {
        for (key, register) in ["rd", "rs1", "rs2"].into_iter().zip(self.registers()) {
            if let Some(register) = register {
                visit(key, register.0.into());
            }
        }
        let fields: &[(&str, i64)] = match *self {
            Self::Scalar { .. } => &[],
            Self::Sldi { imm, .. } | Self::Saddi { imm, .. } | Self::Smuli { imm, .. } => {
                &[("imm", imm.into())]
            }
            Self::Setbw { ibiw, obiw } => &[("ibiw", ibiw.into()), ("obiw", obiw.into())],
            Self::Mvmul {
                group, mbiw, relu, ..
            } => &[
                ("group", group.into()),
                ("mbiw", mbiw.into()),
                ("relu", relu.into()),
            ],
            Self::Vector { len, .. } | Self::Lmv { len, .. } => &[("len", len.into())],
            Self::Ld { size, .. } | Self::St { size, .. } => &[("size", size.into())],
            Self::Lldi { imm, len, .. } => &[("imm", imm.into()), ("len", len.into())],
            Self::Send { core, size, .. } | Self::Recv { core, size, .. } => {
                &[("core", core.0.into()), ("size", size.into())]
            }
            Self::Sync { core, event } => {
                &[("core", core.0.into()), ("event_register", event.into())]
            }
            Self::Wait { event, value } => &[
                ("event_register", event.into()),
                ("wait_value", value.into()),
            ],
        };
        fields.iter().for_each(|&(key, value)| visit(key, value));
    }
}

/// For example, `send rs1=4 core=2 size=64`.
impl fmt::Display for Instruction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut result = f.write_str(self.mnemonic());
        self.for_each_field(|key, value| {
            result = result.and_then(|()| write!(f, " {key}={value}"))
        });
        result
    }
}

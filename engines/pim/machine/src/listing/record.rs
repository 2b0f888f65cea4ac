//! One instruction as a file spells it, with every field optional.

use serde::Deserialize;
use serde_json::Value;

use super::{FieldError, ListingProblem, Quirk, RecordError};
use crate::isa::{CoreId, Instruction, REGISTERS, Reg, ScalarOp, VectorOp};

/// Each `op`, at the index that is its opcode in a `.pim` file.
const OPCODES: &str = "nop sldi sld sadd ssub smul saddi smuli setbw mvmul vvadd vvsub vvmul vvdmul \
                       vvmax vvsll vvsra vavg vrelu vtanh vsigm vsoftmax vmv vrsu vrsl ld st lldi \
                       lmv send recv wait sync";

pub(crate) const BINARY_BYTES: usize = 20;

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an instruction, in braces")]
pub(crate) struct Record<'a> {
    op: &'a str,
    rd: Number,
    rs1: Number,
    rs2: Number,
    imm: Number,
    ibiw: Number,
    obiw: Number,
    group: Number,
    mbiw: Number,
    relu: Number,
    len: Number,
    size: Number,
    core: Number,
    event_register: Number,
    wait_value: Number,
    offset: Offset,
}

#[derive(Default, Deserialize)]
#[serde(from = "Value")]
struct Offset {
    select: Number,
    value: Number,
}

/// A value as pimsim-nn takes it: a fraction is cut off, `true` is 1, and one too large for its
/// field keeps its low 32 bits. Any other value is None, which does no harm in a field that the instruction lacks.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Number(Option<i64>);

/// One core's instructions, as they are read.
#[derive(Default)]
pub(crate) struct Stream {
    pub instructions: Vec<Instruction>,
    pub quirks: Vec<Quirk>,
}

impl Stream {
    pub(crate) fn push(&mut self, record: &Record) -> Result<(), ListingProblem> {
        let index = self.instructions.len();
        let located = |error| ListingProblem::Instruction { index, error };
        self.instructions
            .push(record.instruction().map_err(located)?);
        let quirk = record.quirk().map_err(located)?;
        if quirk != Quirk::default() {
            self.quirks.push(Quirk {
                instruction: index,
                ..quirk
            });
        }
        Ok(())
    }
}

impl Record<'_> {
    /// Decodes a `.pim` record: opcode, rd, rs1, flags, and four operands whose meaning depends on
    /// the opcode.
    pub(crate) fn from_binary(bytes: &[u8; BINARY_BYTES]) -> Self {
        let (words, _) = bytes.as_chunks();
        let [a, b, c, d] =
            [1, 2, 3, 4].map(|word| Number(Some(i32::from_le_bytes(words[word]).into())));
        let op = OPCODES.split(' ').nth(bytes[0].into()).unwrap_or("?");
        let addresses = matches!(bytes[0], 10..=30);
        Self {
            op,
            rd: Number(Some(bytes[1].into())),
            rs1: Number(Some(bytes[2].into())),
            // The fork drops a scalar's rs2, and an lmv's size.
            rs2: if addresses { a } else { Number::default() },
            size: if op == "lmv" { Number::default() } else { d },
            imm: a,
            mbiw: a,
            core: a,
            ibiw: b,
            relu: b,
            event_register: b,
            obiw: c,
            group: c,
            wait_value: c,
            len: d,
            offset: match addresses {
                true => Offset {
                    select: b,
                    value: c,
                },
                false => Offset::default(),
            },
        }
    }

    fn instruction(&self) -> Result<Instruction, RecordError> {
        use Instruction::*;
        let rd = || self.rd.fit("rd").map(Reg);
        let rs1 = || self.rs1.fit("rs1").map(Reg);
        let rs2 = || self.rs2.fit("rs2").map(Reg);
        let core = || self.core.fit("core").map(CoreId);
        let event = || self.event_register.fit("event_register");
        let (size, len) = (|| self.size.length("size"), || self.len.length("len"));
        let imm = || self.imm.fit("imm");
        let scalar = |op| {
            let (rd, rs1, rs2) = (rd()?, rs1()?, rs2()?);
            Ok(Scalar { op, rd, rs1, rs2 })
        };
        let vector = |op| {
            let (rd, rs1, len) = (rd()?, rs1()?, len()?);
            // Its value is not used, so it need be no register.
            let rs2 = match (op, rs2()) {
                (VectorOp::Vrelu | VectorOp::Vtanh | VectorOp::Vsigm, given) => given
                    .ok()
                    .filter(|it| usize::from(it.0) < REGISTERS)
                    .unwrap_or_default(),
                (_, given) => given?,
            };
            Ok(Vector {
                op,
                rd,
                rs1,
                rs2,
                len,
            })
        };
        match self.op {
            "sldi" => Ok(Sldi {
                rd: rd()?,
                imm: imm()?,
            }),
            "sld" => Ok(Sldi { rd: Reg(0), imm: 0 }),
            "sadd" => scalar(ScalarOp::Add),
            "ssub" => scalar(ScalarOp::Sub),
            "smul" => scalar(ScalarOp::Mul),
            "saddi" => Ok(Saddi {
                rd: rd()?,
                rs1: rs1()?,
                imm: imm()?,
            }),
            "smuli" => Ok(Smuli {
                rd: rd()?,
                rs1: rs1()?,
                imm: imm()?,
            }),
            "setbw" => Ok(Setbw {
                ibiw: self.ibiw.fit("ibiw")?,
                obiw: self.obiw.fit("obiw")?,
            }),
            "mvmul" => Ok(Mvmul {
                rd: rd()?,
                rs1: rs1()?,
                group: self.group.fit("group")?,
                mbiw: self.mbiw.fit("mbiw")?,
                relu: self.relu.fit::<i32>("relu")? != 0,
            }),
            "vvadd" => vector(VectorOp::Vvadd),
            "vvsub" => vector(VectorOp::Vvsub),
            "vvmul" => vector(VectorOp::Vvmul),
            "vvdmul" => vector(VectorOp::Vvdmul),
            "vvmax" => vector(VectorOp::Vvmax),
            "vvsll" => vector(VectorOp::Vvsll),
            "vvsra" => vector(VectorOp::Vvsra),
            "vavg" => vector(VectorOp::Vavg),
            "vrelu" => vector(VectorOp::Vrelu),
            "vtanh" => vector(VectorOp::Vtanh),
            "vsigm" => vector(VectorOp::Vsigm),
            "vmv" => vector(VectorOp::Vmv),
            "vrsu" => vector(VectorOp::Vrsu),
            "vrsl" => vector(VectorOp::Vrsl),
            "ld" => Ok(Ld {
                rd: rd()?,
                rs1: rs1()?,
                size: size()?,
            }),
            "st" => Ok(St {
                rd: rd()?,
                rs1: rs1()?,
                size: size()?,
            }),
            "lldi" => Ok(Lldi {
                rd: rd()?,
                imm: imm()? as u8,
                len: len()?,
            }),
            "lmv" => Ok(Lmv {
                rd: rd()?,
                rs1: rs1()?,
                len: len()?,
            }),
            "send" => Ok(Send {
                rs1: rs1()?,
                core: core()?,
                size: size()?,
            }),
            "recv" => Ok(Recv {
                rd: rd()?,
                core: core()?,
                size: size()?,
            }),
            "sync" => Ok(Sync {
                core: core()?,
                event: event()?,
            }),
            "wait" => Ok(Wait {
                event: event()?,
                value: self.wait_value.fit("wait_value")?,
            }),
            "" => Err(RecordError::NoOp),
            op @ ("nop" | "vsoftmax") => Err(RecordError::UnsupportedOp { op: op.into() }),
            op => Err(RecordError::UnknownOp { op: op.into() }),
        }
    }

    fn quirk(&self) -> Result<Quirk, RecordError> {
        let mut quirk = Quirk {
            was_sld: self.op == "sld",
            ..Quirk::default()
        };
        // Only vector and transfer instructions have a length and an offset.
        let length = match self.op {
            "ld" | "st" | "send" | "recv" => self.size,
            op if op.starts_with(['v', 'l']) => self.len,
            _ => return Ok(quirk),
        };
        quirk.was_negative = length.0.is_some_and(i64::is_negative);
        if self.offset.value != Number::default() {
            quirk.offset_select = self.offset.select.fit("offset_select")?;
            quirk.offset_value = self.offset.value.fit("offset_value")?;
        }
        if self.op == "lmv" && self.size != self.len {
            quirk.size = Some(self.size.length("size")?);
        }
        Ok(quirk)
    }
}

impl Default for Number {
    fn default() -> Self {
        Self(Some(0))
    }
}

impl Number {
    pub(crate) fn fit<T: TryFrom<i64>>(self, key: &'static str) -> Result<T, FieldError> {
        let value = self.0.ok_or(FieldError::NotANumber { key })?;
        T::try_from(value)
            .or_else(|_| T::try_from((value as i32).into()))
            .map_err(|_| FieldError::OutOfRange { key, value })
    }

    /// A negative length counts as 0.
    fn length(self, key: &'static str) -> Result<u32, FieldError> {
        Self(self.0.map(|it| it.max(0))).fit(key)
    }
}

impl From<&Value> for Number {
    fn from(value: &Value) -> Self {
        Self(match value {
            &Value::Bool(value) => Some(value.into()),
            Value::Number(number) => (number.as_i64().or(number.as_u64().map(u64::cast_signed)))
                .or(number.as_f64().map(|it| it as i64)),
            _ => None,
        })
    }
}

impl From<Value> for Offset {
    fn from(offset: Value) -> Self {
        let field = |key| match &offset {
            Value::Object(fields) => fields.get(key).map(Number::from).unwrap_or_default(),
            Value::Null => Number::default(),
            _ => Number(None),
        };
        Self {
            select: field("offset_select"),
            value: field("offset_value"),
        }
    }
}

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::from(&Value::deserialize(deserializer)?))
    }
}

/// An instruction as a `.pim` record. That has no room for a scalar's `rs2`, which Kiln never uses.
pub(super) fn to_binary(instruction: &Instruction) -> [u8; BINARY_BYTES] {
    let opcode = OPCODES
        .split(' ')
        .position(|op| op == instruction.mnemonic());
    let mut bytes = [0; BINARY_BYTES];
    bytes[0] = opcode.expect("every instruction has an opcode") as u8;
    instruction.for_each_field(|key, value| {
        let word = match key {
            "rd" => return bytes[1] = value as u8,
            "rs1" => return bytes[2] = value as u8,
            "rs2" | "imm" | "mbiw" | "core" => 1,
            "ibiw" | "relu" | "event_register" => 2,
            "obiw" | "group" | "wait_value" => 3,
            _ => 4,
        };
        bytes[4 * word..][..4].copy_from_slice(&(value as i32).to_le_bytes());
    });
    bytes
}

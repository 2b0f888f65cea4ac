//! Why a chip cannot load a program.

use super::{CoreId, EVENT_REGISTERS, Instruction, REGISTERS};
use crate::target::Endpoint;

const OTHER_TARGET: &str = "use the target that the program was made for";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProgramError {
    #[error("the program has no cores")]
    NoCores,
    #[error("the program has no instructions")]
    NoInstructions,
    #[error("the program's cores must be distinct and in ascending order")]
    UnorderedCores,
    #[error("core {} is not on this chip of {cores} cores; {OTHER_TARGET}", core.0)]
    CoreOutOfRange { core: CoreId, cores: usize },
    #[error("core {} uses {used} crossbars but has {available}; {OTHER_TARGET}", core.0)]
    TooManyCrossbars {
        core: CoreId,
        used: u64,
        available: usize,
    },
    #[error("core {} has a group of 0 crossbars", core.0)]
    EmptyGroup { core: CoreId },
    #[error("core {}, instruction {index} ({instruction}): {error}", core.0)]
    Operand {
        core: CoreId,
        index: usize,
        instruction: Instruction,
        error: OperandError,
    },
    #[error(
        "the NoC table has no entry from {from} to {to}, which the program needs; \
         add it under `latency` in the NoC file"
    )]
    MissingLink { from: Endpoint, to: Endpoint },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OperandError {
    #[error("a core has only {REGISTERS} registers")]
    Register,
    #[error("a core has only {EVENT_REGISTERS} event registers")]
    EventRegister,
    #[error("`array_group_map` gives this core {groups} groups")]
    Group { groups: usize },
    #[error("the program has no core {}", .0.0)]
    Peer(CoreId),
    #[error("`mbiw` must be above 0")]
    NoWeightBits,
    // The simulator takes the rest, but the executor could compute nothing with them.
    #[error("weights have at most 8 bits, and all `mvmul`s of a group give the same `mbiw`")]
    WeightBits,
    #[error("widths run from 1 to 32 bits")]
    Widths,
    #[error("a global address starts at an even register")]
    OddAddressRegister,
    #[error("the vector is empty")]
    EmptyVector,
}

//! Checks that a program fits a chip, before anything runs it.

use super::{
    CoreId, CoreProgram, EVENT_REGISTERS, Instruction, OperandError, Program, ProgramError,
    REGISTERS,
};
use crate::target::{Endpoint, Target};

impl Program {
    /// Where `core` is in [`Program::cores`].
    pub fn position(&self, core: CoreId) -> Option<usize> {
        self.cores.binary_search_by_key(&core, |it| it.core).ok()
    }

    /// Checks that every core, crossbar, group, register, peer and link that the program uses exists.
    pub fn check(&self, target: &Target) -> Result<(), ProgramError> {
        if self.cores.is_empty() {
            return Err(ProgramError::NoCores);
        }
        if !self.cores.is_sorted_by(|a, b| a.core < b.core) {
            return Err(ProgramError::UnorderedCores);
        }
        for core in &self.cores {
            check_resources(core, target)?;
            for (index, &instruction) in core.instructions.iter().enumerate() {
                self.check_operands(core, &instruction)
                    .map_err(|error| ProgramError::Operand {
                        core: core.core,
                        index,
                        instruction,
                        error,
                    })?;
            }
        }
        match self.missing_link(target) {
            Some((from, to)) => Err(ProgramError::MissingLink { from, to }),
            None => Ok(()),
        }
    }

    /// A pair that the program uses and the NoC table lacks, for which pimsim-nn charges nothing.
    fn missing_link(&self, target: &Target) -> Option<(Endpoint, Endpoint)> {
        use Instruction::*;
        self.cores.iter().find_map(|on| {
            let peers = on.instructions.iter().filter_map(|it| match *it {
                Send { core, .. } | Recv { core, .. } | Sync { core, .. } => Some(core.into()),
                Ld { .. } | St { .. } => Some(Endpoint::Memory),
                _ => None,
            });
            let mut pairs = peers.map(|peer| (on.core.into(), peer));
            pairs.find(|&(from, to)| target.noc.link(from, to).is_none())
        })
    }

    fn check_operands(
        &self,
        on: &CoreProgram,
        instruction: &Instruction,
    ) -> Result<(), OperandError> {
        use Instruction::*;
        let mut registers = instruction.registers().into_iter().flatten();
        if registers.any(|register| usize::from(register.0) >= REGISTERS) {
            return Err(OperandError::Register);
        }
        match *instruction {
            Mvmul { group, .. } if group as usize >= on.groups.len() => Err(OperandError::Group {
                groups: on.groups.len(),
            }),
            Mvmul { mbiw: 0, .. } => Err(OperandError::NoWeightBits),
            Send { core, .. } | Recv { core, .. } | Sync { core, .. }
                if self.position(core).is_none() =>
            {
                Err(OperandError::Peer(core))
            }
            Sync { event, .. } | Wait { event, .. } if usize::from(event) >= EVENT_REGISTERS => {
                Err(OperandError::EventRegister)
            }
            _ => Ok(()),
        }
    }
}

fn check_resources(program: &CoreProgram, target: &Target) -> Result<(), ProgramError> {
    let used: u64 = program.groups.iter().copied().map(u64::from).sum();
    let (core, cores, available) = (program.core, target.cores(), target.crossbars_per_core());
    if core.index() >= cores {
        Err(ProgramError::CoreOutOfRange { core, cores })
    } else if used > available as u64 {
        Err(ProgramError::TooManyCrossbars {
            core,
            used,
            available,
        })
    } else if program.groups.contains(&0) {
        Err(ProgramError::EmptyGroup { core })
    } else {
        Ok(())
    }
}

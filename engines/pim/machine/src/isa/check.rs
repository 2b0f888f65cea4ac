//! Checks that a program fits a chip, before anything runs it.

use super::{CoreId, CoreProgram, EVENT_REGISTERS, Instruction, Program, REGISTERS};
use crate::target::{Endpoint, Target};

/// A program that this chip cannot load.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ProgramError(pub String);

impl Program {
    /// Where `core` is in [`Program::cores`].
    pub fn position(&self, core: CoreId) -> Option<usize> {
        self.cores.binary_search_by_key(&core, |it| it.core).ok()
    }

    /// Checks that every core, crossbar, group, register, peer and link that the program uses exists.
    pub fn check(&self, target: &Target) -> Result<(), ProgramError> {
        if self.cores.is_empty() {
            return Err(ProgramError("the program has no cores".to_owned()));
        }
        if !self.cores.is_sorted_by(|a, b| a.core < b.core) {
            let message = "the program's cores must be distinct and in ascending order";
            return Err(ProgramError(message.to_owned()));
        }
        for core in &self.cores {
            let id = core.core.0;
            check_resources(core, target).map_err(|it| ProgramError(format!("core {id} {it}")))?;
            for (index, instruction) in core.instructions.iter().enumerate() {
                self.check_operands(core, instruction).map_err(|it| {
                    ProgramError(format!(
                        "core {id}, instruction {index} ({instruction}): {it}"
                    ))
                })?;
            }
        }
        match self.missing_link(target) {
            Some((from, to)) => Err(ProgramError(format!(
                "the NoC table has no entry from {from} to {to}, which the program needs; \
                 add it under `latency` in the NoC file"
            ))),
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

    fn check_operands(&self, on: &CoreProgram, instruction: &Instruction) -> Result<(), String> {
        use Instruction::*;
        let mut registers = instruction.registers().into_iter().flatten();
        if registers.any(|register| usize::from(register.0) >= REGISTERS) {
            return Err(format!("a core has only {REGISTERS} registers"));
        }
        match *instruction {
            Mvmul { group, .. } if group as usize >= on.groups.len() => Err(format!(
                "`array_group_map` gives this core {} groups",
                on.groups.len()
            )),
            Mvmul { mbiw: 0, .. } => Err("`mbiw` must be above 0".to_owned()),
            Send { core, .. } | Recv { core, .. } | Sync { core, .. }
                if self.position(core).is_none() =>
            {
                Err(format!("the program has no core {}", core.0))
            }
            Sync { event, .. } | Wait { event, .. } if usize::from(event) >= EVENT_REGISTERS => {
                Err(format!("a core has only {EVENT_REGISTERS} event registers"))
            }
            _ => Ok(()),
        }
    }
}

fn check_resources(core: &CoreProgram, target: &Target) -> Result<(), String> {
    let crossbars: u64 = core.groups.iter().copied().map(u64::from).sum();
    let advice = "use the target that the program was made for";
    if core.core.index() >= target.cores() {
        let cores = target.cores();
        Err(format!("is not on this chip of {cores} cores; {advice}"))
    } else if crossbars > target.crossbars_per_core() as u64 {
        let has = target.crossbars_per_core();
        Err(format!(
            "uses {crossbars} crossbars but has {has}; {advice}"
        ))
    } else if core.groups.contains(&0) {
        Err("has a group of 0 crossbars".to_owned())
    } else {
        Ok(())
    }
}

//! The selected candidate and all that was made of it, for the reports and exports to describe.

use kiln_pim_machine::bundle::Bundle;
use serde::{Deserialize, Serialize};

use super::timeline::Activity;
use crate::Compilation;
use crate::chip::Chip;
use crate::cost::Cost;
use crate::quantise::network::Network;
use crate::realise::{Realised, Step};
use crate::schedule::{Schedule, Stage};
use crate::select::Refusal;

pub(crate) struct Winner<'a> {
    pub index: usize,
    pub chip: &'a Chip<'a>,
    pub network: &'a Network,
    pub schedule: &'a Schedule,
    pub realised: &'a Realised,
    pub cost: &'a Cost,
    pub bundle: &'a Bundle,
}

/// What the emitted program uses.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct Resources {
    pub stages: usize,
    pub cores: usize,
    pub crossbars: usize,
    pub instructions: usize,
    pub local_memory_bytes: u64,
    pub global_memory_bytes: u64,
}

impl<'a> Winner<'a> {
    pub(crate) fn of(compilation: &'a Compilation, chip: &'a Chip) -> Result<Self, Refusal> {
        let (index, lowered) = compilation
            .selection
            .outcome
            .as_ref()
            .map_err(Refusal::clone)?;
        let candidate = &compilation.search.candidates[*index];
        Ok(Self {
            index: *index,
            chip,
            network: &compilation.network,
            schedule: &candidate.schedule,
            realised: &lowered.realised,
            cost: candidate
                .cost
                .as_ref()
                .map_err(|cause| Refusal::LoweringFailed(*index, cause.to_string()))?,
            bundle: &lowered.bundle,
        })
    }

    /// A step's kind, and its node's name or its instruction's.
    pub(crate) fn describe(&self, step: Step) -> (Activity, &'a str) {
        match step {
            Step::Run(task) => {
                let task = &self.schedule.tiling.tasks[task];
                (
                    if task.part().is_some() {
                        Activity::Crossbar
                    } else {
                        Activity::Vector
                    },
                    &self.network.nodes[task.node].name,
                )
            }
            Step::Clear(_) => (Activity::Vector, "lldi"),
            Step::Load { .. } => (Activity::Transfer, "ld"),
            Step::Store { .. } => (Activity::Transfer, "st"),
            Step::Send { .. } => (Activity::Transfer, "send"),
            Step::Recv { .. } => (Activity::Transfer, "recv"),
            Step::Signal { .. } => (Activity::Transfer, "sync"),
            Step::Wait { .. } => (Activity::Transfer, "wait"),
        }
    }

    /// The names of the nodes that a stage works on, in order.
    pub(crate) fn nodes_of(&self, stage: &Stage) -> Vec<&'a str> {
        let tiling = &self.schedule.tiling;
        let names = tiling.tasks[tiling.span(stage.units.clone())]
            .iter()
            .map(|task| self.network.nodes[task.node].name.as_str());
        let mut seen = rustc_hash::FxHashSet::default();
        names.filter(|&name| seen.insert(name)).collect()
    }

    pub(crate) fn fullest_core_crossbars(&self) -> Option<usize> {
        let cores = self.bundle.program.cores.iter();
        cores
            .map(|core| core.groups.iter().sum::<u32>() as usize)
            .max()
    }

    pub(crate) fn resources(&self) -> Resources {
        let cores = &self.bundle.program.cores;
        Resources {
            stages: self.schedule.stages.len(),
            cores: cores.len(),
            crossbars: cores
                .iter()
                .flat_map(|core| &core.groups)
                .map(|&crossbars| crossbars as usize)
                .sum(),
            instructions: cores.iter().map(|core| core.instructions.len()).sum(),
            local_memory_bytes: self.bundle.local_memory_bytes,
            global_memory_bytes: self.bundle.global_memory_bytes,
        }
    }
}

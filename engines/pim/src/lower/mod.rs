//! The second half of pass 8: check resources, allocate local memory and emit.

mod allocate;
mod emit;
mod global;

use std::collections::BTreeMap;
use std::time::Instant;

use kiln_pim_machine::bundle::Bundle;
use kiln_pim_machine::isa::{CoreProgram, EVENT_REGISTERS, Program};
use rayon::prelude::*;

use crate::chip::Chip;
use crate::mapping::PartId;
use crate::quantise::network::Network;
use crate::realise::{Realised, RealisedCore, Step};
use crate::request::CompilerLimits;
use crate::select::{Diagnostic, Resource};
use crate::tile::Tiling;
use emit::Emitter;
pub(crate) use emit::{has_code, step_length};
use global::GlobalMap;

/// The seconds that each phase took, by name.
pub(crate) type Phases = BTreeMap<&'static str, f64>;

pub(crate) struct Lowering<'a> {
    pub chip: &'a Chip<'a>,
    pub network: &'a Network,
    pub tiling: &'a Tiling,
    pub realised: &'a Realised,
    pub limits: &'a CompilerLimits,
}

impl Lowering<'_> {
    pub(crate) fn lower(&self, phases: &mut Phases) -> Result<Bundle, Vec<Diagnostic>> {
        let Self {
            chip,
            network,
            tiling,
            realised,
            ..
        } = *self;
        let mut started = Instant::now();
        let mut phase = |name| {
            phases.insert(
                name,
                std::mem::replace(&mut started, Instant::now())
                    .elapsed()
                    .as_secs_f64(),
            )
        };

        let globals = GlobalMap::new(network, tiling.layout.constants.len(), &realised.slots);
        let allocations: Vec<_> = realised
            .cores
            .par_iter()
            .map(|core| allocate::allocate(tiling, &core.steps, chip.memory))
            .collect();
        phase("allocation");

        let parts: Vec<Vec<PartId>> = realised
            .cores
            .iter()
            .map(|core| parts_of(tiling, core))
            .collect();
        let extents: Vec<usize> = allocations.iter().map(|&(_, extent)| extent).collect();
        let diagnostics = self.check_resources(&extents, &parts, globals.bytes);
        phase("resource_check");
        if !diagnostics.is_empty() {
            return Err(diagnostics);
        }

        let emitter = Emitter {
            context: &tiling.context(chip, network),
            tiling,
            realised,
            globals: &globals,
        };
        let mut order: Vec<usize> = (0..realised.cores.len()).collect();
        order.sort_by_key(|&core| realised.cores[core].id);
        let program = |&core: &usize| CoreProgram {
            core: realised.cores[core].id,
            groups: parts[core]
                .iter()
                .flat_map(|&part| &tiling.parts[part].groups)
                .map(|&crossbars| crossbars as u32)
                .collect(),
            instructions: emitter.emit(
                &realised.cores[core].steps,
                &allocations[core].0,
                &parts[core],
            ),
        };
        let cores = order.par_iter().map(program).collect();
        phase("emission");

        let of_part: Vec<_> = tiling
            .parts
            .par_iter()
            .map(|part| part.matrices(network, chip))
            .collect();
        let of_core = |&core: &usize| {
            parts[core]
                .iter()
                .flat_map(|part| of_part[part.index()].iter().cloned())
                .collect()
        };
        let matrices = order.iter().map(of_core).collect();
        phase("weights");

        Ok(Bundle {
            program: Program { cores },
            matrices,
            constants: tiling.layout.constants.clone(),
            local_memory_bytes: extents.into_iter().max().unwrap_or(0) as u64,
            global_memory_bytes: globals.bytes,
            inputs: globals.inputs,
            outputs: globals.outputs,
            interface: network.interface.clone(),
        })
    }

    fn check_resources(
        &self,
        extents: &[usize],
        parts: &[Vec<PartId>],
        global_bytes: u64,
    ) -> Vec<Diagnostic> {
        let Self {
            chip,
            tiling,
            realised,
            limits,
            ..
        } = *self;
        let mut diagnostics = Vec::new();
        let mut check = |resource, user: &str, needed: u64, limit: u64| {
            diagnostics
                .extend((needed > limit).then(|| Diagnostic::limit(resource, user, needed, limit)));
        };
        // The core that needs most comes first, since its figure is the one that a user must meet.
        let mut order: Vec<usize> = (0..extents.len()).collect();
        order.sort_by_key(|&core| std::cmp::Reverse(extents[core]));
        let (mut instructions, mut weights) = (0, 0_u64);
        for index in order {
            let (core, name) = (
                &realised.cores[index],
                format!("core {}", realised.cores[index].id.0),
            );
            let crossbars: usize = parts[index]
                .iter()
                .map(|&part| tiling.parts[part].crossbars())
                .sum();
            for part in parts[index].iter().map(|&part| &tiling.parts[part]) {
                let each = chip
                    .rows
                    .saturating_mul(chip.columns(part.precision.weight_bits));
                weights = weights.saturating_add(part.crossbars().saturating_mul(each) as u64);
            }
            let events = core.steps.iter().map(|step| {
                if let Step::Wait { event, .. } = step {
                    u64::from(event.register) + 1
                } else {
                    0
                }
            });
            check(
                Resource::LocalMemory,
                &name,
                extents[index] as u64,
                chip.memory as u64,
            );
            check(
                Resource::Crossbars,
                &name,
                crossbars as u64,
                chip.crossbars as u64,
            );
            check(
                Resource::EventRegisters,
                &name,
                events.max().unwrap_or(0),
                EVENT_REGISTERS as u64,
            );
            instructions += 1 + core
                .steps
                .iter()
                .map(|&step| step_length(tiling, step))
                .sum::<usize>();
        }
        check(
            Resource::GlobalMemory,
            "the program",
            global_bytes,
            chip.target.global_memory_bytes().unwrap_or(u64::MAX),
        );
        check(
            Resource::Instructions,
            "the program",
            instructions as u64,
            limits.instructions as u64,
        );
        check(
            Resource::Weights,
            "the program",
            weights,
            limits.model.expanded_bytes,
        );
        diagnostics
    }
}

/// The parts that a core holds.
pub(crate) fn parts_of(tiling: &Tiling, core: &RealisedCore) -> Vec<PartId> {
    let part = |step: &Step| {
        if let Step::Run(task) = *step {
            tiling.tasks[task].part()
        } else {
            None
        }
    };
    let mut parts: Vec<PartId> = core.steps.iter().filter_map(part).collect();
    parts.sort_unstable();
    parts.dedup();
    parts
}

#[cfg(test)]
mod tests;

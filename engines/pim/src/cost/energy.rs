//! The energy that a realised schedule's steps take for one sample.

use kiln_pim_machine::target::Endpoint::{self, Memory};

use crate::chip::Chip;
use crate::lower::step_length;
use crate::realise::{Realised, Step};
use crate::tile::Tiling;

pub(super) fn dynamic_pj(chip: &Chip, tiling: &Tiling, realised: &Realised) -> f64 {
    let (local, global) = (chip.local_memory(), chip.global_memory());
    let bytes = |tile| tiling.tile(tile).stored_bytes() as u64;
    let core = |index: usize| Endpoint::from(realised.cores[index].id);
    let landing = |tile, add: bool| {
        let merge = if add {
            chip.addition_pj(tiling.tile(tile).bytes / 4)
        } else {
            0.0
        };
        local.write_pj(bytes(tile)) + merge
    };
    let of_step = |own: usize, step: Step| {
        let message = |to: Endpoint, bytes: u64| chip.target.net_pj(core(own), to, bytes);
        let work = match step {
            Step::Run(task) => return tiling.tasks[task].energy_pj,
            Step::Clear(tile) => local.write_pj(bytes(tile)),
            Step::Load { tile, add, .. } => {
                let unpacking = tiling.unpacking(tile).map_or(0.0, |code| code.energy_pj);
                unpacking + message(Memory, 1) + global.read_pj(bytes(tile)) + landing(tile, add)
            }
            Step::Store { tile, .. } => {
                local.read_pj(bytes(tile))
                    + message(Memory, bytes(tile))
                    + global.write_pj(bytes(tile))
            }
            Step::Send { tile, to } => {
                message(core(to), 1) + local.read_pj(bytes(tile)) + message(core(to), bytes(tile))
            }
            Step::Recv { tile, from, add } => message(core(from), 1) + landing(tile, add),
            Step::Signal { to, .. } => message(core(to), 1),
            Step::Wait { .. } => 0.0,
        };
        work + step_length(tiling, step) as f64 * chip.target.control_pj()
    };
    let cores = realised.cores.iter().enumerate();
    cores
        .flat_map(|(own, core)| core.steps.iter().map(move |&step| of_step(own, step)))
        .sum()
}

//! Pass 6: a schedule gets its transfers, synchronisation and buffers.
//!
//! The result is one list of steps for each core. The tiling and the schedule are only read.

mod check;
mod place;
mod registers;
mod residency;
mod transfers;

use kiln_pim_machine::isa::CoreId;
use kiln_pim_machine::target::Endpoint;

use crate::chip::Chip;
use crate::id::id;
use crate::layout::TileId;
use crate::schedule::Schedule;
use crate::tile::{TaskId, Tiling};

id!(
    /// A buffer in global memory, which one core writes once in each pass.
    SlotId => Slot
);

#[derive(Clone, Copy, Debug)]
pub struct Slot {
    pub bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Global {
    /// The tile's own place among the constants, inputs or outputs.
    Home,
    Slot(SlotId),
}

/// One use of an event register in a pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Event {
    pub register: u8,
    pub turn: u32,
}

/// Cores are named by their index in [`Realised::cores`]. With `add`, what arrives is added to
/// the share of the sum that the core already has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Run(TaskId),
    Clear(TileId),
    Load {
        tile: TileId,
        from: Global,
        add: bool,
    },
    Store {
        tile: TileId,
        to: Global,
    },
    Send {
        tile: TileId,
        to: usize,
    },
    Recv {
        tile: TileId,
        from: usize,
        add: bool,
    },
    Signal {
        to: usize,
        event: Event,
    },
    Wait {
        event: Event,
        count: u32,
    },
}

impl Step {
    /// The tiles that must be in the core's memory during the step.
    pub(crate) fn tiles(self, tiling: &Tiling) -> impl Iterator<Item = TileId> {
        let (task, tile) = match self {
            Self::Run(task) => (Some(&tiling.tasks[task]), None),
            Self::Clear(tile)
            | Self::Load { tile, .. }
            | Self::Store { tile, .. }
            | Self::Send { tile, .. }
            | Self::Recv { tile, .. } => (None, Some(tile)),
            Self::Signal { .. } | Self::Wait { .. } => (None, None),
        };
        task.into_iter().flat_map(|task| task.tiles()).chain(tile)
    }

    /// The memory that the step needs beside its tiles.
    pub(crate) fn scratch_bytes(self, tiling: &Tiling) -> usize {
        match self {
            Self::Run(task) => tiling.tasks[task].scratch_bytes,
            Self::Load {
                tile, add: true, ..
            }
            | Self::Recv {
                tile, add: true, ..
            } => crate::chip::padded(tiling.tile(tile).bytes),
            Self::Load { tile, .. } => tiling.unpacking(tile).map_or(0, |code| code.scratch_bytes),
            _ => 0,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct RealisedCore {
    pub id: CoreId,
    pub steps: Vec<Step>,
    /// The most bytes that are live at once. Gaps between buffers can only add to it.
    pub peak_bytes: usize,
}

#[derive(Clone, Debug)]
pub(crate) struct Realised {
    /// Stage by stage.
    pub cores: Vec<RealisedCore>,
    pub slots: Vec<Slot>,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum RealiseError {
    #[error("the NoC table has no entry from {from} to {to}, which the program needs; add one")]
    MissingLink { from: Endpoint, to: Endpoint },
    #[error("the realised schedule is wrong: {0}")]
    Invalid(check::CheckError),
}

pub(crate) fn realise(schedule: &Schedule, chip: &Chip) -> Result<Realised, RealiseError> {
    let tiling = &schedule.tiling;
    let (streams, mut slots) = transfers::connect(schedule);
    let resident: Vec<_> = streams
        .iter()
        .map(|steps| residency::manage(tiling, steps, schedule.memory, &mut slots))
        .collect();
    let streams: Vec<&[Step]> = resident.iter().map(|(steps, _)| steps.as_slice()).collect();
    let planned: Option<Vec<_>> = schedule
        .stages
        .iter()
        .map(|stage| stage.places.clone())
        .collect();
    let ids = place::place(chip, tiling, &streams, planned.map(|it| it.concat()))?;
    let cores = ids
        .into_iter()
        .zip(resident)
        .map(|(id, (steps, peak_bytes))| RealisedCore {
            id,
            steps,
            peak_bytes,
        })
        .collect();
    let realised = Realised { cores, slots };
    check::check(tiling, &realised).map_err(RealiseError::Invalid)?;
    Ok(realised)
}

impl Realised {
    pub(crate) fn peak_bytes(&self) -> usize {
        self.cores
            .iter()
            .map(|core| core.peak_bytes)
            .max()
            .unwrap_or(0)
    }

    pub(crate) fn without_synchronisation(mut self) -> Self {
        for core in &mut self.cores {
            core.steps
                .retain(|step| !matches!(step, Step::Signal { .. } | Step::Wait { .. }));
        }
        self
    }
}

#[cfg(test)]
mod tests;

//! Checks a realised schedule by running one pass of it on names instead of numbers.
//!
//! A tile's content is the set of tasks that have written to it. Each core runs as far ahead as
//! its waits allow, later stages first, so that a load that nothing orders comes too early.

use kiln_pim_machine::isa::EVENT_REGISTERS;
use rustc_hash::FxHashMap;

use super::{Global, Realised, Step};
use crate::layout::{Role, TileId};
use crate::tile::{TaskId, Tiling};

#[derive(Clone, Debug, thiserror::Error)]
pub enum CheckError {
    #[error("core {core}, {step:?}: {error}")]
    Step {
        core: usize,
        step: Step,
        error: StepError,
    },
    #[error("core {core} waits for ever at {step:?}")]
    Blocked { core: usize, step: Step },
    #[error("core {core} gets a signal that it never waits for")]
    UnawaitedSignal { core: usize },
    #[error("task {task} runs {runs} times")]
    RunCount { task: usize, runs: usize },
    #[error("{stored} of {outputs} output tiles are stored")]
    OutputCount { stored: usize, outputs: usize },
}

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum StepError {
    #[error("an input is incomplete")]
    IncompleteInput,
    #[error("a tile is not in the core")]
    AbsentTile,
    #[error("the slot does not hold the tile yet")]
    EarlyLoad,
    #[error("the slot is written twice")]
    SecondStore,
    #[error("the receiver expects another tile")]
    OtherTile,
}

/// A set of tasks, as its size and the sum of their squared numbers.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Content(usize, usize);

impl Content {
    fn of(task: TaskId) -> Self {
        Self(1, task.index().pow(2))
    }

    fn plus(self, other: Self) -> Self {
        Self(self.0 + other.0, self.1.wrapping_add(other.1))
    }
}

#[derive(Default)]
struct CoreProgress {
    next: usize,
    tiles: FxHashMap<TileId, Content>,
    events: [u32; EVENT_REGISTERS],
}

struct Machine<'a> {
    tiling: &'a Tiling,
    realised: &'a Realised,
    cores: Vec<CoreProgress>,
    slots: Vec<Option<(TileId, Content)>>,
    runs: Vec<usize>,
    outputs_stored: usize,
}

pub(crate) fn check(tiling: &Tiling, realised: &Realised) -> Result<(), CheckError> {
    let mut machine = Machine {
        tiling,
        realised,
        cores: realised
            .cores
            .iter()
            .map(|_| CoreProgress::default())
            .collect(),
        slots: vec![None; realised.slots.len()],
        runs: vec![0; tiling.tasks.len()],
        outputs_stored: 0,
    };
    let mut awake: Vec<usize> = (0..realised.cores.len()).collect();
    while let Some(core) = awake.pop() {
        while let Some(step) = machine.next_step(core) {
            if !machine
                .attempt(core, step, &mut awake)
                .map_err(|error| CheckError::Step { core, step, error })?
            {
                break;
            }
            machine.cores[core].next += 1;
        }
    }

    for core in 0..realised.cores.len() {
        if let Some(step) = machine.next_step(core) {
            return Err(CheckError::Blocked { core, step });
        }
        if machine.cores[core].events.iter().any(|&count| count > 0) {
            return Err(CheckError::UnawaitedSignal { core });
        }
    }
    if let Some(task) = machine.runs.iter().position(|&runs| runs != 1) {
        return Err(CheckError::RunCount {
            task,
            runs: machine.runs[task],
        });
    }
    let outputs = tiling
        .layout
        .tiles
        .iter()
        .filter(|tile| matches!(tile.role, Role::Output { .. }))
        .count();
    if machine.outputs_stored != outputs {
        return Err(CheckError::OutputCount {
            stored: machine.outputs_stored,
            outputs,
        });
    }
    Ok(())
}

impl Machine<'_> {
    fn next_step(&self, core: usize) -> Option<Step> {
        self.realised.cores[core]
            .steps
            .get(self.cores[core].next)
            .copied()
    }

    /// Carries out a step unless it must wait, and notes the cores that it may have unblocked.
    fn attempt(
        &mut self,
        core: usize,
        step: Step,
        awake: &mut Vec<usize>,
    ) -> Result<bool, StepError> {
        match step {
            Step::Run(id) => {
                let task = &self.tiling.tasks[id];
                for access in &task.reads {
                    let writers = self.tiling.uses(access.tile).writers.iter();
                    if self.content(core, access.tile)?
                        != writers
                            .fold(Content::default(), |all, &task| all.plus(Content::of(task)))
                    {
                        return Err(StepError::IncompleteInput);
                    }
                }
                for access in &task.writes {
                    self.deliver(
                        core,
                        access.tile,
                        Content::of(id),
                        self.tiling.tile(access.tile).role == Role::Sum,
                    )?;
                }
                self.runs[id.index()] += 1;
            }
            Step::Clear(tile) => self.deliver(core, tile, Content::default(), false)?,
            Step::Load {
                tile,
                from: Global::Home,
                add,
            } => self.deliver(core, tile, Content::default(), add)?,
            Step::Load {
                tile,
                from: Global::Slot(slot),
                add,
            } => {
                let stored = self.slots[slot.index()].filter(|(stored, _)| *stored == tile);
                self.deliver(core, tile, stored.ok_or(StepError::EarlyLoad)?.1, add)?;
            }
            Step::Store { tile, to } => {
                let content = self.content(core, tile)?;
                match to {
                    Global::Home => self.outputs_stored += 1,
                    Global::Slot(slot)
                        if self.slots[slot.index()].replace((tile, content)).is_some() =>
                    {
                        return Err(StepError::SecondStore);
                    }
                    Global::Slot(_) => {}
                }
            }
            Step::Send { tile, to } => match self.next_step(to) {
                Some(Step::Recv {
                    tile: expected,
                    from,
                    add,
                }) if from == core => {
                    if expected != tile {
                        return Err(StepError::OtherTile);
                    }
                    self.deliver(to, tile, self.content(core, tile)?, add)?;
                    self.cores[to].next += 1;
                    awake.push(to);
                }
                _ => return Ok(false),
            },
            Step::Recv { from, .. } => {
                awake.extend(
                    matches!(self.next_step(from), Some(Step::Send { to, .. }) if to == core)
                        .then_some(from),
                );
                return Ok(false);
            }
            Step::Signal { to, event } => {
                self.cores[to].events[usize::from(event.register)] += 1;
                awake.push(to);
            }
            Step::Wait { event, count } => {
                let counter = &mut self.cores[core].events[usize::from(event.register)];
                let Some(left) = counter.checked_sub(count) else {
                    return Ok(false);
                };
                *counter = left;
            }
        }
        Ok(true)
    }

    fn content(&self, core: usize, tile: TileId) -> Result<Content, StepError> {
        self.cores[core]
            .tiles
            .get(&tile)
            .copied()
            .ok_or(StepError::AbsentTile)
    }

    fn deliver(
        &mut self,
        core: usize,
        tile: TileId,
        content: Content,
        add: bool,
    ) -> Result<(), StepError> {
        let earlier = if add {
            self.content(core, tile)?
        } else {
            Content::default()
        };
        self.cores[core].tiles.insert(tile, earlier.plus(content));
        Ok(())
    }
}

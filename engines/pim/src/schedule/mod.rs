//! Pass 4: tasks go to cores, and cores to pipeline stages.
//!
//! A stage is a range of units. Its cores work on one sample together, while the stage before
//! works on the next. Tiles pass only from one stage to the next, so a stage hands on whatever a
//! later one needs.

mod fill;
mod layered;
mod timeline;
mod transfer_cost;

use std::ops::Range;
use std::sync::Arc;

use serde::Serialize;

use crate::chip::{Chip, Cycles};
use crate::layout::TileId;
use crate::tile::{TaskId, Tiling};
pub(crate) use fill::Filler;
pub(crate) use transfer_cost::TransferCosts;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Route {
    /// `st` and `sync`, then `wait` and `ld`. Neither core has to meet the other.
    Global,
    /// `send` and `recv`.
    Direct,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Routes {
    /// From the stage before.
    pub inbound: Route,
    /// Between the stage's own cores.
    pub internal: Route,
}

/// A task's core within its stage, and its expected times.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TaskPlacement {
    pub task: TaskId,
    pub core: usize,
    pub starts: Cycles,
    pub ends: Cycles,
}

#[derive(Clone, Debug)]
pub(crate) struct Stage {
    pub units: Range<usize>,
    pub cores: usize,
    /// The core of each unit. Every core has one.
    pub assignment: Vec<usize>,
    pub routes: Routes,
    /// By starting time, which is a dependency order.
    pub placements: Vec<TaskPlacement>,
    /// The tiles that pass through, each with the core that hands it on.
    pub keepers: Vec<(TileId, usize)>,
    /// The expected time of the slowest core.
    pub makespan: Cycles,
}

/// A whole pipeline.
#[derive(Clone)]
pub(crate) struct Schedule {
    pub tiling: Arc<Tiling>,
    pub stages: Vec<Arc<Stage>>,
    /// A core spills when its buffers would exceed this.
    pub memory: usize,
}

impl Schedule {
    pub(crate) fn cores(&self) -> usize {
        self.stages.iter().map(|stage| stage.cores).sum()
    }

    /// The stage of each core, with cores numbered stage by stage.
    pub(crate) fn stage_of_core(&self) -> Vec<usize> {
        self.stages
            .iter()
            .enumerate()
            .flat_map(|(index, stage)| std::iter::repeat_n(index, stage.cores))
            .collect()
    }
}

/// Builds stages of one tiling.
#[derive(Clone, Copy)]
pub(crate) struct Scheduler<'a> {
    pub chip: &'a Chip<'a>,
    pub transfer_costs: &'a TransferCosts,
    pub tiling: &'a Tiling,
    pub memory: usize,
}

impl Scheduler<'_> {
    /// A stage whose cores take consecutive ranges, from `start` to each of `ends` in turn.
    pub(crate) fn consecutive(&self, start: usize, ends: &[usize], routes: Routes) -> Stage {
        let mut assignment = Vec::new();
        for (core, end) in ends.iter().enumerate() {
            assignment.resize(end - start, core);
        }
        self.stage(start, assignment, routes)
    }

    /// The fastest stage found for `units` on at most `cores`, if their crossbars suffice.
    pub(crate) fn best_stage(
        &self,
        units: Range<usize>,
        cores: usize,
        routes: Routes,
    ) -> Option<Stage> {
        let consecutive = Filler::new(self, units.start, routes).balance(units.end, cores);
        // Consecutive ranges leave cores waiting for each other when layers depend on layers.
        let stalls = |stage: &Stage| {
            4 * stage.makespan * cores as Cycles > 5 * self.tiling.cycles(units.clone())
        };
        let layered = consecutive
            .as_ref()
            .is_none_or(stalls)
            .then(|| layered::assign(self, units.clone(), cores));
        let layered = layered
            .flatten()
            .map(|assignment| self.stage(units.start, assignment, routes));
        consecutive
            .into_iter()
            .chain(layered)
            .min_by_key(|stage| stage.makespan)
    }

    /// The stage in which unit `start + i` runs on core `assignment[i]`.
    pub(crate) fn stage(&self, start: usize, assignment: Vec<usize>, routes: Routes) -> Stage {
        timeline::plan(self, start, assignment, routes)
    }
}

#[cfg(test)]
mod tests;

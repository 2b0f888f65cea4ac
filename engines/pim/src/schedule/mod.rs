//! Pass 4: tasks go to cores, and cores to pipeline stages.
//!
//! A stage is a range of units. Its cores work on one sample together, while the stage before
//! works on the next. Tiles pass only from one stage to the next, so a stage hands on whatever a
//! later one needs.

mod dispatch;
mod divide;
mod fill;
mod layered;
mod levels;
mod overlap;
mod replicas;
mod timeline;
mod transfer_cost;

use std::ops::Range;
use std::sync::Arc;

use kiln_pim_machine::isa::CoreId;
use serde::Serialize;

use crate::chip::{Chip, Cycles, ISSUE};
use crate::layout::TileId;
use crate::tile::{TaskId, Tiling};
pub(crate) use fill::Filler;
pub(crate) use overlap::Overlap;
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

/// A tile that goes from one core to another ahead of need.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Exchange {
    /// The placement that it precedes.
    pub before: usize,
    pub tile: TileId,
    pub from: usize,
    pub to: usize,
}

#[derive(Clone, Debug)]
pub(crate) struct Stage {
    pub units: Range<usize>,
    pub cores: usize,
    /// The core of each unit, or of its first task where layers overlap.
    pub assignment: Vec<usize>,
    pub routes: Routes,
    /// By starting time, which is a dependency order.
    pub placements: Vec<TaskPlacement>,
    /// In order. Any other tile is fetched when a task needs it.
    pub exchanges: Vec<Exchange>,
    /// Where its cores are on the chip, if it was scheduled for that.
    pub places: Option<Vec<CoreId>>,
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
    /// Getting a tile from global memory, ready for use.
    fn loading(&self, tile: TileId) -> Cycles {
        let unpacking = self.tiling.unpacking(tile).map_or(0, |code| code.cycles);
        self.transfer_costs
            .global
            .take
            .of(self.tiling.tile(tile).stored_bytes())
            + unpacking
    }

    /// The time from when two cores meet until the one has the other's bytes. The cores are the
    /// chip's own, and a pair without a link takes far too long.
    fn sending(&self, from: usize, to: usize, bytes: usize) -> Cycles {
        const UNLINKED_NS: f64 = 1e9;
        let (target, [from, to]) = (self.chip.target, [from, to].map(|core| CoreId(core as u32)));
        let flit = target
            .noc
            .link(from, to)
            .map_or(UNLINKED_NS, |link| link.latency_ns);
        let flits = (2 + target.flits(bytes as u64)) as f64;
        self.chip.cycles(flits * flit + target.lmv_ns(bytes as u64)) + 1 + ISSUE
    }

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

//! Fills a stage's cores one after another with consecutive units.
//!
//! A core then holds few parts and shares few rows, whatever the layers' sizes.

use super::{Routes, Scheduler, Stage};
use crate::chip::Cycles;
use crate::layout::Role;
use crate::tile::{Access, TaskId};

/// A tile that is live when the stage begins.
struct LiveIn {
    next_use: usize,
    last_use: usize,
    cycles: Cycles,
}

/// Makes stages that begin at one unit.
pub(crate) struct Filler<'a> {
    scheduler: Scheduler<'a>,
    start: usize,
    routes: Routes,
    live_in: Vec<LiveIn>,
}

/// Task positions: where the stage and the core begin, and where the stage is expected to end.
#[derive(Clone, Copy)]
struct Bounds {
    stage: usize,
    core: usize,
    horizon: usize,
}

#[derive(Default)]
struct Load {
    busy: Cycles,
    /// For giving away the tiles that later tasks read, unless those join the core too.
    owed: Cycles,
    inbound_bytes: usize,
    working_bytes: usize,
}

impl<'a> Filler<'a> {
    pub(crate) fn new(scheduler: &Scheduler<'a>, start: usize, routes: Routes) -> Self {
        let (tiling, transfer_cost) = (
            scheduler.tiling,
            scheduler.transfer_costs.by(routes.inbound),
        );
        let position = tiling.span(start..start).start;
        let live_in = tiling.live_before(position).into_iter().map(|tile| {
            let (uses, bytes) = (tiling.uses(tile), tiling.tile(tile).bytes);
            let mut later = uses
                .writers
                .iter()
                .chain(&uses.readers)
                .map(|task| task.index())
                .filter(|&at| at >= position);
            let next_use = later.next().unwrap_or(position);
            LiveIn {
                next_use,
                last_use: later.next_back().unwrap_or(next_use),
                cycles: transfer_cost.take.of(bytes) + transfer_cost.give.of(bytes),
            }
        });
        Self {
            scheduler: *scheduler,
            start,
            routes,
            live_in: live_in.collect(),
        }
    }

    /// Where each core's range ends when up to `cores` take all they can within `limit`.
    pub(crate) fn reach(&self, cores: usize, limit: Cycles) -> Vec<usize> {
        // What the stage must hand on depends on where it ends, so that is found by repetition.
        let units = self.scheduler.tiling.units();
        let mut ends = self.fill(cores, limit, units, units);
        let mut expected = units;
        for _ in 0..3 {
            match ends.last() {
                Some(&end) if end < expected => expected = end,
                _ => break,
            }
            ends = self.fill(cores, limit, expected, expected);
        }
        ends
    }

    /// The work from unit `end` up to unit `later`, if that is later.
    pub(crate) fn cycles_between(&self, end: usize, later: usize) -> Cycles {
        self.scheduler.tiling.cycles(end.min(later)..later)
    }

    /// Whether a stage up to unit `end` has used at least half of what it is given.
    pub(crate) fn is_past_its_inputs(&self, end: usize) -> bool {
        let position = self.scheduler.tiling.span(end..end).start;
        2 * self
            .live_in
            .iter()
            .filter(|tile| tile.next_use < position)
            .count()
            >= self.live_in.len()
    }

    pub(crate) fn stage(&self, ends: &[usize]) -> Stage {
        self.scheduler.consecutive(self.start, ends, self.routes)
    }

    /// The stage up to unit `end` whose heaviest core is lightest, if the crossbars suffice.
    pub(crate) fn balance(&self, end: usize, cores: usize) -> Option<Stage> {
        let fits = |limit| {
            Some(self.fill(cores, limit, end, end)).filter(|ends| ends.last() == Some(&end))
        };
        fits(Cycles::MAX)?;
        let mut low = self.scheduler.tiling.cycles(self.start..end) / cores as Cycles;
        let (mut high, mut ends) =
            std::iter::successors(Some(low + low / 4 + 1), |limit| limit.checked_mul(2))
                .find_map(|limit| Some((limit, fits(limit)?)))?;
        while high - low > 1 + high / 1024 {
            let limit = low.midpoint(high);
            match fits(limit) {
                Some(tighter) => (high, ends) = (limit, tighter),
                None => low = limit,
            }
        }
        Some(self.stage(&ends))
    }

    fn fill(&self, cores: usize, limit: Cycles, expected_end: usize, last: usize) -> Vec<usize> {
        let tiling = self.scheduler.tiling;
        let span = tiling.span(self.start..expected_end);
        let untouched = self
            .live_in
            .iter()
            .filter(|tile| tile.next_use >= span.end && tile.last_use >= span.end);
        let limit = limit
            .saturating_sub(untouched.map(|tile| tile.cycles).sum::<Cycles>() / cores as Cycles);
        let mut ends = Vec::new();
        let mut first = self.start;
        while ends.len() < cores {
            let bounds = Bounds {
                stage: span.start,
                core: tiling.span(first..first).start,
                horizon: span.end,
            };
            let end = self.fill_core(first..last, limit, bounds);
            if end == first {
                break;
            }
            ends.push(end);
            first = end;
        }
        ends
    }

    fn fill_core(&self, units: std::ops::Range<usize>, limit: Cycles, bounds: Bounds) -> usize {
        let Scheduler {
            chip,
            transfer_costs,
            tiling,
            memory,
        } = self.scheduler;
        let (mut load, mut end) = (Load::default(), units.start);
        let (mut crossbars, mut last_part) = (0, None);
        for unit in units {
            if let Some(part) = tiling
                .unit_part(unit)
                .filter(|&part| last_part.replace(part) != Some(part))
            {
                crossbars += tiling.parts[part].crossbars();
            }
            for position in tiling.span(unit..unit + 1) {
                self.add(&mut load, TaskId::new(position), bounds);
            }
            if crossbars > chip.crossbars || load.busy > limit {
                break;
            }
            let spill = transfer_costs.spill(
                load.inbound_bytes,
                memory.saturating_sub(load.working_bytes),
            );
            if load.busy + load.owed + spill <= limit {
                end = unit + 1;
            }
        }
        end
    }

    fn add(&self, load: &mut Load, id: TaskId, bounds: Bounds) {
        let Scheduler {
            transfer_costs,
            tiling,
            ..
        } = self.scheduler;
        let task = &tiling.tasks[id];
        let (inbound, internal) = (
            transfer_costs.by(self.routes.inbound),
            transfer_costs.by(self.routes.internal),
        );
        let first_since = |access: &Access, position: usize| {
            access
                .previous
                .is_none_or(|previous| previous.index() < position)
        };
        let giving = |access: &Access| {
            let leaves = tiling.uses(access.tile).outlives(bounds.horizon);
            if leaves { inbound } else { internal }
                .give
                .of(tiling.tile(access.tile).bytes)
        };
        load.busy += task.cycles;
        load.working_bytes = load.working_bytes.max(task.working_bytes);

        for access in &task.reads {
            let (tile, uses) = (tiling.tile(access.tile), tiling.uses(access.tile));
            if tile.role == Role::Sum {
                if uses.predates(bounds.core) {
                    load.busy += internal.take.of(tile.bytes) + transfer_costs.merge.of(tile.bytes);
                }
            } else if first_since(access, bounds.core) {
                if tile.is_given() {
                    load.busy += self.scheduler.loading(access.tile);
                } else if uses.predates(bounds.stage) {
                    let keeps = first_since(access, bounds.stage) && uses.outlives(bounds.horizon);
                    load.busy +=
                        inbound.take.of(tile.bytes) + if keeps { giving(access) } else { 0 };
                    load.inbound_bytes += tile.bytes;
                } else {
                    load.busy += internal.take.of(tile.bytes);
                }
            }
            if uses.readers.last() == Some(&id)
                && uses
                    .writers
                    .last()
                    .is_some_and(|writer| writer.index() >= bounds.core)
            {
                load.owed -= giving(access);
            }
        }
        for access in task
            .writes
            .iter()
            .filter(|access| first_since(access, bounds.core))
        {
            let tile = tiling.tile(access.tile);
            match tile.role {
                Role::Output { .. } => load.busy += transfer_costs.global.give.of(tile.bytes),
                Role::Sum => load.busy += transfer_costs.clear.of(tile.bytes),
                _ => {}
            }
            if !tiling.uses(access.tile).readers.is_empty() {
                load.owed += giving(access);
            }
        }
    }
}

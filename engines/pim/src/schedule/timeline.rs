//! Orders the tasks of a stage whose units have their cores, by list scheduling.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Routes, Scheduler, Stage, TaskPlacement};
use crate::chip::Cycles;
use crate::layout::{Role, TileId};
use crate::tile::TaskId;

/// Layer by layer. Tasks that need another core's results come last, when those are surely there.
type Priority = Reverse<(usize, bool, (usize, Reverse<usize>), TaskId)>;

/// At equal times tasks become ready before cores choose.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Ready(TaskId),
    Free(usize),
}

#[derive(Clone, Copy)]
struct Waiting {
    core: usize,
    writers_left: usize,
    remote: bool,
    ready: Cycles,
}

struct Timeline<'a> {
    scheduler: &'a Scheduler<'a>,
    routes: Routes,
    span: Range<usize>,
    tasks: Vec<Waiting>,
    /// When each core finishes what it has been given.
    clocks: Vec<Cycles>,
    held: FxHashSet<(TileId, usize)>,
    writes_left: FxHashMap<(TileId, usize), usize>,
    keepers: Vec<(TileId, usize)>,
}

pub(crate) fn plan(
    scheduler: &Scheduler,
    start: usize,
    assignment: Vec<usize>,
    routes: Routes,
) -> Stage {
    let tiling = scheduler.tiling;
    let units = start..start + assignment.len();
    let cores = assignment.iter().max().map_or(0, |last| last + 1);
    let waiting = |(unit, &core)| {
        std::iter::repeat_n(
            Waiting {
                core,
                writers_left: 0,
                remote: false,
                ready: 0,
            },
            tiling.unit_tasks(unit).len(),
        )
    };
    let mut timeline = Timeline {
        scheduler,
        routes,
        span: tiling.span(units.clone()),
        tasks: units.clone().zip(&assignment).flat_map(waiting).collect(),
        clocks: vec![0; cores],
        held: FxHashSet::default(),
        writes_left: FxHashMap::default(),
        keepers: Vec::new(),
    };
    timeline.count_dependencies();
    timeline.receive_inbound();
    let placements = timeline.run();
    timeline.pass_on_untouched();
    let makespan = timeline.clocks.iter().copied().max().unwrap_or(0);
    Stage {
        units,
        cores,
        assignment,
        routes,
        placements,
        exchanges: Vec::new(),
        places: None,
        keepers: timeline.keepers,
        makespan,
    }
}

impl<'a> Timeline<'a> {
    fn ids(&self) -> impl Iterator<Item = TaskId> + use<> {
        self.span.clone().map(TaskId::new)
    }

    fn core(&self, task: TaskId) -> usize {
        self.tasks[task.index() - self.span.start].core
    }

    /// Those of `tasks` that are in the stage.
    fn own(&self, tasks: &'a [TaskId]) -> &'a [TaskId] {
        let before = |position: usize| tasks.partition_point(|task| task.index() < position);
        &tasks[before(self.span.start)..before(self.span.end)]
    }

    fn count_dependencies(&mut self) {
        let tiling = self.scheduler.tiling;
        for id in self.ids() {
            let (task, core) = (&tiling.tasks[id], self.core(id));
            for access in &task.reads {
                let writers = self.own(&tiling.uses(access.tile).writers);
                let remote = writers.iter().any(|&writer| self.core(writer) != core);
                let waiting = &mut self.tasks[id.index() - self.span.start];
                waiting.writers_left += writers.len();
                waiting.remote |= remote;
            }
            for access in &task.writes {
                *self.writes_left.entry((access.tile, core)).or_default() += 1;
            }
        }
    }

    /// Cores begin by taking what they need from the stage before. The first to use a tile that
    /// outlives the stage is the one to hand it on.
    fn receive_inbound(&mut self) {
        let Scheduler {
            transfer_costs,
            tiling,
            memory,
            ..
        } = *self.scheduler;
        let transfer_cost = transfer_costs.by(self.routes.inbound);
        let mut bytes = vec![(0, 0); self.clocks.len()];
        for id in self.ids() {
            let (task, core) = (&tiling.tasks[id], self.core(id));
            bytes[core].1 = task.working_bytes.max(bytes[core].1);
            for access in task.reads.iter().chain(&task.writes) {
                let (tile, uses) = (tiling.tile(access.tile), tiling.uses(access.tile));
                if !uses.predates(self.span.start) {
                    continue;
                }
                let keeps = uses.outlives(self.span.end)
                    && access
                        .previous
                        .is_some_and(|task| task.index() < self.span.start);
                let takes = match tile.role {
                    Role::Sum => keeps || uses.readers.contains(&id),
                    _ => self.held.insert((access.tile, core)),
                };
                if takes {
                    self.clocks[core] += transfer_cost.take.of(tile.bytes);
                    bytes[core].0 += tile.bytes;
                }
                if keeps {
                    self.keepers.push((access.tile, core));
                    self.clocks[core] += if tile.role == Role::Sum {
                        0
                    } else {
                        transfer_cost.give.of(tile.bytes)
                    };
                }
            }
        }
        for (clock, (inbound, working)) in self.clocks.iter_mut().zip(bytes) {
            *clock += transfer_costs.spill(inbound, memory.saturating_sub(working));
        }
    }

    fn run(&mut self) -> Vec<TaskPlacement> {
        let tiling = self.scheduler.tiling;
        let unblocked = self
            .ids()
            .zip(&self.tasks)
            .filter(|(_, task)| task.writers_left == 0);
        let mut events: BinaryHeap<_> = unblocked
            .map(|(id, _)| Reverse((0, Event::Ready(id))))
            .collect();
        let mut ready: Vec<BinaryHeap<Priority>> = vec![BinaryHeap::new(); self.clocks.len()];
        let mut idle = vec![true; self.clocks.len()];
        let mut placements = Vec::with_capacity(self.tasks.len());
        while let Some(Reverse((now, event))) = events.pop() {
            match event {
                Event::Ready(id) => {
                    let (Waiting { core, remote, .. }, task) =
                        (self.tasks[id.index() - self.span.start], &tiling.tasks[id]);
                    ready[core].push(Reverse((task.layer, remote, task.turn, id)));
                    if std::mem::take(&mut idle[core]) {
                        events.push(Reverse((now.max(self.clocks[core]), Event::Free(core))));
                    }
                }
                Event::Free(core) => {
                    let Some(Reverse((.., task))) = ready[core].pop() else {
                        idle[core] = true;
                        continue;
                    };
                    let ends = now + self.duration(task, core);
                    self.clocks[core] = ends;
                    placements.push(TaskPlacement {
                        task,
                        core,
                        starts: now,
                        ends,
                    });
                    events.push(Reverse((ends, Event::Free(core))));
                    for access in &tiling.tasks[task].writes {
                        for &reader in self.own(&tiling.uses(access.tile).readers) {
                            let waiting = &mut self.tasks[reader.index() - self.span.start];
                            waiting.writers_left -= 1;
                            waiting.ready = waiting.ready.max(ends);
                            if waiting.writers_left == 0 {
                                events.push(Reverse((waiting.ready, Event::Ready(reader))));
                            }
                        }
                    }
                }
            }
        }
        placements
    }

    /// A task with the transfers that come just before and after it.
    fn duration(&mut self, id: TaskId, core: usize) -> Cycles {
        let Scheduler {
            transfer_costs,
            tiling,
            ..
        } = *self.scheduler;
        let (task, internal) = (&tiling.tasks[id], transfer_costs.by(self.routes.internal));
        let mut cycles = task.cycles;
        for access in &task.reads {
            let tile = tiling.tile(access.tile);
            if tile.role == Role::Sum {
                let writers = self.own(&tiling.uses(access.tile).writers);
                let shares = writers
                    .chunk_by(|&a, &b| self.core(a) == self.core(b))
                    .filter(|same| self.core(same[0]) != core);
                cycles += shares.count() as Cycles
                    * (internal.take.of(tile.bytes) + transfer_costs.merge.of(tile.bytes));
            } else if self.held.insert((access.tile, core)) {
                cycles += match tile.is_given() {
                    true => self.scheduler.loading(access.tile),
                    false => internal.take.of(tile.bytes),
                };
            }
        }
        for access in &task.writes {
            let (tile, uses) = (tiling.tile(access.tile), tiling.uses(access.tile));
            if self.held.insert((access.tile, core)) && tile.role == Role::Sum {
                cycles += transfer_costs.clear.of(tile.bytes);
            }
            let left = self.writes_left.entry((access.tile, core)).or_insert(1);
            *left -= 1;
            if *left > 0 {
                continue;
            }
            if matches!(tile.role, Role::Output { .. }) {
                cycles += transfer_costs.global.give.of(tile.bytes);
            } else if uses.outlives(self.span.end) {
                cycles += transfer_costs.by(self.routes.inbound).give.of(tile.bytes);
            } else if uses.readers.iter().any(|&reader| self.core(reader) != core) {
                cycles += internal.give.of(tile.bytes);
            }
        }
        cycles
    }

    /// A tile that no task of the stage uses goes through the core with the most time to spare.
    fn pass_on_untouched(&mut self) {
        let Scheduler {
            transfer_costs,
            tiling,
            ..
        } = *self.scheduler;
        let transfer_cost = transfer_costs.by(self.routes.inbound);
        for tile in tiling.live_before(self.span.start) {
            let (uses, bytes) = (tiling.uses(tile), tiling.tile(tile).bytes);
            if self.own(&uses.writers).is_empty() && self.own(&uses.readers).is_empty() {
                let core = (0..self.clocks.len())
                    .min_by_key(|&core| self.clocks[core])
                    .unwrap_or(0);
                self.clocks[core] += transfer_cost.take.of(bytes) + transfer_cost.give.of(bytes);
                self.keepers.push((tile, core));
            }
        }
    }
}

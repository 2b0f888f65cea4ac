//! Schedules stages of many layers, which overlap within a sample.
//!
//! This is list scheduling, as in HEFT: the most urgent task goes next, to the core that would
//! finish it first, among those that hold its weights. That fixes only the cores. It leaves gaps,
//! so the order on each core comes from [`dispatch`].

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use kiln_pim_machine::isa::CoreId;

use super::dispatch::dispatch;
use super::divide::divide;
use super::levels::bottom_levels;
use super::replicas::Replicas;
use super::{Route, Routes, Scheduler, Stage};
use crate::chip::Cycles;
use crate::layout::{Role, Tile, TileId};
use crate::tile::{Task, TaskId};

/// The choices that the list scheduler leaves to its caller.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Overlap {
    /// How shares of sums travel, and how other tiles do.
    pub sums: Route,
    pub tiles: Route,
    /// For each stage, a factor on its share of the cores.
    pub stages: Vec<f64>,
    /// The share of the crossbars that replicas may fill.
    pub fill: f64,
    /// For each node that begins a layer, its claim to replicas.
    pub urgency: Vec<f64>,
    /// How many cycles later a task may end, to save one of moving data.
    pub patience: f64,
    /// How many cycles of a core one of global memory's port is worth.
    pub port_price: f64,
}

impl Overlap {
    pub(super) fn route(&self, tile: Tile) -> Route {
        if tile.role == Role::Sum {
            self.sums
        } else {
            self.tiles
        }
    }
}

/// A tile, or a share of a sum, on the core that wrote it.
#[derive(Clone, Copy)]
struct Written {
    core: usize,
    /// When it is complete or, once it is `stored`, in global memory.
    ready: Cycles,
    stored: bool,
}

/// What running a task on a core would come to.
struct Outlook {
    ends: Cycles,
    /// What the chip spends on moving data because of it, now or later.
    moving: f64,
}

struct ListScheduler<'a> {
    scheduler: &'a Scheduler<'a>,
    overlap: &'a Overlap,
    clocks: Vec<Cycles>,
    written: Vec<Vec<Written>>,
    /// The cores that have each tile, in order.
    held: Vec<Vec<usize>>,
}

impl Scheduler<'_> {
    /// None if the parts do not fit the cores.
    pub(crate) fn overlapped(&self, overlap: &Overlap) -> Option<Vec<Arc<Stage>>> {
        let stage = |[units, cores]: [Range<usize>; 2]| {
            self.overlapped_stage(overlap, units, cores).map(Arc::new)
        };
        divide(self, &overlap.stages)?
            .into_iter()
            .map(stage)
            .collect()
    }

    /// `own` are cores of the chip, so that their distances are known.
    fn overlapped_stage(
        &self,
        overlap: &Overlap,
        units: Range<usize>,
        own: Range<usize>,
    ) -> Option<Stage> {
        let (tiling, span) = (self.tiling, self.tiling.span(units.clone()));
        let replicas = Replicas::new(self, span.clone(), own.clone());
        let counts = replicas.count(overlap.fill, &overlap.urgency);
        let hosts = replicas.place(
            &counts,
            &bottom_levels(self, span.clone(), &counts, overlap),
        )?;
        let counts = Vec::from_iter(hosts.iter().map(Vec::len));
        let levels = bottom_levels(self, span.clone(), &counts, overlap);
        let mut order = Vec::from_iter(span.clone().map(TaskId::new));
        order.sort_by_key(|task| Reverse(levels[task.index()]));

        let mut list = ListScheduler {
            scheduler: self,
            overlap,
            clocks: vec![0; self.chip.cores],
            written: vec![Vec::new(); tiling.layout.tiles.len()],
            held: vec![Vec::new(); tiling.layout.tiles.len()],
        };
        let mut cores = vec![0; tiling.tasks.len()];
        for id in order {
            let task = &tiling.tasks[id];
            cores[id.index()] = match task.part() {
                Some(part) => list.best_core(task, hosts[part.index()].iter().copied()),
                None => list.best_core(task, own.clone()),
            };
            list.run(task, cores[id.index()]);
        }

        let (mut placements, mut exchanges) =
            dispatch(self, overlap, span.clone(), &cores, &levels);
        let used = Vec::from_iter(BTreeSet::from_iter(cores[span.clone()].iter().copied()));
        let mentions = (cores[span.clone()]
            .iter_mut()
            .chain(placements.iter_mut().map(|it| &mut it.core)))
        .chain(
            exchanges
                .iter_mut()
                .flat_map(|it| [&mut it.from, &mut it.to]),
        );
        mentions.for_each(|core| *core = used.partition_point(|other| other < core));
        // A tile that outlives the stage is handed on by a core that reads it, or else by each in turn.
        let passing = tiling
            .live_before(span.start)
            .into_iter()
            .filter(|&tile| tiling.uses(tile).outlives(span.end));
        let keeper = |(turn, tile): (usize, TileId)| {
            let reader = tiling
                .uses(tile)
                .readers
                .iter()
                .find(|it| span.contains(&it.index()));
            (
                tile,
                reader.map_or(turn % used.len(), |it| cores[it.index()]),
            )
        };
        let route = overlap.sums.min(overlap.tiles);
        let first_core = |unit: usize| cores[tiling.span(unit..unit + 1).start];
        Some(Stage {
            units: units.clone(),
            cores: used.len(),
            assignment: units.map(first_core).collect(),
            routes: Routes {
                inbound: overlap.tiles,
                internal: route,
            },
            makespan: placements.iter().map(|it| it.ends).max()?,
            placements,
            exchanges,
            places: Some(used.iter().map(|&core| CoreId(core as u32)).collect()),
            keepers: passing.enumerate().map(keeper).collect(),
        })
    }
}

impl ListScheduler<'_> {
    /// Cores that have none of the task's tiles differ only in when they are free and how far from
    /// them they are, so the best by that stands for them all.
    fn best_core(&self, task: &Task, cores: impl Iterator<Item = usize> + Clone) -> usize {
        let tiling = self.scheduler.tiling;
        let inputs = task
            .reads
            .iter()
            .flat_map(|it| &self.written[it.tile.index()]);
        let ready = inputs.map(|it| it.ready).max().unwrap_or(0);
        let largest = task.tiles().filter_map(|id| {
            let (tile, copy) = (tiling.tile(id), self.written[id.index()].last()?);
            (self.overlap.route(tile) == Route::Direct).then_some((tile.bytes, copy.core))
        });
        let largest = largest.max();
        let nearest = cores.clone().min_by_key(|&core| {
            let far = largest.filter(|&(_, from)| from != core);
            let far = far.map_or(0, |(bytes, from)| self.scheduler.sending(from, core, bytes));
            let late = self.clocks[core].saturating_sub(ready);
            (
                late + (self.overlap.patience * far as f64) as Cycles,
                Reverse(self.clocks[core]),
            )
        });
        let is_constant = |tile| matches!(tiling.tile(tile).role, Role::Constant { .. });
        let has_a_tile = |core: &usize| {
            task.tiles()
                .any(|tile| !is_constant(tile) && self.holds(*core, tile))
        };
        let score = |core: usize| {
            let Outlook { ends, moving } = self.outlook(task, core);
            ends + (self.overlap.patience * moving) as Cycles
        };
        (cores.filter(has_a_tile).chain(nearest))
            .min_by_key(|&core| score(core))
            .expect("every task has a core that may run it")
    }

    fn holds(&self, core: usize, tile: TileId) -> bool {
        self.held[tile.index()].binary_search(&core).is_ok()
    }

    /// The tiles and shares that a task on `core` must get from other cores.
    fn fetched(&self, task: &Task, core: usize) -> impl Iterator<Item = (TileId, usize)> {
        let tiling = self.scheduler.tiling;
        let tiles = task.reads.iter().map(|access| access.tile);
        let lacking = tiles
            .filter(move |&tile| tiling.tile(tile).role == Role::Sum || !self.holds(core, tile));
        lacking.flat_map(move |tile| {
            let copies = self.written[tile.index()].iter().enumerate();
            copies
                .filter(move |(_, it)| it.core != core)
                .map(move |(index, _)| (tile, index))
        })
    }

    /// What moving a tile is worth of global memory's port, in cycles of a core.
    fn on_port(&self, route: Route, bytes: usize) -> f64 {
        match route {
            Route::Global => {
                self.overlap.port_price * self.scheduler.transfer_costs.port.of(bytes) as f64
            }
            Route::Direct => 0.0,
        }
    }

    /// What a writer spends on a copy that another core is to get.
    fn giving(&self, tile: Tile, copy: Written) -> Cycles {
        let Scheduler {
            chip,
            transfer_costs,
            ..
        } = *self.scheduler;
        match self.overlap.route(tile) {
            Route::Global if copy.stored => 0,
            Route::Global => transfer_costs.global.give.of(tile.bytes),
            Route::Direct => chip.cycles(chip.target.local_read_ns(tile.bytes as u64)),
        }
    }

    /// What a core spends on getting a copy that `from` wrote.
    fn taking(&self, tile: Tile, from: usize, core: usize) -> Cycles {
        let costs = self.scheduler.transfer_costs;
        let merge = if tile.role == Role::Sum {
            costs.merge.of(tile.bytes)
        } else {
            0
        };
        merge
            + match self.overlap.route(tile) {
                Route::Global => costs.global.take.of(tile.bytes),
                Route::Direct => self.scheduler.sending(from, core, tile.bytes),
            }
    }

    fn outlook(&self, task: &Task, core: usize) -> Outlook {
        let Scheduler {
            tiling,
            transfer_costs: costs,
            ..
        } = *self.scheduler;
        let (mut starts, mut busy, mut moving) = (self.clocks[core], task.cycles, 0.0);
        for (tile, index) in self.fetched(task, core) {
            let (tile, copy) = (tiling.tile(tile), self.written[tile.index()][index]);
            let (route, give) = (self.overlap.route(tile), self.giving(tile, copy));
            let take = self.taking(tile, copy.core, core);
            starts = starts.max(copy.ready + give);
            busy += take;
            moving += (give + take) as f64
                + self.on_port(route, tile.bytes) * if copy.stored { 1.0 } else { 2.0 };
        }
        for id in task.tiles().filter(|&tile| !self.holds(core, tile)) {
            let (tile, is_written) = (tiling.tile(id), task.writes.iter().any(|it| it.tile == id));
            if !is_written && self.written[id.index()].is_empty() {
                busy += self.scheduler.loading(id);
                moving += self.scheduler.loading(id) as f64
                    + self.on_port(Route::Global, tile.stored_bytes());
            } else if tile.role == Role::Sum && is_written {
                busy += costs.clear.of(tile.bytes);
                if let Some(&other) = self.written[id.index()].last() {
                    let passing = self.giving(tile, other) + self.taking(tile, other.core, core);
                    moving += passing as f64 + 2.0 * self.on_port(self.overlap.sums, tile.bytes);
                }
            }
        }
        Outlook {
            ends: starts + busy,
            moving,
        }
    }

    fn run(&mut self, task: &Task, core: usize) {
        let ends = self.outlook(task, core).ends;
        for (id, index) in Vec::from_iter(self.fetched(task, core)) {
            let tile = self.scheduler.tiling.tile(id);
            let give = self.giving(tile, self.written[id.index()][index]);
            let copy = &mut self.written[id.index()][index];
            (copy.ready, copy.stored) = (copy.ready + give, true);
            self.clocks[copy.core] += give;
        }
        for tile in task.tiles() {
            if let Err(at) = self.held[tile.index()].binary_search(&core) {
                self.held[tile.index()].insert(at, core);
            }
        }
        for access in &task.writes {
            let copies = &mut self.written[access.tile.index()];
            copies.retain(|copy| copy.core != core);
            copies.push(Written {
                core,
                ready: ends,
                stored: false,
            });
        }
        self.clocks[core] = ends;
    }
}

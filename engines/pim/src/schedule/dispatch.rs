//! Orders the tasks of a stage whose layers overlap, once each has its core, by simulating the
//! cores from event to event.
//!
//! A free core does the most urgent thing that it can: a task whose inputs it has, or an exchange
//! with another core that is free too. It waits for a busy core only if that is urgent enough.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::overlap::Overlap;
use super::{Exchange, Route, Scheduler, TaskPlacement};
use crate::chip::Cycles;
use crate::layout::{Role, TileId};
use crate::tile::TaskId;

/// A cycle that a core loses to an exchange must be made up for by this many of urgency.
const HASTE: Cycles = 2;

/// A complete tile or share that must go directly from one core to another.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Shipment {
    /// That of its most urgent reader.
    level: Reverse<Cycles>,
    tile: TileId,
    from: usize,
    to: usize,
}

/// At equal times tiles arrive before cores choose.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    /// A tile or share is complete on the core that wrote it.
    Written(TileId, usize),
    /// It has reached global memory.
    Stored(TileId, usize),
    Free(usize),
}

#[derive(Clone, Default)]
struct Core {
    free: Cycles,
    /// When its last payload has landed.
    sent: Cycles,
    ready: BinaryHeap<(Cycles, Reverse<TaskId>)>,
    /// Those that it must send or receive.
    shipments: BTreeSet<Shipment>,
}

struct Dispatcher<'a> {
    scheduler: &'a Scheduler<'a>,
    overlap: &'a Overlap,
    span: Range<usize>,
    core_of: &'a [usize],
    levels: &'a [Cycles],
    cores: Vec<Core>,
    /// The cores that write each tile.
    writers: Vec<Vec<usize>>,
    writes_left: FxHashMap<(TileId, usize), usize>,
    /// For each task, the tiles and shares that it still lacks.
    lacking: Vec<usize>,
    held: FxHashSet<(TileId, usize)>,
    events: BinaryHeap<Reverse<(Cycles, Event)>>,
    placements: Vec<TaskPlacement>,
    exchanges: Vec<Exchange>,
}

pub(super) fn dispatch(
    scheduler: &Scheduler,
    overlap: &Overlap,
    span: Range<usize>,
    core_of: &[usize],
    levels: &[Cycles],
) -> (Vec<TaskPlacement>, Vec<Exchange>) {
    let tiling = scheduler.tiling;
    let mut writers = vec![Vec::new(); tiling.layout.tiles.len()];
    let mut writes_left = FxHashMap::default();
    for (task, &core) in tiling.tasks[span.clone()]
        .iter()
        .zip(&core_of[span.clone()])
    {
        for access in &task.writes {
            let left = writes_left.entry((access.tile, core)).or_default();
            writers[access.tile.index()].extend((*left == 0).then_some(core));
            *left += 1;
        }
    }
    let lacking = tiling.tasks.iter().map(|task| {
        task.reads
            .iter()
            .map(|it| writers[it.tile.index()].len())
            .sum()
    });
    let mut dispatcher = Dispatcher {
        scheduler,
        overlap,
        span: span.clone(),
        core_of,
        levels,
        cores: vec![Core::default(); core_of.iter().max().map_or(0, |last| last + 1)],
        lacking: lacking.collect(),
        writers,
        writes_left,
        held: FxHashSet::default(),
        events: BinaryHeap::new(),
        placements: Vec::new(),
        exchanges: Vec::new(),
    };
    for task in span {
        dispatcher.offer(TaskId::new(task), 0);
    }
    while let Some(Reverse((now, event))) = dispatcher.events.pop() {
        match event {
            Event::Written(tile, core) => dispatcher.publish(tile, core, now),
            Event::Stored(tile, writer) => dispatcher.deliver(tile, |core| core != writer, now),
            Event::Free(core) if dispatcher.cores[core].free <= now => dispatcher.choose(core, now),
            Event::Free(_) => {}
        }
    }
    (dispatcher.placements, dispatcher.exchanges)
}

impl<'a> Dispatcher<'a> {
    /// Those in the stage.
    fn readers(&self, tile: TileId) -> &'a [TaskId] {
        let all = &self.scheduler.tiling.uses(tile).readers;
        &all[..all.partition_point(|task| task.index() < self.span.end)]
    }

    fn wake(&mut self, core: usize, now: Cycles) {
        if self.cores[core].free <= now {
            self.events.push(Reverse((now, Event::Free(core))));
        }
    }

    fn occupy(&mut self, core: usize, until: Cycles) {
        self.cores[core].free = until;
        self.events.push(Reverse((until, Event::Free(core))));
    }

    fn offer(&mut self, task: TaskId, now: Cycles) {
        let (core, level) = (self.core_of[task.index()], self.levels[task.index()]);
        if self.lacking[task.index()] == 0 {
            self.cores[core].ready.push((level, Reverse(task)));
            self.wake(core, now);
        }
    }

    /// One writer's copy of a tile has come within reach of some cores.
    fn deliver(&mut self, tile: TileId, reaches: impl Fn(usize) -> bool, now: Cycles) {
        for &reader in self.readers(tile) {
            if reaches(self.core_of[reader.index()]) {
                self.lacking[reader.index()] -= 1;
                self.offer(reader, now);
            }
        }
    }

    fn publish(&mut self, tile: TileId, from: usize, now: Cycles) {
        let tiling = self.scheduler.tiling;
        self.deliver(tile, |core| core == from, now);
        if self.overlap.route(tiling.tile(tile)) == Route::Global {
            return;
        }
        let readers = self.readers(tile).iter().map(|it| it.index());
        let mut wanted =
            Vec::from_iter(readers.map(|it| (self.core_of[it], Reverse(self.levels[it]))));
        wanted.sort_unstable();
        wanted.dedup_by_key(|(core, _)| *core);
        for (to, level) in wanted.into_iter().filter(|&(to, _)| to != from) {
            for core in [from, to] {
                self.cores[core].shipments.insert(Shipment {
                    level,
                    tile,
                    from,
                    to,
                });
            }
            self.wake(to, now);
        }
    }

    fn choose(&mut self, core: usize, now: Cycles) {
        let own = &self.cores[core];
        let level = own.ready.peek().map(|&(level, _)| level);
        let partner = |it: &Shipment| &self.cores[if it.from == core { it.to } else { it.from }];
        let wait = |it: &Shipment| partner(it).free.saturating_sub(now);
        let is_urgent =
            |it: &&Shipment| level.is_none_or(|level| it.level.0 > level + HASTE * wait(it));
        // A send is over soon, and lets an idle core work.
        let possible = |it: &&Shipment| wait(it) == 0 && (it.from == core || is_urgent(it));
        if let Some(&shipment) = own.shipments.iter().find(possible) {
            return self.exchange(shipment, now);
        }
        let awaited = own.shipments.iter().filter(is_urgent).map(wait).min();
        match awaited.filter(|_| level.is_some()) {
            Some(wait) => self
                .events
                .push(Reverse((now + wait + 1, Event::Free(core)))),
            None => {
                if let Some((_, Reverse(task))) = self.cores[core].ready.pop() {
                    self.run(task, core, now);
                }
            }
        }
    }

    fn exchange(&mut self, shipment @ Shipment { tile, from, to, .. }: Shipment, now: Cycles) {
        let Scheduler {
            chip,
            tiling,
            transfer_costs: costs,
            ..
        } = *self.scheduler;
        let (bytes, is_sum) = (tiling.tile(tile).bytes, tiling.tile(tile).role == Role::Sum);
        let starts = now.max(self.cores[from].sent).max(self.cores[to].sent);
        let ends = starts + self.scheduler.sending(from, to, bytes);
        let read = chip.cycles(chip.target.local_read_ns(bytes as u64));
        let written = chip.cycles(chip.target.local_write_ns(bytes as u64));
        let merges = !self.held.insert((tile, to)) && is_sum;
        for core in [from, to] {
            self.cores[core].shipments.remove(&shipment);
        }
        self.cores[from].sent = ends.saturating_sub(written);
        self.occupy(from, starts + read + 1);
        self.occupy(to, ends + if merges { costs.merge.of(bytes) } else { 0 });
        self.exchanges.push(Exchange {
            before: self.placements.len(),
            tile,
            from,
            to,
        });
        self.deliver(tile, |core| core == to, now);
    }

    fn run(&mut self, id: TaskId, core: usize, starts: Cycles) {
        let Scheduler {
            tiling,
            transfer_costs: costs,
            ..
        } = *self.scheduler;
        let task = &tiling.tasks[id];
        let mut ends = starts + task.cycles;
        for access in &task.reads {
            let tile = tiling.tile(access.tile);
            let is_new = self.held.insert((access.tile, core));
            let others = self.writers[access.tile.index()]
                .iter()
                .filter(|&&it| it != core)
                .count();
            ends += match tile.role {
                Role::Sum if self.overlap.route(tile) == Route::Direct => 0,
                Role::Sum => {
                    others as Cycles
                        * (costs.global.take.of(tile.bytes) + costs.merge.of(tile.bytes))
                }
                _ => Cycles::from(is_new) * self.scheduler.loading(access.tile),
            };
        }
        for access in &task.writes {
            let tile = tiling.tile(access.tile);
            if self.held.insert((access.tile, core)) && tile.role == Role::Sum {
                ends += costs.clear.of(tile.bytes);
            }
        }
        for access in &task.writes {
            let (tile, readers) = (tiling.tile(access.tile), self.readers(access.tile));
            let left = self.writes_left.entry((access.tile, core)).or_insert(1);
            *left -= 1;
            if *left > 0 {
                continue;
            }
            let leaves = tiling.uses(access.tile).outlives(self.span.end)
                || readers
                    .iter()
                    .any(|reader| self.core_of[reader.index()] != core);
            if leaves && self.overlap.route(tile) == Route::Global {
                ends += costs.global.give.of(tile.bytes);
                self.events
                    .push(Reverse((ends, Event::Stored(access.tile, core))));
            }
            self.events
                .push(Reverse((ends, Event::Written(access.tile, core))));
        }
        self.placements.push(TaskPlacement {
            task: id,
            core,
            starts,
            ends,
        });
        self.occupy(core, ends);
    }
}

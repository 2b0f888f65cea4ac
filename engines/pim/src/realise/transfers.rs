//! Adds the transfers between cores, and the signals that order those through global memory.
//!
//! No program deadlocks, because every core's steps follow one global sequence: stage by stage,
//! the tiles coming in and then the tasks by starting time.
//!
//! A slot is safe to overwrite in the next pass, because each core that loads from another
//! acknowledges its last load, and a core ends its pass by waiting for its acknowledgements. The
//! same wait keeps it from signalling twice before a counter has been taken, which would hang
//! upstream's simulator.

mod inbound;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::registers::{ACKNOWLEDGED, INBOUND, Point, Registers};
use super::{Event, Global, Slot, SlotId, Step};
use crate::chip::Cycles;
use crate::layout::{Role, TileId};
use crate::schedule::{Route, Schedule, TaskPlacement};
use crate::tile::Tiling;

/// Steps that stay together, and can still be added to after later ones are known.
#[derive(Default)]
struct Entry {
    steps: Vec<Step>,
    /// Sent after the steps.
    signals: Vec<Step>,
}

/// A core's copy of a tile, or its share of a sum.
#[derive(Clone)]
struct TileCopy {
    /// Where it is complete, and the expected time of that.
    at: Point,
    ready: Cycles,
    slot: Option<SlotId>,
}

/// A point at which two cores synchronise. It serves every tile that was ready by its `time`.
#[derive(Clone, Copy)]
struct SyncPoint {
    time: Cycles,
    means: Means,
}

#[derive(Clone, Copy)]
enum Means {
    Signal(usize),
    /// The sender's entry and the receiver's.
    Exchange((usize, usize)),
}

struct Signal {
    from: usize,
    entry: usize,
    to: usize,
    event: Event,
}

struct TransferPlanner<'a> {
    tiling: &'a Tiling,
    streams: Vec<Vec<Entry>>,
    slots: Vec<Slot>,
    copies: FxHashMap<TileId, Vec<TileCopy>>,
    /// The plain tiles that have reached each core.
    received: FxHashSet<(TileId, usize)>,
    /// The latest one of each sender and receiver.
    sync_points: FxHashMap<(usize, usize), SyncPoint>,
    signals: Vec<Signal>,
    registers: Registers,
    /// For each storer and loader, the entry after which the storer may begin its next pass.
    releases: BTreeMap<(usize, usize), usize>,
}

/// Each core's steps. Loads of given tiles and the `add` flags are left to [`super::residency`].
pub(crate) fn connect(schedule: &Schedule) -> (Vec<Vec<Step>>, Vec<Slot>) {
    let mut planner = TransferPlanner {
        tiling: &schedule.tiling,
        streams: (0..schedule.cores()).map(|_| Vec::new()).collect(),
        slots: Vec::new(),
        copies: FxHashMap::default(),
        received: FxHashSet::default(),
        sync_points: FxHashMap::default(),
        signals: Vec::new(),
        registers: Registers::default(),
        releases: BTreeMap::new(),
    };
    let mut first_core = 0;
    for stage in &schedule.stages {
        let mut ends = vec![0; stage.cores];
        stage
            .placements
            .iter()
            .for_each(|it| ends[it.core] = it.ends);
        planner.registers = Registers::new(first_core, ends);
        planner.receive_inbound(stage, first_core);
        let mut exchanges = stage.exchanges.iter().peekable();
        for (index, placement) in stage.placements.iter().enumerate() {
            while let Some(it) = exchanges.next_if(|it| it.before == index) {
                planner.send_ahead(
                    it.tile,
                    first_core + it.from,
                    first_core + it.to,
                    stage.routes.internal,
                );
            }
            planner.run(
                TaskPlacement {
                    core: first_core + placement.core,
                    ..*placement
                },
                stage.routes.internal,
            );
        }
        first_core += stage.cores;
    }
    planner.keep_in_step();
    planner.finish()
}

impl TransferPlanner<'_> {
    fn send_ahead(&mut self, tile: TileId, from: usize, to: usize, route: Route) {
        let entries = self.meet(from, to, route);
        self.exchange(tile, (from, to), entries);
        self.received.insert((tile, to));
        if self.tiling.tile(tile).role == Role::Sum {
            self.copies
                .entry(tile)
                .or_default()
                .retain(|copy| copy.at.core != from);
        }
    }

    fn run(
        &mut self,
        TaskPlacement {
            task: id,
            core,
            starts,
            ends,
        }: TaskPlacement,
        route: Route,
    ) {
        let task = &self.tiling.tasks[id];
        let mut wanted = Vec::new();
        for tile in task.reads.iter().map(|access| access.tile) {
            if self.tiling.tile(tile).role == Role::Sum || self.received.insert((tile, core)) {
                let elsewhere = self
                    .copies
                    .get(&tile)
                    .into_iter()
                    .flatten()
                    .filter(|copy| copy.at.core != core);
                wanted.extend(elsewhere.map(|copy| (tile, copy.clone())));
            }
        }
        self.fetch(&wanted, core, starts, route);
        let entry = self.push(core, Some(Step::Run(id)));
        for tile in task.writes.iter().map(|access| access.tile) {
            if matches!(self.tiling.tile(tile).role, Role::Output { .. }) {
                self.streams[core][entry].steps.push(Step::Store {
                    tile,
                    to: Global::Home,
                });
            }
            let copies = self.copies.entry(tile).or_default();
            copies.retain(|copy| copy.at.core != core);
            copies.push(TileCopy {
                at: self.registers.point(core, entry),
                ready: ends,
                slot: None,
            });
        }
    }

    /// Brings tiles from other cores of the stage, for a task that starts at `now`.
    fn fetch(&mut self, wanted: &[(TileId, TileCopy)], to: usize, now: Cycles, route: Route) {
        let mut rest = Vec::new();
        for (tile, TileCopy { at, ready, .. }) in wanted {
            let known = self
                .registers
                .follows(&self.registers.point(to, 0), at.core, at.entry);
            match self.sync_points.get(&(at.core, to)) {
                _ if known && route == Route::Global => _ = self.load(*tile, at.core, to),
                Some(point @ SyncPoint { time, .. }) if ready <= time => {
                    self.bring(*tile, at.core, to, point.means)
                }
                _ => rest.push((*ready, *tile, at)),
            }
        }
        // Each sender signals after the last of its tiles.
        let mut senders = rest.clone();
        senders.sort_by_key(|(.., at)| (at.core, Reverse(at.entry)));
        senders.dedup_by_key(|(.., at)| at.core);
        senders.sort_by_key(|&(ready, ..)| ready);
        let mut senders = Vec::from_iter(senders.into_iter().map(|(.., at)| at.clone()));
        let event = (route == Route::Global && !senders.is_empty()).then(|| {
            self.wait(to, &senders).or_else(|| {
                // A sender that signals later has heard more.
                senders
                    .iter_mut()
                    .for_each(|at| *at = self.registers.point(at.core, at.entry));
                self.wait(to, &senders)
            })
        });
        for &Point {
            core: from, entry, ..
        } in &senders
        {
            let means = match event.flatten() {
                Some(event) => {
                    self.signals.push(Signal {
                        from,
                        entry,
                        to,
                        event,
                    });
                    Means::Signal(self.signals.len() - 1)
                }
                None => Means::Exchange(self.meet(from, to, route)),
            };
            self.sync_points
                .insert((from, to), SyncPoint { time: now, means });
            for (_, tile, _) in rest.iter().filter(|(.., at)| at.core == from) {
                self.bring(*tile, from, to, means);
            }
        }
    }

    /// New entries for an exchange. Where signals are in use, each core learns from it that the
    /// other has come that far.
    fn meet(&mut self, from: usize, to: usize, route: Route) -> (usize, usize) {
        let before =
            [from, to].map(|core| self.registers.point(core, self.streams[core].len() - 1));
        let entries = (self.push(from, None), self.push(to, None));
        if route == Route::Global {
            self.registers.hear(from, entries.0, &before[1..]);
            self.registers.hear(to, entries.1, &before[..1]);
        }
        entries
    }

    /// Has `to` wait for a signal from each of the senders, if it has a register to spare.
    fn wait(&mut self, to: usize, senders: &[Point]) -> Option<Event> {
        let entry = self.streams[to].len();
        let (event, held_back) = self.registers.wait(to, entry, senders)?;
        self.releases
            .extend(held_back.iter().map(|&from| ((from, to), entry)));
        self.push(
            to,
            Some(Step::Wait {
                event,
                count: senders.len() as u32,
            }),
        );
        Some(event)
    }

    fn bring(&mut self, tile: TileId, from: usize, to: usize, means: Means) {
        match means {
            Means::Signal(index) => {
                self.signals[index].entry = self.load(tile, from, to).max(self.signals[index].entry)
            }
            Means::Exchange(entries) => self.exchange(tile, (from, to), entries),
        }
    }

    /// Has `to` load the tile now, and `from` store it once. Returns the entry of the store.
    fn load(&mut self, tile: TileId, from: usize, to: usize) -> usize {
        let copies = self.copies.entry(tile).or_default();
        let copy = copies
            .iter_mut()
            .find(|copy| copy.at.core == from)
            .expect("tiles are fetched from their holders");
        let stored = copy.at.entry;
        let slot = *copy.slot.get_or_insert_with(|| {
            self.slots.push(Slot {
                bytes: self.tiling.tile(tile).bytes,
            });
            let slot = SlotId::new(self.slots.len() - 1);
            self.streams[from][stored].steps.push(Step::Store {
                tile,
                to: Global::Slot(slot),
            });
            slot
        });
        let loaded = self.push(
            to,
            Some(Step::Load {
                tile,
                from: Global::Slot(slot),
                add: false,
            }),
        );
        self.releases.insert((from, to), loaded);
        stored
    }

    fn exchange(&mut self, tile: TileId, (from, to): (usize, usize), entries: (usize, usize)) {
        self.streams[from][entries.0]
            .steps
            .push(Step::Send { tile, to });
        self.streams[to][entries.1].steps.push(Step::Recv {
            tile,
            from,
            add: false,
        });
    }

    fn push(&mut self, core: usize, step: Option<Step>) -> usize {
        self.streams[core].push(Entry {
            steps: step.into_iter().collect(),
            signals: Vec::new(),
        });
        self.streams[core].len() - 1
    }

    /// Cores that exchange nothing with the rest would run ahead without limit, and crowd them out
    /// of global memory. So each such group begins its pass on a signal from the group before it.
    fn keep_in_step(&mut self) {
        let mut groups = Vec::from_iter(0..self.streams.len());
        let first_of = |groups: &mut [usize], mut core: usize| {
            while groups[core] != core {
                groups[core] = groups[groups[core]];
                core = groups[core];
            }
            core
        };
        let steps = self.streams.iter().enumerate().flat_map(|(core, entries)| {
            let steps = entries.iter().flat_map(|entry| &entry.steps);
            steps.map(move |step| (core, step))
        });
        let exchanges = steps.filter_map(|(from, step)| match *step {
            Step::Send { to, .. } => Some((from, to)),
            _ => None,
        });
        for (from, to) in exchanges.chain(self.releases.keys().copied()) {
            let [a, b] = [from, to].map(|core| first_of(&mut groups, core));
            groups[a.max(b)] = a.min(b);
        }
        // A group's first core takes no tiles from the stage before, so its first entry is empty.
        let firsts = Vec::from_iter((0..groups.len()).filter(|&core| groups[core] == core));
        for (&from, &to) in firsts.iter().zip(&firsts[1..]) {
            let (entry, event) = (0, INBOUND);
            self.streams[to][entry]
                .steps
                .push(Step::Wait { event, count: 1 });
            self.signals.push(Signal {
                from,
                entry,
                to,
                event,
            });
            self.releases.insert((from, to), entry);
        }
    }

    fn finish(mut self) -> (Vec<Vec<Step>>, Vec<Slot>) {
        let mut owed = vec![0; self.streams.len()];
        for (&(storer, loader), &entry) in &self.releases {
            owed[storer] += 1;
            self.signals.push(Signal {
                from: loader,
                entry,
                to: storer,
                event: ACKNOWLEDGED,
            });
        }
        for Signal {
            from,
            entry,
            to,
            event,
        } in self.signals
        {
            self.streams[from][entry]
                .signals
                .push(Step::Signal { to, event });
        }
        let flatten = |(entries, count): (Vec<Entry>, u32)| {
            let steps = entries
                .into_iter()
                .flat_map(|entry| entry.steps.into_iter().chain(entry.signals));
            steps
                .chain((count > 0).then_some(Step::Wait {
                    event: ACKNOWLEDGED,
                    count,
                }))
                .collect()
        };
        (
            self.streams.into_iter().zip(owed).map(flatten).collect(),
            self.slots,
        )
    }
}

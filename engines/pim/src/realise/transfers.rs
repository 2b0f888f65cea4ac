//! Adds the transfers between cores, and the signals that order those through global memory.
//!
//! No program deadlocks, because every core's steps follow one global sequence: stage by stage,
//! the tiles coming in and then the tasks by starting time.
//!
//! A slot is safe to overwrite in the next pass, because each core that loads from another
//! acknowledges its last load, and a core ends its pass by waiting for its acknowledgements. The
//! same wait keeps it from signalling twice before a counter has been taken, which would hang
//! upstream's simulator.

use std::collections::BTreeMap;

use kiln_pim_machine::isa::EVENT_REGISTERS;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Global, Slot, SlotId, Step};
use crate::chip::Cycles;
use crate::layout::{Role, TileId};
use crate::schedule::{Route, Schedule, Stage, TaskPlacement};
use crate::tile::Tiling;

const ACKNOWLEDGED: u8 = 0;
const INBOUND: u8 = 1;

/// Steps that stay together, and can still be added to after later ones are known.
#[derive(Default)]
struct Entry {
    steps: Vec<Step>,
    /// Sent after the steps.
    signals: Vec<Step>,
}

/// A core's copy of a tile, or its share of a sum.
#[derive(Clone, Copy)]
struct TileCopy {
    core: usize,
    /// The entry after which it is complete, and the expected time of that.
    entry: usize,
    ready: Cycles,
    slot: Option<SlotId>,
}

/// A point at which two cores synchronise. It serves every tile that was ready by its `time`.
#[derive(Clone, Copy)]
enum SyncPoint {
    Signal {
        time: Cycles,
        index: usize,
    },
    Exchange {
        time: Cycles,
        sender_entry: usize,
        receiver_entry: usize,
    },
}

struct Signal {
    from: usize,
    entry: usize,
    to: usize,
    event: u8,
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
    events_used: Vec<u8>,
    /// For each storer and loader, the entry of the last load.
    last_loads: BTreeMap<(usize, usize), usize>,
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
        events_used: vec![INBOUND + 1; schedule.cores()],
        last_loads: BTreeMap::new(),
    };
    let mut first_core = 0;
    for stage in &schedule.stages {
        planner.receive_inbound(stage, first_core);
        for placement in &stage.placements {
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
    fn receive_inbound(&mut self, stage: &Stage, first_core: usize) {
        let start = self.tiling.span(stage.units.clone()).start;
        let reads = stage.placements.iter().flat_map(|placement| {
            self.tiling.tasks[placement.task]
                .reads
                .iter()
                .map(|access| (access.tile, placement.core))
        });
        let mut wanted: BTreeMap<(usize, usize), Vec<TileId>> = BTreeMap::new();
        let mut arrivals = Vec::new();
        for (tile, core) in reads
            .chain(stage.keepers.iter().copied())
            .map(|(tile, core)| (tile, first_core + core))
        {
            if self.tiling.uses(tile).predates(start) && self.received.insert((tile, core)) {
                self.copies[&tile]
                    .iter()
                    .for_each(|copy| wanted.entry((core, copy.core)).or_default().push(tile));
                arrivals.push((tile, core));
            }
        }
        match stage.routes.inbound {
            Route::Global => self.load_inbound(&wanted),
            Route::Direct => self.exchange_inbound(&wanted),
        }

        // Handing a tile on starts in a new entry, after the acknowledgements have gone out.
        (first_core..first_core + stage.cores).for_each(|core| _ = self.push(core, None));
        let keepers = stage
            .keepers
            .iter()
            .map(|&(tile, core)| (tile, first_core + core));
        for (tile, core) in arrivals.into_iter().chain(keepers) {
            self.copies.insert(
                tile,
                vec![TileCopy {
                    core,
                    entry: self.streams[core].len() - 1,
                    ready: 0,
                    slot: None,
                }],
            );
        }
    }

    /// `wanted` is keyed by receiver and holder. A receiver waits for all of its holders at once.
    fn load_inbound(&mut self, wanted: &BTreeMap<(usize, usize), Vec<TileId>>) {
        for (&(to, from), tiles) in wanted {
            if self.streams[to].is_empty() {
                let count = wanted.range((to, 0)..(to + 1, 0)).count() as u32;
                self.push(
                    to,
                    Some(Step::Wait {
                        event: INBOUND,
                        count,
                    }),
                );
            }
            let entry = tiles
                .iter()
                .map(|&tile| self.load(tile, from, to))
                .max()
                .unwrap_or(0);
            self.signals.push(Signal {
                from,
                entry,
                to,
                event: INBOUND,
            });
        }
    }

    /// Exchanges go in rounds, in each of which a core meets one other. The largest go first.
    fn exchange_inbound(&mut self, wanted: &BTreeMap<(usize, usize), Vec<TileId>>) {
        let mut pairs: Vec<_> = wanted
            .iter()
            .map(|(&pair, tiles)| (0, pair, tiles))
            .collect();
        pairs.sort_by_cached_key(|(.., tiles)| {
            std::cmp::Reverse(
                tiles
                    .iter()
                    .map(|&tile| self.tiling.tile(tile).bytes)
                    .sum::<usize>(),
            )
        });
        let mut taken = FxHashSet::default();
        for (round, (to, from), _) in &mut pairs {
            while taken.contains(&(*to, *round)) || taken.contains(&(*from, *round)) {
                *round += 1;
            }
            taken.extend([(*to, *round), (*from, *round)]);
        }
        pairs.sort_by_key(|&(round, ..)| round);
        for (_, (to, from), tiles) in pairs {
            let entries = (self.push(from, None), self.push(to, None));
            tiles
                .iter()
                .for_each(|&tile| self.exchange(tile, (from, to), entries));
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
        for tile in task.reads.iter().map(|access| access.tile) {
            if self.tiling.tile(tile).role == Role::Sum || self.received.insert((tile, core)) {
                let elsewhere = self
                    .copies
                    .get(&tile)
                    .into_iter()
                    .flatten()
                    .filter(|copy| copy.core != core);
                for copy in elsewhere.copied().collect::<Vec<_>>() {
                    self.fetch(tile, copy, core, starts, route);
                }
            }
        }
        let entry = self.push(core, Some(Step::Run(id)));
        for tile in task.writes.iter().map(|access| access.tile) {
            if matches!(self.tiling.tile(tile).role, Role::Output { .. }) {
                self.streams[core][entry].steps.push(Step::Store {
                    tile,
                    to: Global::Home,
                });
            }
            let copies = self.copies.entry(tile).or_default();
            copies.retain(|copy| copy.core != core);
            copies.push(TileCopy {
                core,
                entry,
                ready: ends,
                slot: None,
            });
        }
    }

    /// Brings a tile from another core of the stage, for a task that starts at `now`.
    fn fetch(&mut self, tile: TileId, copy: TileCopy, to: usize, now: Cycles, route: Route) {
        let from = copy.core;
        let point = match self.sync_points.get(&(from, to)) {
            Some(&point @ (SyncPoint::Signal { time, .. } | SyncPoint::Exchange { time, .. }))
                if copy.ready <= time =>
            {
                point
            }
            _ if route == Route::Global && usize::from(self.events_used[to]) < EVENT_REGISTERS => {
                let event = self.events_used[to];
                self.events_used[to] += 1;
                self.push(to, Some(Step::Wait { event, count: 1 }));
                self.signals.push(Signal {
                    from,
                    entry: 0,
                    to,
                    event,
                });
                SyncPoint::Signal {
                    time: now,
                    index: self.signals.len() - 1,
                }
            }
            _ => SyncPoint::Exchange {
                time: now,
                sender_entry: self.push(from, None),
                receiver_entry: self.push(to, None),
            },
        };
        self.sync_points.insert((from, to), point);
        match point {
            SyncPoint::Signal { index, .. } => {
                self.signals[index].entry = self.load(tile, from, to).max(self.signals[index].entry)
            }
            SyncPoint::Exchange {
                sender_entry,
                receiver_entry,
                ..
            } => self.exchange(tile, (from, to), (sender_entry, receiver_entry)),
        }
    }

    /// Has `to` load the tile now, and `from` store it once. Returns the entry of the store.
    fn load(&mut self, tile: TileId, from: usize, to: usize) -> usize {
        let copies = self.copies.entry(tile).or_default();
        let copy = copies
            .iter_mut()
            .find(|copy| copy.core == from)
            .expect("tiles are fetched from their holders");
        let stored = copy.entry;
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
        self.last_loads.insert((from, to), loaded);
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
        for (from, to) in exchanges.chain(self.last_loads.keys().copied()) {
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
            self.last_loads.insert((from, to), entry);
        }
    }

    fn finish(mut self) -> (Vec<Vec<Step>>, Vec<Slot>) {
        let mut owed = vec![0; self.streams.len()];
        for (&(storer, loader), &entry) in &self.last_loads {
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

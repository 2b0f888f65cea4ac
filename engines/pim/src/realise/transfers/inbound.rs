//! The tiles that a stage takes from the one before, ahead of all its tasks.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::{Signal, TileCopy, TransferPlanner};
use crate::layout::TileId;
use crate::realise::Step;
use crate::realise::registers::INBOUND;
use crate::schedule::{Route, Stage};

impl TransferPlanner<'_> {
    pub(super) fn receive_inbound(&mut self, stage: &Stage, first_core: usize) {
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
                    .for_each(|copy| wanted.entry((core, copy.at.core)).or_default().push(tile));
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
                    at: self.registers.point(core, self.streams[core].len() - 1),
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
            Reverse(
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
}

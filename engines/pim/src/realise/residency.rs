//! Makes sure that each step finds its tiles in the core's memory.
//!
//! Constants and inputs are loaded, and sums zeroed, on first use. When memory runs out, the tile
//! whose next use is furthest goes to global memory.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::{Global, Slot, SlotId, Step};
use crate::chip::padded;
use crate::layout::{Role, TileId};
use crate::tile::Tiling;

#[derive(Default)]
struct State {
    /// The steps that have yet to use the tile, the next one last.
    uses: Vec<usize>,
    resident: bool,
    /// Where global memory has the tile's present content.
    copy: Option<Global>,
}

struct Residency<'a> {
    tiling: &'a Tiling,
    planned: &'a [Step],
    slots: &'a mut Vec<Slot>,
    tiles: FxHashMap<TileId, State>,
    /// Resident tiles by their next use.
    queue: BTreeSet<(usize, TileId)>,
    bytes: usize,
    steps: Vec<Step>,
}

/// The completed steps, and the most bytes that they keep at once. That exceeds `budget` only if
/// one step does alone.
pub(crate) fn manage(
    tiling: &Tiling,
    planned: &[Step],
    budget: usize,
    slots: &mut Vec<Slot>,
) -> (Vec<Step>, usize) {
    let mut tiles: FxHashMap<TileId, State> = FxHashMap::default();
    for (index, step) in planned.iter().enumerate().rev() {
        for tile in step.tiles(tiling) {
            let given = || State {
                copy: tiling.tile(tile).is_given().then_some(Global::Home),
                ..State::default()
            };
            tiles.entry(tile).or_insert_with(given).uses.push(index);
        }
    }
    let mut residency = Residency {
        tiling,
        planned,
        slots,
        tiles,
        queue: BTreeSet::new(),
        bytes: 0,
        steps: Vec::new(),
    };
    let peak = (0..planned.len())
        .map(|index| residency.admit(index, budget))
        .max()
        .unwrap_or(0);
    (residency.steps, peak)
}

impl Residency<'_> {
    /// Emits a step after whatever it needs, and returns the bytes in use during it.
    fn admit(&mut self, index: usize, budget: usize) -> usize {
        let mut step = self.planned[index];
        match &mut step {
            Step::Load { tile, add, .. } | Step::Recv { tile, add, .. } => {
                let state = self.state(*tile);
                *add = state.resident || state.copy.is_some();
            }
            // Making room has already done this store.
            Step::Store { tile, .. } if self.state(*tile).uses.last() != Some(&index) => return 0,
            _ => {}
        }

        let tiling = self.tiling;
        let absent: Vec<TileId> = step
            .tiles(tiling)
            .filter(|tile| !self.tiles[tile].resident)
            .collect();
        let arriving: usize = absent.iter().map(|&tile| self.size(tile)).sum();
        let unpacking = absent.iter().filter_map(|&tile| tiling.unpacking(tile));
        let scratch = unpacking.fold(step.scratch_bytes(tiling), |most, code| {
            most.max(code.scratch_bytes)
        });
        while self.bytes + arriving + scratch > budget
            && let Some(&(next_use, tile)) =
                self.queue.last().filter(|(next_use, _)| *next_use > index)
        {
            self.evict(tile, next_use);
        }
        self.bytes += arriving;
        for tile in absent {
            self.state(tile).resident = true;
            match self.state(tile).copy {
                Some(from) => self.steps.push(Step::Load {
                    tile,
                    from,
                    add: false,
                }),
                None if matches!(step, Step::Run(_)) && tiling.tile(tile).role == Role::Sum => {
                    self.steps.push(Step::Clear(tile))
                }
                None => {}
            }
        }

        self.steps.push(step);
        match step {
            Step::Run(task) => tiling.tasks[task]
                .writes
                .iter()
                .for_each(|access| self.state(access.tile).copy = None),
            Step::Load { tile, .. } | Step::Recv { tile, .. } => self.state(tile).copy = None,
            Step::Store { tile, to } => self.state(tile).copy = Some(to),
            _ => {}
        }
        let in_use = self.bytes + scratch;
        for tile in step.tiles(tiling) {
            self.queue.remove(&(index, tile));
            self.state(tile).uses.pop();
            match self.state(tile).uses.last().copied() {
                Some(next_use) => _ = self.queue.insert((next_use, tile)),
                None => self.bytes -= self.size(tile),
            }
        }
        in_use
    }

    fn evict(&mut self, tile: TileId, next_use: usize) {
        self.queue.remove(&(next_use, tile));
        self.bytes -= self.size(tile);
        self.state(tile).resident = false;
        if self.state(tile).copy.is_some() {
            return;
        }
        let to = if let Step::Store { to, .. } = self.planned[next_use] {
            self.state(tile).uses.pop();
            to
        } else {
            self.slots.push(Slot {
                bytes: self.tiling.tile(tile).bytes,
            });
            Global::Slot(SlotId::new(self.slots.len() - 1))
        };
        self.steps.push(Step::Store { tile, to });
        self.state(tile).copy = Some(to);
    }

    fn state(&mut self, tile: TileId) -> &mut State {
        self.tiles.entry(tile).or_default()
    }

    fn size(&self, tile: TileId) -> usize {
        padded(self.tiling.tile(tile).bytes)
    }
}

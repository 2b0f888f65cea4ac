//! Pass 3: layers become crossbar groups and tasks that read and write tiles.

mod order;
mod tasks;

use std::cmp::Reverse;
use std::ops::Range;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::chip::{Chip, Cycles, padded};
use crate::id::id;
use crate::kernel::{CodeSummary, Context, Kernel};
use crate::layout::{Layout, Tile, TileId};
use crate::mapping::{Choice, MappingTable, Part, PartId};
use crate::quantise::network::{Network, NodeId};
use crate::stopwatch::Stopwatch;
use tasks::KernelLister;

/// The live tiles are stored before every so many tasks, and worked out in between.
const CHECKPOINT: usize = 64;

id!(TaskId => Task);

/// How finely work is cut.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Grain {
    /// About the time of a crossbar task, where it can be cut that far.
    pub cycles: f64,
    pub width: Width,
    /// The most elements that an instruction with a constant operand takes.
    pub run: usize,
}

/// How a convolution's tiles and tasks lie across an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Width {
    /// A tile spans the image.
    Whole,
    /// Tiles are cut where tasks are, and tasks go row by row.
    Cut,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Access {
    pub tile: TileId,
    /// The last earlier task that reads or writes the tile.
    pub previous: Option<TaskId>,
}

#[derive(Clone, Debug)]
pub(crate) struct Task {
    pub kernel: Kernel,
    pub node: NodeId,
    pub cycles: Cycles,
    pub energy_pj: f64,
    pub instructions: usize,
    pub scratch_bytes: usize,
    /// Its scratch memory and all of its tiles.
    pub working_bytes: usize,
    pub reads: Vec<Access>,
    pub writes: Vec<Access>,
    /// The rank of its unit's layer.
    pub layer: usize,
    /// A core works through a layer slice by slice, from its last strip to its first. The rows
    /// that it shares with the next core, which finishes them, are then ready early.
    pub turn: (usize, Reverse<usize>),
}

impl Task {
    pub(crate) fn part(&self) -> Option<PartId> {
        match self.kernel {
            Kernel::Crossbar { part, .. } => Some(part),
            Kernel::Vector { .. } => None,
        }
    }

    pub(crate) fn tiles(&self) -> impl Iterator<Item = TileId> {
        self.reads
            .iter()
            .chain(&self.writes)
            .map(|access| access.tile)
    }
}

/// The tasks that touch a tile, in order. All writers come before all readers.
#[derive(Clone, Debug, Default)]
pub(crate) struct Uses {
    pub writers: Vec<TaskId>,
    pub readers: Vec<TaskId>,
}

impl Uses {
    /// Whether a task at or after `position` reads the tile.
    pub(crate) fn outlives(&self, position: usize) -> bool {
        self.readers
            .last()
            .is_some_and(|reader| reader.index() >= position)
    }

    /// Whether a task before `position` writes the tile.
    pub(crate) fn predates(&self, position: usize) -> bool {
        self.writers
            .first()
            .is_some_and(|writer| writer.index() < position)
    }
}

pub(crate) struct Tiling {
    pub layout: Layout,
    pub parts: Vec<Part>,
    run: usize,
    unpacking: FxHashMap<TileId, CodeSummary>,
    /// In dependency order.
    pub tasks: Vec<Task>,
    /// The first task of each unit, and then the number of tasks.
    unit_starts: Vec<usize>,
    /// The time of all units before each one, and then of all.
    cycles_before: Vec<Cycles>,
    uses: Vec<Uses>,
    checkpoints: Vec<Vec<TileId>>,
}

impl Tiling {
    /// Ordering the tasks is timed on `ordering`.
    pub(crate) fn new(
        chip: &Chip,
        network: &Network,
        mapping_table: &MappingTable,
        choice: &Choice,
        grain: Grain,
        ordering: &Stopwatch,
    ) -> Self {
        let lister = KernelLister::draft(chip, network, mapping_table, choice, grain);
        let context = lister.context();
        let probe = |draft: &tasks::Draft| context.assemble(&draft.kernel).summary;
        let codes: Vec<CodeSummary> = lister.drafts.par_iter().map(probe).collect();
        let packed = lister.layout.packed.keys();
        let unpacking = packed
            .map(|&tile| (tile, context.unpack(tile).summary))
            .collect();
        let KernelLister {
            layout,
            parts,
            drafts,
            ..
        } = lister;

        let _timing = ordering.start();
        let units = order::units(network, &layout.tiles, &drafts, &codes);
        let uses = vec![Uses::default(); layout.tiles.len()];
        let mut tiling = Self {
            layout,
            parts,
            run: grain.run,
            unpacking,
            tasks: Vec::new(),
            unit_starts: vec![0],
            cycles_before: vec![0],
            uses,
            checkpoints: vec![Vec::new()],
        };
        for unit in units {
            let turn = (
                drafts[unit.leader].slice,
                Reverse(drafts[unit.leader].strip),
            );
            let cycles: Cycles = unit
                .members
                .iter()
                .map(|&member| codes[member].cycles)
                .sum();
            tiling
                .cycles_before
                .push(tiling.cycles_before[tiling.units()] + cycles);
            for member in unit.members {
                tiling.push(&drafts[member], &codes[member], unit.rank, turn);
            }
            tiling.unit_starts.push(tiling.tasks.len());
        }
        for position in (CHECKPOINT..=tiling.tasks.len()).step_by(CHECKPOINT) {
            let live = tiling.live_before(position);
            tiling.checkpoints.push(live);
        }
        tiling
    }

    fn push(
        &mut self,
        draft: &tasks::Draft,
        code: &CodeSummary,
        layer: usize,
        turn: (usize, Reverse<usize>),
    ) {
        let id = TaskId::new(self.tasks.len());
        let mut access = |tile: TileId, writes: bool| {
            let Uses { writers, readers } = &mut self.uses[tile.index()];
            let previous = readers.last().or(writers.last()).copied();
            if writes { writers } else { readers }.push(id);
            Access { tile, previous }
        };
        let tile_bytes = code
            .reads
            .iter()
            .chain(&code.writes)
            .map(|&tile| padded(self.layout.tiles[tile].bytes));
        self.tasks.push(Task {
            kernel: draft.kernel.clone(),
            node: draft.node,
            cycles: code.cycles,
            energy_pj: code.energy_pj,
            instructions: code.length,
            scratch_bytes: code.scratch_bytes,
            working_bytes: code.scratch_bytes + tile_bytes.sum::<usize>(),
            reads: code.reads.iter().map(|&tile| access(tile, false)).collect(),
            writes: code.writes.iter().map(|&tile| access(tile, true)).collect(),
            layer,
            turn,
        });
    }

    pub(crate) fn context<'a>(&'a self, chip: &'a Chip, network: &'a Network) -> Context<'a> {
        Context {
            chip,
            network,
            layout: &self.layout,
            parts: &self.parts,
            run: self.run,
        }
    }

    pub(crate) fn tile(&self, tile: TileId) -> Tile {
        self.layout.tiles[tile]
    }

    /// The code that follows a load of the tile, if it is a packed constant.
    pub(crate) fn unpacking(&self, tile: TileId) -> Option<&CodeSummary> {
        let it = self.tile(tile);
        (it.stored_bytes() < it.bytes).then(|| &self.unpacking[&tile])
    }

    pub(crate) fn uses(&self, tile: TileId) -> &Uses {
        &self.uses[tile.index()]
    }

    pub(crate) fn units(&self) -> usize {
        self.unit_starts.len() - 1
    }

    /// The positions of the tasks of some units.
    pub(crate) fn span(&self, units: Range<usize>) -> Range<usize> {
        self.unit_starts[units.start]..self.unit_starts[units.end]
    }

    pub(crate) fn unit_tasks(&self, unit: usize) -> &[Task] {
        &self.tasks[self.span(unit..unit + 1)]
    }

    /// The units of each layer, in order.
    pub(crate) fn layers(&self) -> Vec<Range<usize>> {
        let units = Vec::from_iter(0..self.units());
        let layers =
            units.chunk_by(|&a, &b| self.unit_tasks(a)[0].layer == self.unit_tasks(b)[0].layer);
        layers.map(|same| same[0]..same[0] + same.len()).collect()
    }

    /// The part that a unit needs. Only its leader can use crossbars.
    pub(crate) fn unit_part(&self, unit: usize) -> Option<PartId> {
        self.unit_tasks(unit).iter().find_map(Task::part)
    }

    pub(crate) fn cycles(&self, units: Range<usize>) -> Cycles {
        self.cycles_before[units.end] - self.cycles_before[units.start]
    }

    /// The tiles that are written before the task at `position`, and read by it or later.
    pub(crate) fn live_before(&self, position: usize) -> Vec<TileId> {
        let checkpoint = (position / CHECKPOINT).min(self.checkpoints.len() - 1);
        let writes = self.tasks[checkpoint * CHECKPOINT..position]
            .iter()
            .flat_map(|task| &task.writes);
        let born = writes
            .filter(|access| access.previous.is_none())
            .map(|access| access.tile);
        self.checkpoints[checkpoint]
            .iter()
            .copied()
            .chain(born)
            .filter(|&tile| self.uses(tile).outlives(position))
            .collect()
    }
}

#[cfg(test)]
mod tests;

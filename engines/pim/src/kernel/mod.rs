//! The instructions of each kind of task.
//!
//! Tiling assembles a task to learn what it reads, writes and costs, and lowering assembles it
//! again to emit it. The cost model therefore cannot drift from the code.

mod assembler;
mod crossbar;
mod elementwise;
mod gather;
mod rows;
mod task;
mod window;

use std::ops::Range;

use kiln_pim_model::graph::Reduction;

use crate::chip::Chip;
use crate::layout::{Address, Extent, Layout, Repeated, TileId};
use crate::mapping::{Part, PartId};
use crate::quantise::network::{Network, NodeId, Op};
use assembler::Assembler;
pub(crate) use assembler::{Code, CodeSummary};
use task::VectorTask;

#[derive(Clone, Debug)]
pub(crate) enum Kernel {
    /// Some steps of a part's block across one image of its input.
    Crossbar {
        part: PartId,
        image: usize,
        rows: Range<usize>,
        columns: Range<usize>,
    },
    /// One tile of a node's output. A sum of windows takes only `input_rows` into account.
    Vector {
        node: NodeId,
        extent: Extent,
        input_rows: Range<usize>,
        /// Those that all tiles of these channels share, and those of its own.
        constants: [Option<TileId>; 2],
    },
}

#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub chip: &'a Chip<'a>,
    pub network: &'a Network,
    pub layout: &'a Layout,
    pub parts: &'a [Part],
    /// The most elements that an instruction with a constant operand takes.
    pub run: usize,
}

impl<'a> Context<'a> {
    pub(crate) fn assemble(&self, kernel: &Kernel) -> Code {
        let mut asm = Assembler::new(self.chip);
        match kernel {
            Kernel::Crossbar {
                part,
                image,
                rows,
                columns,
            } => {
                let steps = rows
                    .clone()
                    .flat_map(|y| columns.clone().map(move |x| [*image, y, x]));
                crossbar::assemble(
                    self.chip,
                    self.network,
                    self.layout,
                    &mut asm,
                    &self.parts[part.index()],
                    steps,
                );
            }
            Kernel::Vector {
                node,
                extent,
                input_rows,
                constants,
            } => {
                let task = &self.task(*node, extent, *constants);
                match &task.node.op {
                    Op::Conv(conv) => window::sum(task, &mut asm, conv.windows, input_rows, true),
                    Op::Pool(Reduction::Sum, windows) => {
                        window::sum(task, &mut asm, *windows, input_rows, false)
                    }
                    Op::Pool(Reduction::Max, windows) => window::max(task, &mut asm, *windows),
                    Op::MatMul => rows::mat_mul(task, &mut asm),
                    Op::Reduce(reduction) => rows::reduce(task, &mut asm, *reduction),
                    Op::Elementwise(program) => elementwise::assemble(task, &mut asm, program),
                    Op::Concat { axis } => rows::concat(task, &mut asm, *axis),
                }
            }
        }
        asm.finish()
    }

    /// Fills a packed constant from its patterns, which a load has put in scratch memory.
    pub(crate) fn unpack(&self, tile: TileId) -> Code {
        let mut asm = Assembler::new(self.chip);
        let mut from = asm.scratch(self.layout.tiles[tile].stored_bytes());
        let mut to = Address::of(tile);
        for Repeated { pattern, bytes } in &self.layout.packed[&tile] {
            asm.copy(to, from, pattern.len());
            let doubling = std::iter::successors(Some(pattern.len()), |filled| Some(2 * filled));
            for filled in doubling.take_while(|filled| filled < bytes) {
                asm.copy(to + filled, to, filled.min(bytes - filled));
            }
            (from, to) = (from + pattern.len(), to + *bytes);
        }
        asm.finish()
    }

    /// The constants of a node's kernel that all tiles with the channels of `extent` share.
    pub(crate) fn shared_constants(&self, node: NodeId, extent: &'a Extent) -> Vec<Repeated> {
        let task = &self.task(node, extent, [None; 2]);
        match &task.node.op {
            Op::Conv(conv) => window::depthwise_weights(task, conv),
            Op::Pool(Reduction::Sum, _) => window::ones(task),
            Op::Reduce(Reduction::Sum) => rows::ones(task),
            Op::Elementwise(program) => elementwise::constants(task, program, false),
            _ => Vec::new(),
        }
    }

    /// Those that differ from tile to tile.
    pub(crate) fn own_constants(&self, node: NodeId, extent: &'a Extent) -> Vec<Repeated> {
        match &self.network.nodes[node].op {
            Op::Elementwise(program) if elementwise::has_own_constants(program) => {
                elementwise::constants(&self.task(node, extent, [None; 2]), program, true)
            }
            _ => Vec::new(),
        }
    }

    fn task(
        &self,
        node: NodeId,
        extent: &'a Extent,
        constants: [Option<TileId>; 2],
    ) -> VectorTask<'a> {
        let node = &self.network.nodes[node];
        VectorTask {
            chip: self.chip,
            run: self.run,
            inputs: node
                .inputs
                .iter()
                .map(|it| (self.layout.value(it.source), &it.view))
                .collect(),
            output: self.layout.value(node.output),
            node,
            extent,
            constants,
        }
    }
}

#[cfg(test)]
mod tests;

//! The instructions of each kind of task.
//!
//! Tiling assembles a task to learn what it reads, writes and costs, and lowering assembles it
//! again to emit it. The cost model therefore cannot drift from the code.

mod assembler;
mod clock;
mod crossbar;
mod gather;
mod rearrange;
mod rescale;
mod window;

use std::ops::Range;

use kiln_pim_machine::isa::VectorOp;

use crate::chip::{Chip, WIDEN, WORDS};
use crate::quantise::network::{Curve, Network, NodeId, Op};
use crate::tile::{Layout, Part, PartId, Patch, TileId, ValueLayout};
use assembler::Assembler;
pub(crate) use assembler::{Address, Code, CodeSummary, Place};
use gather::Gather;

#[derive(Clone, Debug)]
pub enum Kernel {
    /// Some steps of a part's block across its input.
    Crossbar {
        part: PartId,
        rows: Range<usize>,
        columns: Range<usize>,
    },
    /// One tile of a node's output. A sum of windows takes only `input_rows` into account.
    Vector {
        node: NodeId,
        patch: Patch,
        input_rows: Range<usize>,
        constants: Option<TileId>,
    },
}

pub(crate) struct Context<'a> {
    pub chip: &'a Chip<'a>,
    pub network: &'a Network,
    pub layout: &'a Layout,
    pub parts: &'a [Part],
}

/// What a vector kernel works on.
struct Operands<'a> {
    inputs: Vec<&'a ValueLayout>,
    output: &'a ValueLayout,
    patch: &'a Patch,
    constants: Option<TileId>,
    /// The pixels that the constants cover.
    run_pixels: usize,
}

impl Context<'_> {
    pub(crate) fn assemble(&self, kernel: &Kernel) -> Code {
        let mut asm = Assembler::new(self.chip);
        match kernel {
            Kernel::Crossbar {
                part,
                rows,
                columns,
            } => {
                crossbar::assemble(
                    self,
                    &mut asm,
                    &self.parts[part.index()],
                    rows.clone(),
                    columns.clone(),
                );
            }
            Kernel::Vector {
                node,
                patch,
                input_rows,
                constants,
            } => {
                let run_pixels = run_pixels(self.chip, self.network, *node, patch);
                let node = &self.network.nodes[*node];
                let inputs = node
                    .inputs
                    .iter()
                    .map(|&input| self.layout.value(input))
                    .collect();
                let output = self.layout.value(node.output);
                let task = Operands {
                    inputs,
                    output,
                    patch,
                    constants: *constants,
                    run_pixels,
                };
                vector(&task, &mut asm, &node.op, input_rows);
            }
        }
        asm.finish()
    }
}

fn vector(task: &Operands, asm: &mut Assembler, op: &Op, input_rows: &Range<usize>) {
    let to = task.output_start();
    match op {
        Op::Conv(conv) => window::sum(task, asm, [conv.rows, conv.columns], input_rows, true),
        Op::SumPool { rows, columns } => {
            window::sum(task, asm, [*rows, *columns], input_rows, false)
        }
        Op::MaxPool { rows, columns } => window::max(task, asm, [*rows, *columns]),
        Op::Rescale(rescale) => rescale::assemble(task, asm, rescale),
        Op::Rearrange(sources) => rearrange::assemble(task, asm, sources),
        Op::Product => {
            let inputs = task.contiguous_inputs(asm);
            asm.binary(
                VectorOp::Vvmul,
                WIDEN,
                to,
                [inputs[0], inputs[1]],
                task.elements(),
            );
        }
        Op::Curve(curve) => {
            let op = if *curve == Curve::Sigmoid {
                VectorOp::Vsigm
            } else {
                VectorOp::Vtanh
            };
            let inputs = task.contiguous_inputs(asm);
            asm.unary(op, WORDS, to, (inputs[0], None), task.elements());
        }
        Op::Export => Gather::patch(task.inputs[0], task.patch).copy_to(asm, to),
        Op::Concat => {}
    }
}

/// The constants that a node's kernel needs for `patch`, if any.
pub(crate) fn constants(
    chip: &Chip,
    network: &Network,
    node: NodeId,
    patch: &Patch,
) -> Option<Vec<u8>> {
    let pixels = run_pixels(chip, network, node, patch);
    let node = &network.nodes[node];
    match &node.op {
        Op::Conv(conv) => Some(window::depthwise_weights(
            conv,
            patch.channels.clone(),
            pixels,
        )),
        Op::SumPool { .. } => Some(vec![1; pixels * patch.channels.len()]),
        Op::Rescale(rescale) => Some(rescale::constants(
            rescale,
            network.shape(node.output),
            patch,
            pixels,
        )),
        _ => None,
    }
}

/// Whether patches of the same channels need different constants.
pub(crate) fn constants_vary(network: &Network, node: NodeId) -> bool {
    let node = &network.nodes[node];
    matches!(&node.op, Op::Rescale(rescale) if rescale::varies(rescale, network.shape(node.output)))
}

fn run_pixels(chip: &Chip, network: &Network, node: NodeId, patch: &Patch) -> usize {
    let shape = network.shape(network.nodes[node].output);
    if constants_vary(network, node) {
        return patch.rows.len() * shape.width;
    }
    (chip.run_elements() / patch.channels.len())
        .clamp(1, ValueLayout::band_rows(shape) * shape.width)
}

impl Operands<'_> {
    fn elements(&self) -> usize {
        self.patch.rows.len() * self.output.shape.width * self.patch.channels.len()
    }

    fn output_row(&self, y: usize) -> Address {
        self.output.locate(y, 0, self.patch.channels.start).0
    }

    fn output_start(&self) -> Address {
        self.output_row(self.patch.rows.start)
    }

    fn constants(&self) -> Address {
        Address::of(
            self.constants
                .expect("tiling gives a kernel the constants that it asks for"),
        )
    }

    /// The patch of each input, for an operator that works element by element.
    fn contiguous_inputs(&self, asm: &mut Assembler) -> Vec<Address> {
        self.inputs
            .iter()
            .map(|value| Gather::patch(value, self.patch).contiguous(asm, &mut None))
            .collect()
    }
}

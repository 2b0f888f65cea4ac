//! Chooses where to cut a network, so that each segment fits a chip.
//!
//! The segments are first made about equally fast. Among the ways to do that, the one that passes
//! the fewest bytes between segments wins.

use std::ops::Range;

use kiln_pim_machine::isa::VectorOp::{Vvadd, Vvdmul};

use super::options::{Chips, SegmentOptions};
use crate::chip::{Chip, ISSUE, WORDS, widths};
use crate::error::Error;
use crate::mapping::MappingTable;
use crate::quantise::network::{Element, Network, Node, Op};

/// Beyond this many segments a model is refused.
pub const MAX_SEGMENTS: usize = 256;
/// The share of a chip's crossbars that a segment may need, unless it cannot be cut further.
const FILL: f64 = 0.9;
/// A cheaper boundary may cost this factor in the expected interval.
const SLACK: f64 = 1.05;

/// The nodes from one place at which the network can be cut to the next.
#[derive(Clone, Copy, Default)]
struct Piece {
    end: usize,
    crossbars: usize,
    cycles: f64,
    /// What later pieces need of this one and of those before it.
    bytes_after: usize,
}

pub(super) struct Cutter<'a> {
    chip: &'a Chip<'a>,
    pieces: Vec<Piece>,
}

impl<'a> Cutter<'a> {
    pub(super) fn new(network: &Network, chip: &'a Chip, table: &MappingTable) -> Self {
        let count = network.nodes.len();
        let mut needs = Vec::from_iter(
            network
                .nodes
                .iter()
                .map(|node| (0, vector_cycles(network, chip, node))),
        );
        // For the boundary before each node: the changes in the bytes that cross it, and in the
        // number of things that forbid it.
        let (mut bytes, mut bonds) = (vec![0; count + 1], vec![0; count + 1]);
        let over = |changes: &mut [isize], first: usize, last: usize, amount: usize| {
            changes[first + 1] += amount as isize;
            changes[last + 1] -= amount as isize;
        };
        for (index, layer) in table.layers.iter().enumerate() {
            let (first, last) = (
                layer.nodes[0].index(),
                layer.nodes[layer.nodes.len() - 1].index(),
            );
            needs[first] = table.frugal_needs(index);
            over(&mut bonds, first, last, 1);
        }
        for (value, reader) in network.values.iter().zip(last_readers(network)) {
            if let Some((producer, reader)) = value.producer.zip(reader) {
                over(
                    &mut bytes,
                    producer.index(),
                    reader,
                    value.elements() * value.element.bytes(),
                );
                over(
                    &mut bonds,
                    producer.index(),
                    reader,
                    network.nodes[producer].op.accumulates().into(),
                );
            }
        }

        let (mut pieces, mut piece, mut crossing, mut bound) = (Vec::new(), Piece::default(), 0, 0);
        for (end, (crossbars, cycles)) in (1..).zip(needs) {
            (crossing, bound) = (crossing + bytes[end], bound + bonds[end]);
            piece = Piece {
                end,
                crossbars: piece.crossbars + crossbars,
                cycles: piece.cycles + cycles,
                bytes_after: crossing as usize,
            };
            pieces.extend((bound == 0).then(|| std::mem::take(&mut piece)));
        }
        Self { chip, pieces }
    }

    fn fits(&self, crossbars: usize, pieces: usize) -> bool {
        let room = self.chip.cores * self.chip.crossbars;
        let may_fill = pieces == 1 || pieces == self.pieces.len();
        crossbars as f64 <= room as f64 * if may_fill { 1.0 } else { FILL }
    }

    /// The fewest segments, or the piece that no chip holds: its last node and its crossbars.
    pub(super) fn fewest(&self) -> Result<usize, (usize, usize)> {
        if let Some(piece) = self.pieces.iter().find(|it| !self.fits(it.crossbars, 1)) {
            return Err((piece.end - 1, piece.crossbars));
        }
        if self.fits(
            self.pieces.iter().map(|it| it.crossbars).sum(),
            self.pieces.len(),
        ) {
            return Ok(1);
        }
        let (mut segments, mut crossbars, mut pieces) = (1, 0, 0);
        for piece in &self.pieces {
            (crossbars, pieces) = (crossbars + piece.crossbars, pieces + 1);
            if !self.fits(crossbars, pieces) {
                (segments, crossbars, pieces) = (segments + 1, piece.crossbars, 1);
            }
        }
        Ok(segments)
    }

    /// The nodes of each segment.
    pub(super) fn cut(
        &self,
        network: &Network,
        options: &SegmentOptions,
    ) -> Result<Vec<Range<usize>>, Error> {
        let room = self.chip.cores * self.chip.crossbars;
        let fewest = self
            .fewest()
            .map_err(|(node, needed)| Error::LayerTooLarge {
                node: network.nodes[node].name.clone(),
                needed,
                room,
            })?;
        let count = match options.chips {
            Chips::Exactly(count) if options.reload.is_none() => count.get(),
            _ => fewest,
        };
        let most = self.pieces.len().min(MAX_SEGMENTS);
        if !(fewest..=most).contains(&count) {
            return Err(Error::SegmentCount {
                asked: count,
                fewest,
                most,
            });
        }
        let per_cycle = options.link.bandwidth * self.chip.ns(1.0);
        let at = |interval: f64| self.cheapest(count, interval, per_cycle);
        let (mut low, mut high) = (1.0, f64::from(f32::MAX));
        while high > 1.01 * low {
            let interval = f64::sqrt(low * high);
            *if at(interval).is_some() {
                &mut high
            } else {
                &mut low
            } = interval;
        }
        let ends = at(SLACK * high).ok_or(Error::SegmentCount {
            asked: count,
            fewest,
            most,
        })?;
        Ok(ends.windows(2).map(|pair| pair[0]..pair[1]).collect())
    }

    /// The first node of each segment and then the end, with the fewest bytes between `count`
    /// segments that each keep to `interval`, as the link does at `per_cycle` bytes.
    fn cheapest(&self, count: usize, interval: f64, per_cycle: f64) -> Option<Vec<usize>> {
        // For each number of segments and of pieces: the bytes, and where the last segment starts.
        let mut best: Vec<Vec<Option<(usize, usize)>>> =
            vec![vec![None; self.pieces.len() + 1]; count + 1];
        best[0][0] = Some((0, 0));
        for (segments, start) in
            (0..count).flat_map(|it| (0..self.pieces.len()).map(move |start| (it, start)))
        {
            let Some((bytes, _)) = best[segments][start] else {
                continue;
            };
            let (mut crossbars, mut cores) = (0, 0.0);
            for (end, piece) in (start + 1..).zip(&self.pieces[start..]) {
                crossbars += piece.crossbars;
                // A core whose crossbars are full has time to spare, which nothing else can use.
                cores += f64::max(
                    piece.cycles / interval,
                    piece.crossbars as f64 / self.chip.crossbars as f64,
                );
                if cores > self.chip.cores as f64 + 1e-6 {
                    break;
                }
                let (offer, known) = (
                    (bytes + piece.bytes_after, start),
                    &mut best[segments + 1][end],
                );
                if self.fits(crossbars, end - start)
                    && piece.bytes_after as f64 <= interval * per_cycle
                    && known.is_none_or(|it| offer < it)
                {
                    *known = Some(offer);
                }
            }
        }
        let (mut ends, mut end) = (Vec::new(), self.pieces.len());
        for segments in (1..=count).rev() {
            ends.push(self.pieces[end - 1].end);
            end = best[segments][end]?.1;
        }
        Some([0].into_iter().chain(ends.into_iter().rev()).collect())
    }
}

/// For each value, the last node that reads it.
pub(super) fn last_readers(network: &Network) -> Vec<Option<usize>> {
    let mut readers = vec![None; network.values.len()];
    for (index, node) in network.nodes.iter().enumerate() {
        node.inputs
            .iter()
            .for_each(|it| readers[it.source.index()] = Some(index));
    }
    readers
}

/// Roughly what a node takes, unless it is a convolution.
fn vector_cycles(network: &Network, chip: &Chip, node: &Node) -> f64 {
    const RUN: usize = 256;
    let (elements, each) = (
        network.values[node.output].elements() as f64,
        chip.vector(Vvadd, RUN, WORDS) as f64 / RUN as f64,
    );
    match &node.op {
        Op::Conv(_) | Op::Concat { .. } => 0.0,
        Op::Elementwise(program) => elements * each * program.steps.len() as f64,
        Op::Pool(_, [rows, columns]) => elements * each * (rows.kernel * columns.kernel) as f64,
        Op::MatMul | Op::Reduce(_) => {
            let (row, element) = (
                node.inputs[0].view.row().0,
                network.element(&node.inputs[0]),
            );
            elements
                * (chip.vector(Vvdmul, row, widths(element, Element::Int32)) + 1 + ISSUE) as f64
        }
    }
}

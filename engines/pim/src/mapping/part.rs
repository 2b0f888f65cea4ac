//! A part: the crossbar groups that a core must hold to run some of a layer's tasks.

use std::ops::Range;
use std::sync::Arc;

use kiln_pim_machine::bundle::Matrix;

use super::block::{Block, Chunk};
use crate::chip::Chip;
use crate::id::id;
use crate::quantise::network::{Network, NodeId, Operand, Precision};

id!(PartId => Part);

/// Some chunks of a block, against some output channels. Every core that runs one of its tasks
/// has a replica.
#[derive(Clone, Debug)]
pub(crate) struct Part {
    pub input: Operand,
    pub block: Arc<Block>,
    /// The input channel at which the block starts.
    pub first_channel: usize,
    /// Each convolution of the layer, with the channels that the part computes.
    pub outputs: Vec<(NodeId, Range<usize>)>,
    pub chunk_range: Range<usize>,
    pub precision: Precision,
    /// The crossbars of each group. The chunks' groups repeat if several mvmuls of one chunk
    /// are to be in flight together.
    pub groups: Vec<usize>,
}

impl Part {
    pub(crate) fn chunks(&self) -> &[Chunk] {
        &self.block.chunks[self.chunk_range.clone()]
    }

    pub(crate) fn crossbars(&self) -> usize {
        self.groups.iter().sum()
    }

    /// The weights of each group.
    pub(crate) fn matrices(&self, network: &Network, chip: &Chip) -> Vec<Arc<Matrix>> {
        let chunks = self.chunks().iter().zip(&self.groups);
        let distinct: Vec<_> = chunks
            .map(|(chunk, crossbars)| {
                let (rows, columns) = (
                    chip.rows,
                    crossbars * chip.columns(self.precision.weight_bits),
                );
                let mut weights = vec![0; rows * columns];
                self.for_each_weight(network, chunk, |row, column, weight| {
                    weights[row * columns + column] = weight
                });
                Arc::new(Matrix {
                    rows,
                    columns,
                    weights,
                })
            })
            .collect();
        distinct
            .iter()
            .cycle()
            .take(self.groups.len())
            .cloned()
            .collect()
    }

    /// How many places in its crossbars hold one of the network's weights, or a copy of one.
    pub(crate) fn weights_held(&self, network: &Network) -> usize {
        let mut count = 0;
        for chunk in self.chunks() {
            self.for_each_weight(network, chunk, |_, _, _| count += 1);
        }
        count * self.groups.len() / self.chunks().len()
    }

    /// Gives each weight of a chunk with its row and column.
    fn for_each_weight(
        &self,
        network: &Network,
        chunk: &Chunk,
        mut visit: impl FnMut(usize, usize, i8),
    ) {
        let values = self
            .block
            .pixels(chunk)
            .flat_map(|(y, x, channels)| channels.map(move |channel| (y, x, channel)));
        for (row, (y, x, channel)) in values.enumerate() {
            let mut first = 0;
            for (index, footprint) in chunk.footprints.iter().enumerate() {
                let (node, outputs) = &self.outputs[index];
                let Some(conv) = network.conv(*node) else {
                    continue;
                };
                let depth = self.input.view.dims[3] / conv.groups;
                let per_group = network.shape(network.nodes[*node].output)[3] / conv.groups;
                let (group, within) = (
                    (self.first_channel + channel) / depth,
                    (self.first_channel + channel) % depth,
                );
                let reached =
                    outputs.start.max(group * per_group)..outputs.end.min((group + 1) * per_group);
                for &(row_tap, dy) in &self.block.rows.positions[y].taps[index] {
                    for &(column_tap, dx) in &self.block.columns.positions[x].taps[index] {
                        let rank = |offsets: &[isize], offset| {
                            offsets.partition_point(|&other| other < offset)
                        };
                        let pixel = rank(&footprint.rows, dy) * footprint.columns.len()
                            + rank(&footprint.columns, dx);
                        for output in reached.clone() {
                            let tap = (output * conv.windows[0].kernel + row_tap)
                                * conv.windows[1].kernel
                                + column_tap;
                            let column = first + pixel * outputs.len() + output - outputs.start;
                            visit(row, column, conv.weights[tap * depth + within]);
                        }
                    }
                }
                first += footprint.area() * outputs.len();
            }
        }
    }
}

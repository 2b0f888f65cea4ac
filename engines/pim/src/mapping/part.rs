//! A part: the crossbar groups that a core must hold to run some of a layer's tasks.

use std::ops::Range;
use std::sync::Arc;

use kiln_pim_machine::bundle::Matrix;

use super::block::{Block, Chunk};
use crate::chip::Chip;
use crate::id::id;
use crate::quantise::network::{Network, NodeId, Operand};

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
                Arc::new(self.matrix(network, chunk, chip.rows, crossbars * chip.columns))
            })
            .collect();
        distinct
            .iter()
            .cycle()
            .take(self.groups.len())
            .cloned()
            .collect()
    }

    fn matrix(&self, network: &Network, chunk: &Chunk, rows: usize, columns: usize) -> Matrix {
        let mut weights = vec![0; rows * columns];
        let values = self
            .block
            .pixels(chunk)
            .flat_map(|(y, x, channels)| channels.map(move |channel| (y, x, channel)));
        for ((y, x, channel), mut row) in values.zip(weights.chunks_exact_mut(columns)) {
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
                            row[pixel * outputs.len() + output - outputs.start] =
                                conv.weights[tap * depth + within];
                        }
                    }
                }
                row = &mut row[footprint.area() * outputs.len()..];
            }
        }
        Matrix {
            rows,
            columns,
            weights,
        }
    }
}

//! Lays out each node's output and lists the kernels that compute it.

use std::ops::Range;

use kiln_pim_model::graph::Shape;

use super::choose::{Choice, MappingTable};
use super::estimate::Estimate;
use super::layer::Layer;
use super::layout::{Layout, MOST_BANDS, Patch, Role, ValueLayout, pieces};
use super::mapping::CrossbarMapping;
use super::part::{Part, PartId};
use crate::chip::Chip;
use crate::kernel::{self, Kernel};
use crate::quantise::network::{Element, Network, NodeId, Op};

/// A vector task's output takes at most this share of a core's memory, if channels can be cut.
const TILES_IN_MEMORY: usize = 16;
/// A strip of a convolution is cut into at most this many tasks, side by side.
const MOST_SEGMENTS: usize = 6;

/// A kernel, and the place in its node's work by which a core orders it.
pub(crate) struct Draft {
    pub kernel: Kernel,
    /// For a layer on crossbars, its first node.
    pub node: NodeId,
    pub slice: usize,
    pub strip: usize,
}

pub(crate) struct KernelLister<'a> {
    chip: &'a Chip<'a>,
    network: &'a Network,
    pub layout: Layout,
    pub parts: Vec<Part>,
    pub drafts: Vec<Draft>,
}

impl<'a> KernelLister<'a> {
    /// Crossbar tasks are cut to about `grain` cycles where they can be.
    pub(crate) fn draft(
        chip: &'a Chip,
        network: &'a Network,
        mapping_table: &MappingTable,
        choice: &Choice,
        grain: f64,
    ) -> Self {
        let mut lister = Self {
            chip,
            network,
            layout: Layout::default(),
            parts: Vec::new(),
            drafts: Vec::new(),
        };
        for (port, &(_, input)) in network.inputs.iter().enumerate() {
            let value = &network.values[input];
            lister
                .layout
                .add(input, value, whole(value.shape), |offset| Role::Input {
                    port,
                    offset,
                });
        }
        let mut layers = mapping_table.layers.iter().enumerate().peekable();
        for node in network.node_ids() {
            if let Some((index, layer)) = layers.next_if(|(_, layer)| layer.nodes[0] == node) {
                let mapping = mapping_table.mapping(choice, index);
                match &mapping.crossbars {
                    Some(crossbars) => lister.add_layer(layer, crossbars, &mapping.estimate, grain),
                    None => lister.add_vector_node(node),
                }
            } else if network.conv(node).is_none() {
                lister.add_vector_node(node);
            }
        }
        lister
    }

    fn add_layer(
        &mut self,
        layer: &Layer,
        mapping: &CrossbarMapping,
        estimate: &Estimate,
        grain: f64,
    ) {
        let block = &mapping.block;
        let slices = output_slices(layer, mapping);
        for (index, &node) in layer.nodes.iter().enumerate() {
            let own = slices
                .iter()
                .map(|slice| slice[index].clone())
                .filter(|channels| !channels.is_empty());
            let output = self.network.nodes[node].output;
            self.layout
                .add(output, &self.network.values[output], own.collect(), |_| {
                    Role::Sum
                });
        }

        let strips = pieces(0..block.rows.steps, block.rows.steps.div_ceil(MOST_BANDS));
        let strip_cycles = estimate.cycles / (estimate.parts * strips.clone().count()) as f64;
        let segments = ((strip_cycles / grain).ceil() as usize).clamp(1, MOST_SEGMENTS);
        for (slice, outputs) in slices.iter().enumerate() {
            for chunk_range in pieces(0..block.chunks.len(), mapping.chunks_per_part) {
                let columns = block.chunks[chunk_range.clone()]
                    .iter()
                    .map(|chunk| chunk.columns(outputs.iter().map(Range::len)));
                let groups: Vec<usize> = columns
                    .map(|columns| columns.div_ceil(self.chip.columns).max(1))
                    .collect();
                let part = PartId::new(self.parts.len());
                self.parts.push(Part {
                    input: layer.input,
                    block: block.clone(),
                    first_channel: slice / mapping.slices * block.depth,
                    outputs: layer
                        .nodes
                        .iter()
                        .copied()
                        .zip(outputs.iter().cloned())
                        .collect(),
                    chunk_range,
                    groups: groups.repeat(mapping.lanes),
                });
                for (strip, rows) in strips.clone().enumerate() {
                    let width = block
                        .columns
                        .steps
                        .div_ceil(segments)
                        .next_multiple_of(mapping.lanes);
                    for columns in pieces(0..block.columns.steps, width) {
                        let kernel = Kernel::Crossbar {
                            part,
                            rows: rows.clone(),
                            columns,
                        };
                        self.drafts.push(Draft {
                            kernel,
                            node: layer.nodes[0],
                            slice,
                            strip,
                        });
                    }
                }
            }
        }
    }

    fn add_vector_node(&mut self, id: NodeId) {
        let node = &self.network.nodes[id];
        let value = &self.network.values[node.output];
        let slices = self.vector_slices(id);
        match node.op {
            Op::Concat => return self.layout.join(node.output, value, &node.inputs),
            Op::Export => {
                let port = self
                    .network
                    .outputs
                    .partition_point(|&(_, exported)| exported < node.output);
                self.layout
                    .add(node.output, value, slices.clone(), |offset| Role::Output {
                        port,
                        offset,
                    });
            }
            Op::Conv(_) | Op::SumPool { .. } => {
                self.layout
                    .add(node.output, value, slices.clone(), |_| Role::Sum)
            }
            _ => self
                .layout
                .add(node.output, value, slices.clone(), |_| Role::Plain),
        }

        // A sum over a whole image follows its input row by row, and need not collect it first.
        let input_bands: Vec<Range<usize>> = match node.op {
            Op::Conv(_) | Op::SumPool { .. } if value.shape.height == 1 => {
                self.layout.value(node.inputs[0]).bands().collect()
            }
            _ => std::iter::once(0..usize::MAX).collect(),
        };
        for (slice, channels) in slices.into_iter().enumerate() {
            let mut constants = None;
            for (band, rows) in self.layout.value(node.output).bands().enumerate() {
                let patch = Patch {
                    rows,
                    channels: channels.clone(),
                };
                if band == 0 || kernel::constants_vary(self.network, id) {
                    constants = kernel::constants(self.chip, self.network, id, &patch)
                        .map(|bytes| self.layout.constant(bytes));
                }
                for (input_band, input_rows) in input_bands.iter().cloned().enumerate() {
                    let kernel = Kernel::Vector {
                        node: id,
                        patch: patch.clone(),
                        input_rows,
                        constants,
                    };
                    self.drafts.push(Draft {
                        kernel,
                        node: id,
                        slice,
                        strip: band + input_band,
                    });
                }
            }
        }
    }

    /// Slices follow the main input's, so that a task finds its input in one tile. A tile of
    /// 32-bit values then has one reader.
    fn vector_slices(&self, id: NodeId) -> Vec<Range<usize>> {
        let node = &self.network.nodes[id];
        let shape = self.network.shape(node.output);
        if let Some(&wide) = node
            .inputs
            .iter()
            .find(|&&input| self.network.values[input].element == Element::Int32)
        {
            return self.layout.value(wide).slices().collect();
        }
        let followed = match node.op {
            Op::Export | Op::Concat => return whole(shape),
            Op::Rearrange(_) => whole(shape),
            _ => self.layout.value(node.inputs[0]).slices().collect(),
        };
        let channel_bytes = ValueLayout::band_rows(shape)
            * shape.width
            * self.network.values[node.output].element.bytes();
        let widest = (self.chip.memory / TILES_IN_MEMORY / channel_bytes).max(1);
        let cut = |slice: Range<usize>| {
            pieces(
                slice.clone(),
                slice.len().div_ceil(slice.len().div_ceil(widest)),
            )
        };
        followed.into_iter().flat_map(cut).collect()
    }
}

fn whole(shape: Shape) -> Vec<Range<usize>> {
    std::iter::once(0..shape.channels).collect()
}

/// For each slice of each band of groups, the output channels of each convolution.
fn output_slices(layer: &Layer, mapping: &CrossbarMapping) -> Vec<Vec<Range<usize>>> {
    let bands = layer.geometry.input.channels / mapping.block.depth;
    let slice = |number: usize| {
        let (band, slice) = (number / mapping.slices, number % mapping.slices);
        let convs = layer
            .geometry
            .convs
            .iter()
            .zip(mapping.slice_widths(&layer.geometry));
        convs
            .map(|(conv, width)| {
                let channels = conv.output.channels / bands;
                let edge = |slice: usize| band * channels + (slice * width).min(channels);
                edge(slice)..edge(slice + 1)
            })
            .collect()
    };
    (0..bands * mapping.slices).map(slice).collect()
}

//! Lays out each node's output and lists the kernels that compute it.

use std::ops::Range;

use kiln_pim_model::graph::Image;
use rustc_hash::FxHashMap;

use super::{Grain, Width};
use crate::chip::Chip;
use crate::kernel::{Context, Kernel};
use crate::layout::{Cuts, Extent, Layout, MOST_BANDS, Role, pieces};
use crate::mapping::{Choice, CrossbarMapping, Estimate, Layer, MappingTable, Part, PartId};
use crate::quantise::network::{Network, Node, NodeId, Op, Value, ValueId};

/// A vector task's output takes at most this share of a core's memory, if channels can be cut.
const TILES_IN_MEMORY: usize = 16;
/// The rows that a product's tile is multiplied by take at most this share.
const OPERANDS_IN_MEMORY: usize = 4;
/// A strip of a convolution is cut into at most this many tasks, side by side.
const MOST_SEGMENTS: usize = 6;
/// The same where its tiles are cut with it, so that a further task moves no more data.
const MOST_CUT_SEGMENTS: usize = 16;
/// An input's row is then cut into at most this many tiles, of at least this many pixels.
const INPUT_SEGMENTS: usize = 8;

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
    grain: Grain,
    pub layout: Layout,
    pub parts: Vec<Part>,
    pub drafts: Vec<Draft>,
}

impl<'a> KernelLister<'a> {
    pub(crate) fn draft(
        chip: &'a Chip,
        network: &'a Network,
        mapping_table: &MappingTable,
        choice: &Choice,
        grain: Grain,
    ) -> Self {
        let mut lister = Self {
            chip,
            network,
            grain,
            layout: Layout::default(),
            parts: Vec::new(),
            drafts: Vec::new(),
        };
        for (port, &(_, input)) in network.inputs.iter().enumerate() {
            let value = &network.values[input];
            let mut cuts = lister.port_cuts(value);
            if let (Width::Cut, &[_, _, width, _]) = (grain.width, &*value.shape)
                && cuts.rows() == width
            {
                cuts.0[2] =
                    pieces(0..width, width.div_ceil(INPUT_SEGMENTS).max(INPUT_SEGMENTS)).collect();
            }
            lister
                .layout
                .add(input, value, cuts, |offset| Role::Input { port, offset });
        }
        let mut layers = mapping_table.layers.iter().enumerate().peekable();
        for node in network.node_ids() {
            if let Some((index, layer)) = layers.next_if(|(_, layer)| layer.nodes[0] == node) {
                let mapping = mapping_table.mapping(choice, index);
                match &mapping.crossbars {
                    Some(crossbars) => lister.add_layer(layer, crossbars, &mapping.estimate),
                    None => lister.add_vector_node(node),
                }
            } else if network.conv(node).is_none() {
                lister.add_vector_node(node);
            }
        }
        lister
    }

    fn add_layer(&mut self, layer: &Layer, mapping: &CrossbarMapping, estimate: &Estimate) {
        let (block, grain, precision) = (&mapping.block, self.grain, layer.geometry.precision);
        let slices = output_slices(layer, mapping);
        let band = layer.geometry.convs[0].band_rows() / block.rows.advance;
        let bands = pieces(
            0..block.rows.steps,
            block.rows.steps.div_ceil(MOST_BANDS).max(band),
        );
        let images = 0..layer.geometry.input.batch;
        let strips =
            Vec::from_iter(images.flat_map(|image| bands.clone().map(move |rows| (image, rows))));
        let strip_cycles = estimate.cycles / (estimate.parts * strips.len()) as f64;
        let most = match grain.width {
            Width::Whole => MOST_SEGMENTS,
            Width::Cut => MOST_CUT_SEGMENTS,
        };
        let segments = ((strip_cycles / grain.cycles).ceil() as usize).clamp(1, most);
        let width = block
            .columns
            .steps
            .div_ceil(segments)
            .next_multiple_of(mapping.lanes);
        for (index, &node) in layer.nodes.iter().enumerate() {
            let own = slices.iter().map(|slice| slice[index].clone());
            let output = self.network.nodes[node].output;
            let value = &self.network.values[output];
            let mut cuts =
                Cuts::bands(&value.shape).with_channels(own.filter(|it| !it.is_empty()).collect());
            if grain.width == Width::Cut {
                cuts.0[2] = block.columns.output_pieces(width, value.shape[2]);
            }
            self.layout.add(output, value, cuts, |_| Role::Sum);
        }

        for (slice, outputs) in slices.iter().enumerate() {
            for chunk_range in pieces(0..block.chunks.len(), mapping.chunks_per_part) {
                let columns = block.chunks[chunk_range.clone()]
                    .iter()
                    .map(|chunk| chunk.columns(outputs.iter().map(Range::len)));
                let groups = Vec::from_iter(columns.map(|columns| {
                    columns
                        .div_ceil(self.chip.columns(precision.weight_bits))
                        .max(1)
                }));
                let part = PartId::new(self.parts.len());
                self.parts.push(Part {
                    input: layer.input.clone(),
                    block: block.clone(),
                    first_channel: slice / mapping.slices * block.depth,
                    outputs: layer
                        .nodes
                        .iter()
                        .copied()
                        .zip(outputs.iter().cloned())
                        .collect(),
                    chunk_range,
                    precision,
                    groups: groups.repeat(mapping.lanes),
                });
                for (strip, (image, rows)) in strips.iter().enumerate() {
                    for columns in pieces(0..block.columns.steps, width) {
                        let kernel = Kernel::Crossbar {
                            part,
                            image: *image,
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
        let (network, node) = (self.network, &self.network.nodes[id]);
        let value = &network.values[node.output];
        if let Op::Concat { axis } = node.op
            && node.inputs.iter().all(|input| network.is_identity(input))
            && self.layout.join(
                node.output,
                value,
                &Vec::from_iter(node.inputs.iter().map(|it| it.source)),
                axis,
            )
        {
            return;
        }
        let port = network
            .outputs
            .iter()
            .position(|&(_, exported)| exported == node.output);
        let cuts = port.map_or_else(|| self.vector_cuts(node), |_| self.port_cuts(value));
        self.layout
            .add(node.output, value, cuts.clone(), |offset| match port {
                Some(port) => Role::Output { port, offset },
                None if node.op.accumulates() => Role::Sum,
                None => Role::Plain,
            });

        // A sum over a whole image follows its input row by row, and need not collect it first.
        let input_bands = match node.op.accumulates() && Image::of(&value.shape).height == 1 {
            true => Cuts::bands(&node.inputs[0].view.dims).0.swap_remove(1),
            false => pieces(0..usize::MAX, usize::MAX).collect(),
        };
        let mut extents = cuts.extents();
        // A product goes through its first operand as that lies in memory: in attention, through
        // all heads of some tokens, which is what the next layer waits for.
        if matches!(node.op, Op::MatMul) {
            let first_row = |extent: &Extent| {
                Vec::from_iter(extent[..extent.len() - 1].iter().map(|it| it.start))
            };
            extents.sort_by_cached_key(|extent| node.inputs[0].view.position(&first_row(extent)));
        }
        let mut by_slice = FxHashMap::<usize, Vec<Extent>>::default();
        for extent in extents {
            by_slice
                .entry(extent[extent.len() - 1].start)
                .or_default()
                .push(extent);
        }
        for (slice, channels) in cuts.channels().iter().enumerate() {
            let extents = &by_slice[&channels.start];
            let shared = self.context().shared_constants(id, &extents[0]);
            let shared = self.layout.constant(shared);
            for (band, extent) in extents.iter().enumerate() {
                let own = self.context().own_constants(id, extent);
                let constants = [shared, self.layout.constant(own)];
                for (input_band, input_rows) in input_bands.iter().cloned().enumerate() {
                    let kernel = Kernel::Vector {
                        node: id,
                        extent: extent.clone(),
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

    pub(crate) fn context(&self) -> Context<'_> {
        Context {
            chip: self.chip,
            network: self.network,
            layout: &self.layout,
            parts: &self.parts,
            run: self.grain.run,
        }
    }

    /// A tile of an input or an output is one range of its region.
    fn port_cuts(&self, value: &Value) -> Cuts {
        match Cuts::bands(&value.shape) {
            cuts if cuts.rows() == 1 => self.within_memory(cuts, value),
            cuts => cuts,
        }
    }

    fn within_memory(&self, cuts: Cuts, value: &Value) -> Cuts {
        let channel_bytes = cuts.rows() * value.element.bytes();
        cuts.narrowed(self.chip.memory / TILES_IN_MEMORY / channel_bytes)
    }

    /// The pixels across a tile of a pool's or a concatenation's output, if its input's are cut.
    fn piece_width(&self, node: &Node) -> Option<usize> {
        let (input, shape) = (node.inputs.first()?, self.network.shape(node.output));
        let has_windows = matches!(node.op, Op::Conv(_) | Op::Pool(..) | Op::Concat { .. });
        let follows = self.grain.width == Width::Cut
            && has_windows
            && shape.len() == 4
            && self.network.is_identity(input);
        let across = &self
            .layout
            .value(input.source)
            .cuts
            .0
            .get(2)
            .filter(|_| follows)?;
        let widest = across
            .iter()
            .map(Range::len)
            .max()
            .filter(|_| across.len() > 1)?;
        Some((widest * shape[2]).div_ceil(input.view.dims[2]).max(2))
    }

    /// Cuts follow an input's where they can, so that a task finds that input in one tile. For
    /// sums they must: a tile of those has one reader.
    fn vector_cuts(&self, node: &Node) -> Cuts {
        let (network, value) = (self.network, &self.network.values[node.output]);
        let cuts_of = |source| self.layout.value(source).cuts.clone();
        let mut sources = node.inputs.iter().map(|input| input.source);
        let accumulates = |source: &ValueId| {
            network.values[*source]
                .producer
                .is_some_and(|it| network.nodes[it].op.accumulates())
        };
        if let Some(sums) = sources.find(accumulates) {
            return cuts_of(sums);
        }
        let in_place = node.inputs.iter().find(|input| network.is_identity(input));
        let mut bands = Cuts::bands(&value.shape);
        if let Some(width) = self.piece_width(node) {
            bands.0[2] = pieces(0..value.shape[2], width).collect();
        }
        let cuts = match (&node.op, in_place.map(|input| cuts_of(input.source))) {
            (Op::Elementwise(_), Some(cuts)) => cuts,
            (Op::Reduce(_), Some(cuts)) => cuts.with_channels(bands.channels().to_vec()),
            (Op::Conv(_) | Op::Pool(..), Some(cuts)) => {
                bands.with_channels(cuts.channels().to_vec())
            }
            (Op::MatMul, _) => {
                let row_bytes =
                    node.inputs[1].view.row().0 * network.element(&node.inputs[1]).bytes();
                // A stack of two axes is no image: its matrices are cut as sequences are.
                let mut cuts = Cuts::bands(&[&[1; 3], &*value.shape].concat());
                cuts.0.drain(..3);
                cuts.narrowed(self.chip.memory / OPERANDS_IN_MEMORY / row_bytes)
            }
            _ => bands,
        };
        self.within_memory(cuts, value)
    }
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

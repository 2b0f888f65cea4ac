//! What a way to run a layer takes, estimated without making its code.

use std::sync::Arc;

use kiln_pim_machine::isa::VectorOp::{Vvadd, Vvmul};

use super::block::Block;
use super::layer::{ConvGeometry, Geometry, band_rows};
use crate::chip::{Chip, ISSUE, WORDS, widths};
use crate::quantise::network::Element;

/// The scalar instructions and the issue time that come with one vector instruction or copy.
const OVERHEAD: f64 = (2 + ISSUE) as f64;

#[derive(Clone, Debug)]
pub(crate) struct CrossbarMapping {
    pub block: Arc<Block>,
    /// The block's output channels are cut into this many slices, each of which is fed anew.
    pub slices: usize,
    pub chunks_per_part: usize,
    /// The copies of each group in a core, which work at the same time.
    pub lanes: usize,
}

impl CrossbarMapping {
    /// How many output channels of each convolution a slice has, the last slices aside.
    pub(crate) fn slice_widths<'a>(
        &self,
        geometry: &'a Geometry,
    ) -> impl Iterator<Item = usize> + Clone + use<'a> {
        slice_widths(geometry, &self.block, self.slices)
    }
}

pub(crate) fn slice_widths<'a>(
    geometry: &'a Geometry,
    block: &Block,
    slices: usize,
) -> impl Iterator<Item = usize> + Clone + use<'a> {
    let bands = geometry.input.channels / block.depth;
    geometry
        .convs
        .iter()
        .map(move |conv| (conv.output.channels / bands).div_ceil(slices))
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Estimate {
    /// For one sample, on one core, with nothing to exchange.
    pub cycles: f64,
    pub energy_pj: f64,
    /// How many steps of its block a part takes.
    pub steps: usize,
    pub parts: usize,
    /// How many parts add to each sum.
    pub parts_per_sum: usize,
    pub widest_part: usize,
    pub crossbars: usize,
    /// The row steps into which each part's work can be divided.
    pub strips: usize,
    /// All of the layer's sums.
    pub sum_bytes: usize,
    /// The sums that two cores both add to when they divide a part's rows.
    pub seam_bytes: usize,
    /// What a core must hold to work without spilling.
    pub memory: usize,
}

pub(crate) fn on_vector_unit(geometry: &Geometry, chip: &Chip) -> Estimate {
    let ConvGeometry {
        rows,
        columns,
        output,
    } = geometry.convs[0];
    let run = if columns.stride == 1 {
        (chip.run_elements(1) / output.channels).clamp(1, output.width)
    } else {
        1
    };
    let len = run * output.channels;
    let one = (chip.vector(Vvmul, len, widths(geometry.element, Element::Int32))
        + chip.vector(Vvadd, len, WORDS)) as f64
        + 2.0 * OVERHEAD;
    let runs =
        output.batch * output.height * output.width.div_ceil(run) * rows.kernel * columns.kernel;
    Estimate {
        cycles: one * runs as f64,
        energy_pj: (chip.target.vector_pj(
            Vvmul,
            len as u64,
            widths(geometry.element, Element::Int32),
        ) + chip.addition_pj(len))
            * runs as f64,
        steps: output.batch * output.height,
        parts: 1,
        parts_per_sum: 1,
        strips: output.batch * output.height.div_ceil(band_rows(output)),
        sum_bytes: 4 * output.elements(),
        ..Estimate::default()
    }
}

/// What a block costs at some slicing, however its chunks are divided into parts.
pub(crate) struct Work {
    /// The crossbars of each chunk, for one slice.
    pub groups: Vec<usize>,
    /// Slices in all bands of groups.
    slices: usize,
    pub mvmul_cycles: f64,
    pub other_cycles: f64,
    energy_pj: f64,
}

impl Work {
    pub(crate) fn new(block: &Block, slices: usize, geometry: &Geometry, chip: &Chip) -> Self {
        let (widths, bits) = (
            slice_widths(geometry, block, slices),
            geometry.precision.weight_bits,
        );
        let groups: Vec<usize> = block
            .chunks
            .iter()
            .map(|chunk| chunk.columns(widths.clone()).div_ceil(chip.columns(bits)))
            .collect();
        // Each row of a footprint is added by one instruction: their number and their length.
        let additions = block.chunks.iter().flat_map(|chunk| {
            let rows = chunk.footprints.iter().zip(widths.clone());
            rows.map(|(footprint, width)| {
                (footprint.rows.len() as f64, footprint.columns.len() * width)
            })
        });
        let (adding, adding_pj) = additions.fold((0.0, 0.0), |(cycles, pj), (count, len)| {
            (
                cycles + count * (chip.vector(Vvadd, len, WORDS) as f64 + OVERHEAD),
                pj + count * chip.addition_pj(len),
            )
        });
        let whole_pixels = block.depth == geometry.input.channels;
        let copies = block.rows.positions.len()
            * if whole_pixels {
                1
            } else {
                block.columns.positions.len()
            };
        let other = adding + copies as f64 * (chip.copy(1) as f64 + OVERHEAD);
        let mvmuls: f64 = groups
            .iter()
            .map(|&crossbars| chip.mvmul(crossbars, bits, geometry.element) as f64 + OVERHEAD)
            .sum();
        let multiplying_pj: f64 = groups
            .iter()
            .map(|&it| chip.mvmul_pj(it, bits, geometry.element))
            .sum();

        let slices = slices * (geometry.input.channels / block.depth);
        let turns = (geometry.input.batch * block.rows.steps * block.columns.steps * slices) as f64;
        Self {
            groups,
            slices,
            mvmul_cycles: turns * mvmuls,
            other_cycles: turns * other,
            energy_pj: turns * (multiplying_pj + adding_pj),
        }
    }

    pub(crate) fn crossbars(&self) -> usize {
        self.slices * self.groups.iter().sum::<usize>()
    }

    pub(crate) fn estimate(
        &self,
        mapping: &CrossbarMapping,
        geometry: &Geometry,
        chip: &Chip,
    ) -> Estimate {
        let CrossbarMapping {
            block,
            chunks_per_part,
            lanes,
            ..
        } = mapping;
        let parts = self.groups.chunks(*chunks_per_part);
        let parts_per_sum = parts.len().max(1);
        let in_flight = (self.groups.len().div_ceil(parts_per_sum) * lanes).clamp(1, chip.rob_size);

        let (mut live_sums, mut seam_bytes) = (0, 0);
        for (index, (conv, width)) in geometry
            .convs
            .iter()
            .zip(mapping.slice_widths(geometry))
            .enumerate()
        {
            let touched = block
                .rows
                .touched(index, 0..block.rows.positions.len())
                .len();
            let row_bytes = 4 * conv.output.width * width;
            // Sums that other cores add to are finished last, so all of them wait.
            let live = if parts_per_sum > 1 {
                conv.output.batch * conv.output.height
            } else {
                touched + band_rows(conv.output) - 1
            };
            live_sums += live * row_bytes;
            seam_bytes += touched.saturating_sub(block.rows.advance) * row_bytes;
        }
        let widest_group = self.groups.iter().copied().max().unwrap_or(0);
        let input_rows = block.rows.positions.len() + band_rows(geometry.input) - 1;
        Estimate {
            cycles: self.mvmul_cycles / in_flight as f64 + self.other_cycles,
            energy_pj: self.energy_pj,
            steps: geometry.input.batch * block.rows.steps * block.columns.steps,
            parts: self.slices * parts_per_sum,
            parts_per_sum,
            widest_part: lanes * parts.map(|part| part.iter().sum()).max().unwrap_or(0),
            crossbars: lanes * self.crossbars(),
            strips: geometry.input.batch
                * block
                    .rows
                    .steps
                    .div_ceil((geometry.convs[0].band_rows() / block.rows.advance).max(1)),
            sum_bytes: geometry
                .convs
                .iter()
                .map(|conv| 4 * conv.output.elements())
                .sum(),
            seam_bytes,
            memory: live_sums
                + in_flight
                    * (4 * widest_group * chip.columns(geometry.precision.weight_bits)
                        + chip.rows * geometry.element.bytes())
                + input_rows * geometry.input.width * block.depth * geometry.element.bytes(),
        }
    }
}

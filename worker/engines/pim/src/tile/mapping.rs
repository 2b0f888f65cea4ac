//! The ways to run a layer, each with an estimate of what it takes.

use std::sync::Arc;

use kiln_pim_machine::isa::VectorOp::{Vvadd, Vvmul};

use super::block::{Axis, Block, Chunk, Flow};
use super::layer::{ConvGeometry, Geometry};
use super::layout::ValueLayout;
use crate::chip::{Chip, ISSUE, WIDEN, WORDS};

/// Blocks beyond those that trade time against crossbars best, kept for their other merits.
const FASTEST_BLOCKS: usize = 12;
/// The scalar instructions and the issue time that come with one vector instruction or copy.
const OVERHEAD: f64 = (2 + ISSUE) as f64;

#[derive(Clone, Debug)]
pub struct CrossbarMapping {
    pub block: Arc<Block>,
    /// The block's output channels are cut into this many slices, each of which is fed anew.
    pub slices: usize,
    pub chunks_per_part: usize,
    /// The copies of each group in a core, which work at the same time.
    pub lanes: usize,
}

#[derive(Clone, Debug)]
pub struct Mapping {
    /// None for a depthwise convolution on the vector unit.
    pub crossbars: Option<CrossbarMapping>,
    pub estimate: Estimate,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Estimate {
    /// For one sample, on one core, with nothing to exchange.
    pub cycles: f64,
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

impl CrossbarMapping {
    /// How many output channels of each convolution a slice has, the last slices aside.
    pub fn slice_widths<'a>(
        &self,
        geometry: &'a Geometry,
    ) -> impl Iterator<Item = usize> + Clone + use<'a> {
        slice_widths(geometry, &self.block, self.slices)
    }
}

fn slice_widths<'a>(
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

/// Never empty: one output channel of one im2col chunk always fits a crossbar.
pub fn mappings(geometry: &Geometry, chip: &Chip) -> Vec<Mapping> {
    let mut mappings = Vec::new();
    if geometry.is_depthwise() {
        mappings.push(Mapping {
            crossbars: None,
            estimate: on_vector_unit(&geometry.convs[0], chip),
        });
    }
    for block in promising(blocks(geometry, chip), geometry, chip) {
        for slices in slice_counts(&block, geometry, chip) {
            let work = Work::new(&block, slices, geometry, chip);
            for (chunks_per_part, lanes) in part_sizes(&work.groups, chip) {
                let mapping = CrossbarMapping {
                    block: block.clone(),
                    slices,
                    chunks_per_part,
                    lanes,
                };
                let estimate = work.estimate(&mapping, geometry, chip);
                if estimate.widest_part <= chip.crossbars {
                    mappings.push(Mapping {
                        crossbars: Some(mapping),
                        estimate,
                    });
                }
            }
        }
    }
    mappings
}

fn on_vector_unit(conv: &ConvGeometry, chip: &Chip) -> Estimate {
    let ConvGeometry {
        rows,
        columns,
        output,
    } = *conv;
    let run = if columns.stride == 1 {
        (chip.run_elements() / output.channels).clamp(1, output.width)
    } else {
        1
    };
    let len = run * output.channels;
    let one =
        (chip.vector(Vvmul, len, WIDEN) + chip.vector(Vvadd, len, WORDS)) as f64 + 2.0 * OVERHEAD;
    let runs = output.height * output.width.div_ceil(run) * rows.kernel * columns.kernel;
    Estimate {
        cycles: one * runs as f64,
        parts: 1,
        parts_per_sum: 1,
        strips: output.height,
        sum_bytes: 4 * output.elements(),
        ..Estimate::default()
    }
}

/// Every block of up to a few chunks, or a few times the smallest block.
fn blocks(geometry: &Geometry, chip: &Chip) -> Vec<Block> {
    let along = |inputs: usize, pick: fn(&ConvGeometry) -> (_, usize)| {
        let convs: Vec<_> = geometry.convs.iter().map(pick).collect();
        let outputs = convs.iter().map(|&(_, outputs)| outputs).max().unwrap_or(1);
        // Advancing further is of no use unless it saves a step.
        let advances = (1..=outputs.min(chip.rows))
            .filter(|&n| n == 1 || outputs.div_ceil(n) < outputs.div_ceil(n - 1));
        let axes = |flow| {
            advances
                .clone()
                .map(|n| Axis::new(flow, n, inputs, &convs))
                .collect::<Vec<_>>()
        };
        let mut flows = vec![axes(Flow::Gather), axes(Flow::Scatter)];
        flows.dedup();
        flows
    };
    let row_flows = along(geometry.input.height, |conv| {
        (conv.rows, conv.output.height)
    });
    let column_flows = along(geometry.input.width, |conv| {
        (conv.columns, conv.output.width)
    });

    let group_depth = geometry.input.channels / geometry.groups;
    let together = (1..=geometry.groups)
        .filter(|&n| geometry.groups.is_multiple_of(n) && (n == 1 || n * group_depth <= chip.rows));
    let mut blocks = Vec::new();
    for depth in together.map(|groups| groups * group_depth) {
        let values =
            |rows: &Axis, columns: &Axis| rows.positions.len() * columns.positions.len() * depth;
        for (ys, xs) in row_flows
            .iter()
            .flat_map(|ys| column_flows.iter().map(move |xs| (ys, xs)))
        {
            let most = (4 * values(&ys[0], &xs[0])).max(6 * chip.rows);
            let pairs = ys
                .iter()
                .flat_map(|rows| xs.iter().map(move |columns| (rows, columns)));
            for (rows, columns) in pairs.filter(|(rows, columns)| values(rows, columns) <= most) {
                blocks.push(Block::new(
                    geometry,
                    rows.clone(),
                    columns.clone(),
                    depth,
                    chip.rows,
                ));
            }
        }
    }
    blocks
}

/// The fastest blocks, the smallest, and those that no other beats in both time and crossbars.
fn promising(blocks: Vec<Block>, geometry: &Geometry, chip: &Chip) -> Vec<Arc<Block>> {
    let rate = |block: Block| {
        let work = Work::new(
            &block,
            slices_for(&block, geometry, chip, chip.crossbars),
            geometry,
            chip,
        );
        (
            work.mvmul_cycles + work.other_cycles,
            work.crossbars(),
            block,
        )
    };
    let mut rated: Vec<_> = blocks.into_iter().map(rate).collect();
    rated.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    let mut fewest = usize::MAX;
    let mut kept = Vec::new();
    for (_, crossbars, block) in rated {
        if kept.len() < FASTEST_BLOCKS
            || crossbars < fewest
            || block.rows.advance * block.columns.advance == 1
        {
            kept.push(Arc::new(block));
        }
        fewest = fewest.min(crossbars);
    }
    kept
}

fn widest_chunk(block: &Block, geometry: &Geometry, slices: usize) -> usize {
    let widths = slice_widths(geometry, block, slices);
    block
        .chunks
        .iter()
        .map(|chunk| chunk.columns(widths.clone()))
        .max()
        .unwrap_or(0)
}

/// The fewest slices at which no group exceeds `crossbars`, or else one channel to a slice.
fn slices_for(block: &Block, geometry: &Geometry, chip: &Chip, crossbars: usize) -> usize {
    let (mut low, mut high) = (1, slice_widths(geometry, block, 1).max().unwrap_or(1));
    while low < high {
        let middle = (low + high) / 2;
        if widest_chunk(block, geometry, middle) <= crossbars * chip.columns {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    low
}

/// Slice counts that fill groups of various widths, and powers of two for small memories.
fn slice_counts(block: &Block, geometry: &Geometry, chip: &Chip) -> Vec<usize> {
    let channels = slice_widths(geometry, block, 1).max().unwrap_or(1);
    let widths = ladder(chip.crossbars).chain((1..=8).map(|share| chip.crossbars.div_ceil(share)));
    let mut counts: Vec<usize> = widths
        .map(|crossbars| slices_for(block, geometry, chip, crossbars))
        .collect();
    counts.extend(
        (0..usize::BITS)
            .map(|power| 1 << power)
            .take_while(|&count| count <= channels),
    );
    // Rounding the width up can leave the last slices empty.
    counts.iter_mut().for_each(|count| {
        *count = slice_widths(geometry, block, 1)
            .map(|all| all.div_ceil(all.div_ceil(*count)))
            .max()
            .unwrap_or(1)
    });
    counts.sort_unstable();
    counts.dedup();
    counts
}

/// Chunks and lanes for a part.
fn part_sizes(groups: &[usize], chip: &Chip) -> Vec<(usize, usize)> {
    let widest = groups.iter().copied().max().unwrap_or(1);
    let fitting = (chip.crossbars / widest).clamp(1, groups.len().max(1));
    let mut sizes: Vec<usize> = ladder(fitting).chain([groups.len().max(1)]).collect();
    sizes.dedup();
    let lanes =
        |chunks: usize| ladder(chip.rob_size.div_ceil(chunks)).map(move |lanes| (chunks, lanes));
    sizes.into_iter().flat_map(lanes).collect()
}

/// 1, 2, 3, 4, 6, 9 and so on, ending with `top`.
fn ladder(top: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(1), move |&n: &usize| {
        (n < top).then(|| (n + 1).max(n * 3 / 2).min(top))
    })
}

/// What a block costs at some slicing, however its chunks are divided into parts.
struct Work {
    /// The crossbars of each chunk, for one slice.
    groups: Vec<usize>,
    /// Slices in all bands of groups.
    slices: usize,
    mvmul_cycles: f64,
    other_cycles: f64,
}

impl Work {
    fn new(block: &Block, slices: usize, geometry: &Geometry, chip: &Chip) -> Self {
        let widths = slice_widths(geometry, block, slices);
        let groups: Vec<usize> = block
            .chunks
            .iter()
            .map(|chunk| chunk.columns(widths.clone()).div_ceil(chip.columns))
            .collect();
        let additions = |chunk: &Chunk| -> f64 {
            let rows = chunk.footprints.iter().zip(widths.clone());
            rows.map(|(footprint, width)| {
                footprint.rows.len() as f64
                    * (chip.vector(Vvadd, footprint.columns.len() * width, WORDS) as f64 + OVERHEAD)
            })
            .sum()
        };
        let whole_pixels = block.depth == geometry.input.channels;
        let copies = block.rows.positions.len()
            * if whole_pixels {
                1
            } else {
                block.columns.positions.len()
            };
        let other = block.chunks.iter().map(additions).sum::<f64>()
            + copies as f64 * (chip.copy(1) as f64 + OVERHEAD);
        let mvmuls: f64 = groups
            .iter()
            .map(|&crossbars| chip.mvmul(crossbars) as f64 + OVERHEAD)
            .sum();

        let slices = slices * (geometry.input.channels / block.depth);
        let turns = (block.rows.steps * block.columns.steps * slices) as f64;
        Self {
            groups,
            slices,
            mvmul_cycles: turns * mvmuls,
            other_cycles: turns * other,
        }
    }

    fn crossbars(&self) -> usize {
        self.slices * self.groups.iter().sum::<usize>()
    }

    fn estimate(&self, mapping: &CrossbarMapping, geometry: &Geometry, chip: &Chip) -> Estimate {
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
                conv.output.height
            } else {
                touched + ValueLayout::band_rows(conv.output) - 1
            };
            live_sums += live * row_bytes;
            seam_bytes += touched.saturating_sub(block.rows.advance) * row_bytes;
        }
        let widest_group = self.groups.iter().copied().max().unwrap_or(0);
        let input_rows = block.rows.positions.len() + ValueLayout::band_rows(geometry.input) - 1;
        Estimate {
            cycles: self.mvmul_cycles / in_flight as f64 + self.other_cycles,
            parts: self.slices * parts_per_sum,
            parts_per_sum,
            widest_part: lanes * parts.map(|part| part.iter().sum()).max().unwrap_or(0),
            crossbars: lanes * self.crossbars(),
            strips: block.rows.steps,
            sum_bytes: geometry
                .convs
                .iter()
                .map(|conv| 4 * conv.output.elements())
                .sum(),
            seam_bytes,
            memory: live_sums
                + in_flight * (4 * widest_group * chip.columns + chip.rows)
                + input_rows * geometry.input.width * block.depth,
        }
    }
}

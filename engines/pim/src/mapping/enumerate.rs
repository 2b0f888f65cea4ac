//! The ways to run a layer, each with an estimate of what it takes.

use std::sync::Arc;

use super::block::{Axis, Block, Flow};
use super::estimate::{CrossbarMapping, Estimate, Work, on_vector_unit, slice_widths};
use super::layer::{ConvGeometry, Geometry};
use crate::chip::Chip;

/// Blocks beyond those that trade time against crossbars best, kept for their other merits.
const FASTEST_BLOCKS: usize = 12;

#[derive(Clone, Debug)]
pub(crate) struct Mapping {
    /// None for a depthwise convolution on the vector unit.
    pub crossbars: Option<CrossbarMapping>,
    pub estimate: Estimate,
}

/// Never empty: one output channel of one im2col chunk always fits a crossbar.
pub(crate) fn mappings(geometry: &Geometry, chip: &Chip) -> Vec<Mapping> {
    let mut mappings = Vec::new();
    if geometry.is_depthwise() {
        mappings.push(Mapping {
            crossbars: None,
            estimate: on_vector_unit(geometry, chip),
        });
    }
    for block in shortlist(blocks(geometry, chip), geometry, chip) {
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

/// Every block of up to a few chunks, or a few times the smallest block.
fn blocks(geometry: &Geometry, chip: &Chip) -> Vec<Block> {
    let height = chip.rows_for(geometry.precision);
    let along = |inputs: usize, pick: fn(&ConvGeometry) -> (_, usize)| {
        let convs: Vec<_> = geometry.convs.iter().map(pick).collect();
        let outputs = convs.iter().map(|&(_, outputs)| outputs).max().unwrap_or(1);
        // Advancing further is of no use unless it saves a step.
        let advances = (1..=outputs.min(height))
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
        .filter(|&n| geometry.groups.is_multiple_of(n) && (n == 1 || n * group_depth <= height));
    let mut blocks = Vec::new();
    for depth in together.map(|groups| groups * group_depth) {
        let values =
            |rows: &Axis, columns: &Axis| rows.positions.len() * columns.positions.len() * depth;
        for (ys, xs) in row_flows
            .iter()
            .flat_map(|ys| column_flows.iter().map(move |xs| (ys, xs)))
        {
            let most = (4 * values(&ys[0], &xs[0])).max(6 * height);
            let pairs = ys
                .iter()
                .flat_map(|rows| xs.iter().map(move |columns| (rows, columns)));
            for (rows, columns) in pairs.filter(|(rows, columns)| values(rows, columns) <= most) {
                blocks.push(Block::new(
                    geometry,
                    rows.clone(),
                    columns.clone(),
                    depth,
                    height,
                ));
            }
        }
    }
    blocks
}

/// The fastest blocks, the smallest, and those that no other beats in both time and crossbars.
fn shortlist(blocks: Vec<Block>, geometry: &Geometry, chip: &Chip) -> Vec<Arc<Block>> {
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
        if widest_chunk(block, geometry, middle)
            <= crossbars * chip.columns(geometry.precision.weight_bits)
        {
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
    let widths =
        geometric_steps(chip.crossbars).chain((1..=8).map(|share| chip.crossbars.div_ceil(share)));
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
    let mut sizes: Vec<usize> = geometric_steps(fitting)
        .chain([groups.len().max(1)])
        .collect();
    sizes.dedup();
    let lanes = |chunks: usize| {
        geometric_steps(chip.rob_size.div_ceil(chunks)).map(move |lanes| (chunks, lanes))
    };
    sizes.into_iter().flat_map(lanes).collect()
}

/// 1, 2, 3, 4, 6, 9 and so on, ending with `top`.
fn geometric_steps(top: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(1), move |&n: &usize| {
        (n < top).then(|| (n + 1).max(n * 3 / 2).min(top))
    })
}

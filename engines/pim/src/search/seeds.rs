//! The first pipelines: which ways of packing are tried, and on how many cores.

use std::ops::Range;

use super::packed::{Packing, SeedBuilder, add_packed};
use super::{Pool, Searcher};
use crate::chip::Cycles;
use crate::cost::Cost;
use crate::error::Error;
use crate::request::Objective;
use crate::tile::Width;

/// Cores that work for less than this share of the interval are mostly idle.
const IDLE: f64 = 0.45;
/// The share of the cores that is then tried.
const FEWER: f64 = 0.7;
/// With so many cores for each layer, both ways of packing are tried. With more, free packing
/// takes too long, and passes tiles through too many stages.
const BY_LAYER: Range<usize> = 6..12;
/// Free packing is quick on a small chip, so a network counts as having at least this many layers.
const FEWEST_LAYERS: usize = 16;
/// Where memory is short, mappings are also chosen as if there were so many times as much.
const SPILLING: [usize; 2] = [1, 2];

pub(super) fn add_seeds(searcher: &Searcher, pool: &mut Pool) -> Result<(), Error> {
    let leader = |pool: &Pool| searcher.ranking(&pool.search.candidates).first().copied();
    let mut cores = searcher.chip.cores;
    add_seeds_on(searcher, cores, pool)?;
    // Fewer cores exchange less, which may gain more than it loses where they are mostly idle.
    while let Some(best) = leader(pool).filter(|_| cores > 1) {
        let is_idle = |cost: &Cost| {
            (cost.busy.iter().sum::<Cycles>() as f64) < IDLE * cost.interval * cores as f64
        };
        let is_idle = pool.search.candidates[best]
            .cost
            .as_ref()
            .is_ok_and(is_idle);
        cores = (cores as f64 * FEWER) as usize;
        let worth_trying = is_idle || searcher.goal.objective == Objective::Energy;
        if !worth_trying
            || add_seeds_on(searcher, cores, pool).is_err()
            || leader(pool) == Some(best)
        {
            break;
        }
    }
    Ok(())
}

fn add_seeds_on(searcher: &Searcher, cores: usize, pool: &mut Pool) -> Result<(), Error> {
    let per_layer = cores / searcher.mapping_table.layers.len().max(FEWEST_LAYERS);
    let builder = |packing| SeedBuilder::new(searcher, cores, packing);
    let by_layer =
        per_layer >= BY_LAYER.start && add_packed(&builder(Packing::ByLayer), pool).is_ok();
    if by_layer && per_layer >= BY_LAYER.end {
        return Ok(());
    }
    let whole_rows = builder(Packing::Free(Width::Whole));
    add_packed(&whole_rows, pool)?;
    // Narrow tiles need less memory at once, and spilling them may cost less than slicing a layer.
    if whole_rows.is_cramped() || searcher.ranking(&pool.search.candidates).is_empty() {
        for factor in SPILLING {
            let cut = builder(Packing::Free(Width::Cut)).with_memory(factor);
            // The seeds of whole rows have packed, so a failure here is none of the job's.
            _ = add_packed(&cut, pool);
        }
    }
    Ok(())
}

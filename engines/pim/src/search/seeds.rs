//! The first pipelines: which ways of packing are tried, and on how many cores.

use std::ops::Range;

use super::packed::{Packing, SeedBuilder, add_packed};
use super::{Candidate, Pool, Searcher};
use crate::chip::Cycles;
use crate::error::Error;
use crate::request::Objective;
use crate::tile::Width;

/// With so many cores for each layer, both ways of packing are tried. With more, free packing
/// takes too long, and passes tiles through too many stages.
const BY_LAYER: Range<usize> = 6..12;
/// Free packing is quick on a small chip, so a network counts as having at least this many layers.
const FEWEST_LAYERS: usize = 16;
/// Where memory is short, mappings are also chosen as if there were so many times as much.
const SPILLING: [usize; 2] = [1, 2];

/// Fewer cores exchange less, which may gain more than it loses. So the seeds of smaller chips are
/// made too, for as long as their work alone would not make them slower than the best so far.
pub(super) fn add_seeds(searcher: &Searcher, pool: &mut Pool) -> Result<(), Error> {
    let leader = |pool: &Pool| searcher.ranking(&pool.search.candidates).first().copied();
    let mut cores = searcher.chip.cores;
    add_seeds_on(searcher, cores, pool)?;
    while let Some(best) = leader(pool)
        && let Candidate {
            schedule,
            cost: Ok(cost),
            ..
        } = &pool.search.candidates[best]
        && let Some(fewer) = smaller_chip(cores.min(2 * schedule.cores()))
        && 2 * pool.search.candidates.len() < searcher.options.evaluation_budget.get()
    {
        cores = fewer;
        let for_energy = searcher.goal.objective == Objective::Energy;
        let work: Cycles = cost.busy.iter().sum();
        let may_be_faster = (work as f64) < cost.interval * cores as f64;
        if !(may_be_faster || for_energy)
            || add_seeds_on(searcher, cores, pool).is_err()
            || (for_energy && leader(pool) == Some(best))
        {
            break;
        }
    }
    Ok(())
}

/// The next size down in 1 to 8, 10, 12, 14, 16, 20 and so on. Every chip tries the same sizes.
fn smaller_chip(cores: usize) -> Option<usize> {
    let step = 1 << (cores - 1).checked_ilog2()?.saturating_sub(2);
    Some((cores - 1) / step * step)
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

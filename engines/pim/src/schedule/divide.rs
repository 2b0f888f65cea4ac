//! Divides the layers and the cores among a few stages.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::Scheduler;
use crate::layout::Role;

/// A stage's cores are expected to work for this share of the interval.
const USE: f64 = 0.6;
/// One replica of its parts is to take at most this share of its crossbars.
const FILL: f64 = 0.6;

/// The units and the cores of each stage. Cores go by the time or crossbars that its layers need,
/// times its weight. None if there are too few layers or cores.
pub(super) fn divide(scheduler: &Scheduler, weights: &[f64]) -> Option<Vec<[Range<usize>; 2]>> {
    let Scheduler { chip, tiling, .. } = *scheduler;
    let interval = tiling.cycles(0..tiling.units()) as f64 / chip.cores as f64 / USE;
    // Each unit at which a stage may end, with the cores that are needed up to there.
    let (mut ends, mut all) = (Vec::new(), 0.0);
    for units in tiling.layers() {
        let parts = FxHashSet::from_iter(units.clone().filter_map(|unit| tiling.unit_part(unit)));
        let crossbars: usize = parts
            .into_iter()
            .map(|part| tiling.parts[part].crossbars())
            .sum();
        all += f64::max(
            tiling.cycles(units.clone()) as f64 / interval,
            crossbars as f64 / chip.crossbars as f64 / FILL,
        );
        let live = tiling.live_before(tiling.span(units.clone()).end);
        if live
            .into_iter()
            .all(|tile| tiling.tile(tile).role != Role::Sum)
        {
            ends.push((units.end, all));
        }
    }

    let (count, mut first, mut chosen) = (weights.len(), 0, vec![(0, 0.0)]);
    for stage in 1..=count {
        let miss = |index: usize| (ends[index].1 - all * stage as f64 / count as f64).abs();
        let open = first..ends.len().checked_sub(count - stage)?;
        let end = open.rev().min_by(|&a, &b| miss(a).total_cmp(&miss(b)))?;
        first = end + 1;
        chosen.push(ends[end]);
    }
    let claim = |stage: usize| weights[stage] * (chosen[stage + 1].1 - chosen[stage].1);
    let (spare, claims) = (
        chip.cores.checked_sub(count)?,
        (0..count).map(claim).sum::<f64>(),
    );
    let first_core = |stage: usize| {
        stage + ((0..stage).map(claim).sum::<f64>() / claims * spare as f64).round() as usize
    };
    let stage = |it: usize| {
        [
            chosen[it].0..chosen[it + 1].0,
            first_core(it)..first_core(it + 1),
        ]
    };
    Some((0..count).map(stage).collect())
}

//! Turns a pipeline into one with a given number of stages.

use std::sync::Arc;

use crate::schedule::{Routes, Scheduler, Stage};

/// `stages` have consecutive cores. There are at least `count` cores on the chip, and units.
///
/// Any grouping of those cores fits their crossbars, so there is always a result.
pub(crate) fn regroup(
    scheduler: &Scheduler,
    stages: &[Arc<Stage>],
    count: usize,
    routes: Routes,
) -> Vec<Arc<Stage>> {
    let ends = core_ends(stages, count);
    let spare = scheduler.chip.cores - ends.len();
    let group = |index: usize| {
        let share = |total: usize| index * total / count..(index + 1) * total / count;
        let cores = share(ends.len());
        let start = cores
            .start
            .checked_sub(1)
            .map_or(0, |previous| ends[previous]);
        let own = &ends[cores];
        let units = start..own[own.len() - 1];
        let budget = own.len() + share(spare).len();
        let rebuilt = scheduler.best_stage(units, budget, routes).into_iter();
        let as_is = scheduler.consecutive(start, own, routes);
        Arc::new(rebuilt.fold(as_is, |best, next| {
            if next.makespan < best.makespan {
                next
            } else {
                best
            }
        }))
    };
    (0..count).map(group).collect()
}

/// The unit at which each core's range ends, with ranges halved until there are `count`.
fn core_ends(stages: &[Arc<Stage>], count: usize) -> Vec<usize> {
    let lengths = stages
        .iter()
        .flat_map(|stage| stage.assignment.chunk_by(|a, b| a == b).map(<[usize]>::len));
    let mut lengths: Vec<usize> = lengths.collect();
    while lengths.len() < count
        && let Some(longest) = (0..lengths.len()).max_by_key(|&core| lengths[core])
    {
        let half = lengths[longest] / 2;
        lengths[longest] -= half;
        lengths.insert(longest, half);
    }
    let running_total = |end: &mut usize, length| {
        *end += length;
        Some(*end)
    };
    lengths.into_iter().scan(0, running_total).collect()
}

//! Builds a pipeline with a stage for each layer. This takes time in proportion to the cores, and
//! loses little where each layer gets many of them.

use std::ops::Range;
use std::sync::Arc;

use crate::chip::Cycles;
use crate::schedule::{Routes, Scheduler, Stage};

/// The share of the cores that is given out by work alone.
const FIRST_SHARE: f64 = 0.6;
/// A stage grows by one core in this many.
const GROWTH: usize = 12;
/// It stops when this many sizes in a row have been no faster.
const MAX_FAILURES: usize = 4;

struct Growing {
    best: Stage,
    /// The cores that it was last tried on.
    tried: usize,
    failures: usize,
}

/// The stages and their interval, or None if the crossbars do not suffice.
pub(super) fn pack(scheduler: &Scheduler, routes: Routes) -> Option<(Vec<Arc<Stage>>, Cycles)> {
    let Scheduler { chip, tiling, .. } = *scheduler;
    let even = tiling.cycles(0..tiling.units()) / chip.cores as Cycles + 1;
    let begin = |units: Range<usize>| {
        let by_work = (FIRST_SHARE * (tiling.cycles(units.clone()) / even) as f64) as usize;
        let sizes = std::iter::successors(Some(by_work.max(1)), |&cores| Some(grown(cores)));
        sizes
            .take_while(|&cores| cores <= chip.cores)
            .find_map(|tried| {
                Some(Growing {
                    best: scheduler.best_stage(units.clone(), tried, routes)?,
                    tried,
                    failures: 0,
                })
            })
    };
    let mut stages = layers(scheduler, even)
        .into_iter()
        .map(begin)
        .collect::<Option<Vec<_>>>()?;
    let mut spare = chip
        .cores
        .checked_sub(stages.iter().map(|it| it.best.cores).sum())?;
    while let Some(slowest) = (stages.iter_mut().filter(|it| it.failures < MAX_FAILURES))
        .max_by_key(|it| it.best.makespan)
    {
        let (units, had) = (slowest.best.units.clone(), slowest.best.cores);
        slowest.tried = grown(slowest.tried).min(had + spare);
        match scheduler.best_stage(units, slowest.tried, routes) {
            Some(stage) if stage.makespan < slowest.best.makespan => {
                spare = spare + had - stage.cores;
                (slowest.best, slowest.failures) = (stage, 0);
            }
            _ => slowest.failures += 1,
        }
    }
    let interval = stages.iter().map(|it| it.best.makespan).max()?;
    Some((
        stages.into_iter().map(|it| Arc::new(it.best)).collect(),
        interval,
    ))
}

fn grown(cores: usize) -> usize {
    cores + 1 + cores / GROWTH
}

/// The units of each layer. Layers are joined while they take less than `least` together.
fn layers(scheduler: &Scheduler, least: Cycles) -> Vec<Range<usize>> {
    let tiling = scheduler.tiling;
    let mut layers: Vec<Range<usize>> = Vec::new();
    for units in tiling.layers() {
        match layers.last_mut() {
            Some(last) if tiling.cycles(last.start..units.end) < least => last.end = units.end,
            _ => layers.push(units),
        }
    }
    layers
}

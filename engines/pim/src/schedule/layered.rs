//! Spreads each of a stage's layers over as many of its cores as crossbars allow.
//!
//! This suits a stage of many layers that depend on each other, as when few stages are asked for.

use std::cmp::Reverse;
use std::ops::Range;

use super::Scheduler;
use crate::chip::Cycles;

/// Consecutive units of one layer that need the same part, or none.
struct Run {
    units: Range<usize>,
    layer: usize,
    crossbars: usize,
    cycles: Cycles,
    replicas: usize,
}

/// The core of each unit, or None if the parts cannot be placed.
pub(crate) fn assign(
    scheduler: &Scheduler,
    units: Range<usize>,
    cores: usize,
) -> Option<Vec<usize>> {
    let capacity = cores * scheduler.chip.crossbars;
    // Parts are not divisible, so leaving crossbars spare can be what lets them fit.
    let mut assignment = [100, 90, 75, 50, 0].into_iter().find_map(|percent| {
        let mut runs = runs(scheduler, units.clone());
        replicate(&mut runs, cores, capacity * percent / 100);
        place(scheduler, &runs, cores)
    })?;

    let mut used = assignment.clone();
    used.sort_unstable();
    used.dedup();
    assignment
        .iter_mut()
        .for_each(|core| *core = used.partition_point(|other| other < core));
    Some(assignment)
}

fn runs(scheduler: &Scheduler, units: Range<usize>) -> Vec<Run> {
    let tiling = scheduler.tiling;
    let key = |unit: usize| (tiling.unit_tasks(unit)[0].layer, tiling.unit_part(unit));
    let units: Vec<usize> = units.collect();
    let run = |same: &[usize]| {
        let ((layer, part), units) = (key(same[0]), same[0]..same[0] + same.len());
        let crossbars = part.map_or(0, |part| tiling.parts[part].crossbars());
        Run {
            cycles: tiling.cycles(units.clone()),
            units,
            layer,
            crossbars,
            replicas: 1,
        }
    };
    units.chunk_by(|&a, &b| key(a) == key(b)).map(run).collect()
}

/// Gives a layer another replica of each part while that saves the most time per crossbar.
fn replicate(runs: &mut [Run], cores: usize, budget: usize) {
    let mut spare = budget.saturating_sub(runs.iter().map(|run| run.crossbars).sum());
    let mut layers: Vec<&mut [Run]> = runs.chunk_by_mut(|a, b| a.layer == b.layer).collect();
    let price = |layer: &[Run]| layer.iter().map(|run| run.crossbars).sum::<usize>();
    loop {
        let gain = |layer: &[Run]| {
            (layer[0].cycles / (layer[0].replicas * (layer[0].replicas + 1)) as Cycles) as f64
                / (1 + price(layer)) as f64
        };
        let can_grow = |layer: &[Run]| {
            let replicas = layer[0].replicas + 1;
            price(layer) <= spare
                && replicas * layer.len() <= cores
                && replicas <= layer[0].units.len()
        };
        let growing = layers.iter_mut().filter(|layer| can_grow(layer));
        let Some(layer) = growing.max_by(|a, b| gain(a).total_cmp(&gain(b))) else {
            return;
        };
        spare -= price(layer);
        layer
            .iter_mut()
            .for_each(|run| run.replicas = (run.replicas + 1).min(run.units.len()));
    }
}

/// Places the widest parts first, each on the cores that have least of its layer and most room.
fn place(scheduler: &Scheduler, runs: &[Run], cores: usize) -> Option<Vec<usize>> {
    let mut free = vec![scheduler.chip.crossbars; cores];
    let mut layers: Vec<&[Run]> = runs.chunk_by(|a, b| a.layer == b.layer).collect();
    layers.sort_by_key(|layer| Reverse(layer.iter().map(|run| run.crossbars).max()));
    let start = runs.first()?.units.start;
    let mut assignment = vec![0; runs.last()?.units.end - start];
    for layer in layers {
        let mut busy: Vec<Cycles> = vec![0; cores];
        for run in layer {
            let mut hosts: Vec<usize> = (0..cores)
                .filter(|&core| free[core] >= run.crossbars)
                .collect();
            hosts.sort_by_key(|&core| (busy[core], Reverse(free[core])));
            let hosts = hosts.get_mut(..run.replicas)?;
            // In order, so that the same rows of successive layers tend to meet on one core.
            hosts.sort_unstable();
            for &core in &*hosts {
                free[core] -= run.crossbars;
                busy[core] += run.cycles / run.replicas as Cycles;
            }
            for (index, unit) in run.units.clone().enumerate() {
                assignment[unit - start] = hosts[index * hosts.len() / run.units.len()];
            }
        }
    }
    Some(assignment)
}

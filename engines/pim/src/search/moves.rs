//! The neighbours of a candidate: changes to the stages in which its critical cycle spends most.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use super::Searcher;
use crate::cost::Cost;
use crate::request::{Stages, Transfers};
use crate::schedule::{Route, Routes, Schedule, Scheduler, Stage};

/// How many of the critical cycle's stages are worked on in a round.
const FOCUS: usize = 2;
/// A stage grows or shrinks by one core in so many.
const RESIZES: [usize; 2] = [16, 8];

#[derive(Clone, Debug)]
pub(crate) enum Move {
    Reroute {
        stage: usize,
        routes: Routes,
    },
    /// Rebuilds `stages` as one stage for each of `parts`: its last unit's end, and its cores.
    Redivide {
        stages: Range<usize>,
        parts: Vec<(usize, usize)>,
    },
    /// Gives a stage cores that were idle, or takes some away so that it exchanges less.
    Resize {
        stage: usize,
        cores: usize,
    },
    /// Gives a stage one more core, from another stage.
    Lend {
        from: usize,
        to: usize,
    },
    /// Gives one unit to another core of its stage.
    Reassign {
        stage: usize,
        unit: usize,
        core: usize,
    },
}

impl Searcher<'_> {
    pub(super) fn moves(&self, schedule: &Schedule, cost: &Cost) -> Vec<Move> {
        let shares = cost.stage_contributions(schedule);
        let mut critical: Vec<usize> = (0..shares.len())
            .filter(|&stage| shares[stage] > 0.0)
            .collect();
        critical.sort_by(|&a, &b| shares[b].total_cmp(&shares[a]));
        critical.truncate(FOCUS);

        let mut moves = Vec::new();
        for stage in critical {
            if self.options.transfers == Transfers::Auto {
                reroutes(schedule, stage, &mut moves);
            }
            reassignments(schedule, cost, stage, &mut moves);
            for first in stage.saturating_sub(1)..(stage + 1).min(schedule.stages.len() - 1) {
                self.redivisions(schedule, first, first == stage, &mut moves);
            }
            self.core_moves(schedule, stage, &mut moves);
            let Stage {
                ref units, cores, ..
            } = *schedule.stages[stage];
            if self.options.stages == Stages::Auto && cores > 1 {
                let middle = units.start
                    + schedule.stages[stage]
                        .assignment
                        .iter()
                        .filter(|&&core| core < cores / 2)
                        .count();
                moves.push(Move::Redivide {
                    stages: stage..stage + 1,
                    parts: vec![(middle, cores / 2), (units.end, cores - cores / 2)],
                });
            }
        }
        moves
    }

    /// Moves the boundary between stage `first` and the next, to relieve one of them.
    fn redivisions(
        &self,
        schedule: &Schedule,
        first: usize,
        relieve_first: bool,
        moves: &mut Vec<Move>,
    ) {
        let (before, after) = (&schedule.stages[first], &schedule.stages[first + 1]);
        let relieved = if relieve_first { before } else { after };
        let one_core = relieved.units.len().div_ceil(relieved.cores);
        let mut shifts = vec![
            1,
            2,
            relieved.cores,
            one_core.div_ceil(4),
            one_core.div_ceil(2),
            relieved.units.len() / 8,
        ];
        shifts.sort_unstable();
        shifts.dedup();
        for shift in shifts
            .into_iter()
            .filter(|shift| (1..relieved.units.len()).contains(shift))
        {
            let boundary = if relieve_first {
                before.units.end - shift
            } else {
                before.units.end + shift
            };
            moves.push(Move::Redivide {
                stages: first..first + 2,
                parts: vec![(boundary, before.cores), (after.units.end, after.cores)],
            });
        }
        if self.options.stages == Stages::Auto {
            moves.push(Move::Redivide {
                stages: first..first + 2,
                parts: vec![(after.units.end, before.cores + after.cores)],
            });
        }
    }

    fn core_moves(&self, schedule: &Schedule, to: usize, moves: &mut Vec<Move>) {
        let (had, idle) = (
            schedule.stages[to].cores,
            self.chip.cores - schedule.cores(),
        );
        let steps = RESIZES.map(|part| had / part);
        let larger = steps
            .into_iter()
            .chain([1])
            .map(|more| had + more.min(idle));
        let mut sizes = BTreeSet::from_iter(larger.chain(steps.map(|fewer| had - fewer)));
        sizes.remove(&had);
        moves.extend(
            sizes
                .into_iter()
                .map(|cores| Move::Resize { stage: to, cores }),
        );
        if idle > 0 {
            return;
        }
        let without_a_core = |&stage: &usize| {
            let Stage {
                makespan, cores, ..
            } = *schedule.stages[stage];
            makespan * cores as u64 / (cores as u64 - 1)
        };
        let lenders = (0..schedule.stages.len())
            .filter(|&stage| stage != to && schedule.stages[stage].cores > 1);
        moves.extend(
            lenders
                .min_by_key(without_a_core)
                .map(|from| Move::Lend { from, to }),
        );
    }
}

/// A stage pays for its own transfers, and for those to the next.
fn reroutes(schedule: &Schedule, stage: usize, moves: &mut Vec<Move>) {
    let other = |route| {
        if route == Route::Global {
            Route::Direct
        } else {
            Route::Global
        }
    };
    for index in (stage..schedule.stages.len().min(stage + 2)).filter(|&index| index > 0) {
        let routes = schedule.stages[index].routes;
        moves.push(Move::Reroute {
            stage: index,
            routes: Routes {
                inbound: other(routes.inbound),
                ..routes
            },
        });
    }
    let Stage { routes, cores, .. } = *schedule.stages[stage];
    moves.extend((cores > 1).then_some(Move::Reroute {
        stage,
        routes: Routes {
            internal: other(routes.internal),
            ..routes
        },
    }));
}

/// The stage's most critical core gives a unit at either end to the core beside it.
fn reassignments(schedule: &Schedule, cost: &Cost, stage: usize, moves: &mut Vec<Move>) {
    let first_core: usize = schedule.stages[..stage]
        .iter()
        .map(|stage| stage.cores)
        .sum();
    let Stage {
        ref assignment,
        cores,
        ..
    } = *schedule.stages[stage];
    let shares = &cost.core_contributions()[first_core..first_core + cores];
    let critical = (0..cores)
        .max_by(|&a, &b| shares[a].total_cmp(&shares[b]))
        .unwrap_or(0);
    let own: Vec<usize> = (0..assignment.len())
        .filter(|&unit| assignment[unit] == critical)
        .collect();
    if let [first, .., last] = own[..] {
        for (unit, beside) in [(first, first.wrapping_sub(1)), (last, last + 1)] {
            moves.extend(
                assignment
                    .get(beside)
                    .map(|&core| Move::Reassign { stage, unit, core }),
            );
        }
    }
}

impl Move {
    /// The stages after the move, or None if they cannot be packed.
    pub(crate) fn apply(
        &self,
        scheduler: &Scheduler,
        stages: &[Arc<Stage>],
    ) -> Option<Vec<Arc<Stage>>> {
        let mut stages = stages.to_vec();
        let resized = |stage: &Stage, cores| {
            (scheduler.best_stage(stage.units.clone(), cores, stage.routes)).map(Arc::new)
        };
        match *self {
            Self::Reroute { stage, routes } => {
                stages[stage] = Arc::new(scheduler.stage(
                    stages[stage].units.start,
                    stages[stage].assignment.clone(),
                    routes,
                ));
            }
            Self::Redivide {
                stages: ref replaced,
                ref parts,
            } => {
                let mut start = stages[replaced.start].units.start;
                let mut rebuilt = Vec::new();
                for (index, &(end, cores)) in parts.iter().enumerate() {
                    let routes = stages[(replaced.start + index).min(replaced.end - 1)].routes;
                    rebuilt.push(Arc::new(scheduler.best_stage(
                        std::mem::replace(&mut start, end)..end,
                        cores,
                        routes,
                    )?));
                }
                stages.splice(replaced.clone(), rebuilt);
            }
            Self::Resize { stage, cores } => stages[stage] = resized(&stages[stage], cores)?,
            Self::Lend { from, to } => {
                stages[from] = resized(&stages[from], stages[from].cores - 1)?;
                stages[to] = resized(&stages[to], stages[to].cores + 1)?;
            }
            Self::Reassign { stage, unit, core } => {
                let Stage {
                    ref units,
                    ref assignment,
                    routes,
                    ..
                } = *stages[stage];
                let mut assignment = assignment.clone();
                assignment[unit] = core;
                let own = units
                    .clone()
                    .zip(&assignment)
                    .filter(|&(_, &other)| other == core);
                let mut parts: Vec<_> = own
                    .filter_map(|(unit, _)| scheduler.tiling.unit_part(unit))
                    .collect();
                parts.dedup();
                if parts
                    .iter()
                    .map(|&part| scheduler.tiling.parts[part].crossbars())
                    .sum::<usize>()
                    > scheduler.chip.crossbars
                {
                    return None;
                }
                stages[stage] = Arc::new(scheduler.stage(units.start, assignment, routes));
            }
        }
        Some(stages)
    }

    pub(crate) fn describe(&self) -> String {
        match self {
            Self::Reroute { stage, .. } => format!("rerouted stage {stage}"),
            Self::Redivide { stages, parts } if parts.len() < stages.len() => {
                format!("merged stage {} with the next", stages.start)
            }
            Self::Redivide { stages, parts } if parts.len() > stages.len() => {
                format!("split stage {}", stages.start)
            }
            Self::Redivide { stages, .. } => format!("moved the end of stage {}", stages.start),
            Self::Resize { stage, cores } => format!("ran stage {stage} on {cores} cores"),
            Self::Lend { to, .. } => format!("gave stage {to} a core"),
            Self::Reassign { stage, .. } => format!("moved tasks within stage {stage}"),
        }
    }
}

//! A few tilings, each packed into a pipeline in one way.
//!
//! One tiling is packed with each kind of route. Others are tried with the kind that did best, and
//! a last one takes each layer's mapping from the pipeline in which it needed least of the chip.

use std::num::NonZeroUsize;
use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::pack::Packer;
use super::regroup::regroup;
use super::{LAYER_MEMORY, Pool, Proposal, Searcher, by_layer};
use crate::chip::{Chip, Cycles};
use crate::error::Error;
use crate::mapping::{Choice, MappingGoal, MappingTable};
use crate::request::{Objective, Stages, Transfers};
use crate::schedule::{Route, Routes, Schedule, Scheduler, Stage};
use crate::tile::{Grain, Tiling, Width};

/// Crossbar tasks are cut to this share of the interval, which bounds a core's idle remainder.
const GRAIN: f64 = 1.0 / 32.0;
/// The same where tiles are cut with the tasks, so that there are many more of both.
const CUT_GRAIN: f64 = 1.0 / 12.0;
const CROWDING: f64 = 0.25;
/// Where energy is the objective, all of it counts for this many times the chip's cores.
const THRIFT: f64 = 16.0;
/// Under a limit on latency, each seed is also regrouped into so many stages.
const FEWER_STAGES: [usize; 6] = [3, 4, 6, 8, 12, 16];

/// Memory is short if it makes the layers take this many times as long.
const CRAMPED: f64 = 1.15;
/// Tiles that are cut to save memory leave wider gaps, and so may fill only this percentage of it.
const CUT_FILL: usize = 82;

#[derive(Clone, Copy)]
pub(super) enum Packing {
    /// Stages may begin and end anywhere.
    Free(Width),
    ByLayer,
}

/// Factors on a goal's period, crowding and transfer time. A layer's estimate cannot see its
/// neighbours, so each way in which it may err gets a variant.
type Bias = [f64; 3];
const VARIANTS: [Bias; 6] = [
    [1.0, 0.0, 1.0],
    [1.0, 4.0, 1.0],
    [0.7, 1.0, 1.0],
    [1.5, 1.0, 1.0],
    [1.0, 1.0, 4.0],
    [1.0, 2.0, 0.25],
];
/// Where crossbars are scarce, only more frugal mappings may pack at all.
const FRUGAL: [Bias; 5] = [
    [1.0, 1.0, 1.0],
    [1.5, 2.0, 1.0],
    [3.0, 3.0, 1.0],
    [10.0, 3.0, 1.0],
    [1000.0, 3.0, 1.0],
];

struct Packed {
    choice: Choice,
    tiling: Arc<Tiling>,
    routes: Routes,
    stages: Vec<Arc<Stage>>,
    interval: Cycles,
}

pub(super) struct SeedBuilder<'a> {
    searcher: &'a Searcher<'a>,
    mapping_table: &'a MappingTable,
    /// With only the cores that the seeds may use.
    chip: Chip<'a>,
    goal: MappingGoal,
    packing: Packing,
}

pub(super) fn add_packed(builder: &SeedBuilder, pool: &mut Pool) -> Result<(), Error> {
    let (searcher, known) = (builder.searcher, pool.search.candidates.len());
    let all_routes = routes(searcher.options.transfers);
    let first = builder.first(all_routes[0])?;
    let other_routes = all_routes[1..].par_iter().filter_map(|&routes| {
        builder.pack(&first.choice, first.tiling.clone(), routes, first.interval)
    });
    let mut packed: Vec<Packed> = other_routes.collect();
    packed.insert(0, first);
    builder.offer(pool, &packed, "packed");

    let best = searcher
        .ranking(&pool.search.candidates[known..])
        .first()
        .map(|&best| pool.search.candidates[known + best].schedule.stages[0].routes);
    let base = packed.swap_remove(
        packed
            .iter()
            .position(|packed| Some(packed.routes) == best)
            .unwrap_or(0),
    );
    let mut choices = vec![base.choice.clone()];
    for choice in VARIANTS.map(|bias| builder.choose(bias, base.routes)) {
        choices.extend((!choices.contains(&choice)).then_some(choice));
    }
    let try_choice = |choice: &Choice, like: &Packed| {
        builder.pack(choice, builder.tile(choice), like.routes, like.interval)
    };
    let mut packed: Vec<Packed> = choices[1..]
        .par_iter()
        .filter_map(|choice| try_choice(choice, &base))
        .collect();
    builder.offer(pool, &packed, "packed with other mappings");

    packed.push(base);
    let mixed = Some(builder.mix(&packed)).filter(|mixed| !choices.contains(mixed));
    let fastest = packed.iter().min_by_key(|packed| packed.interval);
    builder.offer(
        pool,
        mixed
            .zip(fastest)
            .and_then(|(mixed, like)| try_choice(&mixed, like))
            .as_slice(),
        "packed with each layer's best mapping",
    );

    match searcher.options.stages {
        Stages::Exactly(asked) if pool.search.generated == 0 => {
            let most = packed
                .iter()
                .map(|packed| packed.tiling.units().min(searcher.chip.cores))
                .max()
                .unwrap_or(0);
            Err(Error::TooManyStages {
                asked: asked.get(),
                most,
            })
        }
        _ => Ok(()),
    }
}

/// The routes to try, the likeliest first.
pub(super) fn routes(transfers: Transfers) -> Vec<Routes> {
    let [global, mixed, direct] = [
        (Route::Global, Route::Global),
        (Route::Global, Route::Direct),
        (Route::Direct, Route::Direct),
    ]
    .map(|(inbound, internal)| Routes { inbound, internal });
    match transfers {
        Transfers::Global => vec![global],
        Transfers::Direct => vec![direct],
        Transfers::Auto => vec![global, mixed, direct],
    }
}

impl<'a> SeedBuilder<'a> {
    pub(super) fn new(searcher: &'a Searcher, cores: usize, packing: Packing) -> Self {
        let (chip, mapping_table) = (searcher.chip.with_cores(cores), &searcher.mapping_table);
        let memory = (chip.memory as f64 * LAYER_MEMORY) as usize;
        let thrift = match searcher.goal.objective {
            Objective::Energy => {
                THRIFT * cores as f64 / mapping_table.energy_pj(&mapping_table.most_compact(memory))
            }
            _ => 0.0,
        };
        let route = routes(searcher.options.transfers)[0].internal;
        let mut goal = MappingGoal {
            period: 0.0,
            memory,
            transfer: searcher.transfer_costs.passing_a_sum(route),
            crowding: CROWDING,
            thrift,
        };
        goal.period = mapping_table.balanced_period(&chip, goal);
        Self {
            searcher,
            mapping_table,
            chip,
            goal,
            packing,
        }
    }

    /// Chooses mappings as if a core had so many times its memory.
    pub(super) fn with_memory(mut self, factor: usize) -> Self {
        self.goal.memory *= factor;
        self.goal.period = self.mapping_table.balanced_period(&self.chip, self.goal);
        self
    }

    pub(super) fn is_cramped(&self) -> bool {
        let roomy = MappingGoal {
            memory: usize::MAX,
            ..self.goal
        };
        self.goal.period > CRAMPED * self.mapping_table.balanced_period(&self.chip, roomy)
    }

    fn scheduler<'s>(&'s self, tiling: &'s Tiling) -> Scheduler<'s> {
        let usual = self.searcher.scheduler(tiling);
        Scheduler {
            chip: &self.chip,
            memory: match self.packing {
                Packing::Free(Width::Cut) => self.chip.memory * CUT_FILL / 100,
                _ => usual.memory,
            },
            ..usual
        }
    }

    fn choose(&self, [period, crowding, transfer]: Bias, routes: Routes) -> Choice {
        let goal = MappingGoal {
            period: self.goal.period * period,
            crowding: self.goal.crowding * crowding,
            transfer: self.searcher.transfer_costs.passing_a_sum(routes.internal) * transfer,
            ..self.goal
        };
        self.mapping_table.choose(&self.chip, goal).0
    }

    /// The least frugal tiling that packs.
    fn first(&self, routes: Routes) -> Result<Packed, Error> {
        let compact = std::iter::once_with(|| self.mapping_table.most_compact(self.goal.memory));
        let mut choices = FRUGAL
            .into_iter()
            .map(|bias| self.choose(bias, routes))
            .chain(compact);
        choices
            .find_map(|choice| {
                self.pack(
                    &choice,
                    self.tile(&choice),
                    routes,
                    self.goal.period as Cycles,
                )
            })
            .ok_or_else(|| Error::Unpackable {
                needed: self.mapping_table.fewest_crossbars(),
                cores: self.searcher.chip.cores,
                each: self.searcher.chip.crossbars,
            })
    }

    fn tile(&self, choice: &Choice) -> Arc<Tiling> {
        let (cycles, width) = match self.packing {
            Packing::Free(width) => (self.goal.period * GRAIN, width),
            Packing::ByLayer => (self.goal.period * CUT_GRAIN, Width::Cut),
        };
        self.searcher.tile(
            choice,
            Grain {
                cycles,
                width,
                run: self
                    .chip
                    .cheapest_run(self.searcher.elements() / self.chip.cores as f64),
            },
        )
    }

    fn pack(
        &self,
        choice: &Choice,
        tiling: Arc<Tiling>,
        routes: Routes,
        guess: Cycles,
    ) -> Option<Packed> {
        let _timing = self.searcher.timers.constructive_packing_seconds.start();
        let packer = Packer {
            scheduler: self.scheduler(&tiling),
            routes,
            attempts: &self.searcher.packing_attempts,
        };
        let (stages, interval) = match self.packing {
            Packing::Free(_) => packer.pack(guess)?,
            Packing::ByLayer => by_layer::pack(&packer.scheduler, routes)?,
        };
        Some(Packed {
            choice: choice.clone(),
            tiling,
            routes,
            stages,
            interval,
        })
    }

    fn offer(&self, pool: &mut Pool, packed: &[Packed], origin: &str) {
        let mut counts = vec![self.searcher.options.stages];
        if self.searcher.goal.minds_latency() && counts == [Stages::Auto] {
            counts.extend(
                FEWER_STAGES
                    .into_iter()
                    .filter_map(NonZeroUsize::new)
                    .map(Stages::Exactly),
            );
        }
        let propose = |(
            Packed {
                tiling,
                routes,
                stages,
                ..
            },
            count,
        ): (&Packed, Stages)| {
            let scheduler = self.scheduler(tiling);
            let stages = match count {
                Stages::Auto => stages.clone(),
                Stages::Exactly(count)
                    if count.get() > tiling.units().min(scheduler.chip.cores) =>
                {
                    return None;
                }
                Stages::Exactly(count) => regroup(&scheduler, stages, count.get(), *routes),
            };
            Some(Proposal {
                schedule: Schedule {
                    tiling: tiling.clone(),
                    stages,
                    memory: scheduler.memory,
                },
                parent: None,
                origin: origin.to_owned(),
                recipe: None,
            })
        };
        let all = Vec::from_iter(
            packed
                .iter()
                .flat_map(|it| counts.iter().map(move |&count| (it, count))),
        );
        pool.search.considered += all.len();
        self.searcher.admit(
            pool,
            all.into_par_iter().filter_map(propose).collect(),
            self.searcher.options.evaluation_budget.get(),
        );
    }

    fn mix(&self, packed: &[Packed]) -> Choice {
        let takes: Vec<Vec<f64>> = packed
            .iter()
            .map(|packed| self.cycles_taken(packed))
            .collect();
        let thriftiest = |layer: usize| {
            (0..packed.len())
                .min_by(|&a, &b| takes[a][layer].total_cmp(&takes[b][layer]))
                .unwrap_or(0)
        };
        Choice::mix(self.mapping_table.layers.len(), |layer| {
            &packed[thriftiest(layer)].choice
        })
    }

    /// The core time that each layer takes up. A core's whole interval is shared among its units,
    /// so transfers and idling count against the layers that cause them.
    fn cycles_taken(
        &self,
        Packed {
            tiling,
            stages,
            interval,
            ..
        }: &Packed,
    ) -> Vec<f64> {
        let layer_of: FxHashMap<_, _> = self
            .mapping_table
            .layers
            .iter()
            .enumerate()
            .map(|(index, layer)| (layer.nodes[0], index))
            .collect();
        let mut taken = vec![0.0; self.mapping_table.layers.len()];
        let mut start = 0;
        for core in stages
            .iter()
            .flat_map(|stage| stage.assignment.chunk_by(|a, b| a == b))
        {
            let units = start..start + core.len();
            let stretch = *interval as f64 / tiling.cycles(units.clone()) as f64;
            start = units.end;
            for unit in units {
                if let Some(&layer) = tiling
                    .unit_tasks(unit)
                    .iter()
                    .find_map(|task| layer_of.get(&task.node))
                {
                    taken[layer] += stretch * tiling.cycles(unit..unit + 1) as f64;
                }
            }
        }
        taken
    }
}

//! The first candidates: a few tilings, each packed into a pipeline.
//!
//! One tiling is packed with each kind of route. Others are tried with the kind that did best, and
//! a last one takes each layer's mapping from the pipeline in which it needed least of the chip.

use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::pack::Packer;
use super::regroup::regroup;
use super::{Pool, Proposal, Searcher};
use crate::chip::Cycles;
use crate::error::Error;
use crate::mapping::{Choice, MappingGoal, MappingTable};
use crate::request::{Stages, Transfers};
use crate::schedule::{Route, Routes, Schedule, Stage};
use crate::tile::Tiling;

/// Crossbar tasks are cut to this share of the interval, which bounds a core's idle remainder.
const GRAIN: f64 = 1.0 / 32.0;
/// The share of a core's memory that a layer's own buffers may take.
const LAYER_MEMORY: f64 = 0.55;
const CROWDING: f64 = 0.25;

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

struct SeedBuilder<'a> {
    searcher: &'a Searcher<'a>,
    mapping_table: MappingTable,
    goal: MappingGoal,
}

pub(super) fn add_seeds(searcher: &Searcher, pool: &mut Pool) -> Result<(), Error> {
    let builder = SeedBuilder::new(searcher)?;
    let all_routes = routes(searcher.options.transfers);
    let first = builder.first(all_routes[0])?;
    let other_routes = all_routes[1..].par_iter().filter_map(|&routes| {
        builder.pack(&first.choice, first.tiling.clone(), routes, first.interval)
    });
    let mut packed: Vec<Packed> = other_routes.collect();
    packed.insert(0, first);
    builder.offer(pool, &packed, "packed");

    let best = searcher
        .ranking(&pool.search.candidates)
        .first()
        .map(|&best| pool.search.candidates[best].schedule.stages[0].routes);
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
fn routes(transfers: Transfers) -> Vec<Routes> {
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
    fn new(searcher: &'a Searcher) -> Result<Self, Error> {
        let chip = searcher.chip;
        let goal = MappingGoal {
            period: 0.0,
            memory: (chip.memory as f64 * LAYER_MEMORY) as usize,
            transfer: 0.0,
            crowding: CROWDING,
        };
        let mut builder = Self {
            searcher,
            mapping_table: MappingTable::new(searcher.network, chip),
            goal,
        };
        builder.mapping_table.check_fit(chip)?;
        let transfer = builder.transfer(routes(searcher.options.transfers)[0]);
        builder.goal.period = builder
            .mapping_table
            .balanced_period(chip, MappingGoal { transfer, ..goal });
        Ok(builder)
    }

    fn transfer(&self, routes: Routes) -> f64 {
        let transfer_cost = self.searcher.transfer_costs.by(routes.internal);
        transfer_cost.give.per_byte
            + transfer_cost.take.per_byte
            + self.searcher.transfer_costs.merge.per_byte
    }

    fn choose(&self, [period, crowding, transfer]: Bias, routes: Routes) -> Choice {
        let goal = MappingGoal {
            period: self.goal.period * period,
            crowding: self.goal.crowding * crowding,
            transfer: self.transfer(routes) * transfer,
            ..self.goal
        };
        self.mapping_table.choose(self.searcher.chip, goal).0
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
        let Searcher {
            chip,
            network,
            timers,
            ..
        } = *self.searcher;
        Arc::new(Tiling::new(
            chip,
            network,
            &self.mapping_table,
            choice,
            self.goal.period * GRAIN,
            &timers.dependency_analysis_seconds,
        ))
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
            scheduler: self.searcher.scheduler(&tiling),
            routes,
            attempts: &self.searcher.packing_attempts,
        };
        let (stages, interval) = packer.pack(guess)?;
        Some(Packed {
            choice: choice.clone(),
            tiling,
            routes,
            stages,
            interval,
        })
    }

    fn offer(&self, pool: &mut Pool, packed: &[Packed], origin: &str) {
        let propose = |Packed {
                           tiling,
                           routes,
                           stages,
                           ..
                       }: &Packed| {
            let scheduler = self.searcher.scheduler(tiling);
            let stages = match self.searcher.options.stages {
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
            })
        };
        pool.search.considered += packed.len();
        self.searcher.admit(
            pool,
            packed.par_iter().filter_map(propose).collect(),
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

//! Candidates whose layers overlap within a sample. Each is made afresh from a recipe, and its
//! neighbours from recipes that differ in one choice.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::packed::routes;
use super::{Candidate, LAYER_MEMORY, Pool, Proposal, Searcher};
use crate::mapping::LatencyGoal;
use crate::quantise::network::NodeId;
use crate::realise::{Step, realise};
use crate::request::Objective;
use crate::schedule::{Overlap, Route, Routes, Schedule};
use crate::tile::{Grain, Width};

/// The numbers of stages that are tried at first, where the interval counts too.
const STAGES: [usize; 3] = [2, 3, 4];
/// How many of the critical path's layers are offered more replicas.
const FOCUS: usize = 3;

#[derive(Clone, Debug)]
pub(crate) struct Recipe {
    exposure: f64,
    /// The share of the crossbars that mappings are chosen for.
    mapping_fill: f64,
    /// A crossbar task's time, as a share of the work that each core would have.
    grain: f64,
    overlap: Overlap,
}

/// A recipe, its parent and how they differ.
pub(super) type Variation = (Recipe, Option<usize>, String);

impl Searcher<'_> {
    pub(super) fn seed_overlapped(&self, pool: &mut Pool) {
        let asked = self.options.stages.count();
        let recipe = |Routes { inbound, internal }| Recipe {
            exposure: 1.0,
            mapping_fill: 1.0,
            grain: 1.0 / 60.0,
            overlap: Overlap {
                sums: internal,
                tiles: inbound,
                stages: vec![1.0; asked.unwrap_or(1)],
                fill: 0.92,
                urgency: vec![1.0; self.network.nodes.len()],
                patience: 3.0,
                port_price: 4.0,
            },
        };
        let offer = |pool: &mut Pool, recipes: Vec<Recipe>| {
            pool.search.considered += recipes.len();
            let seeds = recipes
                .into_iter()
                .map(|it| (it, None, "overlapped layers".to_owned()));
            let proposals = self.overlap(pool, seeds.collect());
            self.admit(pool, proposals, self.options.evaluation_budget.get());
        };
        offer(
            pool,
            routes(self.options.transfers)
                .into_iter()
                .map(recipe)
                .collect(),
        );

        let candidates = &pool.search.candidates;
        let best = self
            .ranking(candidates)
            .first()
            .and_then(|&it| candidates[it].recipe.clone());
        if let Some(best) =
            best.filter(|_| asked.is_none() && self.goal.objective != Objective::Latency)
        {
            let divided = |stages| best.with(|it| it.overlap.stages = vec![1.0; stages]);
            offer(pool, STAGES.map(divided).into());
        }
    }

    pub(super) fn variations(&self, candidates: &[Candidate], beam: &[usize]) -> Vec<Variation> {
        let of_parent = |&parent: &usize| {
            let changes = self.changes(&candidates[parent]).into_iter();
            changes.map(move |(recipe, origin)| (recipe, Some(parent), origin))
        };
        beam.iter().flat_map(of_parent).collect()
    }

    fn changes(&self, candidate: &Candidate) -> Vec<(Recipe, String)> {
        let Some(recipe) = &candidate.recipe else {
            return Vec::new();
        };
        let mut changes = Vec::new();
        let mut vary = |origin: &str, change: &dyn Fn(&mut Recipe)| {
            changes.push((recipe.with(change), origin.to_owned()));
        };
        vary("mapped for shorter layers", &|it| it.exposure *= 2.5);
        vary("mapped for less work", &|it| it.exposure /= 2.5);
        vary("mapped for fewer crossbars", &|it| it.mapping_fill /= 1.5);
        vary("mapped for more crossbars", &|it| it.mapping_fill *= 1.5);
        vary("cut tasks finer", &|it| it.grain /= 1.6);
        vary("cut tasks coarser", &|it| it.grain *= 1.6);
        vary("kept tasks nearer their data", &|it| {
            it.overlap.patience *= 2.0
        });
        vary("let tasks go further from their data", &|it| {
            it.overlap.patience /= 2.0
        });
        vary("spared global memory", &|it| it.overlap.port_price *= 6.0);
        vary("made more replicas", &|it| {
            it.overlap.fill = (it.overlap.fill / 0.85).min(1.0)
        });
        vary("made fewer replicas", &|it| it.overlap.fill *= 0.85);
        if let (Ok(cost), 2..) = (&candidate.cost, recipe.overlap.stages.len()) {
            let shares = cost.stage_contributions(&candidate.schedule);
            let makespans = Vec::from_iter(
                candidate
                    .schedule
                    .stages
                    .iter()
                    .map(|it| it.makespan as f64),
            );
            vary("gave the critical stage more cores", &|it| {
                for (weight, share) in it.overlap.stages.iter_mut().zip(&shares) {
                    *weight *= 1.0 + 0.12 * share / cost.interval;
                }
            });
            vary("gave cores by each stage's time", &|it| {
                for (weight, makespan) in it.overlap.stages.iter_mut().zip(&makespans) {
                    *weight *= makespan / cost.interval;
                }
            });
        }
        let layers = self.critical_layers(candidate);
        let longest = layers.first().map_or(0.0, |&(_, cycles)| cycles);
        vary("gave replicas by the critical path", &|it| {
            for (node, cycles) in &layers {
                it.overlap.urgency[node.index()] *= 1.0 + 2.0 * cycles / longest;
            }
        });
        for (node, _) in layers.iter().take(FOCUS) {
            let origin = format!("gave {} more replicas", self.network.nodes[*node].name);
            vary(&origin, &|it| it.overlap.urgency[node.index()] *= 2.5);
        }
        changes
    }

    /// The time that the critical path spends in each layer's crossbar tasks, the most first.
    fn critical_layers(&self, Candidate { schedule, cost, .. }: &Candidate) -> Vec<(NodeId, f64)> {
        let (Ok(cost), Ok(realised)) = (cost, realise(schedule, self.chip)) else {
            return Vec::new();
        };
        let mut times = FxHashMap::<NodeId, f64>::default();
        for leg in &cost.critical_path {
            for step in &realised.cores[leg.core].steps[leg.steps.clone()] {
                if let Step::Run(task) = *step
                    && let task = &schedule.tiling.tasks[task]
                    && task.part().is_some()
                {
                    *times.entry(task.node).or_default() += task.cycles as f64;
                }
            }
        }
        let mut layers = Vec::from_iter(times);
        layers.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
        layers
    }

    /// The schedules of those recipes whose parts fit the cores.
    pub(super) fn overlap(&self, pool: &mut Pool, variations: Vec<Variation>) -> Vec<Proposal> {
        let _timing = self.timers.neighborhood_seconds.start();
        let key = |(recipe, ..): &Variation| {
            let goal = LatencyGoal {
                exposure: recipe.exposure / recipe.overlap.stages.len() as f64,
                fill: recipe.mapping_fill,
                memory: (self.chip.memory as f64 * LAYER_MEMORY) as usize,
                transfer: self.transfer_costs.passing_a_sum(recipe.overlap.sums)
                    + match recipe.overlap.sums {
                        Route::Global => {
                            2.0 * recipe.overlap.port_price * self.transfer_costs.port.per_byte
                        }
                        Route::Direct => 0.0,
                    },
            };
            let choice =
                self.mapping_table
                    .choose_for_latency(self.chip, goal, &recipe.overlap.urgency);
            let stages = recipe.overlap.stages.len() as f64;
            let cycles =
                recipe.grain * stages * self.mapping_table.cycles(&choice) / self.chip.cores as f64;
            // A core may work on any layer, and so needs the constants of many.
            let sharers = self.chip.cores * self.mapping_table.layers.len().max(1);
            let run = self.chip.cheapest_run(self.elements() / sharers as f64);
            (
                choice,
                Grain {
                    cycles,
                    width: Width::Cut,
                    run,
                },
            )
        };
        let keys: Vec<_> = variations.par_iter().map(key).collect();
        let tilings = &mut pool.shared_tilings;
        for key in &keys {
            if tilings.iter().all(|(known, _)| known != key) {
                tilings.push((key.clone(), self.tile(&key.0, key.1)));
            }
        }
        let propose = |((recipe, parent, origin), key): (Variation, _)| {
            let (_, tiling) = tilings.iter().find(|(known, _)| *known == key)?;
            let scheduler = self.scheduler(tiling);
            let schedule = Schedule {
                stages: scheduler.overlapped(&recipe.overlap)?,
                tiling: tiling.clone(),
                memory: scheduler.memory,
            };
            Some(Proposal {
                schedule,
                parent,
                origin,
                recipe: Some(recipe),
            })
        };
        variations
            .into_par_iter()
            .zip(keys)
            .filter_map(propose)
            .collect()
    }
}

impl Recipe {
    fn with(&self, change: impl FnOnce(&mut Self)) -> Self {
        let mut changed = self.clone();
        change(&mut changed);
        changed
    }
}

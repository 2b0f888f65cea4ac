//! Pass 5: a beam search over schedules, within a budget of cost evaluations.
//!
//! Work is spread over threads but gathered in a fixed order, so the result does not depend on
//! their number.

mod by_layer;
mod moves;
mod overlapped;
mod pack;
mod packed;
mod pool;
mod regroup;
mod seeds;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;
use rustc_hash::FxHashSet;
use serde::Serialize;

use crate::chip::Chip;
use crate::error::Error;
use crate::goal::Goal;
use crate::mapping::{Choice, MappingTable};
use crate::quantise::network::{Network, Op};
use crate::request::{Event, Objective, Observer, Options};
use crate::schedule::{Schedule, Scheduler, TransferCosts};
use crate::stopwatch::Timers;
use crate::tile::{Grain, Tiling};
pub(crate) use pool::Candidate;
use pool::{Pool, Proposal};

/// The percentage of a core's memory that buffers may fill. The rest is for gaps between them.
const USUAL_FILL: usize = 92;
/// The share of a core's memory that a layer's own buffers may take.
const LAYER_MEMORY: f64 = 0.55;
/// Lower percentages, tried on the best schedule in case the allocator needs wider gaps.
const LOWER_FILLS: [usize; 3] = [80, 65, 45];
/// The search ends after this many rounds in which its best candidate stays the same.
const MAX_IDLE_ROUNDS: usize = 4;
/// The same if that candidate has a recipe, since such a round takes far longer.
const MAX_IDLE_RECIPE_ROUNDS: usize = 3;
/// And such a candidate takes this many places in the beam.
const RECIPE_BEAM: usize = 4;
/// A stage with this many layers is also scheduled so that they overlap.
const LAYERS_TO_OVERLAP: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Termination {
    BudgetExhausted,
    NoImprovement,
    NoNeighbours,
}

pub(crate) struct Search {
    pub goal: Goal,
    pub candidates: Vec<Candidate>,
    /// Schedules that were packed, the repeated ones too.
    pub generated: usize,
    /// Seeds and moves, whether or not they could be packed.
    pub considered: usize,
    pub rounds: usize,
    pub packing_attempts: usize,
    pub termination: Termination,
}

struct Searcher<'a> {
    network: &'a Network,
    chip: &'a Chip<'a>,
    options: &'a Options,
    timers: &'a Timers,
    goal: Goal,
    mapping_table: MappingTable,
    transfer_costs: TransferCosts,
    packing_attempts: AtomicUsize,
    costed: AtomicUsize,
    observer: Observer<'a>,
}

pub(crate) fn search(
    network: &Network,
    chip: &Chip,
    options: &Options,
    timers: &Timers,
    observer: Observer,
) -> Result<Search, Error> {
    let _timing = timers.search_seconds.start();
    let searcher = Searcher {
        network,
        chip,
        options,
        timers,
        goal: Goal::new(options, chip),
        mapping_table: timers
            .candidate_generation_seconds
            .time(|| MappingTable::new(network, chip)),
        transfer_costs: TransferCosts::new(chip),
        packing_attempts: AtomicUsize::new(0),
        costed: AtomicUsize::new(0),
        observer,
    };
    crate::segment::check_fit(network, chip, &searcher.mapping_table)?;
    let budget = options.evaluation_budget.get();
    searcher.report(0);

    let search = Search {
        goal: searcher.goal,
        candidates: Vec::new(),
        generated: 0,
        considered: 0,
        rounds: 0,
        packing_attempts: 0,
        termination: Termination::NoNeighbours,
    };
    let mut pool = Pool::new(search);
    timers
        .candidate_generation_seconds
        .time(|| searcher.seed(&mut pool))?;
    if let (true, Some(error)) = (pool.search.candidates.is_empty(), &pool.unlinked) {
        return Err(Error::Noc(error.clone()));
    }

    timers
        .search_refinement_seconds
        .time(|| searcher.refine(&mut pool));
    let variants = searcher.lower_fill_variants(&pool.search.candidates);
    searcher.admit(&mut pool, variants, budget);
    searcher.report(budget);
    Ok(Search {
        packing_attempts: searcher.packing_attempts.into_inner(),
        ..pool.search
    })
}

impl Searcher<'_> {
    /// Tells the observer that `more` candidates have been costed. That is also its chance to stop
    /// the search, so no long step goes without this.
    fn report(&self, more: usize) {
        let budget = self.options.evaluation_budget.get();
        let costed = self.costed.fetch_add(more, Ordering::Relaxed) + more;
        (self.observer)(Event::progress("search", costed.min(budget), budget));
    }

    fn scheduler<'s>(&'s self, tiling: &'s Tiling) -> Scheduler<'s> {
        Scheduler {
            chip: self.chip,
            transfer_costs: &self.transfer_costs,
            tiling,
            memory: self.chip.memory * USUAL_FILL / 100,
        }
    }

    fn seed(&self, pool: &mut Pool) -> Result<(), Error> {
        // Few stages have many layers each, which had better overlap.
        let layers = self.mapping_table.layers.len();
        let are_few = self
            .options
            .stages
            .count()
            .is_some_and(|count| LAYERS_TO_OVERLAP * count <= layers);
        if are_few || self.goal.minds_latency() {
            self.seed_overlapped(pool);
        }
        if self.goal.objective == Objective::Latency
            && !self.ranking(&pool.search.candidates).is_empty()
        {
            return Ok(());
        }
        seeds::add_seeds(self, pool)
    }

    /// How many elements the vector units rescale, add or otherwise finish.
    fn elements(&self) -> f64 {
        let nodes = self
            .network
            .nodes
            .iter()
            .filter(|node| matches!(node.op, Op::Elementwise(_)));
        nodes
            .map(|node| self.network.values[node.output].elements() as f64)
            .sum()
    }

    fn tile(&self, choice: &Choice, grain: Grain) -> Arc<Tiling> {
        self.report(0);
        let ordering = &self.timers.dependency_analysis_seconds;
        Arc::new(Tiling::new(
            self.chip,
            self.network,
            &self.mapping_table,
            choice,
            grain,
            ordering,
        ))
    }

    fn refine(&self, pool: &mut Pool) {
        let budget = self
            .options
            .evaluation_budget
            .get()
            .saturating_sub(LOWER_FILLS.len());
        let mut expanded = FxHashSet::default();
        let (mut leader, mut idle_rounds) = (None, 0);
        pool.search.termination = loop {
            let candidates = &pool.search.candidates;
            let ranking = self.ranking(candidates);
            idle_rounds = if std::mem::replace(&mut leader, ranking.first().copied()) == leader {
                idle_rounds + 1
            } else {
                0
            };
            let (width, patience) =
                match leader.is_some_and(|it: usize| candidates[it].recipe.is_some()) {
                    true => (
                        self.options.beam_width.get().div_ceil(RECIPE_BEAM),
                        MAX_IDLE_RECIPE_ROUNDS,
                    ),
                    false => (self.options.beam_width.get(), MAX_IDLE_ROUNDS),
                };
            let beam: Vec<usize> = ranking
                .into_iter()
                .filter(|&index| expanded.insert(index))
                .take(width)
                .collect();
            if candidates.len() >= budget {
                break Termination::BudgetExhausted;
            } else if beam.is_empty() {
                break Termination::NoNeighbours;
            } else if idle_rounds >= patience {
                break Termination::NoImprovement;
            }

            let (overlapped, packed): (Vec<_>, Vec<_>) = beam
                .into_iter()
                .partition(|&it| candidates[it].recipe.is_some());
            let (considered, mut proposals) = self.neighbours(candidates, &packed);
            let variations = self.variations(candidates, &overlapped);
            pool.search.considered += considered + variations.len();
            proposals.extend(self.overlap(pool, variations));
            pool.search.rounds += 1;
            self.admit(pool, proposals, budget);
        };
    }

    /// The candidates that are expected to fit, the best score first.
    fn ranking(&self, candidates: &[Candidate]) -> Vec<usize> {
        let fitting = candidates
            .iter()
            .enumerate()
            .filter(|(_, candidate)| candidate.peak_bytes <= Some(self.chip.memory));
        let mut scored: Vec<(f64, usize)> = fitting
            .filter_map(|(index, candidate)| {
                Some((self.goal.score(candidate.cost.as_ref().ok()?), index))
            })
            .collect();
        scored.sort_by(|a, b| a.0.total_cmp(&b.0));
        scored.into_iter().map(|(_, index)| index).collect()
    }

    fn neighbours(&self, candidates: &[Candidate], beam: &[usize]) -> (usize, Vec<Proposal>) {
        let _timing = self.timers.neighborhood_seconds.start();
        let moves_of = |&parent: &usize| {
            let Candidate { schedule, cost, .. } = &candidates[parent];
            cost.iter()
                .flat_map(|cost| self.moves(schedule, cost))
                .map(move |change| (parent, change))
                .collect::<Vec<_>>()
        };
        let moves: Vec<_> = beam.iter().flat_map(moves_of).collect();
        let propose = |(parent, change): &(usize, moves::Move)| {
            let schedule = &candidates[*parent].schedule;
            let stages = change.apply(&self.scheduler(&schedule.tiling), &schedule.stages)?;
            Some(Proposal {
                schedule: Schedule {
                    stages,
                    ..schedule.clone()
                },
                parent: Some(*parent),
                origin: change.describe(),
                recipe: None,
            })
        };
        (moves.len(), moves.par_iter().filter_map(propose).collect())
    }

    fn lower_fill_variants(&self, candidates: &[Candidate]) -> Vec<Proposal> {
        let Some(&best) = self.ranking(candidates).first() else {
            return Vec::new();
        };
        let fills = LOWER_FILLS
            .into_iter()
            .map(|percent| (percent, self.chip.memory * percent / 100));
        let variant = |(percent, memory)| Proposal {
            schedule: Schedule {
                memory,
                ..candidates[best].schedule.clone()
            },
            parent: Some(best),
            origin: format!("spills above {percent}% of memory"),
            recipe: None,
        };
        fills
            .filter(|&(_, memory)| Some(memory) < candidates[best].peak_bytes)
            .map(variant)
            .collect()
    }
}

#[cfg(test)]
mod tests;

//! Pass 5: a beam search over schedules, within a budget of cost evaluations.
//!
//! Work is spread over threads but gathered in a fixed order, so the result does not depend on
//! their number.

mod moves;
mod pack;
mod regroup;
mod seeds;

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Instant;

use rayon::prelude::*;
use rustc_hash::FxHashSet;
use serde::Serialize;

use crate::chip::Chip;
use crate::cost::{self, Cost};
use crate::error::Error;
use crate::quantise::network::Network;
use crate::realise::{RealiseError, realise};
use crate::report::Timers;
use crate::request::{Event, Observer, Options};
use crate::schedule::{Schedule, Scheduler, Tariffs};
use crate::select::Facts;
use crate::tile::Tiling;

/// The percentage of a core's memory that buffers may fill. The rest is for gaps between them.
const USUAL_FILL: usize = 92;
/// Lower percentages, tried on the best schedule in case the allocator needs wider gaps.
const CAUTIOUS_FILLS: [usize; 3] = [80, 65, 45];
/// The search ends after this many rounds in which its best candidate stays the same.
const PATIENCE: usize = 4;

struct Proposal {
    schedule: Schedule,
    parent: Option<usize>,
    origin: String,
}

pub struct Candidate {
    pub schedule: Schedule,
    pub parent: Option<usize>,
    /// How it came about.
    pub origin: String,
    /// Why there is no cost, if there is none.
    pub cost: Result<Cost, String>,
    /// The estimate of the fullest core's memory. None if it could not be realised.
    pub peak_bytes: Option<usize>,
    pub realization_seconds: f64,
    pub cost_seconds: f64,
}

impl Candidate {
    pub fn facts(&self) -> Facts {
        let realised = self.peak_bytes.is_some();
        Facts {
            intervals: self
                .cost
                .as_ref()
                .ok()
                .map(|cost| [cost.interval, cost.alternative_tie_interval]),
            // A cost exists only as an exact cycle ratio, and every step that verifies has code.
            convergence_proved: realised.then_some(self.cost.is_ok()),
            lowering_supported: realised.then_some(true),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Termination {
    BudgetExhausted,
    NoImprovement,
    NoNeighbours,
}

pub struct Search {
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
    tariffs: Tariffs,
    packing_attempts: AtomicUsize,
}

/// The candidates so far, with what is needed to refuse a repeat.
struct Pool {
    search: Search,
    seen: FxHashSet<u64>,
    tilings: Vec<Arc<Tiling>>,
    unlinked: Option<RealiseError>,
}

pub fn search(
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
        tariffs: Tariffs::new(chip),
        packing_attempts: AtomicUsize::new(0),
    };
    let budget = options.evaluation_budget.get();
    let report = |done| observer(Event::progress("search", done, budget));
    report(0);

    let search = Search {
        candidates: Vec::new(),
        generated: 0,
        considered: 0,
        rounds: 0,
        packing_attempts: 0,
        termination: Termination::NoNeighbours,
    };
    let mut pool = Pool {
        search,
        seen: FxHashSet::default(),
        tilings: Vec::new(),
        unlinked: None,
    };
    timers
        .candidate_generation_seconds
        .time(|| seeds::plant(&searcher, &mut pool))?;
    if let (true, Some(error)) = (pool.search.candidates.is_empty(), &pool.unlinked) {
        return Err(Error::Noc(error.to_string()));
    }

    timers
        .search_refinement_seconds
        .time(|| searcher.refine(&mut pool, &report));
    let cautious = searcher.cautious_variants(&pool.search.candidates);
    searcher.admit(&mut pool, cautious, budget);
    report(budget);
    Ok(Search {
        packing_attempts: searcher.packing_attempts.into_inner(),
        ..pool.search
    })
}

impl Searcher<'_> {
    fn scheduler<'s>(&'s self, tiling: &'s Tiling) -> Scheduler<'s> {
        Scheduler {
            chip: self.chip,
            tariffs: &self.tariffs,
            tiling,
            memory: self.chip.memory * USUAL_FILL / 100,
        }
    }

    fn refine(&self, pool: &mut Pool, report: &dyn Fn(usize)) {
        let budget = self
            .options
            .evaluation_budget
            .get()
            .saturating_sub(CAUTIOUS_FILLS.len());
        let mut expanded = FxHashSet::default();
        let (mut leader, mut idle_rounds) = (None, 0);
        pool.search.termination = loop {
            let candidates = &pool.search.candidates;
            report(candidates.len());
            let ranking = self.ranking(candidates);
            idle_rounds = if std::mem::replace(&mut leader, ranking.first().copied()) == leader {
                idle_rounds + 1
            } else {
                0
            };
            let beam: Vec<usize> = ranking
                .into_iter()
                .filter(|&index| expanded.insert(index))
                .take(self.options.beam_width.get())
                .collect();
            if candidates.len() >= budget {
                break Termination::BudgetExhausted;
            } else if beam.is_empty() {
                break Termination::NoNeighbours;
            } else if idle_rounds >= PATIENCE {
                break Termination::NoImprovement;
            }

            let (considered, proposals) = self.neighbours(candidates, &beam);
            pool.search.considered += considered;
            pool.search.rounds += 1;
            self.admit(pool, proposals, budget);
        };
    }

    /// The candidates that are expected to fit, the most promising first.
    fn ranking(&self, candidates: &[Candidate]) -> Vec<usize> {
        let fitting = candidates
            .iter()
            .enumerate()
            .filter(|(_, candidate)| candidate.peak_bytes <= Some(self.chip.memory));
        let mut scored: Vec<(f64, usize)> = fitting
            .filter_map(|(index, candidate)| Some((promise(candidate.cost.as_ref().ok()?), index)))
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
            })
        };
        (moves.len(), moves.par_iter().filter_map(propose).collect())
    }

    fn cautious_variants(&self, candidates: &[Candidate]) -> Vec<Proposal> {
        let Some(&best) = self.ranking(candidates).first() else {
            return Vec::new();
        };
        let fills = CAUTIOUS_FILLS
            .into_iter()
            .map(|percent| (percent, self.chip.memory * percent / 100));
        let variant = |(percent, memory)| Proposal {
            schedule: Schedule {
                memory,
                ..candidates[best].schedule.clone()
            },
            parent: Some(best),
            origin: format!("spills above {percent}% of memory"),
        };
        fills
            .filter(|&(_, memory)| Some(memory) < candidates[best].peak_bytes)
            .map(variant)
            .collect()
    }

    /// Costs the proposals that are new, as far as the budget goes.
    fn admit(&self, pool: &mut Pool, proposals: Vec<Proposal>, budget: usize) {
        pool.search.generated += proposals.len();
        let room = budget.saturating_sub(pool.search.candidates.len());
        let fresh: Vec<Proposal> = proposals
            .into_iter()
            .filter(|proposal| pool.is_new(&proposal.schedule))
            .take(room)
            .collect();
        for outcome in fresh
            .into_par_iter()
            .map(|proposal| self.evaluate(proposal))
            .collect::<Vec<_>>()
        {
            match outcome {
                Ok(candidate) => pool.search.candidates.push(candidate),
                Err(error) => pool.unlinked = Some(error),
            }
        }
    }

    /// A schedule that needs a link which the NoC table lacks is no candidate.
    fn evaluate(
        &self,
        Proposal {
            schedule,
            parent,
            origin,
        }: Proposal,
    ) -> Result<Candidate, RealiseError> {
        let started = Instant::now();
        let realised = match self
            .timers
            .candidate_realization_seconds
            .time(|| realise(&schedule, self.chip))
        {
            Err(error @ RealiseError::MissingLink { .. }) => return Err(error),
            other => other.map_err(|error| error.to_string()),
        };
        let realization_seconds = started.elapsed().as_secs_f64();
        let peak_bytes = realised.as_ref().ok().map(|realised| realised.peak_bytes());
        let cost = realised.and_then(|realised| {
            let _timing = self.timers.cost_evaluation_seconds.start();
            cost::cost(self.chip, &schedule.tiling, &realised, self.timers)
                .map_err(|error| error.to_string())
        });
        let cost_seconds = started.elapsed().as_secs_f64() - realization_seconds;
        Ok(Candidate {
            schedule,
            parent,
            origin,
            cost,
            peak_bytes,
            realization_seconds,
            cost_seconds,
        })
    }
}

impl Pool {
    fn is_new(&mut self, schedule: &Schedule) -> bool {
        let known = self
            .tilings
            .iter()
            .position(|tiling| Arc::ptr_eq(tiling, &schedule.tiling));
        let tiling = known.unwrap_or_else(|| {
            self.tilings.push(schedule.tiling.clone());
            self.tilings.len() - 1
        });
        let mut hasher = std::hash::DefaultHasher::new();
        (tiling, schedule.memory).hash(&mut hasher);
        for (index, stage) in schedule.stages.iter().enumerate() {
            // A route that nothing travels makes no difference.
            let routes = (
                (index > 0).then_some(stage.routes.inbound),
                (stage.cores > 1).then_some(stage.routes.internal),
            );
            (&stage.assignment, routes).hash(&mut hasher);
        }
        self.seen.insert(hasher.finish())
    }
}

/// The interval, with credit for having few other cores that are nearly as busy. Many stages bind
/// at once, so relieving one seldom shortens the interval yet.
fn promise(cost: &Cost) -> f64 {
    const SHARPNESS: i32 = 32;
    let crowd: f64 = cost
        .busy
        .iter()
        .map(|&busy| (busy as f64 / cost.interval).powi(SHARPNESS))
        .sum();
    cost.interval * (1.0 + crowd).powf(0.5 / f64::from(SHARPNESS))
}

//! The candidates of a search: each new schedule is realised and costed once.

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::Instant;

use rayon::prelude::*;
use rustc_hash::{FxHashSet, FxHasher};

use super::overlapped::Recipe;
use super::{Search, Searcher};
use crate::chip::Chip;
use crate::cost::{self, Cost, CostError};
use crate::goal::Goal;
use crate::lower::has_code;
use crate::mapping::Choice;
use crate::realise::{RealiseError, realise};
use crate::schedule::Schedule;
use crate::select::Facts;
use crate::tile::{Grain, Tiling};

pub(crate) struct Proposal {
    pub schedule: Schedule,
    pub parent: Option<usize>,
    pub origin: String,
    pub recipe: Option<Recipe>,
}

pub(crate) struct Candidate {
    pub schedule: Schedule,
    pub parent: Option<usize>,
    /// How it came about.
    pub origin: String,
    /// What it was made from, if its layers overlap.
    pub recipe: Option<Recipe>,
    /// Why there is no cost, if there is none.
    pub cost: Result<Cost, CostError>,
    /// The estimate of the fullest core's memory. None if it could not be realised.
    pub peak_bytes: Option<usize>,
    /// Whether all its steps have code. None if it could not be realised.
    lowering_supported: Option<bool>,
    pub realization_seconds: f64,
    pub cost_seconds: f64,
}

impl Candidate {
    pub(crate) fn facts(&self, goal: Goal, chip: &Chip) -> Facts {
        let cost = self.cost.as_ref().ok();
        let too_slow = cost.filter(|cost| goal.excess(cost) > 1.0);
        Facts {
            figures: cost.map(|cost| goal.figures(cost)),
            simulated: None,
            too_slow: too_slow.map(|cost| chip.ns(cost.latency as f64)),
            // A cost exists only as an exact cycle ratio.
            convergence_proved: self.peak_bytes.map(|_| cost.is_some()),
            lowering_supported: self.lowering_supported,
        }
    }
}

/// The candidates so far, with what is needed to refuse a repeat.
pub(crate) struct Pool {
    pub search: Search,
    seen: FxHashSet<u64>,
    tilings: Vec<Arc<Tiling>>,
    /// Those that recipes have asked for.
    pub shared_tilings: Vec<((Choice, Grain), Arc<Tiling>)>,
    pub unlinked: Option<RealiseError>,
}

impl Pool {
    pub(crate) fn new(search: Search) -> Self {
        Self {
            search,
            seen: FxHashSet::default(),
            tilings: Vec::new(),
            shared_tilings: Vec::new(),
            unlinked: None,
        }
    }

    fn is_new(&mut self, schedule: &Schedule) -> bool {
        let known = self
            .tilings
            .iter()
            .position(|tiling| Arc::ptr_eq(tiling, &schedule.tiling));
        let tiling = known.unwrap_or_else(|| {
            self.tilings.push(schedule.tiling.clone());
            self.tilings.len() - 1
        });
        let mut hasher = FxHasher::default();
        (tiling, schedule.memory).hash(&mut hasher);
        for (index, stage) in schedule.stages.iter().enumerate() {
            // A route that nothing travels makes no difference.
            let routes = (
                (index > 0).then_some(stage.routes.inbound),
                (stage.cores > 1).then_some(stage.routes.internal),
            );
            (routes, stage.exchanges.len()).hash(&mut hasher);
            stage
                .placements
                .iter()
                .for_each(|it| (it.task, it.core).hash(&mut hasher));
        }
        self.seen.insert(hasher.finish())
    }
}

impl Searcher<'_> {
    /// Costs the proposals that are new, as far as the budget goes.
    pub(super) fn admit(&self, pool: &mut Pool, proposals: Vec<Proposal>, budget: usize) {
        pool.search.generated += proposals.len();
        let remaining = budget.saturating_sub(pool.search.candidates.len());
        let fresh: Vec<Proposal> = proposals
            .into_iter()
            .filter(|proposal| pool.is_new(&proposal.schedule))
            .take(remaining)
            .collect();
        for outcome in fresh
            .into_par_iter()
            .map(|proposal| self.evaluate(proposal))
            .inspect(|_| self.report(1))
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
            recipe,
        }: Proposal,
    ) -> Result<Candidate, RealiseError> {
        let started = Instant::now();
        let realised = match self
            .timers
            .candidate_realization_seconds
            .time(|| realise(&schedule, self.chip))
        {
            Err(error @ RealiseError::MissingLink { .. }) => return Err(error),
            other => other.map_err(CostError::from),
        };
        let realization_seconds = started.elapsed().as_secs_f64();
        let peak_bytes = realised.as_ref().ok().map(|realised| realised.peak_bytes());
        let lowering_supported = realised.as_ref().ok().map(|realised| {
            let mut steps = realised.cores.iter().flat_map(|core| &core.steps);
            steps.all(|&step| has_code(&schedule.tiling, step))
        });
        let cost = realised.and_then(|realised| {
            let _timing = self.timers.cost_evaluation_seconds.start();
            cost::cost(self.chip, &schedule.tiling, &realised, self.timers).map_err(CostError::from)
        });
        let cost_seconds = started.elapsed().as_secs_f64() - realization_seconds;
        Ok(Candidate {
            schedule,
            parent,
            origin,
            recipe,
            cost,
            peak_bytes,
            lowering_supported,
            realization_seconds,
            cost_seconds,
        })
    }
}

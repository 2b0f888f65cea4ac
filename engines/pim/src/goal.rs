//! What candidates are compared by.

use kiln_pim_machine::simulator::{Mode, Report};

use crate::chip::Chip;
use crate::cost::Cost;
use crate::request::{Objective, Options};

/// A candidate that is too slow still guides the search, but counts as worse by this power of its excess.
const EXCESS_POWER: i32 = 8;
/// Above this share of the interval, queueing for global memory's port is hard to predict.
const CROWDED_PORT: f64 = 0.7;

#[derive(Clone, Copy)]
pub(crate) struct Goal {
    pub objective: Objective,
    /// In cycles.
    max_latency: Option<f64>,
}

impl Goal {
    pub(crate) fn new(options: &Options, chip: &Chip) -> Self {
        Self {
            objective: options.objective,
            max_latency: options
                .max_latency
                .map(|it| it.as_nanos() as f64 / chip.ns(1.0)),
        }
    }

    pub(crate) fn minds_latency(self) -> bool {
        self.objective == Objective::Latency || self.max_latency.is_some()
    }

    /// The objective's figure under each tie order.
    pub(crate) fn figures(self, cost: &Cost) -> [f64; 2] {
        match self.objective {
            Objective::Throughput => [cost.interval, cost.alternative_tie_interval],
            Objective::Latency => [cost.latency, cost.alternative_tie_latency].map(|it| it as f64),
            Objective::Energy => [cost.energy_pj, cost.alternative_tie_energy_pj],
        }
    }

    /// Whether the prediction may be some percent off.
    pub(crate) fn is_unsure(self, cost: &Cost, chip: &Chip) -> bool {
        let is_crowded = cost.port_busy as f64 > CROWDED_PORT * cost.interval;
        chip.rob_size > 1 || (is_crowded && self.objective == Objective::Throughput)
    }

    pub(crate) fn mode(self) -> Mode {
        if self.objective == Objective::Latency {
            Mode::OnePass
        } else {
            Mode::Repeat
        }
    }

    /// The objective's figure in ns or pJ, from a simulation in its mode.
    pub(crate) fn simulated(self, report: &Report) -> f64 {
        match self.objective {
            Objective::Energy => report.energy.total_pj(),
            _ => report.timing.ns(),
        }
    }

    /// The latency over its limit, or 1 if it is within it.
    pub(crate) fn excess(self, cost: &Cost) -> f64 {
        self.max_latency
            .map_or(1.0, |limit| (cost.latency as f64 / limit).max(1.0))
    }

    /// What the search ranks by. Lower is better.
    pub(crate) fn score(self, cost: &Cost) -> f64 {
        let own = match self.objective {
            Objective::Throughput => crowded_interval(cost),
            _ => self.figures(cost)[0],
        };
        own * self.excess(cost).powi(EXCESS_POWER)
    }
}

/// The interval, with credit for having few other cores that are nearly as busy. Many stages bind
/// at once, so relieving one seldom shortens the interval yet.
fn crowded_interval(cost: &Cost) -> f64 {
    const SHARPNESS: i32 = 32;
    let shares = cost.busy.iter().map(|&busy| busy as f64 / cost.interval);
    let crowd: f64 = shares.map(|share| share.powi(SHARPNESS)).sum();
    cost.interval * (1.0 + crowd).powf(0.5 / f64::from(SHARPNESS))
}

//! A candidate's entry in the report.

use std::sync::Arc;

use serde::Serialize;

use crate::chip::Chip;
use crate::cost::Cost;
use crate::schedule::{Routes, Stage};
use crate::search::Candidate;
use crate::select::Facts;

#[derive(Serialize)]
pub(crate) struct CandidateReport<'a> {
    pub index: usize,
    pub parent: Option<usize>,
    pub origin: &'a str,
    pub cost_available: bool,
    convergence_proved: Option<bool>,
    lowering_supported: Option<bool>,
    eligible: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    pub interval_ns: Option<f64>,
    pub alternative_tie_interval_ns: Option<f64>,
    pub latency_ns: Option<f64>,
    pub alternative_tie_latency_ns: Option<f64>,
    /// None if the target has no power figures.
    pub energy_pj: Option<f64>,
    /// The objective's figure in ns or pJ, if it was among the few that were simulated.
    pub simulated: Option<f64>,
    /// Whether it is over `--max-latency`, and so was not compared.
    pub too_slow: bool,
    pub stage_core_budgets: Vec<usize>,
    stage_routes: Vec<Routes>,
    recurrence_stage_contributions_ns: Option<Vec<f64>>,
    task_stage_runs: Vec<[usize; 3]>,
    spatial_cost: Option<SpatialCost>,
    realization_seconds: f64,
    spatial_cost_seconds: f64,
}

#[derive(Serialize)]
struct SpatialCost {
    interval_ns: f64,
    latency_ns: f64,
    busiest_core_ns: f64,
    global_memory_busy_ns: f64,
    estimated_local_memory_bytes: Option<usize>,
    /// Only the cores on the critical cycle, numbered stage by stage.
    recurrence_core_contributions_ns: Vec<(usize, f64)>,
}

impl<'a> CandidateReport<'a> {
    pub(super) fn new(index: usize, candidate: &'a Candidate, facts: &Facts, chip: &Chip) -> Self {
        let Candidate {
            schedule,
            parent,
            origin,
            ..
        } = candidate;
        let cost = candidate.cost.as_ref().ok();
        let run = |(index, stage): (usize, &Arc<Stage>)| {
            let tasks = schedule.tiling.span(stage.units.clone());
            [tasks.start, tasks.len(), index]
        };
        let spatial_cost = |cost: &Cost| SpatialCost {
            interval_ns: chip.ns(cost.interval),
            latency_ns: chip.ns(cost.latency as f64),
            busiest_core_ns: chip.ns(cost.busy.iter().copied().max().unwrap_or(0) as f64),
            global_memory_busy_ns: chip.ns(cost.port_busy as f64),
            estimated_local_memory_bytes: candidate.peak_bytes,
            recurrence_core_contributions_ns: cost
                .core_contributions()
                .into_iter()
                .map(|share| chip.ns(share))
                .enumerate()
                .filter(|&(_, ns)| ns > 0.0)
                .collect(),
        };
        Self {
            index,
            parent: *parent,
            origin,
            cost_available: cost.is_some(),
            convergence_proved: facts.convergence_proved,
            lowering_supported: facts.lowering_supported,
            eligible: facts.eligibility().is_ok(),
            reason: facts
                .eligibility()
                .err()
                .zip(candidate.cost.as_ref().err())
                .map(|(why, cause)| format!("{why}: {cause}")),
            interval_ns: cost.map(|cost| chip.ns(cost.interval)),
            alternative_tie_interval_ns: cost.map(|cost| chip.ns(cost.alternative_tie_interval)),
            latency_ns: cost.map(|cost| chip.ns(cost.latency as f64)),
            alternative_tie_latency_ns: cost
                .map(|cost| chip.ns(cost.alternative_tie_latency as f64)),
            energy_pj: cost
                .filter(|_| chip.target.has_power_figures())
                .map(|cost| cost.energy_pj),
            simulated: facts.simulated,
            too_slow: facts.too_slow.is_some(),
            stage_core_budgets: schedule.stages.iter().map(|stage| stage.cores).collect(),
            stage_routes: schedule.stages.iter().map(|stage| stage.routes).collect(),
            recurrence_stage_contributions_ns: cost.map(|cost| {
                cost.stage_contributions(schedule)
                    .into_iter()
                    .map(|share| chip.ns(share))
                    .collect()
            }),
            task_stage_runs: schedule.stages.iter().enumerate().map(run).collect(),
            spatial_cost: cost.map(spatial_cost),
            realization_seconds: candidate.realization_seconds,
            spatial_cost_seconds: candidate.cost_seconds,
        }
    }
}

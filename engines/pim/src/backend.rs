//! One attempt to turn a selected schedule into a program, with what it measured on the way.

use std::time::Instant;

use kiln_pim_machine::bundle::Bundle;
use kiln_pim_machine::simulator::{self, Hazards, Mode, SimulationError, simulate};
use serde::Serialize;

use crate::chip::Chip;
use crate::cost;
use crate::lower::{Lowering, Phases};
use crate::quantise::network::Network;
use crate::realise::{Realised, realise};
use crate::request::Options;
use crate::schedule::Schedule;
use crate::search::Search;
use crate::select::{Diagnostic, Facts, Failure, Resource};
use crate::stopwatch::Timers;

/// How many candidates are simulated where the cost model is unsure, and for how many events each.
const TRIALS: usize = 4;
const TRIAL_EVENTS: u64 = 2_000_000;
/// Their predictions differ by at least this fraction.
const TRIAL_SPACING: f64 = 0.01;

pub(crate) struct Lowered {
    /// With its synchronisation, even if the program has none.
    pub realised: Realised,
    pub bundle: Bundle,
}

#[derive(Default, Serialize)]
pub(crate) struct Measurement {
    realization_seconds: f64,
    backend_seconds: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    lowering_phases_seconds: Option<Phases>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bufferization_input_ir: Option<IrSize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    synchronization_ablation_cost: Option<AblatedCost>,
}

/// Steps, and the tiles that they work on.
#[derive(Serialize)]
struct IrSize {
    operations: usize,
    values: usize,
}

#[derive(Serialize)]
struct AblatedCost {
    interval_ns: f64,
    alternative_tie_interval_ns: f64,
}

pub(crate) struct Backend<'a> {
    pub chip: &'a Chip<'a>,
    pub network: &'a Network,
    pub options: &'a Options,
    pub timers: &'a Timers,
    /// One for each attempt.
    pub measurements: Vec<Measurement>,
}

impl Backend<'_> {
    pub(crate) fn lower(&mut self, schedule: &Schedule) -> Result<Lowered, Failure> {
        let mut measurement = Measurement::default();
        let lowered = self.attempt(schedule, &mut measurement);
        self.measurements.push(measurement);
        lowered
    }

    fn attempt(
        &self,
        schedule: &Schedule,
        measurement: &mut Measurement,
    ) -> Result<Lowered, Failure> {
        let Self {
            chip,
            network,
            options,
            timers,
            ..
        } = *self;
        let tiling = &*schedule.tiling;
        let started = Instant::now();
        let realised = timers
            .winner_realization_seconds
            .time(|| realise(schedule, chip));
        measurement.realization_seconds = started.elapsed().as_secs_f64();
        let realised = realised.map_err(|error| Failure::Realisation(error.into()))?;

        let ablated = options
            .sync_ablation
            .then(|| realised.clone().without_synchronisation());
        if let Some(ablated) = &ablated {
            let cost = cost::cost(chip, tiling, ablated, timers)
                .map_err(|error| Failure::Realisation(error.into()))?;
            let (interval_ns, alternative_tie_interval_ns) = (
                chip.ns(cost.interval),
                chip.ns(cost.alternative_tie_interval),
            );
            measurement.synchronization_ablation_cost = Some(AblatedCost {
                interval_ns,
                alternative_tie_interval_ns,
            });
        }

        let (started, mut phases) = (Instant::now(), Phases::new());
        let lowering = Lowering {
            chip,
            network,
            tiling,
            realised: ablated.as_ref().unwrap_or(&realised),
            limits: &options.limits,
        };
        let bundle = timers
            .backend_lowering_seconds
            .time(|| lowering.lower(&mut phases));
        measurement.backend_seconds = started.elapsed().as_secs_f64();
        if options.lowering_times {
            let operations = lowering
                .realised
                .cores
                .iter()
                .map(|core| core.steps.len())
                .sum();
            measurement.bufferization_input_ir = Some(IrSize {
                operations,
                values: tiling.layout.tiles.len(),
            });
            measurement.lowering_phases_seconds = Some(phases);
        }
        let bundle = bundle.map_err(Failure::Lowering)?;
        self.check_latency(&bundle)
            .map_err(|it| Failure::Lowering(vec![it]))?;
        Ok(Lowered { bundle, realised })
    }

    fn simulate(&self, bundle: &Bundle, mode: Mode) -> Result<simulator::Report, SimulationError> {
        let _timing = self.timers.simulation_seconds.start();
        let options = simulator::Options {
            hazards: Hazards::True,
            event_budget: TRIAL_EVENTS,
            ..simulator::Options::new(mode)
        };
        simulate(&bundle.program, self.chip.target, &options)
    }

    /// Each candidate's facts. Where the cost model is unsure of the best one, the best few also
    /// get the simulator's figure.
    pub(crate) fn facts(&self, search: &Search) -> Vec<Facts> {
        let (goal, candidates) = (search.goal, &search.candidates);
        let mut facts = Vec::from_iter(candidates.iter().map(|it| it.facts(goal, self.chip)));
        let fits = |&index: &usize| {
            facts[index].too_slow.is_none()
                && candidates[index].peak_bytes <= Some(self.chip.memory)
        };
        let figure = |index: usize| Some((facts[index].figures?[0], index));
        let mut best = Vec::from_iter((0..facts.len()).filter(fits).filter_map(figure));
        best.sort_by(|a, b| a.0.total_cmp(&b.0));
        // Those that are nearly alike would show little more than one does.
        best.dedup_by(|next, kept| next.0 < kept.0 * (1.0 + TRIAL_SPACING));
        best.truncate(TRIALS);
        let leader = best
            .first()
            .and_then(|&(_, index)| candidates[index].cost.as_ref().ok());
        if best.len() < 2 || !leader.is_some_and(|cost| goal.is_unsure(cost, self.chip)) {
            return facts;
        }
        for (_, index) in best {
            let lowered = self.attempt(&candidates[index].schedule, &mut Measurement::default());
            let report = lowered
                .ok()
                .and_then(|it| self.simulate(&it.bundle, goal.mode()).ok());
            // One that fails is left to selection, which says why.
            facts[index].simulated = report.map(|report| goal.simulated(&report));
        }
        facts
    }

    /// The limit is on the simulator's figure, which may be above the prediction.
    fn check_latency(&self, bundle: &Bundle) -> Result<(), Diagnostic> {
        let Some(limit) = self.options.max_latency.map(|it| it.as_nanos() as u64) else {
            return Ok(());
        };
        match self
            .simulate(bundle, Mode::OnePass)
            .map(|report| report.timing.ns().ceil() as u64)
        {
            Ok(ns) if ns <= limit => Ok(()),
            Ok(ns) => Err(Diagnostic::limit(
                Resource::Latency,
                "the program",
                ns,
                limit,
            )),
            Err(error) => Err(Diagnostic {
                resource: None,
                message: error.to_string(),
            }),
        }
    }
}

//! One attempt to turn a selected schedule into a program, with what it measured on the way.

use std::time::Instant;

use kiln_pim_machine::bundle::Bundle;
use serde::Serialize;

use crate::chip::Chip;
use crate::cost;
use crate::lower::{Lowering, Phases};
use crate::quantise::network::Network;
use crate::realise::{Realised, realise};
use crate::request::Options;
use crate::schedule::Schedule;
use crate::select::Failure;
use crate::stopwatch::Timers;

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
        Ok(Lowered {
            bundle: bundle.map_err(Failure::Lowering)?,
            realised,
        })
    }
}

//! Pass 7: the interval, latency and energy of a realised schedule, without expanding instructions.
//!
//! Cores and the points at which they synchronise form an event graph, whose interval is an exact
//! cycle ratio. Queueing for global memory depends on timing, so it is worked out on that graph's
//! steady state and added to the edges, and the ratio is taken again.

pub(crate) mod bound;
mod energy;
mod events;
mod port;
mod ratio;

use std::ops::Range;

use crate::chip::{Chip, Cycles};
use crate::realise::{RealiseError, Realised};
use crate::schedule::Schedule;
use crate::stopwatch::Timers;
use crate::tile::Tiling;
use events::EventGraph;
use port::{Expansion, TieOrder};
use ratio::{Solver, SteadyState};

/// Part of the critical cycle or path. Without steps it is a signal's flight or a handshake.
#[derive(Clone, Debug)]
pub(crate) struct Leg {
    pub core: usize,
    pub steps: Range<usize>,
    /// Its share of the interval or the latency.
    pub cycles: f64,
}

/// All times are in cycles.
#[derive(Clone, Debug)]
pub(crate) struct Cost {
    pub interval: f64,
    pub alternative_tie_interval: f64,
    /// One sample through an empty pipeline.
    pub latency: Cycles,
    pub alternative_tie_latency: Cycles,
    /// For each sample, with leakage over the interval.
    pub energy_pj: f64,
    pub alternative_tie_energy_pj: f64,
    /// What sets the latency.
    pub critical_path: Vec<Leg>,
    pub critical_cycle: Vec<Leg>,
    /// How many samples the critical cycle spans.
    pub critical_samples: u64,
    /// The time that each core works in a period, its transfers included.
    pub busy: Vec<Cycles>,
    /// The time that global memory's port works in a period.
    pub port_busy: Cycles,
}

impl Cost {
    /// Each core's share of the critical cycle.
    pub(crate) fn core_contributions(&self) -> Vec<f64> {
        let mut shares = vec![0.0; self.busy.len()];
        self.critical_cycle
            .iter()
            .for_each(|leg| shares[leg.core] += leg.cycles);
        shares
    }

    pub(crate) fn stage_contributions(&self, schedule: &Schedule) -> Vec<f64> {
        let mut cores = self.core_contributions().into_iter();
        schedule
            .stages
            .iter()
            .map(|stage| {
                cores
                    .by_ref()
                    .take(stage.cores)
                    .fold(0.0, |sum, share| sum + share)
            })
            .collect()
    }
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("the cores wait for each other in a circle")]
pub(crate) struct Deadlock;

/// Why a schedule has no cost.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum CostError {
    #[error(transparent)]
    Realise(#[from] RealiseError),
    #[error(transparent)]
    Deadlock(#[from] Deadlock),
}

pub(crate) fn cost(
    chip: &Chip,
    tiling: &Tiling,
    realised: &Realised,
    timers: &Timers,
) -> Result<Cost, Deadlock> {
    let graph = timers
        .event_extraction_seconds
        .time(|| events::extract(chip, tiling, realised));
    let analysis = Analysis::new(&graph, realised.cores.len(), timers)?;
    let orders = [TieOrder::LowestFirst, TieOrder::HighestFirst];
    let [(steady, weights), (alternative, _)] = analysis.with_queueing(orders);
    let legs = |edges: &[usize], weights: &[Cycles], samples: u64| {
        Vec::from_iter(edges.iter().map(|&edge| Leg {
            core: graph.edges[edge].core,
            steps: graph.edges[edge].steps.clone(),
            cycles: weights[edge] as f64 / samples as f64,
        }))
    };
    let once = Expansion::one_pass(&graph, &analysis.solver.leaving);
    let [path, alternative_path] = orders.map(|ties| {
        let weights = timers.queue_seconds.time(|| once.weights(ties));
        legs(&analysis.solver.longest_path(&weights), &weights, 1)
    });
    let length = |path: &[Leg]| path.iter().map(|leg| leg.cycles as Cycles).sum();
    let intervals = [&steady, &alternative].map(|it| analysis.period(it));
    let (dynamic, leakage) = (
        energy::dynamic_pj(chip, tiling, realised),
        chip.target.static_mw(realised.cores.len()),
    );
    Ok(Cost {
        interval: intervals[0],
        alternative_tie_interval: intervals[1],
        latency: length(&path),
        alternative_tie_latency: length(&alternative_path),
        energy_pj: dynamic + leakage * chip.ns(intervals[0]),
        alternative_tie_energy_pj: dynamic + leakage * chip.ns(intervals[1]),
        critical_path: path,
        critical_cycle: legs(&steady.cycle, &weights, steady.samples),
        critical_samples: steady.samples,
        busy: analysis.busy,
        port_busy: analysis.port_busy,
    })
}

/// For each core and step, when it works on one sample in the steady state.
pub(crate) fn step_times(
    chip: &Chip,
    tiling: &Tiling,
    realised: &Realised,
) -> Result<Vec<Vec<Range<f64>>>, Deadlock> {
    let (graph, timers) = (events::extract(chip, tiling, realised), Timers::default());
    let [(steady, weights)] = Analysis::new(&graph, realised.cores.len(), &timers)?
        .with_queueing([TieOrder::LowestFirst]);
    let mut times = vec![Vec::new(); realised.cores.len()];
    for (edge, &weight) in graph.edges.iter().zip(&weights) {
        let at = |offset: Cycles| {
            steady.times[edge.from] + offset as f64 * weight as f64 / edge.cycles.max(1) as f64
        };
        let starts = &graph.step_offsets[edge.core][edge.steps.clone()];
        let ends = starts.iter().skip(1).chain([&edge.cycles]);
        times[edge.core].extend(
            starts
                .iter()
                .zip(ends)
                .map(|(&start, &end)| at(start)..at(end)),
        );
    }
    Ok(times)
}

struct Analysis<'a> {
    graph: &'a EventGraph,
    solver: Solver<'a>,
    timers: &'a Timers,
    /// With no queueing.
    ideal: SteadyState,
    busy: Vec<Cycles>,
    port_busy: Cycles,
}

impl<'a> Analysis<'a> {
    fn new(graph: &'a EventGraph, cores: usize, timers: &'a Timers) -> Result<Self, Deadlock> {
        let _timing = timers.queue_seconds.start();
        let solver = Solver::new(graph).ok_or(Deadlock)?;
        let (mut busy, mut passes) = (vec![0; cores], vec![Vec::new(); cores]);
        for (index, edge) in graph
            .edges
            .iter()
            .enumerate()
            .filter(|(_, edge)| !edge.is_flight)
        {
            busy[edge.core] += edge.cycles;
            passes[edge.core].push(index);
        }
        let busiest = (0..cores).max_by_key(|&core| busy[core]).ok_or(Deadlock)?;
        let weights: Vec<Cycles> = graph.edges.iter().map(|edge| edge.cycles).collect();
        let ideal = solver.solve(&weights, passes.swap_remove(busiest));
        let port_busy = graph
            .edges
            .iter()
            .flat_map(|edge| &edge.port_uses)
            .map(|port_use| port_use.cycles)
            .sum();
        Ok(Self {
            graph,
            solver,
            timers,
            ideal,
            busy,
            port_busy,
        })
    }

    fn period(&self, steady: &SteadyState) -> f64 {
        steady.interval.max(self.port_busy as f64)
    }

    /// For each tie order, the steady state with each edge lengthened by its queueing, and the
    /// edges' lengths.
    fn with_queueing<const N: usize>(
        &self,
        orders: [TieOrder; N],
    ) -> [(SteadyState, Vec<Cycles>); N] {
        let expansion = self
            .timers
            .event_expansion_seconds
            .time(|| Expansion::new(self.graph, &self.solver.leaving, &self.ideal));
        let _timing = self.timers.queue_seconds.start();
        orders.map(|ties| {
            let weights = expansion.weights(ties);
            (
                self.solver.solve(&weights, self.ideal.cycle.clone()),
                weights,
            )
        })
    }
}

//! The queue at global memory's one port, first come, first served.
//!
//! The event graph is simulated for a few periods from its steady state without queueing. The cores
//! drift out of each other's way, and what each edge still waits after that is its queueing. For one
//! sample through an empty chip, one period from rest is exact.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use super::events::EventGraph;
use super::ratio::SteadyState;
use crate::chip::Cycles;

/// The first periods have not settled, and the last lacks the competition of those after it.
const MEASURED: Range<usize> = 4..9;
/// The same for a graph that uses the port this often, where the queueing averages out within one.
const MEASURED_IF_LONG: (usize, Range<usize>) = (10_000, 1..3);

/// Which of two cores that ask in the same cycle is served first.
#[derive(Clone, Copy)]
pub(crate) enum TieOrder {
    LowestFirst,
    HighestFirst,
}

/// One occurrence of an event.
#[derive(Clone, Copy, Default)]
struct Occurrence {
    awaited: usize,
    time: Cycles,
}

/// The graph over some periods, in each of which every event happens once.
pub(crate) struct Expansion<'a> {
    graph: &'a EventGraph,
    leaving: &'a [Vec<usize>],
    /// For each edge, how many periods after its start it ends.
    lags: Vec<usize>,
    /// By period, and then by event.
    occurrences: Vec<Occurrence>,
    measured: Range<usize>,
}

/// An edge's next use of the port. The order of the fields is the order of service.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Request {
    asked: Cycles,
    rank: i32,
    period: u32,
    edge: u32,
    number: u32,
}

struct PortSimulation<'a> {
    expansion: &'a Expansion<'a>,
    ties: TieOrder,
    occurrences: Vec<Occurrence>,
    due: Vec<usize>,
    requests: BinaryHeap<Reverse<Request>>,
}

impl<'a> Expansion<'a> {
    /// `leaving` has the edges out of each event.
    pub(crate) fn new(
        graph: &'a EventGraph,
        leaving: &'a [Vec<usize>],
        steady: &SteadyState,
    ) -> Self {
        let round = |event: usize| (steady.times[event] / steady.interval) as usize;
        let uses: usize = graph.edges.iter().map(|edge| edge.port_uses.len()).sum();
        let measured = if uses < MEASURED_IF_LONG.0 {
            MEASURED
        } else {
            MEASURED_IF_LONG.1
        };
        let periods = measured.end + 1;
        let mut occurrences = vec![Occurrence::default(); periods * graph.events];
        let mut lags = Vec::with_capacity(graph.edges.len());
        for edge in &graph.edges {
            let lag =
                (round(edge.to) + usize::from(edge.next_sample)).saturating_sub(round(edge.from));
            lags.push(lag);
            for period in 0..periods {
                let occurrence = &mut occurrences[period * graph.events + edge.to];
                if period >= lag {
                    occurrence.awaited += 1;
                } else {
                    // It began before the first period, and keeps to the steady state.
                    let shift = period as f64 - lag as f64 - round(edge.from) as f64;
                    let arrival =
                        steady.times[edge.from] + shift * steady.interval + edge.cycles as f64;
                    occurrence.time = occurrence.time.max(arrival as Cycles);
                }
            }
        }
        Self {
            graph,
            leaving,
            lags,
            occurrences,
            measured,
        }
    }

    pub(crate) fn one_pass(graph: &'a EventGraph, leaving: &'a [Vec<usize>]) -> Self {
        let mut occurrences = vec![Occurrence::default(); graph.events];
        for edge in &graph.edges {
            occurrences[edge.to].awaited += usize::from(!edge.next_sample);
        }
        Self {
            graph,
            leaving,
            lags: graph
                .edges
                .iter()
                .map(|edge| usize::from(edge.next_sample))
                .collect(),
            occurrences,
            measured: 0..1,
        }
    }

    /// Each edge's length with its mean time in the queue.
    pub(crate) fn weights(&self, ties: TieOrder) -> Vec<Cycles> {
        let due = (0..self.occurrences.len())
            .filter(|&index| self.occurrences[index].awaited == 0)
            .collect();
        let mut simulation = PortSimulation {
            expansion: self,
            ties,
            occurrences: self.occurrences.clone(),
            due,
            requests: BinaryHeap::new(),
        };
        let mut delays = vec![0; self.graph.edges.len()];
        let mut free = 0;
        while let Some(request) = simulation.next_request() {
            let (index, period) = (request.edge as usize, request.period as usize);
            let edge = &self.graph.edges[index];
            let (this, served) = (
                edge.port_uses[request.number as usize],
                request.asked.max(free),
            );
            free = served + this.cycles;
            if self.measured.contains(&period) {
                delays[index] += served - request.asked;
            }
            match edge.port_uses.get(request.number as usize + 1) {
                Some(next) => simulation.requests.push(Reverse(Request {
                    asked: served + next.offset - this.offset,
                    number: request.number + 1,
                    ..request
                })),
                None => simulation.arrive(index, period, served + edge.cycles - this.offset),
            }
        }
        (self.graph.edges.iter().zip(delays))
            .map(|(edge, total)| edge.cycles + total / self.measured.len() as Cycles)
            .collect()
    }
}

impl PortSimulation<'_> {
    /// Lets everything happen that does not need the port, and then takes the earliest request.
    fn next_request(&mut self) -> Option<Request> {
        let Expansion { graph, leaving, .. } = *self.expansion;
        while let Some(occurrence) = self.due.pop() {
            let (period, time) = (occurrence / graph.events, self.occurrences[occurrence].time);
            for &index in &leaving[occurrence % graph.events] {
                let edge = &graph.edges[index];
                let Some(first) = edge.port_uses.first() else {
                    self.arrive(index, period, time + edge.cycles);
                    continue;
                };
                let rank = match self.ties {
                    TieOrder::LowestFirst => edge.core as i32,
                    TieOrder::HighestFirst => -(edge.core as i32),
                };
                self.requests.push(Reverse(Request {
                    asked: time + first.offset,
                    rank,
                    period: period as u32,
                    edge: index as u32,
                    number: 0,
                }));
            }
        }
        self.requests.pop().map(|Reverse(request)| request)
    }

    /// An edge that began in `period` ends.
    fn arrive(&mut self, edge: usize, period: usize, time: Cycles) {
        let Expansion { graph, lags, .. } = self.expansion;
        let index = (period + lags[edge]) * graph.events + graph.edges[edge].to;
        if let Some(occurrence) = self.occurrences.get_mut(index) {
            occurrence.time = occurrence.time.max(time);
            occurrence.awaited -= 1;
            self.due.extend((occurrence.awaited == 0).then_some(index));
        }
    }
}

//! The exact steady-state interval of an event graph: its largest cycle ratio.
//!
//! A cycle that spans `n` samples and takes `w` cycles allows no interval below `w / n`. Given the
//! slowest cycle so far, longest paths are relaxed with that interval taken off for each sample.
//! Either they form a slower cycle, or they settle, and the settled times are a schedule that
//! repeats at that interval and meets every edge. That is the proof.

use super::events::{Edge, EventGraph};
use crate::chip::Cycles;

/// Below any time that a path from the critical cycle can give.
const UNREACHED: i128 = i128::MIN / 4;

pub(crate) struct SteadyState {
    pub interval: f64,
    /// The edges of the critical cycle, in order.
    pub cycle: Vec<usize>,
    /// How many samples the cycle spans.
    pub samples: Cycles,
    /// When each event happens for one sample, from the earliest.
    pub times: Vec<f64>,
}

pub(crate) struct Solver<'a> {
    graph: &'a EventGraph,
    /// Edges, so that all those into an event within a sample come before all those out of it.
    order: Vec<usize>,
    /// The edges out of each event.
    pub leaving: Vec<Vec<usize>>,
}

struct Cycle {
    edges: Vec<usize>,
    cycles: i128,
    samples: i128,
}

impl<'a> Solver<'a> {
    /// None if the events of one sample wait for each other in a circle.
    pub(crate) fn new(graph: &'a EventGraph) -> Option<Self> {
        let mut awaited = vec![0; graph.events];
        let mut leaving = vec![Vec::new(); graph.events];
        for (index, edge) in graph.edges.iter().enumerate() {
            awaited[edge.to] += usize::from(!edge.next_sample);
            leaving[edge.from].push(index);
        }
        let mut ready: Vec<usize> = (0..graph.events)
            .filter(|&event| awaited[event] == 0)
            .collect();
        let mut order = Vec::with_capacity(graph.edges.len());
        while let Some(event) = ready.pop() {
            order.extend(&leaving[event]);
            for edge in leaving[event]
                .iter()
                .map(|&index| &graph.edges[index])
                .filter(|edge| !edge.next_sample)
            {
                awaited[edge.to] -= 1;
                ready.extend((awaited[edge.to] == 0).then_some(edge.to));
            }
        }
        (order.len() == graph.edges.len()).then_some(Self {
            graph,
            order,
            leaving,
        })
    }

    /// The edges that set the time of one sample through an empty pipeline, in order.
    pub(crate) fn longest_path(&self, weights: &[Cycles]) -> Vec<usize> {
        // The end of the pass is one further event.
        let end = self.graph.events;
        let mut arrivals = vec![(0, None); end + 1];
        for &index in &self.order {
            let edge = &self.graph.edges[index];
            let to = if edge.next_sample { end } else { edge.to };
            arrivals[to] = (arrivals[edge.from].0 + weights[index], Some(index)).max(arrivals[to]);
        }
        let before = |&edge: &usize| arrivals[self.graph.edges[edge].from].1;
        let mut path = Vec::from_iter(std::iter::successors(arrivals[end].1, before));
        path.reverse();
        path
    }

    /// `guess` is any cycle of the graph. A slow one saves rounds.
    pub(crate) fn solve(&self, weights: &[Cycles], guess: Vec<usize>) -> SteadyState {
        let mut critical = self.measure(guess, weights);
        loop {
            match self.relax(&critical, weights) {
                Err(slower) => critical = slower,
                Ok(times) => return steady(critical, &times),
            }
        }
    }

    /// Times in units of `1 / samples` cycles, or else a slower cycle.
    fn relax(&self, critical: &Cycle, weights: &[Cycles]) -> Result<Vec<i128>, Cycle> {
        let mut times = vec![UNREACHED; self.graph.events];
        let mut causes = vec![None; self.graph.events];
        times[self.graph.edges[critical.edges[0]].from] = 0;
        loop {
            let mut settled = true;
            for &index in &self.order {
                let Edge {
                    from,
                    to,
                    next_sample,
                    ..
                } = self.graph.edges[index];
                let arrival = times[from] + i128::from(weights[index]) * critical.samples
                    - i128::from(next_sample) * critical.cycles;
                if arrival > times[to] {
                    (times[to], causes[to], settled) = (arrival, Some(index), false);
                }
            }
            if settled {
                return Ok(times);
            }
            let cycles = self
                .cycles_among(&causes)
                .into_iter()
                .map(|edges| self.measure(edges, weights));
            if let Some(slower) =
                cycles.max_by(|a, b| (a.cycles * b.samples).cmp(&(b.cycles * a.samples)))
            {
                return Err(slower);
            }
        }
    }

    /// The cycles that result from following each event back along its cause.
    fn cycles_among(&self, causes: &[Option<usize>]) -> Vec<Vec<usize>> {
        let earlier = |event: usize| causes[event].map(|edge| self.graph.edges[edge].from);
        let mut visitor = vec![usize::MAX; causes.len()];
        let mut cycles = Vec::new();
        for start in 0..causes.len() {
            let mut event = Some(start);
            while let Some(unvisited) = event.filter(|&event| visitor[event] == usize::MAX) {
                visitor[unvisited] = start;
                event = earlier(unvisited);
            }
            if let Some(first) = event.filter(|&event| visitor[event] == start) {
                let events = std::iter::successors(Some(first), |&event| {
                    earlier(event).filter(|&next| next != first)
                });
                let mut edges: Vec<usize> = events.filter_map(|event| causes[event]).collect();
                edges.reverse();
                cycles.push(edges);
            }
        }
        cycles
    }

    fn measure(&self, edges: Vec<usize>, weights: &[Cycles]) -> Cycle {
        let cycles = edges.iter().map(|&edge| i128::from(weights[edge])).sum();
        let samples = edges
            .iter()
            .map(|&edge| i128::from(self.graph.edges[edge].next_sample))
            .sum();
        Cycle {
            edges,
            cycles,
            samples,
        }
    }
}

fn steady(critical: Cycle, times: &[i128]) -> SteadyState {
    // Cores that never hear of the critical cycle keep a time of their own.
    let unlinked = |time: i128| time < UNREACHED / 2;
    let earliest = |group: bool| {
        times
            .iter()
            .copied()
            .filter(|&time| unlinked(time) == group)
            .min()
            .unwrap_or(0)
    };
    let origins = [earliest(false), earliest(true)];
    let scale = critical.samples as f64;
    SteadyState {
        interval: critical.cycles as f64 / scale,
        times: times
            .iter()
            .map(|&time| (time - origins[usize::from(unlinked(time))]) as f64 / scale)
            .collect(),
        samples: critical.samples as Cycles,
        cycle: critical.edges,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn graph(events: usize, edges: &[(usize, usize, Cycles, bool)]) -> EventGraph {
        let edge = |&(from, to, cycles, next_sample)| Edge {
            from,
            to,
            cycles,
            next_sample,
            core: 0,
            is_flight: false,
            steps: 0..0,
            port_uses: Vec::new(),
        };
        EventGraph {
            events,
            edges: edges.iter().map(edge).collect(),
            step_offsets: Vec::new(),
        }
    }

    #[test]
    fn a_cycle_over_two_samples_can_be_the_slowest() {
        let graph = graph(
            4,
            &[
                (0, 0, 7, true),
                (0, 1, 9, false),
                (1, 2, 1, true),
                (2, 3, 4, false),
                (3, 0, 1, true),
                (3, 2, 2, true),
            ],
        );
        let weights: Vec<Cycles> = graph.edges.iter().map(|edge| edge.cycles).collect();
        let steady = Solver::new(&graph).unwrap().solve(&weights, vec![0]);
        assert_eq!((steady.interval, steady.samples), (7.5, 2));
        for edge in &graph.edges {
            let due = steady.times[edge.from] + edge.cycles as f64
                - f64::from(edge.next_sample) * steady.interval;
            assert!(steady.times[edge.to] >= due);
        }
    }

    #[test]
    fn events_that_wait_for_each_other_have_no_interval() {
        assert!(Solver::new(&graph(2, &[(0, 1, 1, false), (1, 0, 1, false)])).is_none());
    }
}

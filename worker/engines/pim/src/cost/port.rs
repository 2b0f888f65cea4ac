//! The queue at global memory's one port, in the steady state.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::events::EventGraph;
use crate::chip::Cycles;

/// Which of two cores that ask in the same cycle is served first.
#[derive(Clone, Copy)]
pub enum Ties {
    LowestFirst,
    HighestFirst,
}

/// An edge's next use of the port: its time, its rank in a tie, the period in which the edge
/// began, the edge, and the use's number.
type Request = Reverse<(Cycles, isize, u8, usize, usize)>;

/// The first request of every edge in three successive periods, given each event's time.
pub fn expand(graph: &EventGraph, times: &[f64], period: f64, ties: Ties) -> BinaryHeap<Request> {
    let mut requests = Vec::new();
    for (index, edge) in graph.edges.iter().enumerate() {
        let Some(first) = edge.port_uses.first() else {
            continue;
        };
        let rank = match ties {
            Ties::LowestFirst => edge.core as isize,
            Ties::HighestFirst => -(edge.core as isize),
        };
        let begins = |round: u8| (times[edge.from] % period + f64::from(round) * period) as Cycles;
        requests.extend(
            (0..3).map(|round| Reverse((begins(round) + first.offset, rank, round, index, 0))),
        );
    }
    requests.into()
}

/// Serves requests as they come, and returns how long each edge of the middle period queues.
pub fn delays(graph: &EventGraph, mut requests: BinaryHeap<Request>) -> Vec<Cycles> {
    let mut delays = vec![0; graph.edges.len()];
    let mut unfinished = requests.len() / 3;
    let mut free = 0;
    while unfinished > 0
        && let Some(Reverse((asked, rank, round, edge, number))) = requests.pop()
    {
        let uses = &graph.edges[edge].port_uses;
        let served = asked.max(free);
        free = served + uses[number].cycles;
        if round == 1 {
            delays[edge] += served - asked;
        }
        match uses.get(number + 1) {
            Some(next) => requests.push(Reverse((
                served + next.offset - uses[number].offset,
                rank,
                round,
                edge,
                number + 1,
            ))),
            None => unfinished -= usize::from(round == 1),
        }
    }
    delays
}

//! Gives each core of the schedule a place on the chip, near those that it sends most to.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use kiln_pim_machine::isa::CoreId;
use kiln_pim_machine::target::Endpoint;

use super::{RealiseError, Step};
use crate::chip::Chip;
use crate::tile::Tiling;

/// Stands for the latency of a pair that the NoC table lacks, so that placement avoids it.
const UNLINKED_NS: f64 = 1e12;
/// A core considers this many places: those nearest to its main partner.
const NEAR: usize = 64;

/// The flits between one core and another, or global memory.
#[derive(Clone, Copy)]
struct Flow {
    partner: Option<usize>,
    outgoing: bool,
    carries_tiles: bool,
    flits: f64,
}

struct Placer<'a> {
    chip: &'a Chip<'a>,
    flows: &'a [Vec<Flow>],
    places: Vec<Option<CoreId>>,
}

pub(crate) fn place(
    chip: &Chip,
    tiling: &Tiling,
    streams: &[&[Step]],
    planned: Option<Vec<CoreId>>,
) -> Result<Vec<CoreId>, RealiseError> {
    let all = flows(chip, tiling, streams);
    let as_planned = planned.map(|places| {
        let places = places.into_iter().map(Some).collect();
        Placer {
            chip,
            flows: &all,
            places,
        }
        .finish()
    });
    if let Some(Ok(places)) = as_planned {
        return Ok(places);
    }
    // Signals are too small to place by, unless the table lacks a link for one.
    let bulky = all
        .iter()
        .map(|flows| {
            flows
                .iter()
                .filter(|flow| flow.carries_tiles)
                .copied()
                .collect()
        })
        .collect::<Vec<_>>();
    let attempt = |flows| {
        let mut placer = Placer {
            chip,
            flows,
            places: vec![None; streams.len()],
        };
        placer.place_greedily();
        placer.swap();
        Placer {
            flows: &all,
            ..placer
        }
        .finish()
    };
    attempt(&bulky).or_else(|_| attempt(&all))
}

fn flows(chip: &Chip, tiling: &Tiling, streams: &[&[Step]]) -> Vec<Vec<Flow>> {
    let mut flows = vec![Vec::new(); streams.len()];
    let flits = |tile| chip.target.flits(tiling.tile(tile).bytes as u64);
    for (core, steps) in streams.iter().enumerate() {
        let mut sent: BTreeMap<(Option<usize>, bool), u64> = BTreeMap::new();
        for step in *steps {
            let (partner, carries_tiles, count) = match *step {
                Step::Store { tile, .. } => (None, true, flits(tile)),
                Step::Send { tile, to } => (Some(to), true, 1 + flits(tile)),
                Step::Load { .. } => (None, true, 1),
                Step::Recv { from: partner, .. } | Step::Signal { to: partner, .. } => {
                    (Some(partner), false, 1)
                }
                Step::Run(_) | Step::Clear(_) | Step::Wait { .. } => continue,
            };
            *sent.entry((partner, carries_tiles)).or_default() += count;
        }
        for ((partner, carries_tiles), count) in sent {
            let flow = Flow {
                partner,
                outgoing: true,
                carries_tiles,
                flits: count as f64,
            };
            flows[core].push(flow);
            if let Some(partner) = partner {
                flows[partner].push(Flow {
                    partner: Some(core),
                    outgoing: false,
                    ..flow
                });
            }
        }
    }
    flows
}

impl Placer<'_> {
    fn has_partners(&self, core: usize) -> bool {
        self.flows[core].iter().any(|flow| flow.partner.is_some())
    }

    /// Each core takes the free place that is best for its placed partners. Those that have
    /// partners choose first.
    fn place_greedily(&mut self) {
        let mut taken = vec![false; self.chip.cores];
        let mut order: Vec<usize> = (0..self.places.len()).collect();
        order.sort_by_key(|&core| !self.has_partners(core));
        let mut previous = CoreId(0);
        for core in order {
            let around = self.chip.nearest(self.anchor(core).unwrap_or(previous));
            let mut best = (f64::INFINITY, previous);
            for place in around.filter(|place| !taken[place.index()]).take(NEAR) {
                self.places[core] = Some(place);
                let cost = self.cost(core);
                if (cost, place) < best {
                    best = (cost, place);
                }
            }
            (self.places[core], taken[best.1.index()], previous) = (Some(best.1), true, best.1);
        }
    }

    /// The place of the partner that a core exchanges most with, among those that have one.
    fn anchor(&self, core: usize) -> Option<CoreId> {
        let placed = self.flows[core]
            .iter()
            .filter_map(|flow| Some((flow.flits, self.places[flow.partner?]?)));
        placed
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .map(|(_, place)| place)
    }

    /// Each core tries the places of others, those that pay most first.
    fn swap(&mut self) {
        let mut occupants = vec![None; self.chip.cores];
        for (core, place) in self.places.iter().flatten().enumerate() {
            occupants[place.index()] = Some(core);
        }
        let mut order: Vec<usize> = (0..self.places.len())
            .filter(|&core| self.has_partners(core))
            .collect();
        order.sort_by_cached_key(|&core| Reverse(self.cost(core) as u64));
        for core in order {
            let around = self
                .anchor(core)
                .into_iter()
                .flat_map(|it| self.chip.nearest(it));
            let others = Vec::from_iter(
                around
                    .filter_map(|place| occupants[place.index()])
                    .take(NEAR),
            );
            for other in others {
                let before = self.cost(core) + self.cost(other);
                self.places.swap(core, other);
                if self.cost(core) + self.cost(other) >= before {
                    self.places.swap(core, other);
                }
                for moved in [core, other] {
                    self.places[moved].inspect(|place| occupants[place.index()] = Some(moved));
                }
            }
        }
    }

    fn finish(self) -> Result<Vec<CoreId>, RealiseError> {
        let mut links = (0..self.places.len()).flat_map(|core| self.links(core));
        match links.find(|&(from, to, _)| self.chip.target.noc.link(from, to).is_none()) {
            Some((from, to, _)) => Err(RealiseError::MissingLink { from, to }),
            None => Ok(self.places.iter().flatten().copied().collect()),
        }
    }

    /// A placed core's links to whatever else is placed.
    fn links(&self, core: usize) -> impl Iterator<Item = (Endpoint, Endpoint, f64)> {
        self.flows[core].iter().filter_map(move |flow| {
            let own = Endpoint::from(self.places[core]?);
            let other = flow.partner.map_or(Some(Endpoint::Memory), |partner| {
                self.places[partner].map(Endpoint::from)
            })?;
            Some(if flow.outgoing {
                (own, other, flow.flits)
            } else {
                (other, own, flow.flits)
            })
        })
    }

    fn cost(&self, core: usize) -> f64 {
        let latency = |from, to| {
            self.chip
                .target
                .noc
                .link(from, to)
                .map_or(UNLINKED_NS, |link| link.latency_ns)
        };
        self.links(core)
            .map(|(from, to, flits)| flits * latency(from, to))
            .sum()
    }
}

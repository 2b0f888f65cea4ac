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
/// Swapping is quadratic in the cores, so large chips get fewer rounds of it.
const SWAP_TRIALS: usize = 8192;
/// Pairs that trade no more flits than this only signal, and gain nothing from being closer.
const EXCHANGE_FLITS: f64 = 64.0;

/// The flits between one core and another, or global memory.
#[derive(Clone, Copy)]
struct Flow {
    partner: Option<usize>,
    outgoing: bool,
    flits: f64,
}

struct Placer<'a> {
    chip: &'a Chip<'a>,
    flows: Vec<Vec<Flow>>,
    places: Vec<Option<CoreId>>,
}

pub fn place<'a>(
    chip: &Chip,
    tiling: &Tiling,
    streams: impl ExactSizeIterator<Item = &'a [Step]>,
) -> Result<Vec<CoreId>, RealiseError> {
    let mut placer = Placer {
        chip,
        places: vec![None; streams.len()],
        flows: flows(chip, tiling, streams),
    };
    placer.place_greedily();
    placer.swap();
    for core in 0..placer.places.len() {
        if let Some((from, to, _)) = placer
            .links(core)
            .find(|&(from, to, _)| chip.target.noc.link(from, to).is_none())
        {
            return Err(RealiseError::MissingLink { from, to });
        }
    }
    Ok(placer.places.into_iter().flatten().collect())
}

fn flows<'a>(
    chip: &Chip,
    tiling: &Tiling,
    streams: impl ExactSizeIterator<Item = &'a [Step]>,
) -> Vec<Vec<Flow>> {
    let mut flows = vec![Vec::new(); streams.len()];
    let flits = |tile| chip.target.flits(tiling.tile(tile).bytes as u64);
    for (core, steps) in streams.enumerate() {
        let mut sent: BTreeMap<Option<usize>, u64> = BTreeMap::new();
        for step in steps {
            let (partner, count) = match *step {
                Step::Store { tile, .. } => (None, flits(tile)),
                Step::Send { tile, to } => (Some(to), 1 + flits(tile)),
                Step::Load { .. } => (None, 1),
                Step::Recv { from: partner, .. } | Step::Signal { to: partner, .. } => {
                    (Some(partner), 1)
                }
                Step::Run(_) | Step::Clear(_) | Step::Wait { .. } => continue,
            };
            *sent.entry(partner).or_default() += count;
        }
        for (partner, count) in sent {
            flows[core].push(Flow {
                partner,
                outgoing: true,
                flits: count as f64,
            });
            if let Some(partner) = partner {
                flows[partner].push(Flow {
                    partner: Some(core),
                    outgoing: false,
                    flits: count as f64,
                });
            }
        }
    }
    flows
}

impl Placer<'_> {
    /// In pipeline order, each core takes the free place that is best for its placed partners.
    fn place_greedily(&mut self) {
        let mut free: Vec<CoreId> = (0..self.chip.cores as u32).map(CoreId).collect();
        for core in 0..self.places.len() {
            let mut best = (f64::INFINITY, 0);
            for (index, &place) in free.iter().enumerate() {
                self.places[core] = Some(place);
                let cost = self.cost(core);
                if cost < best.0 {
                    best = (cost, index);
                }
            }
            self.places[core] = Some(free.remove(best.1));
        }
    }

    /// The cores that pay most try every other's place.
    fn swap(&mut self) {
        let cores = self.places.len();
        let exchanges = self
            .flows
            .iter()
            .flatten()
            .any(|flow| flow.partner.is_some() && flow.flits > EXCHANGE_FLITS);
        if !exchanges && (0..cores).all(|core| self.cost(core) < UNLINKED_NS) {
            return;
        }
        let mut order: Vec<usize> = (0..cores).collect();
        order.sort_by_cached_key(|&core| Reverse(self.cost(core) as u64));
        for &core in order
            .iter()
            .cycle()
            .take((SWAP_TRIALS / cores).clamp(1, 2 * cores))
        {
            for other in 0..cores {
                let before = self.cost(core) + self.cost(other);
                self.places.swap(core, other);
                if self.cost(core) + self.cost(other) >= before {
                    self.places.swap(core, other);
                }
            }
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

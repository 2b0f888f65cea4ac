//! What moving a tile is expected to cost, before cores have places on the chip.

use kiln_pim_machine::isa::CoreId;
use kiln_pim_machine::target::Endpoint;

use super::Route;
use crate::chip::{Chip, Cycles, ISSUE};

/// Placement is expected to put a core's partners among this many nearest cores.
const NEIGHBOURS: usize = 8;
/// The size at which rates are measured.
const PROBE: u64 = 1 << 16;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Rate {
    fixed: f64,
    pub per_byte: f64,
}

impl Rate {
    pub(crate) fn of(self, bytes: usize) -> Cycles {
        (self.fixed + self.per_byte * bytes as f64) as Cycles
    }
}

/// The time that a transfer takes from the core that has the tile, and from the one that gets it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TransferCost {
    pub give: Rate,
    pub take: Rate,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct TransferCosts {
    pub global: TransferCost,
    pub direct: TransferCost,
    /// The time that a load or store holds global memory's port.
    pub port: Rate,
    pub clear: Rate,
    pub merge: Rate,
}

impl TransferCosts {
    pub(crate) fn new(chip: &Chip) -> Self {
        let target = chip.target;
        let sample = || {
            (0..chip.cores)
                .step_by(chip.cores.div_ceil(16))
                .map(|core| CoreId(core as u32))
        };
        let latency =
            |from: CoreId, to: Endpoint| target.noc.link(from, to).map(|link| link.latency_ns);
        let to_memory = mean(sample().filter_map(|core| latency(core, Endpoint::Memory)));
        let to_neighbour = mean(sample().flat_map(|core| {
            let others = (0..chip.cores as u32)
                .map(CoreId)
                .filter(|&other| other != core);
            let mut latencies: Vec<f64> = others
                .filter_map(|other| latency(core, other.into()))
                .collect();
            latencies.sort_by(f64::total_cmp);
            latencies.into_iter().take(NEIGHBOURS)
        }));

        let rate = |fixed_ns: f64, probe_ns: f64| Rate {
            fixed: (3 + ISSUE + chip.cycles(fixed_ns)) as f64,
            per_byte: chip.cycles(probe_ns) as f64 / PROBE as f64,
        };
        let (read, write, flits) = (
            target.local_read_ns(PROBE),
            target.local_write_ns(PROBE),
            target.flits(PROBE) as f64,
        );
        // A sender is free once it has read the tile, but its next transfer waits for the delivery.
        let direct = rate(2.0 * to_neighbour, read + flits * to_neighbour + write);
        Self {
            global: TransferCost {
                give: rate(
                    0.0,
                    read + flits * to_memory + target.global_write_ns(PROBE),
                ),
                take: rate(to_memory, target.global_read_ns(PROBE) + write),
            },
            direct: TransferCost {
                give: direct,
                take: direct,
            },
            port: rate(
                0.0,
                target
                    .global_read_ns(PROBE)
                    .midpoint(target.global_write_ns(PROBE)),
            ),
            clear: rate(0.0, write),
            merge: rate(0.0, chip.ns(chip.merge(PROBE as usize) as f64)),
        }
    }

    pub(crate) fn by(&self, route: Route) -> TransferCost {
        match route {
            Route::Global => self.global,
            Route::Direct => self.direct,
        }
    }

    /// The cycles for each byte of a sum that goes to another core, and is added there.
    pub(crate) fn passing_a_sum(&self, route: Route) -> f64 {
        self.by(route).give.per_byte + self.by(route).take.per_byte + self.merge.per_byte
    }

    /// Putting aside and fetching back whatever of `held` exceeds `capacity`.
    pub(crate) fn spill(&self, held: usize, capacity: usize) -> Cycles {
        (held.saturating_sub(capacity) as f64
            * (self.global.give.per_byte + self.global.take.per_byte)) as Cycles
    }
}

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / f64::max(count, 1.0)
}

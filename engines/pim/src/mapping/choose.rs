//! Picks a mapping for each layer of a pipeline: the one that takes the smallest share of the chip.

use kiln_pim_machine::isa::CoreId;
use kiln_pim_machine::isa::VectorOp::Vvadd;
use kiln_pim_machine::target::Endpoint;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::enumerate::{Mapping, mappings};
use super::estimate::Estimate;
use super::layer::{Geometry, Layer, layers};
use crate::chip::Chip;
use crate::quantise::network::Network;

/// Breaks ties between mappings that one resource bounds alike, in favour of using less of the other.
const SPARE_WEIGHT: f64 = 0.05;
/// Finishing a sum takes about this many vector additions' time.
const RESCALE_ADDITIONS: f64 = 5.0;

/// Every layer's possible mappings. Layers of one geometry share a list.
pub(crate) struct MappingTable {
    pub layers: Vec<Layer>,
    lists: Vec<Vec<Mapping>>,
    list_of_layer: Vec<usize>,
}

/// The conditions that mappings are chosen for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MappingGoal {
    /// The interval, in cycles. The longer it is, the more crossbars count against time.
    pub period: f64,
    /// The bytes that a layer may keep in a core.
    pub memory: usize,
    /// The cycles that it takes to move a byte between cores.
    pub transfer: f64,
    /// The share of a core that is taken to be lost beside a part that fills its crossbars.
    pub crowding: f64,
    /// The cores that a pJ counts for.
    pub thrift: f64,
}

/// For each layer, an index into its list.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Choice(pub(super) Vec<usize>);

impl Choice {
    /// Each layer as in the choice that `pick` gives for it.
    pub(crate) fn mix<'a>(layers: usize, pick: impl Fn(usize) -> &'a Self) -> Self {
        Self((0..layers).map(|layer| pick(layer).0[layer]).collect())
    }
}

impl MappingTable {
    pub(crate) fn new(network: &Network, chip: &Chip) -> Self {
        let layers = layers(network, chip);
        let mut distinct: Vec<&Geometry> = Vec::new();
        let mut known = FxHashMap::default();
        let mut list_of = |geometry| {
            *known.entry(geometry).or_insert_with(|| {
                distinct.push(geometry);
                distinct.len() - 1
            })
        };
        let list_of_layer = layers
            .iter()
            .map(|layer| list_of(&layer.geometry))
            .collect();
        let lists = distinct
            .par_iter()
            .map(|geometry| mappings(geometry, chip))
            .collect();
        Self {
            layers,
            lists,
            list_of_layer,
        }
    }

    pub(crate) fn mapping(&self, choice: &Choice, layer: usize) -> &Mapping {
        &self.list(layer)[choice.0[layer]]
    }

    pub(super) fn list(&self, layer: usize) -> &[Mapping] {
        &self.lists[self.list_of_layer[layer]]
    }

    /// The fewest crossbars that hold the network.
    pub(crate) fn fewest_crossbars(&self) -> usize {
        let choice = self.most_compact(usize::MAX);
        (0..self.layers.len())
            .map(|layer| self.mapping(&choice, layer).estimate.crossbars)
            .sum()
    }

    /// The fewest crossbars that hold a layer, and its time on one core with up to half as many again.
    pub(crate) fn frugal_needs(&self, layer: usize) -> (usize, f64) {
        let estimates = self.list(layer).iter().map(|it| &it.estimate);
        let fewest = estimates.clone().map(|it| it.crossbars).min().unwrap_or(0);
        let frugal = estimates.filter(|it| 2 * it.crossbars <= 3 * fewest);
        (fewest, frugal.map(|it| it.cycles).fold(f64::MAX, f64::min))
    }

    /// The time of the layers' crossbar work, on one core.
    pub(crate) fn cycles(&self, choice: &Choice) -> f64 {
        (0..self.layers.len())
            .map(|layer| self.mapping(choice, layer).estimate.cycles)
            .sum()
    }

    /// The energy of the layers' crossbar work.
    pub(crate) fn energy_pj(&self, choice: &Choice) -> f64 {
        (0..self.layers.len())
            .map(|layer| self.mapping(choice, layer).estimate.energy_pj)
            .sum()
    }

    /// The fewest crossbars, in the smallest parts, which pack without gaps.
    pub(crate) fn most_compact(&self, memory: usize) -> Choice {
        let rank = |e: &Estimate| {
            (
                e.crossbars as f64,
                (e.widest_part + e.memory.saturating_sub(memory)) as f64,
                e.cycles,
            )
        };
        self.best_by(rank).0
    }

    /// The choice for a goal, and the cores that it is expected to take.
    pub(crate) fn choose(&self, chip: &Chip, goal: MappingGoal) -> (Choice, f64) {
        let rescale = rescale_cycles(chip);
        let (choice, ranks) = self.best_by(|estimate| {
            let (cores, spare) = demand(estimate, chip, goal, rescale);
            (
                estimate.memory.saturating_sub(goal.memory),
                cores + SPARE_WEIGHT * spare + goal.thrift * energy_pj(estimate, chip),
                cores,
            )
        });
        (choice, ranks.iter().map(|rank| rank.2).sum())
    }

    /// The interval at which the best mappings just fill the chip, if there is one.
    pub(crate) fn balanced_period(&self, chip: &Chip, goal: MappingGoal) -> f64 {
        let slowest = self.list_of_layer.iter().map(|&list| {
            self.lists[list]
                .iter()
                .map(|m| m.estimate.cycles)
                .fold(1.0, f64::max)
        });
        let (mut low, mut high) = (1.0, slowest.sum::<f64>().max(2.0));
        while high > 1.02 * low {
            let period = f64::sqrt(low * high);
            if self.choose(chip, MappingGoal { period, ..goal }).1 <= chip.cores as f64 {
                high = period;
            } else {
                low = period;
            }
        }
        high
    }

    /// Each layer's best mapping, and its rank.
    fn best_by<R: PartialOrd + Copy + Send>(
        &self,
        rank: impl Fn(&Estimate) -> R + Sync,
    ) -> (Choice, Vec<R>) {
        let best = |list: &Vec<Mapping>| best_of(list, &rank);
        let bests: Vec<(usize, R)> = self.lists.par_iter().map(best).collect();
        let (choice, ranks) = self.list_of_layer.iter().map(|&list| bests[list]).unzip();
        (Choice(choice), ranks)
    }
}

/// The first mapping of the lowest rank, and that rank.
pub(super) fn best_of<R: PartialOrd>(
    list: &[Mapping],
    rank: impl Fn(&Estimate) -> R,
) -> (usize, R) {
    let ranked = list
        .iter()
        .map(|mapping| rank(&mapping.estimate))
        .enumerate();
    (ranked.reduce(|best, next| if next.1 < best.1 { next } else { best }))
        .expect("every layer has a mapping")
}

/// With the sums that pass between cores, where one cannot hold all the parts that add to them.
fn energy_pj(estimate: &Estimate, chip: &Chip) -> f64 {
    let per_sum = (estimate.parts_per_sum * estimate.widest_part).div_ceil(chip.crossbars);
    let passed = per_sum.saturating_sub(1) * estimate.sum_bytes;
    let moving = chip
        .target
        .net_pj(CoreId(0), Endpoint::Memory, passed as u64)
        + chip.copy_pj(passed);
    estimate.energy_pj + moving + chip.addition_pj(passed / 4)
}

/// The time that it takes to finish one sum.
pub(super) fn rescale_cycles(chip: &Chip) -> f64 {
    RESCALE_ADDITIONS * chip.vector(Vvadd, 1024, crate::chip::WORDS) as f64 / 1024.0
}

/// The cores that a mapping takes by its scarcer resource, and by the other.
fn demand(estimate: &Estimate, chip: &Chip, goal: MappingGoal, rescale: f64) -> (f64, f64) {
    let Estimate {
        parts,
        parts_per_sum,
        widest_part,
        ..
    } = *estimate;
    let by_crossbars = chip
        .crossbars
        .checked_div(widest_part)
        .map_or(0.0, |per_core| {
            estimate.crossbars as f64 / (per_core * widest_part) as f64
        });
    let own = estimate.cycles + (estimate.sum_bytes / 4) as f64 * (rescale + goal.transfer);
    // Each further core brings a further seam, which leaves it less time for its own work.
    let productive =
        (goal.period - estimate.seam_bytes as f64 * goal.transfer).max(goal.period / 16.0);
    let cores = (own
        / if own > goal.period {
            productive
        } else {
            goal.period
        })
    .max(by_crossbars);

    // Cores take whole slices while they can, then whole parts, then rows of a part.
    let slices = (parts / parts_per_sum) as f64;
    let shares = (cores / slices).ceil().clamp(1.0, parts_per_sum as f64);
    let replicas = (cores - parts as f64).max(0.0);
    let exchanged = (shares - 1.0) * estimate.sum_bytes as f64
        + (cores - slices).max(0.0) * estimate.seam_bytes as f64;
    let uneven = cores * estimate.cycles / (parts * estimate.strips) as f64 / 4.0;
    let by_time = (own + exchanged * goal.transfer + uneven) / goal.period;

    let fullness = widest_part as f64 / chip.crossbars as f64;
    let crowded = goal.crowding * fullness * fullness;
    let held = (estimate.crossbars as f64 + replicas * widest_part as f64) / chip.crossbars as f64;
    ((by_time + crowded).max(by_crossbars), by_time.min(held))
}

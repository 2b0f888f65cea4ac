//! Picks each layer's mapping for one sample's latency.
//!
//! Replicas shorten a layer and take crossbars. Crossbars get a price in cycles, which is raised
//! until the mappings that are best at that price fit the chip with their replicas.

use super::choose::{Choice, MappingTable, best_of, rescale_cycles};
use super::estimate::Estimate;
use super::layer::Layer;
use crate::chip::Chip;

/// A layer's first results come about this many of its block's steps after its first inputs.
const LAG_STEPS: f64 = 2.0;
/// The prices between which bisection looks, in cycles for a crossbar.
const PRICES: [f64; 2] = [1e-3, 1e12];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct LatencyGoal {
    /// The share of a layer's duration that other layers are not expected to hide.
    pub exposure: f64,
    /// The share of the chip's crossbars to plan for.
    pub fill: f64,
    /// The bytes that a layer may keep in a core.
    pub memory: usize,
    /// The cycles that it takes to move a byte between cores.
    pub transfer: f64,
}

impl MappingTable {
    /// `urgency` is a factor on the exposure of the layer that each node begins.
    pub(crate) fn choose_for_latency(
        &self,
        chip: &Chip,
        goal: LatencyGoal,
        urgency: &[f64],
    ) -> Choice {
        let rescale = rescale_cycles(chip);
        let at = |price: f64| {
            let best = |(index, layer): (usize, &Layer)| {
                let exposure = goal.exposure * urgency[layer.nodes[0].index()];
                best_of(self.list(index), |estimate| {
                    let (cycles, crossbars) = replicated(
                        estimate,
                        chip,
                        LatencyGoal { exposure, ..goal },
                        rescale,
                        price,
                    );
                    let excess = estimate.memory.saturating_sub(goal.memory);
                    (excess, cycles + price * crossbars, crossbars)
                })
            };
            self.layers
                .iter()
                .enumerate()
                .map(best)
                .unzip::<_, _, Vec<_>, Vec<_>>()
        };
        let budget = goal.fill * (chip.cores * chip.crossbars) as f64;
        let [mut low, mut high] = PRICES;
        while high > 1.05 * low {
            let price = f64::sqrt(low * high);
            match at(price).1.iter().map(|rank| rank.2).sum::<f64>() <= budget {
                true => high = price,
                false => low = price,
            }
        }
        Choice(at(high).0)
    }
}

/// What a mapping adds to the latency, and its crossbars, with the replicas that pay at `price`.
fn replicated(
    estimate: &Estimate,
    chip: &Chip,
    goal: LatencyGoal,
    rescale: f64,
    price: f64,
) -> (f64, f64) {
    let (cores, parts, crossbars) = (
        chip.cores as f64,
        estimate.parts as f64,
        estimate.crossbars as f64,
    );
    let shares = (estimate.parts_per_sum - 1) * estimate.sum_bytes;
    let work =
        estimate.cycles + (estimate.sum_bytes / 4) as f64 * rescale + shares as f64 * goal.transfer;
    let most = (cores / parts).min(estimate.steps as f64).max(1.0);
    let replicas = (goal.exposure * work / (parts * price * crossbars))
        .sqrt()
        .round()
        .clamp(1.0, most);
    let seams = (replicas - 1.0).min(estimate.strips as f64) * parts * estimate.seam_bytes as f64;
    let work = work + seams * goal.transfer;
    let lag = LAG_STEPS * estimate.cycles / (parts * estimate.steps as f64);
    let duration = work / (replicas * parts).min(cores);
    (
        goal.exposure * duration + work / cores + lag,
        replicas * crossbars,
    )
}

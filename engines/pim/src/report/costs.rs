//! What the work costs in area and power, in the units that chips are compared in.

use std::collections::BTreeMap;

use kiln_pim_machine::simulator::Energy;
use kiln_report::figures::rate;
use rayon::prelude::*;
use serde::Serialize;

use super::Winner;
use crate::job::Job;
use crate::lower::parts_of;
use crate::quantise::network::Network;
use crate::segment::{Computed, SegmentFigures};

const STATIC: &str = "static";

type Breakdown = BTreeMap<String, f64>;

/// An operation is half a multiply-accumulate of the network. A figure is None without a program,
/// and one of energy or power also if the target has no power figures.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Costs {
    /// For one sample.
    pub macs: Option<u64>,
    pub tops: Option<f64>,
    pub tops_per_watt: Option<f64>,
    pub tops_per_mm2: Option<f64>,
    /// At full speed.
    pub watts: Option<f64>,
    /// The part of that which flows with no samples too.
    pub static_watts: Option<f64>,
    pub request_rate: Option<f64>,
    /// None if the program cannot keep up.
    pub watts_at_request_rate: Option<f64>,
    pub energy_breakdown_pj: Option<Breakdown>,
    /// Of all the chips.
    pub area_mm2: Option<f64>,
    pub area_breakdown_mm2: Option<Breakdown>,
    /// The share of the cells that hold a weight or a copy of one: in the crossbars that the
    /// program uses, and in all.
    pub cell_utilisation: Option<f64>,
    pub chip_cell_utilisation: Option<f64>,
}

/// A program, or a chain of them, in the steady state.
struct Running<'a> {
    network: &'a Network,
    chips: usize,
    interval_ns: Option<f64>,
    energy: Option<Breakdown>,
    /// Those in use, and how many crossbars' worth of their cells hold weights.
    crossbars: [f64; 2],
    programs: usize,
}

impl Costs {
    pub(crate) fn of(
        job: &Job,
        winner: &Winner,
        interval_ns: Option<f64>,
        energy: Option<Energy>,
    ) -> Self {
        let (tiling, chip, network) = (&winner.schedule.tiling, winner.chip, winner.network);
        let filled = tiling.parts.par_iter().map(|part| {
            part.weights_held(network) as f64
                / (chip.rows * chip.columns(part.precision.weight_bits)) as f64
        });
        let filled: Vec<f64> = filled.collect();
        let held = winner
            .realised
            .cores
            .iter()
            .flat_map(|core| parts_of(tiling, core));
        let by_part = |energy: Energy| {
            let drive = job.target.drive_pj();
            let [dac, array, adc] = drive
                .map(|it| energy.matrix * it / drive.iter().sum::<f64>().max(f64::MIN_POSITIVE));
            named([
                ("array", array),
                ("dac", dac),
                ("adc", adc),
                ("vector", energy.vector),
                ("local_memory", energy.local_memory),
                ("global_memory", energy.global_memory),
                ("noc", energy.network),
                ("control", energy.control),
                (STATIC, energy.leakage),
            ])
        };
        let crossbars = [
            winner.resources().crossbars as f64,
            held.map(|it| filled[it.index()]).sum(),
        ];
        Self::new(
            job,
            Running {
                network,
                chips: 1,
                interval_ns,
                energy: energy.map(by_part),
                crossbars,
                programs: 1,
            },
        )
    }

    pub(crate) fn of_chain(
        job: &Job,
        network: &Network,
        segments: &[SegmentFigures],
        computed: &Computed,
    ) -> Self {
        let by_part = |total: f64| {
            let mut parts = named(
                [("link", computed.link_pj), ("write", computed.write_pj)]
                    .map(|(name, pj)| (name, pj.unwrap_or(0.0))),
            );
            let of_segments = segments
                .iter()
                .flat_map(|it| it.energy_breakdown_pj.iter().flatten());
            for (part, pj) in of_segments.filter(|(part, _)| *part != STATIC) {
                *parts.entry(part.clone()).or_default() += pj;
            }
            parts.insert(STATIC.into(), total - parts.values().sum::<f64>());
            parts
        };
        let sum = |share: fn(&SegmentFigures) -> f64| {
            segments
                .iter()
                .map(|it| share(it) * it.resources.crossbars as f64)
                .sum()
        };
        let running = Running {
            network,
            chips: computed.chips,
            interval_ns: Some(computed.interval_ns),
            energy: computed.energy_pj.map(by_part),
            crossbars: [sum(|_| 1.0), sum(|it| it.cell_utilisation.unwrap_or(0.0))],
            programs: segments.len(),
        };
        Self::new(job, running)
    }

    fn new(
        job: &Job,
        Running {
            network,
            chips,
            interval_ns,
            energy,
            crossbars: [used, filled],
            programs,
        }: Running,
    ) -> Self {
        let macs: u64 = network.nodes.iter().map(|node| network.macs(node)).sum();
        let area = job.hardware().area();
        let area_mm2 = chips as f64 * area.total();
        let parts = [
            ("array", area.array),
            ("dac", area.dac),
            ("adc", area.adc),
            ("vector", area.vector),
            ("local_memory", area.local_memory),
            ("global_memory", area.global_memory),
            ("noc", area.noc),
            ("control", area.control),
        ];
        let tops = interval_ns.map(|ns| 2.0 * macs as f64 / ns / 1e3);
        let total = energy.as_ref().map(|it| it.values().sum::<f64>());
        let in_watts = |pj: Option<f64>| Some(pj? / interval_ns? / 1e3);
        let (watts, static_watts) = (
            in_watts(total),
            in_watts(energy.as_ref().map(|it| it[STATIC])),
        );
        let at_rate = |rate: f64| {
            let load = Some(rate * interval_ns? / 1e9).filter(|&load| load <= 1.0)?;
            Some(static_watts? + load * (watts? - static_watts?))
        };
        Self {
            macs: Some(macs),
            tops,
            tops_per_watt: total.map(|pj| 2.0 * macs as f64 / pj),
            tops_per_mm2: tops.filter(|_| area_mm2 > 0.0).map(|it| it / area_mm2),
            watts,
            static_watts,
            request_rate: job.options.request_rate,
            watts_at_request_rate: job.options.request_rate.and_then(at_rate),
            energy_breakdown_pj: energy,
            area_mm2: Some(area_mm2),
            area_breakdown_mm2: Some(named(parts.map(|(part, mm2)| (part, chips as f64 * mm2)))),
            cell_utilisation: (used > 0.0).then(|| filled / used),
            chip_cell_utilisation: Some(
                filled / (programs * job.target.cores() * job.target.crossbars_per_core()) as f64,
            ),
        }
    }

    pub(crate) fn warning(&self) -> Option<String> {
        let asked = self
            .request_rate
            .filter(|_| self.watts_at_request_rate.is_none())?;
        Some(format!(
            "the program cannot take {} samples a second, so it has no power at that rate",
            rate(asked)
        ))
    }
}

fn named<const N: usize>(parts: [(&str, f64); N]) -> Breakdown {
    parts
        .into_iter()
        .map(|(name, value)| (name.to_owned(), value))
        .collect()
}

//! A chain's figures. The segments' are simulated, and the rest is arithmetic on the settings.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::options::{Link, Reload, SegmentOptions};
use crate::chip::Chip;
use crate::report::Resources;

/// What a segment's own report says.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct SegmentFigures {
    pub simulated_interval_ns: f64,
    pub simulated_latency_ns: f64,
    pub energy_pj: Option<f64>,
    pub energy_breakdown_pj: Option<BTreeMap<String, f64>>,
    pub cell_utilisation: Option<f64>,
    pub lower_bound_ns: f64,
    pub resources: Resources,
    pub fullest_core_crossbars: usize,
}

/// None of these is simulated. Energies are for each sample, and None without power figures.
#[derive(Clone, Debug, Serialize)]
pub struct Computed {
    pub chips: usize,
    pub segments: usize,
    pub link: Link,
    pub reload: Option<Reload>,
    /// The bytes of a sample between each segment and the next.
    pub link_bytes: Vec<usize>,
    /// Writing all segments' crossbars once.
    pub write_ns: f64,
    pub interval_ns: f64,
    pub samples_per_second: f64,
    /// With reloading, that of a whole batch.
    pub latency_ns: f64,
    pub link_pj: Option<f64>,
    pub write_pj: Option<f64>,
    pub energy_pj: Option<f64>,
}

impl Computed {
    pub(super) fn new(
        segments: &[SegmentFigures],
        link_bytes: Vec<usize>,
        options: &SegmentOptions,
        chip: &Chip,
    ) -> Self {
        let SegmentOptions { link, reload, .. } = *options;
        let sum =
            |figure: &dyn Fn(&SegmentFigures) -> f64| segments.iter().map(figure).sum::<f64>();
        let crossing = |index: usize| {
            link_bytes
                .get(index)
                .map_or(0.0, |&it| it as f64 / link.bandwidth)
        };
        // A segment goes no faster than its inputs come or its outputs leave.
        let paces = Vec::from_iter(segments.iter().enumerate().map(|(index, it)| {
            it.simulated_interval_ns
                .max(crossing(index))
                .max(crossing(index.wrapping_sub(1)))
        }));
        // On one chip a value leaves for the host's memory, and comes back.
        let trips = if reload.is_some() { 2.0 } else { 1.0 };
        let on_links: f64 = (0..link_bytes.len())
            .map(|it| trips * (link.latency_ns + crossing(it)))
            .sum();
        let one_sample = sum(&|it| it.simulated_latency_ns) + on_links;
        let link_pj = trips * link.pj_per_byte * link_bytes.iter().sum::<usize>() as f64;
        let leakage = |it: &SegmentFigures, ns: f64| chip.target.static_mw(it.resources.cores) * ns;

        // A model that fits is written once, before its first sample.
        let rewriting = reload.filter(|_| segments.len() > 1);
        let (interval_ns, latency_ns, write_ns, write_pj, leaked) = match rewriting {
            None => {
                let interval = paces.iter().copied().fold(0.0, f64::max);
                let followers = reload.map_or(0, |it| it.batch.get() - 1) as f64;
                (
                    interval,
                    one_sample + followers * interval,
                    0.0,
                    0.0,
                    sum(&|it| leakage(it, interval)),
                )
            }
            Some(Reload {
                row_write_ns,
                row_write_pj,
                batch,
            }) => {
                let (batch, rows) = (batch.get() as f64, chip.rows as f64);
                let writing =
                    |it: &SegmentFigures| it.fullest_core_crossbars as f64 * rows * row_write_ns;
                let turn = |(it, pace): (&SegmentFigures, &f64)| {
                    writing(it) + it.simulated_latency_ns + (batch - 1.0) * pace
                };
                let turns = || segments.iter().zip(&paces);
                let latency = turns().map(turn).sum::<f64>() + on_links;
                let leaked = turns().map(|it| leakage(it.0, turn(it))).sum::<f64>();
                let write_pj = sum(&|it| it.resources.crossbars as f64) * rows * row_write_pj;
                (
                    latency / batch,
                    latency,
                    sum(&writing),
                    write_pj / batch,
                    leaked / batch,
                )
            }
        };
        // A segment's own figure has leakage over its own interval.
        let dynamic = segments
            .iter()
            .map(|it| Some(it.energy_pj? - leakage(it, it.simulated_interval_ns)));
        let dynamic: Option<f64> = dynamic.sum();
        Self {
            chips: if reload.is_some() { 1 } else { segments.len() },
            segments: segments.len(),
            link,
            reload,
            link_bytes,
            write_ns,
            interval_ns,
            samples_per_second: 1e9 / interval_ns,
            latency_ns,
            link_pj: dynamic.map(|_| link_pj),
            write_pj: dynamic.map(|_| write_pj),
            energy_pj: dynamic.map(|it| it + leaked + link_pj + write_pj),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::num::NonZeroUsize;

    use kiln_pim_machine::target::Target;

    use super::*;

    /// Two segments on one core each, of a chip that leaks 2 mW.
    fn computed(link_bytes: usize, reload: Option<Reload>) -> Computed {
        let segment = |interval: f64| SegmentFigures {
            simulated_interval_ns: interval,
            simulated_latency_ns: 10.0 * interval,
            energy_pj: Some(1000.0 + 2.0 * interval),
            energy_breakdown_pj: None,
            cell_utilisation: None,
            lower_bound_ns: 0.0,
            resources: Resources {
                cores: 1,
                crossbars: 3,
                ..Resources::default()
            },
            fullest_core_crossbars: 3,
        };
        let mut target = Target::builtin("mesh64").unwrap();
        target.chip.core_config.power = Default::default();
        target.chip.core_config.local_memory_config.static_power = 1.0;
        target.chip.global_memory_config.static_power = 1.0;
        let link = Link {
            bandwidth: 2.0,
            latency_ns: 7.0,
            pj_per_byte: 0.5,
        };
        let options = SegmentOptions {
            link,
            reload,
            ..SegmentOptions::default()
        };
        Computed::new(
            &[100.0, 300.0].map(segment),
            vec![link_bytes],
            &options,
            &Chip::new(&target),
        )
    }

    #[test]
    fn chips_go_at_the_pace_of_the_slowest_or_of_the_link() {
        let it = computed(80, None);
        assert_eq!(
            (it.chips, it.interval_ns, it.latency_ns),
            (2, 300.0, 4000.0 + 7.0 + 40.0)
        );
        assert_eq!(it.energy_pj, Some(2000.0 + 2.0 * 2.0 * 300.0 + 40.0));
        assert_eq!(computed(8000, None).interval_ns, 4000.0);
    }

    #[test]
    fn a_batch_shares_the_writing_and_the_filling() {
        let batch = NonZeroUsize::new(4).unwrap();
        let it = computed(
            80,
            Some(Reload {
                row_write_ns: 5.0,
                row_write_pj: 2.0,
                batch,
            }),
        );
        let (writing, running) = (2.0 * 3.0 * 128.0 * 5.0, 4000.0 + 3.0 * 400.0);
        assert_eq!(
            (it.chips, it.write_ns, it.latency_ns),
            (1, writing, writing + running + 2.0 * 47.0)
        );
        assert_eq!(
            (it.interval_ns, it.write_pj),
            (it.latency_ns / 4.0, Some(6.0 * 128.0 * 2.0 / 4.0))
        );
        assert_eq!(
            it.energy_pj,
            Some(2000.0 + 2.0 * (writing + running) / 4.0 + 80.0 + 384.0)
        );
    }
}

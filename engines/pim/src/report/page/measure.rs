//! The figure that the objective stands for, wherever the report has one.

use kiln_report::figures::{duration, energy};

use crate::report::{CandidateReport, Report};
use crate::request::Objective;

#[derive(Clone, Copy)]
pub(super) struct Measure(pub Objective);

impl Measure {
    fn pick<T>(self, interval: T, latency: T, energy: T) -> T {
        match self.0 {
            Objective::Throughput => interval,
            Objective::Latency => latency,
            Objective::Energy => energy,
        }
    }

    pub(super) fn noun(self) -> &'static str {
        self.pick("interval", "latency", "energy")
    }

    pub(super) fn show(self, figure: f64) -> String {
        self.pick::<fn(f64) -> String>(duration, duration, energy)(figure)
    }

    pub(super) fn predicted(self, it: &CandidateReport) -> Option<f64> {
        self.pick(it.interval_ns, it.latency_ns, it.energy_pj)
    }

    pub(super) fn simulated(self, Report { simulated: it, .. }: &Report) -> Option<f64> {
        self.pick(it.interval_ns, it.latency_ns, it.energy_pj)
    }

    pub(super) fn bound(self, Report { bounds: it, .. }: &Report) -> Option<f64> {
        self.pick(
            Some(it.lower_bound_ns),
            Some(it.latency_lower_bound_ns),
            it.energy_lower_bound_pj,
        )
    }
}

//! The report of a model in segments. Each segment has a full report in its own folder.

use serde::Serialize;

use super::{Costs, Findings, Origin, Resources, page};
use crate::job::Summary;
use crate::request::Objective;
use crate::segment::{Computed, SegmentFigures};

#[derive(Serialize)]
pub(crate) struct ChainReport {
    pub status: &'static str,
    #[serde(flatten)]
    pub origin: Origin,
    pub objective: Objective,
    pub computed: Computed,
    #[serde(flatten)]
    pub costs: Costs,
    /// The simulated part.
    pub segments: Vec<SegmentFigures>,
    /// Each segment's first and last.
    pub nodes: Vec<[String; 2]>,
    pub energy_omits: Option<Vec<&'static str>>,
    pub costed_candidates: usize,
    #[serde(flatten)]
    pub findings: Findings,
}

impl ChainReport {
    pub(crate) fn page(&self) -> String {
        page::render_chain(self)
    }

    pub(crate) fn summary(self) -> Summary {
        let mut summary = Summary::new(self.origin, self.objective, self.findings);
        summary.resources =
            (self.segments.iter().map(|it| it.resources)).fold(Resources::default(), |all, it| {
                Resources {
                    stages: all.stages + it.stages,
                    cores: all.cores + it.cores,
                    crossbars: all.crossbars + it.crossbars,
                    instructions: all.instructions + it.instructions,
                    local_memory_bytes: all.local_memory_bytes.max(it.local_memory_bytes),
                    global_memory_bytes: all.global_memory_bytes.max(it.global_memory_bytes),
                }
            });
        let bounds = self.segments.iter().map(|it| it.lower_bound_ns);
        summary.bounds.latency_lower_bound_ns = bounds.clone().sum();
        summary.bounds.lower_bound_ns = match self.computed.reload {
            Some(_) => summary.bounds.latency_lower_bound_ns,
            None => bounds.fold(0.0, f64::max),
        };
        summary.simulated.energy_omits = self.energy_omits;
        Summary {
            candidates: self.costed_candidates,
            interval_ns: self.computed.interval_ns,
            latency_ns: self.computed.latency_ns,
            computed: Some(self.computed),
            costs: self.costs,
            ..summary
        }
    }
}

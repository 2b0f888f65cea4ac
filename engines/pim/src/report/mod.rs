//! `pipeline_selection.json`. Its field names follow the Raptor compiler's report.

mod bottleneck;
mod candidate;
mod chain;
mod costs;
mod device;
mod findings;
mod layers;
pub(crate) mod page;
mod simulated;
mod timeline;
mod why;
mod winner;

use serde::Serialize;

use crate::backend::Measurement;
use crate::chip::Chip;
use crate::cost::bound::{self, Bounds};
use crate::request::{Objective, Options};
use crate::search::Termination;
use crate::select::{AttemptStatus, Refusal};
use crate::stopwatch::Timers;
use crate::{Compilation, VERSION};
pub(crate) use candidate::CandidateReport;
pub(crate) use chain::ChainReport;
pub use costs::Costs;
pub use device::DeviceReport;
pub use findings::{CalibrationSource, SampleSource};
pub(crate) use findings::{Findings, Origin};
pub(crate) use layers::{LayerRow, Layers};
pub use simulated::Simulated;
pub(crate) use timeline::{Activity, Timeline};
pub use winner::Resources;
pub(crate) use winner::Winner;

const ABLATION_WARNING: &str =
    "the program has no sync or wait, and may compute wrong results; use it only to measure time";

#[derive(Serialize)]
pub(crate) struct Report<'a> {
    pub status: &'static str,
    pub reason: String,
    pub selection: Option<usize>,
    strategy: &'static str,
    static_analysis: bool,
    pub selection_margin: f64,
    prediction_error_bound_available: bool,
    temporary_disk_bytes: u64,
    #[serde(flatten)]
    ablation: Option<Ablation>,

    #[serde(flatten)]
    pub origin: &'a Origin,
    pub objective: Objective,
    pub max_latency_ns: Option<f64>,
    engine_version: &'static str,
    /// `table`, or `mesh` if it was generated.
    pub noc: &'static str,
    #[serde(flatten)]
    pub simulated: Simulated,
    #[serde(flatten)]
    pub costs: Costs,
    has_power_figures: bool,
    /// The cost model's predictions.
    pub interval_ns: Option<f64>,
    pub latency_ns: Option<f64>,
    #[serde(flatten)]
    pub bounds: Bounds,
    pub lower_bound_assumptions: &'static str,
    pub first_candidate_interval_ns: Option<f64>,
    pub why_it_won: Option<String>,
    pub bottleneck: Option<String>,
    pub resources: Option<Resources>,
    fullest_core_crossbars: Option<usize>,
    #[serde(flatten)]
    pub findings: Findings,

    generated_candidates: usize,
    costed_candidates: usize,
    lowered_candidates: usize,
    backend_retries: usize,
    single_candidate_analysis_skipped: bool,
    search_rounds: usize,
    packing_attempts: usize,
    considered_assignments: usize,
    search_termination: Termination,
    queue_evaluation_budget: usize,
    beam_width: usize,
    #[serde(flatten)]
    timers: &'a Timers,
    pub backend_attempts: Vec<AttemptReport<'a>>,
    pub candidates: Vec<CandidateReport<'a>>,
}

#[derive(Serialize)]
struct Ablation {
    synchronization_ablation: bool,
    cost_model_program: &'static str,
}

#[derive(Serialize)]
pub(crate) struct AttemptReport<'a> {
    pub candidate: usize,
    pub status: AttemptStatus,
    pub reason: Option<&'a str>,
    diagnostics: &'a [String],
    #[serde(flatten)]
    measurement: &'a Measurement,
}

impl<'a> Report<'a> {
    /// The figures that come from running the program are left empty.
    pub(crate) fn new(
        origin: &'a Origin,
        mut findings: Findings,
        compilation: &'a Compilation,
        chip: &'a Chip,
        options: &Options,
        timers: &'a Timers,
    ) -> Self {
        let Compilation {
            network,
            search,
            facts,
            selection,
            measurements,
            ..
        } = compilation;
        let winner = Winner::of(compilation, chip).ok();
        let candidates: Vec<_> = search
            .candidates
            .iter()
            .enumerate()
            .map(|(index, candidate)| CandidateReport::new(index, candidate, &facts[index], chip))
            .collect();
        let attempts = selection
            .attempts
            .iter()
            .zip(measurements)
            .map(|(attempt, measurement)| AttemptReport {
                candidate: attempt.candidate,
                status: attempt.status,
                reason: attempt.diagnostics.first().map(String::as_str),
                diagnostics: &attempt.diagnostics,
                measurement,
            });
        findings
            .warnings
            .extend(options.sync_ablation.then(|| ABLATION_WARNING.to_owned()));
        let (status, reason) = outcome(compilation, options);
        Self {
            status,
            reason,
            selection: winner.as_ref().map(|winner| winner.index),
            strategy: "spatial-queue-aware",
            static_analysis: true,
            selection_margin: options.selection_margin,
            prediction_error_bound_available: false,
            temporary_disk_bytes: 0,
            ablation: options.sync_ablation.then_some(Ablation {
                synchronization_ablation: true,
                cost_model_program: "synchronized",
            }),
            origin,
            objective: options.objective,
            max_latency_ns: options.max_latency.map(|it| it.as_nanos() as f64),
            engine_version: VERSION,
            noc: if chip.target.noc.is_generated() {
                "mesh"
            } else {
                "table"
            },
            interval_ns: winner.as_ref().map(|winner| chip.ns(winner.cost.interval)),
            simulated: Simulated::default(),
            costs: Costs::default(),
            why_it_won: winner.as_ref().map(|it| why::in_words(search, it.index)),
            latency_ns: winner
                .as_ref()
                .map(|winner| chip.ns(winner.cost.latency as f64)),
            has_power_figures: chip.target.has_power_figures(),
            bounds: Bounds::of(network, chip),
            lower_bound_assumptions: bound::ASSUMPTIONS,
            first_candidate_interval_ns: candidates.first().and_then(|first| first.interval_ns),
            bottleneck: winner
                .as_ref()
                .map(|it| bottleneck::in_words(it, options.objective)),
            resources: winner.as_ref().map(Winner::resources),
            fullest_core_crossbars: winner.as_ref().and_then(Winner::fullest_core_crossbars),
            findings,
            generated_candidates: search.generated,
            costed_candidates: candidates
                .iter()
                .filter(|candidate| candidate.cost_available)
                .count(),
            lowered_candidates: selection.attempts.len(),
            backend_retries: selection.attempts.len().saturating_sub(1),
            single_candidate_analysis_skipped: selection.comparison_skipped,
            search_rounds: search.rounds,
            packing_attempts: search.packing_attempts,
            considered_assignments: search.considered,
            search_termination: search.termination,
            queue_evaluation_budget: options.evaluation_budget.get(),
            beam_width: options.beam_width.get(),
            timers,
            backend_attempts: attempts.collect(),
            candidates,
        }
    }
}

fn outcome(
    Compilation {
        search,
        facts,
        selection,
        ..
    }: &Compilation,
    options: &Options,
) -> (&'static str, String) {
    let winner = match &selection.outcome {
        Ok((winner, _)) => winner,
        Err(refusal @ Refusal::IncompleteCosts(..)) => {
            return ("incomplete-costs", refusal.to_string());
        }
        Err(refusal) => return ("backend-failure", refusal.to_string()),
    };
    if selection.comparison_skipped {
        return (
            "selected",
            "there is one distinct candidate, which was lowered without a comparison".to_owned(),
        );
    }
    let dropped = match selection.attempts.len() - 1 {
        0 => String::new(),
        count => format!(", once the {count} that hit resource limits were dropped"),
    };
    let percent = options.selection_margin * 100.0;
    let better = match options.objective {
        Objective::Energy => format!("takes {percent}% less energy"),
        _ => format!("is {percent}% faster"),
    };
    let mut compared = format!("{} candidates", search.candidates.len());
    if options.max_latency.is_some() {
        compared = format!(
            "the {} within the latency among {compared}",
            facts.iter().filter(|it| it.too_slow.is_none()).count()
        );
    }
    let reason = match facts.iter().filter(|it| it.simulated.is_some()).count() {
        0 => format!(
            "of {compared}, none after candidate {winner} {better} under both tie orders{dropped}"
        ),
        few => format!(
            "of {compared}, the best {few} were simulated, and none after candidate {winner} {better}"
        ),
    };
    ("selected", reason)
}

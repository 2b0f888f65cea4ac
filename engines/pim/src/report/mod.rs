//! `pipeline_selection.json`. Its field names follow the Raptor compiler's report.

mod bottleneck;
mod candidate;
pub(crate) mod page;
mod simulated;
mod timeline;
mod winner;

use kiln_pim_machine::bundle::{FinalOperation, OutputSource};
use kiln_pim_model::graph::Graph;
use serde::Serialize;

use crate::backend::Measurement;
use crate::chip::Chip;
use crate::cost::bound;
use crate::evaluate::Evaluation;
use crate::inputs::Inputs;
use crate::quantise::network::{Element, Network};
use crate::request::Options;
use crate::search::Termination;
use crate::select::{AttemptStatus, Refusal};
use crate::stopwatch::Timers;
use crate::verify::Verification;
use crate::{Compilation, VERSION};
pub(crate) use candidate::CandidateReport;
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

    pub model: &'a str,
    engine_version: &'static str,
    pub calibration: CalibrationSource,
    pub timing_study: bool,
    /// `table`, or `mesh` if it was generated.
    pub noc: &'static str,
    #[serde(flatten)]
    pub simulated: Simulated,
    has_power_figures: bool,
    /// The cost model's predictions.
    pub interval_ns: Option<f64>,
    pub latency_ns: Option<f64>,
    pub lower_bound_ns: f64,
    pub lower_bound_assumptions: &'static str,
    pub first_candidate_interval_ns: Option<f64>,
    pub bottleneck: Option<String>,
    pub resources: Option<Resources>,
    pub host_ops: Vec<String>,
    pub wide_layers: Vec<String>,
    pub verification: Option<Verification>,
    pub evaluation: Option<Evaluation>,
    pub warnings: Vec<String>,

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

#[derive(Clone, Copy, Debug, Serialize)]
pub struct CalibrationSource {
    pub source: SampleSource,
    pub samples: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SampleSource {
    File,
    Seeded,
    None,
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
        inputs: &'a Inputs,
        compilation: &'a Compilation,
        chip: &'a Chip,
        options: &Options,
        timers: &'a Timers,
    ) -> Self {
        let Compilation {
            network,
            search,
            selection,
            measurements,
            ..
        } = compilation;
        let winner = Winner::of(compilation, chip).ok();
        let candidates: Vec<_> = search
            .candidates
            .iter()
            .enumerate()
            .map(|(index, candidate)| CandidateReport::new(index, candidate, chip))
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
            model: inputs.model.name(),
            engine_version: VERSION,
            calibration: inputs.calibration_source,
            timing_study: inputs.timing_study,
            noc: if chip.target.noc.is_generated() {
                "mesh"
            } else {
                "table"
            },
            interval_ns: winner.as_ref().map(|winner| chip.ns(winner.cost.interval)),
            simulated: Simulated::default(),
            latency_ns: winner
                .as_ref()
                .map(|winner| chip.ns(winner.cost.latency as f64)),
            has_power_figures: chip.target.has_power_figures(),
            lower_bound_ns: bound::lower_bound_ns(network, chip),
            lower_bound_assumptions: bound::ASSUMPTIONS,
            first_candidate_interval_ns: candidates.first().and_then(|first| first.interval_ns),
            bottleneck: winner.as_ref().map(bottleneck::in_words),
            resources: winner.as_ref().map(Winner::resources),
            host_ops: host_ops(&inputs.graph),
            wide_layers: wide_layers(network),
            verification: None,
            evaluation: None,
            warnings: Vec::from_iter(options.sync_ablation.then(|| ABLATION_WARNING.to_owned())),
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
        search, selection, ..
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
    let (count, percent) = (search.candidates.len(), options.selection_margin * 100.0);
    (
        "selected",
        format!(
            "of {count} candidates, none after candidate {winner} is {percent}% faster under both tie orders{dropped}"
        ),
    )
}

fn wide_layers(network: &Network) -> Vec<String> {
    let on_crossbars = network
        .nodes
        .iter()
        .filter(|node| network.needs_crossbars(node));
    let wide = on_crossbars.filter(|node| network.element(&node.inputs[0]) != Element::Int8);
    let mut names = Vec::from_iter(wide.map(|node| node.name.clone()));
    names.dedup();
    names
}

fn host_ops(graph: &Graph) -> Vec<String> {
    let prefix = Some(graph.host.prefix_operators()).filter(|it| !it.is_empty());
    let prefix = prefix.map(|operators| format!("{} on the integer inputs", operators.join(", ")));
    let inputs =
        (graph.inputs.iter()).map(|port| format!("quantise and lay out input `{}`", port.name));
    let outputs = graph.host.interface.outputs.iter().flat_map(|output| {
        let source = match output.source {
            OutputSource::Region(_) => "dequantise",
            OutputSource::Constant(_) => "supply the constant",
        };
        let steps = output.steps.iter().map(|step| match step.operation {
            FinalOperation::Softmax => "Softmax on",
            FinalOperation::Top {
                k: 1,
                largest: true,
                indices: true,
                ..
            } => "ArgMax on",
            FinalOperation::Top {
                k: 1,
                indices: true,
                ..
            } => "ArgMin on",
            FinalOperation::Top { .. } => "TopK on",
        });
        [source]
            .into_iter()
            .chain(steps)
            .map(|what| format!("{what} output `{}`", output.name))
    });
    prefix.into_iter().chain(inputs).chain(outputs).collect()
}

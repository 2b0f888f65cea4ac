//! Compares the imported and the quantised graph with the float model.

use kiln_pim_machine::bundle::OutputSource;
use kiln_pim_machine::samples::Sample;
use kiln_pim_model::evaluate;
use kiln_pim_model::graph::{Graph, TensorId};
use kiln_pim_model::runtime::Reference;
use serde::Serialize;

use super::similarity::Moments;
use crate::quantise::network::{Network, Value};
use crate::quantise::reference;

/// Float evaluations that sum in different orders stay far within this relative error.
const IMPORT_TOLERANCE: f64 = 0.01;
/// Near 0 they do not, as in a Sigmoid's tail. So a difference under this share of the tensor's
/// range, about a hundredth of an 8-bit step, is no error either.
const NEGLIGIBLE: f64 = 1e-4;

/// On one sample. None stands for a value that the original file does not have.
pub(crate) struct FloatComparison {
    /// The model's outputs, if the runtime ran.
    pub outputs: Option<Sample>,
    /// What the chip should compute for each output port, in the host's order.
    pub targets: Vec<Vec<f32>>,
    /// No comparison with a NaN fails, so it would pass for agreement.
    pub is_finite: bool,
    /// By float tensor.
    imported: Vec<Option<Moments>>,
    /// By quantised value and channel.
    quantised: Vec<Option<Vec<Moments>>>,
    /// The same, with each layer's inputs taken from the float model.
    isolated: Vec<Option<Vec<Moments>>>,
}

#[derive(Clone, Debug, Serialize)]
pub struct LayerAccuracy {
    pub name: String,
    /// The width that it is held in.
    pub bits: u8,
    /// With the errors of all earlier layers, as are the next two.
    pub cosine: f64,
    /// The mean over the channels of each one's error over its spread. A lost one counts as 1.
    pub relative_error: f64,
    pub worst_channel_error: f64,
    /// The layer alone, given the float model's values, rounded, as its inputs.
    pub isolated_cosine: f64,
}

impl FloatComparison {
    /// Also returns the integer reference's outputs. Without the runtime's values, the imported
    /// graph stands for the float model.
    pub(crate) fn new(
        graph: &Graph,
        network: &Network,
        fed: &Sample,
        frame: &[Vec<i32>],
        runtime: Option<Reference>,
    ) -> (Vec<Vec<i32>>, Self) {
        let own = evaluate(graph, fed);
        let mut targets = graph.results(&own);
        let found = runtime.iter().flat_map(|runtime| &runtime.outputs);
        for (output, found) in graph.host.interface.outputs.iter().zip(found) {
            if let (OutputSource::Region(port), []) = (&output.source, &*output.steps) {
                targets[*port].clone_from(found);
            }
        }
        let truth: Vec<Option<&Vec<f32>>> = match &runtime {
            Some(runtime) if runtime.tensors.iter().any(Option::is_some) => {
                runtime.tensors.iter().map(Option::as_ref).collect()
            }
            _ => own.iter().map(Some).collect(),
        };
        let imported = own
            .iter()
            .zip(&truth)
            .map(|(own, &truth)| Some(Moments::of(own.iter().copied(), truth?.iter().copied())));
        let arrays = truth.iter().flatten().copied().chain(&targets);
        let is_finite = arrays.flatten().all(|value| value.is_finite());
        let (outputs, quantised) = compare(graph, network, frame, &truth, false);
        let comparison = Self {
            outputs: runtime.as_ref().map(|it| it.outputs.clone()),
            is_finite,
            imported: imported.collect(),
            quantised,
            isolated: compare(graph, network, frame, &truth, true).1,
            targets,
        };
        (outputs, comparison)
    }
}

fn compare(
    graph: &Graph,
    network: &Network,
    frame: &[Vec<i32>],
    truth: &[Option<&Vec<f32>>],
    isolate: bool,
) -> (Vec<Vec<i32>>, Vec<Option<Vec<Moments>>>) {
    let mut moments = vec![None; network.values.len()];
    let outputs = reference::evaluate(network, frame, |id, steps| {
        let value = &network.values[id];
        let Some((tensor, truth)) = value.original.and_then(|it| Some((it, truth[it.index()]?)))
        else {
            return;
        };
        let (grid, channels) = (&value.grid, graph.tensor(tensor).channels());
        let reals = grid.reals(&value.shape, steps.iter().map(|&step| step as f32));
        moments[id.index()] = Some(Moments::by_channel(reals.into_iter(), truth, channels));
        if isolate {
            for (step, exact) in steps.iter_mut().zip(grid.steps(&value.shape, truth)) {
                *step = grid.saturate(exact.round()) as i32;
            }
        }
    });
    (outputs, moments)
}

/// The first tensor that import computes otherwise than the original file does. `range` gives
/// the extent of each tensor's values.
pub(crate) fn import_error(
    graph: &Graph,
    samples: &[FloatComparison],
    range: impl Fn(TensorId) -> f32,
) -> Option<String> {
    graph
        .tensors
        .iter()
        .enumerate()
        .find_map(|(index, tensor)| {
            let moments = samples.iter().filter_map(|sample| sample.imported[index]);
            let moments = moments.reduce(Moments::plus)?;
            let error = moments.relative_error();
            let negligible = NEGLIGIBLE * f64::from(range(TensorId(index as u32)));
            (error > IMPORT_TOLERANCE && moments.error() > negligible).then(|| {
                format!(
                    "as imported, `{}` differs from the original model's by {:.1}%",
                    tensor.name,
                    error * 100.0
                )
            })
        })
}

pub(crate) fn layers(network: &Network, samples: &[FloatComparison]) -> Vec<LayerAccuracy> {
    let layer = |(index, value): (usize, &Value)| {
        let channels = summed(samples.iter().map(|sample| &sample.quantised[index]))?;
        let isolated = summed(samples.iter().map(|sample| &sample.isolated[index]))?;
        let whole = channels.iter().copied().reduce(Moments::plus)?;
        let errors = channels.iter().filter_map(|it| it.error_over_spread());
        let mut errors: Vec<f64> = errors.collect();
        if errors.is_empty() {
            errors.push(whole.error_over_spread().unwrap_or(whole.relative_error()));
        }
        let lost: f64 = errors.iter().map(|error| error.min(1.0)).sum();
        Some(LayerAccuracy {
            name: value.name.clone(),
            bits: value.element.bits(),
            cosine: whole.cosine(),
            relative_error: lost / errors.len() as f64,
            worst_channel_error: errors.into_iter().fold(0.0, f64::max),
            isolated_cosine: isolated.into_iter().reduce(Moments::plus)?.cosine(),
        })
    };
    network
        .values
        .iter()
        .enumerate()
        .filter_map(layer)
        .collect()
}

pub(crate) fn lossiest(layers: &[LayerAccuracy]) -> Vec<String> {
    const NAMED: usize = 3;
    let mut lossy = Vec::from_iter(layers.iter().filter(|layer| layer.isolated_cosine < 1.0));
    lossy.sort_by(|a, b| a.isolated_cosine.total_cmp(&b.isolated_cosine));
    lossy
        .iter()
        .take(NAMED)
        .map(|layer| layer.name.clone())
        .collect()
}

/// Each channel's moments over all the samples.
fn summed<'a>(samples: impl Iterator<Item = &'a Option<Vec<Moments>>>) -> Option<Vec<Moments>> {
    let add = |sums: Vec<Moments>, more: Vec<Moments>| {
        sums.into_iter().zip(more).map(|(a, b)| a.plus(b)).collect()
    };
    samples.flatten().cloned().reduce(add)
}

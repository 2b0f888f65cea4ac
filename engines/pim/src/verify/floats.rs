//! Compares the imported and the quantised graph with the float model.

use kiln_pim_machine::executor::Frame;
use kiln_pim_machine::samples::Sample;
use kiln_pim_model::graph::{Graph, TensorId};
use kiln_pim_model::runtime::Reference;
use kiln_pim_model::{evaluate, to_onnx_order};
use serde::Serialize;

use super::similarity::Moments;
use crate::inputs::stored;
use crate::quantise::network::{Network, Value};
use crate::quantise::reference;

/// Float evaluations that sum in different orders stay far within this relative error.
const IMPORT_TOLERANCE: f64 = 0.01;
/// Near 0 they do not, as in a Sigmoid's tail. So a difference under this share of the tensor's
/// range, about a hundredth of an 8-bit step, is no error either.
const NEGLIGIBLE: f64 = 1e-4;

/// On one sample. None stands for a value that the original file does not have.
pub(crate) struct FloatComparison {
    /// The runtime's outputs, end to end, if it ran.
    pub outputs: Option<Vec<f32>>,
    /// What the chip should compute for each output: all but a final Softmax, in ONNX order.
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
        sample: &Sample,
        frame: &Frame,
        runtime: Option<Reference>,
    ) -> (Frame, Self) {
        let own = evaluate(graph, &stored(graph, sample));
        let target = |index: usize| {
            let port = &graph.outputs[index];
            match runtime.as_ref().filter(|_| port.softmax_axes.is_none()) {
                Some(runtime) => runtime.outputs[index].clone(),
                None => to_onnx_order(
                    &own[port.tensor.index()],
                    graph.shape(port.tensor),
                    port.order,
                ),
            }
        };
        let targets: Vec<_> = (0..graph.outputs.len()).map(target).collect();
        let truth: Vec<Option<&Vec<f32>>> = match &runtime {
            Some(runtime) => runtime.tensors.iter().map(Option::as_ref).collect(),
            None => own.iter().map(Some).collect(),
        };
        let imported = own
            .iter()
            .zip(&truth)
            .map(|(own, &truth)| Some(Moments::of(own.iter().copied(), truth?.iter().copied())));
        let arrays = truth.iter().flatten().copied().chain(&targets);
        let is_finite = arrays.flatten().all(|value| value.is_finite());
        let (outputs, quantised) = compare(network, frame, &truth, false);
        let comparison = Self {
            outputs: runtime.as_ref().map(|it| it.outputs.concat()),
            is_finite,
            imported: imported.collect(),
            quantised,
            isolated: compare(network, frame, &truth, true).1,
            targets,
        };
        (outputs, comparison)
    }
}

fn compare(
    network: &Network,
    frame: &Frame,
    truth: &[Option<&Vec<f32>>],
    isolate: bool,
) -> (Frame, Vec<Option<Vec<Moments>>>) {
    let mut moments = vec![None; network.values.len()];
    let outputs = reference::evaluate(network, frame, |id, steps| {
        let value = &network.values[id];
        let Some(truth) = value.original.and_then(|tensor| truth[tensor.index()]) else {
            return;
        };
        let reals = steps
            .iter()
            .zip(value.scales.iter().cycle())
            .map(|(&step, scale)| step as f32 * scale);
        moments[id.index()] = Some(Moments::by_channel(reals, truth, value.shape.channels));
        if isolate {
            for ((step, real), scale) in
                steps.iter_mut().zip(truth).zip(value.scales.iter().cycle())
            {
                *step = i32::from((real / scale).round() as i8);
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

/// Each channel's moments over all the samples.
fn summed<'a>(samples: impl Iterator<Item = &'a Option<Vec<Moments>>>) -> Option<Vec<Moments>> {
    let add = |sums: Vec<Moments>, more: Vec<Moments>| {
        sums.into_iter().zip(more).map(|(a, b)| a.plus(b)).collect()
    };
    samples.flatten().cloned().reduce(add)
}

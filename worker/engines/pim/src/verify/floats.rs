//! Compares the imported and the quantised graph with the float runtime, on one sample.

use kiln_pim_machine::executor::Frame;
use kiln_pim_machine::samples::Sample;
use kiln_pim_model::evaluate;
use kiln_pim_model::graph::Graph;
use kiln_pim_model::runtime::Reference;

use super::similarity::Moments;
use crate::inputs::stored;
use crate::quantise::network::Network;
use crate::quantise::reference;

/// None stands for a value that the original file does not have.
pub struct FloatComparison {
    /// The runtime's outputs, end to end.
    pub outputs: Vec<f32>,
    /// By float tensor.
    pub imported: Vec<Option<Moments>>,
    /// By quantised value.
    pub quantised: Vec<Option<Moments>>,
    /// The same, with each layer's inputs taken from the runtime.
    pub isolated: Vec<Option<Moments>>,
}

impl FloatComparison {
    /// Also returns the integer reference's outputs.
    pub fn new(
        graph: &Graph,
        network: &Network,
        sample: &Sample,
        frame: &Frame,
        truth: &Reference,
    ) -> (Frame, Self) {
        let imported = evaluate(graph, &stored(graph, sample))
            .into_iter()
            .zip(&truth.tensors);
        let imported = imported
            .map(|(own, truth)| Some(Moments::of(own, truth.as_ref()?.iter().copied())))
            .collect();
        let (outputs, quantised) = compare(network, frame, truth, false);
        let (_, isolated) = compare(network, frame, truth, true);
        (
            outputs,
            Self {
                outputs: truth.outputs.concat(),
                imported,
                quantised,
                isolated,
            },
        )
    }
}

fn compare(
    network: &Network,
    frame: &Frame,
    truth: &Reference,
    isolate: bool,
) -> (Frame, Vec<Option<Moments>>) {
    let mut moments = vec![None; network.values.len()];
    let outputs = reference::evaluate(network, frame, |id, steps| {
        let value = &network.values[id];
        let Some(truth) = value
            .original
            .and_then(|tensor| truth.tensors[tensor.index()].as_ref())
        else {
            return;
        };
        let reals = steps
            .iter()
            .zip(value.scales.iter().cycle())
            .map(|(&step, scale)| step as f32 * scale);
        moments[id.index()] = Some(Moments::of(reals, truth.iter().copied()));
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

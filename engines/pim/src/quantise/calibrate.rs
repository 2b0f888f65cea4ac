//! Measures the float graph's activations on sample inputs.

use kiln_pim_model::graph::{Graph, Port, TensorId};
use kiln_pim_model::to_onnx_order;
use rayon::prelude::*;

/// No channel's range is set below this share of its tensor's.
const NARROWEST_SHARE: f32 = 1.0 / 16.0;

/// A channel's own maximum counts half once it has been seen this many times.
const TRUSTED_OBSERVATIONS: f32 = 128.0;

/// What the samples showed of one tensor, for each channel.
#[derive(Clone, Debug)]
struct ChannelStats {
    largest: Vec<f32>,
    mean: Vec<f32>,
    /// How many values of each channel there were.
    observations: usize,
}

#[derive(Clone, Debug)]
pub(crate) struct Calibration {
    tensors: Vec<ChannelStats>,
    /// By output and sample, in ONNX order, and before any final Softmax.
    outputs: Vec<Vec<Vec<f32>>>,
}

/// An activation that is infinite or not a number, from which no scale can be had.
#[derive(Debug, thiserror::Error)]
#[error(
    "tensor `{0}` is not finite on the calibration inputs; check the inputs' scale and the weights"
)]
pub struct NotFinite(String);

impl Calibration {
    /// Each sample has one array for each input, in stored order. There is at least one sample.
    pub(crate) fn measure(graph: &Graph, samples: &[Vec<Vec<f32>>]) -> Result<Self, NotFinite> {
        let (per_sample, results): (Vec<Vec<ChannelStats>>, Vec<Vec<Vec<f32>>>) = samples
            .par_iter()
            .map(|inputs| {
                let activations = kiln_pim_model::evaluate(graph, inputs);
                let tensors = graph.tensors.iter().zip(&activations);
                let seen = tensors.map(|(tensor, data)| observe(data, tensor.shape.channels));
                let output = |&Port { tensor, order, .. }: &Port| {
                    to_onnx_order(&activations[tensor.index()], graph.shape(tensor), order)
                };
                let outputs = Vec::from_iter(graph.outputs.iter().map(output));
                (Vec::from_iter(seen), outputs)
            })
            .unzip();
        let mut outputs = vec![Vec::new(); graph.outputs.len()];
        for result in results {
            for (rows, row) in outputs.iter_mut().zip(result) {
                rows.push(row);
            }
        }

        // Summed in sample order, so that the thread count cannot change a scale.
        let mut tensors = Vec::with_capacity(graph.tensors.len());
        for (index, tensor) in graph.tensors.iter().enumerate() {
            let mut total = observe(&[], tensor.shape.channels);
            for seen in per_sample.iter().map(|sample| &sample[index]) {
                total.observations += seen.observations;
                for channel in 0..tensor.shape.channels {
                    total.largest[channel] = total.largest[channel].max(seen.largest[channel]);
                    total.mean[channel] += seen.mean[channel] / samples.len() as f32;
                }
            }
            // A range may be twice the largest value.
            let mut figures = total.mean.iter().chain(&total.largest);
            if !figures.all(|figure| (2.0 * figure).is_finite()) {
                return Err(NotFinite(tensor.name.clone()));
            }
            tensors.push(total);
        }
        Ok(Self { tensors, outputs })
    }

    /// The largest magnitude that each channel must represent.
    ///
    /// It is the geometric mean of the channel's own maximum and the tensor's. A quiet channel
    /// thus gets finer steps, yet keeps more headroom the less the samples excited it.
    /// Few observations, as of a classifier's logits, say little about a channel or about the
    /// next input: the range then tends to the tensor's, with a margin.
    pub(crate) fn ranges(&self, tensor: TensorId) -> Vec<f32> {
        let ChannelStats {
            largest,
            observations,
            ..
        } = &self.tensors[tensor.index()];
        let overall = largest.iter().copied().fold(0.0, f32::max);
        if overall < f32::MIN_POSITIVE.sqrt() {
            return vec![1.0; largest.len()];
        }
        let observations = *observations as f32;
        let trust = observations / (observations + TRUSTED_OBSERVATIONS);
        let widest = overall * (1.0 + observations.sqrt().recip());
        let range = |own: &f32| widest * (own / overall).powf(trust / 2.0).max(NARROWEST_SHARE);
        largest.iter().map(range).collect()
    }

    /// The largest magnitude that the samples gave a tensor.
    pub(crate) fn largest(&self, tensor: TensorId) -> f32 {
        let largest = &self.tensors[tensor.index()].largest;
        largest.iter().copied().fold(0.0, f32::max)
    }

    /// A row for each sample.
    pub(crate) fn output(&self, index: usize) -> &[Vec<f32>] {
        &self.outputs[index]
    }

    pub(crate) fn means(&self, tensor: TensorId) -> &[f32] {
        &self.tensors[tensor.index()].mean
    }
}

fn observe(data: &[f32], channels: usize) -> ChannelStats {
    let mut largest = vec![0.0f32; channels];
    let mut sums = vec![0.0f64; channels];
    for pixel in data.chunks_exact(channels) {
        for ((largest, sum), value) in largest.iter_mut().zip(&mut sums).zip(pixel) {
            *largest = largest.max(value.abs());
            *sum += f64::from(*value);
        }
    }
    let pixels = (data.len() / channels).max(1) as f64;
    let mean = sums.iter().map(|sum| (sum / pixels) as f32).collect();
    ChannelStats {
        largest,
        mean,
        observations: data.len() / channels,
    }
}

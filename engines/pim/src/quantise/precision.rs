//! Spends bits and time on the layers where they remove most error.
//!
//! Noise is the variance that the outputs get, as a share of their own. Convolutions that read one
//! tensor are treated alike, since they share their mvmuls.

use std::collections::BTreeMap;

use kiln_pim_machine::samples::Sample;
use kiln_pim_model::evaluate;
use kiln_pim_model::graph::{Graph, Port, TensorId};
use rayon::prelude::*;

use super::network::{Network, NodeId, Op, ValueId};
use super::reference;
use crate::frames;
use crate::verify::Moments;

const MOST_HALVINGS: u8 = 3;
/// The bits are chosen this often at most, and each choice is run on this many samples.
pub(super) const MOST_TRIES: usize = 5;
const TRIAL_SAMPLES: usize = 16;

/// The convolutions on crossbars that read one tensor.
#[derive(Clone, Default)]
pub(super) struct Layer {
    pub nodes: Vec<NodeId>,
    pub weights: f64,
    /// From rounding the weights, at the bits that they have.
    pub rounding_noise: f64,
    /// From the ADCs, up to a factor that all layers share.
    pub converter_noise: f64,
    /// The bytes that are fed to crossbars.
    pub work: f64,
}

pub(super) type Layers = BTreeMap<TensorId, Layer>;

pub(super) fn levels(bits: u8) -> f64 {
    f64::from((1 << (bits - 1)) - 1)
}

/// The bits of each layer, for the fewest in all that keep the outputs' error within `error`.
/// The layers were measured with `fewest` bits.
pub(super) fn choose_bits(layers: &Layers, fewest: u8, error: f64) -> BTreeMap<TensorId, u8> {
    let noise = |id: &TensorId, bits: u8| {
        layers[id].rounding_noise * (levels(fewest) / levels(bits)).powi(2)
    };
    let mut chosen = BTreeMap::from_iter(layers.keys().map(|&id| (id, fewest)));
    while chosen
        .iter()
        .map(|(id, &bits)| noise(id, bits))
        .sum::<f64>()
        > error * error
    {
        let benefit =
            |id: &TensorId, bits: u8| (noise(id, bits) - noise(id, bits + 1)) / layers[id].weights;
        let open = chosen.iter_mut().filter(|(_, bits)| **bits < 8);
        match open.max_by(|a, b| benefit(a.0, *a.1).total_cmp(&benefit(b.0, *b.1))) {
            Some((_, bits)) => *bits += 1,
            None => break,
        }
    }
    chosen
}

/// The largest error of any output over its spread, on some of the samples.
pub(super) fn output_error(graph: &Graph, network: &Network, samples: &[Sample]) -> f64 {
    let region = |(port, value): &(Port, ValueId)| frames::region(port, &network.values[*value], 0);
    let count = samples.len().min(TRIAL_SAMPLES);
    let of_sample = |nth: usize| {
        let fed = graph
            .feed(&samples[nth * samples.len() / count])
            .expect("calibration has fed it");
        let tensors = evaluate(graph, &fed);
        let input = |it: &(Port, ValueId)| {
            region(it).quantise(&it.0.view.read(&tensors[it.0.tensor.index()]))
        };
        let integers = reference::evaluate(
            network,
            &Vec::from_iter(network.inputs.iter().map(input)),
            |_, _| {},
        );
        let outputs = network
            .outputs
            .iter()
            .zip(integers)
            .zip(graph.results(&tensors));
        Vec::from_iter(
            outputs.map(|((it, found), truth)| Moments::of(region(it).dequantise(&found), truth)),
        )
    };
    let each: Vec<_> = (0..count).into_par_iter().map(of_sample).collect();
    let total = |output: usize| {
        each.iter()
            .fold(Moments::default(), |all, it| all.plus(it[output]))
    };
    (0..network.outputs.len())
        .filter_map(|it| total(it).error_over_spread())
        .fold(0.0, f64::max)
}

/// Halves the rows of some layers, for at most `budget` times more mvmuls, and as many more
/// crossbars. An ADC's step follows the rows, so that halves a layer's noise, and doubles both.
pub(super) fn halve_rows(network: &mut Network, layers: Layers, budget: f64) {
    let needs =
        |it: &Layer, halvings: u8| [it.work, it.weights].map(|it| it * f64::from(1 << halvings));
    let totals = [0, 1].map(|nth| layers.values().map(|it| needs(it, 0)[nth]).sum::<f64>());
    let shares =
        |it: &Layer, halvings: u8| [0, 1].map(|nth| needs(it, halvings)[nth] / totals[nth]);
    let benefit = |(it, halvings): &(Layer, u8)| {
        it.converter_noise / f64::from(1 << halvings) / shares(it, *halvings).iter().sum::<f64>()
    };
    let mut left = [budget; 2];
    let mut layers = Vec::from_iter(layers.into_values().map(|it| (it, 0)));
    loop {
        let fits = |(it, halvings): &(Layer, u8)| {
            *halvings < MOST_HALVINGS
                && shares(it, *halvings)
                    .iter()
                    .zip(left)
                    .all(|(&share, left)| share <= left)
        };
        let Some((layer, halvings)) = layers
            .iter_mut()
            .filter(|it| fits(it))
            .max_by(|a, b| benefit(a).total_cmp(&benefit(b)))
        else {
            return;
        };
        left = [0, 1].map(|nth| left[nth] - shares(layer, *halvings)[nth]);
        *halvings += 1;
        for node in &layer.nodes {
            if let Op::Conv(conv) = &mut network.nodes[node.index()].op {
                conv.precision.row_halvings = *halvings;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bits_go_to_small_and_noisy_layers_until_the_error_is_within_the_budget() {
        let layer = |weights, rounding_noise| Layer {
            weights,
            rounding_noise,
            ..Layer::default()
        };
        let layers = Layers::from([
            (TensorId(0), layer(10.0, 0.04)),
            (TensorId(1), layer(1e6, 0.009)),
        ]);
        let bits = |error| Vec::from_iter(choose_bits(&layers, 4, error).into_values());
        assert_eq!(
            [bits(0.3), bits(0.1), bits(0.06), bits(1e-9)],
            [[4, 4], [7, 4], [8, 5], [8, 8]]
        );
    }
}

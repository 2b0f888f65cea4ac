//! How much an error in each tensor matters, from gradients of random directions in the outputs.

use kiln_pim_machine::samples::Sample;
use kiln_pim_model::graph::{Graph, Op, Operand, Port, TensorId};
use kiln_pim_model::{evaluate, propagate_back};
use rand_pcg::Pcg32;
use rand_pcg::rand_core::{RngCore, SeedableRng};
use rayon::prelude::*;

use super::calibrate::Calibration;

/// As many probes are run as make about this many multiplications, within bounds.
const PROBE_WORK: usize = 1 << 30;
const FEWEST_PROBES: usize = 2;
const MOST_PROBES: usize = 32;
/// This many channels are class scores or features, which are read against each other.
const WIDE: usize = 100;

/// For each channel of a tensor, the variance that the outputs get, as a share of their own, when
/// each of its elements gets independent noise of variance 1.
#[derive(Clone, Default)]
pub(super) struct Gains {
    /// By way of convolutions that read it.
    pub through_weights: Vec<f64>,
    pub otherwise: Vec<f64>,
    /// By being an output itself.
    as_output: Vec<f64>,
}

impl Gains {
    pub(super) fn total(&self) -> Vec<f64> {
        let ways = self
            .through_weights
            .iter()
            .zip(&self.otherwise)
            .zip(&self.as_output);
        ways.map(|((a, b), c)| a + b + c).collect()
    }
}

pub(super) struct Sensitivity(Vec<Gains>);

impl Sensitivity {
    /// The calibration was measured on these samples.
    pub(super) fn measure(graph: &Graph, calibration: &Calibration, samples: &[Sample]) -> Self {
        let probes = (PROBE_WORK / graph.work()).clamp(FEWEST_PROBES, MOST_PROBES);
        let probe = |nth: usize| {
            probe(
                graph,
                calibration,
                &samples[nth * samples.len() / probes],
                nth,
            )
        };
        let results: Vec<Vec<Gains>> = (0..probes).into_par_iter().map(probe).collect();
        let mean = |index: usize, part: fn(&Gains) -> &Vec<f64>| {
            let channel =
                |at| results.iter().map(|it| part(&it[index])[at]).sum::<f64>() / probes as f64;
            let means = (0..graph.tensors[index].channels()).map(channel);
            means
                .map(|gain| if gain.is_finite() { gain } else { 0.0 })
                .collect()
        };
        let gains = (0..graph.tensors.len()).map(|index| Gains {
            through_weights: mean(index, |it| &it.through_weights),
            otherwise: mean(index, |it| &it.otherwise),
            as_output: mean(index, |it| &it.as_output),
        });
        Self(gains.collect())
    }

    pub(super) fn of(&self, tensor: TensorId) -> &Gains {
        &self.0[tensor.index()]
    }
}

fn probe(graph: &Graph, calibration: &Calibration, sample: &Sample, seed: usize) -> Vec<Gains> {
    let zeros = graph.tensors.iter().map(|tensor| Gains {
        through_weights: vec![0.0; tensor.channels()],
        otherwise: vec![0.0; tensor.channels()],
        as_output: vec![0.0; tensor.channels()],
    });
    let mut gains = Vec::from_iter(zeros);
    let tensors = evaluate(graph, &graph.feed(sample).expect("calibration has fed it"));
    let mut random = Pcg32::seed_from_u64(seed as u64);
    let directions = graph
        .outputs
        .iter()
        .map(|port| direction(graph, calibration, port, &mut random));
    let directions = Vec::from_iter(directions);
    for (port, direction) in graph.outputs.iter().zip(&directions) {
        let own = &mut gains[port.tensor.index()].as_output;
        let channels = (0..own.len()).cycle();
        channels
            .zip(direction)
            .for_each(|(at, &it)| own[at] += f64::from(it).powi(2));
    }
    propagate_back(graph, &tensors, directions, |node, operand, flow| {
        let gains = &mut gains[operand.source.index()];
        match node.op {
            Op::Conv(_) => add_squares(&mut gains.through_weights, operand, flow),
            _ => add_squares(&mut gains.otherwise, operand, flow),
        }
    });
    gains
}

fn add_squares(sums: &mut [f64], Operand { view, .. }: &Operand, flow: &[f32]) {
    let ((len, stride), channels, mut rows) = (view.row(), sums.len(), flow.chunks(view.row().0));
    view.for_each_row(|start| {
        let squares = rows
            .next()
            .unwrap_or_default()
            .iter()
            .map(|&x| f64::from(x) * f64::from(x));
        match sums[start % channels..]
            .get_mut(..len)
            .filter(|_| stride == 1)
        {
            Some(sums) => sums.iter_mut().zip(squares).for_each(|(sum, x)| *sum += x),
            None => {
                for (square, at) in squares.zip(0..) {
                    sums[start.wrapping_add_signed(at * stride) % channels] += square;
                }
            }
        }
    });
}

/// Random signs, each over the spread of its channel.
fn direction(
    graph: &Graph,
    calibration: &Calibration,
    port: &Port,
    random: &mut Pcg32,
) -> Vec<f32> {
    let (statistics, count) = (
        calibration.of(port.tensor),
        graph.tensor(port.tensor).elements(),
    );
    let whole = [
        statistics.whole.deviation(),
        statistics.whole.largest(),
        1.0,
    ];
    let whole = whole
        .into_iter()
        .find(|&spread| spread > 0.0)
        .unwrap_or(1.0);
    let spreads = statistics
        .channels
        .iter()
        .map(|channel| match channel.deviation() {
            own if own > 0.0 && statistics.channels.len() < WIDE => own,
            _ => whole,
        });
    let size =
        |spread: f64| (spread * ((count * graph.outputs.len()) as f64).sqrt()).recip() as f32;
    let sizes = Vec::from_iter(spreads.map(size));
    let signed = |&size: &f32| {
        if random.next_u32() & 1 == 0 {
            size
        } else {
            -size
        }
    };
    sizes.iter().cycle().take(count).map(signed).collect()
}

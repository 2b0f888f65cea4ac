//! Measures the float graph's activations on sample inputs.

use kiln_pim_machine::samples::Sample;
use kiln_pim_model::ImportError;
use kiln_pim_model::graph::{Graph, Tensor, TensorId};
use rayon::prelude::*;

/// Of the samples' extremes, this many are kept at each end.
const EXTREMES: usize = 8;
/// Clipping a sample's extreme counts this many times. Its neighbours are clipped with it, and their
/// errors add up where those of rounding would cancel.
const NEIGHBOURS: f64 = 16.0;

/// An 8-bit range seldom has room for more than this many times what the samples showed.
const FORESEEN: f64 = 2.0;
const ENOUGH_SAMPLES: f64 = 32.0;

/// What the samples showed of one channel, or of a whole tensor.
#[derive(Clone, Debug, Default)]
pub(super) struct Distribution {
    pub count: f64,
    pub nonzero: f64,
    sum: f64,
    squares: f64,
    samples: usize,
    /// The largest of the samples' negated minima, and of their maxima, in descending order.
    ends: [Vec<f32>; 2],
}

#[derive(Clone, Debug, Default)]
pub(super) struct Statistics {
    pub channels: Vec<Distribution>,
    pub whole: Distribution,
}

#[derive(Clone, Debug)]
pub(crate) struct Calibration {
    tensors: Vec<Statistics>,
    /// By output port and sample, in the host's order.
    outputs: Vec<Vec<Vec<f32>>>,
}

#[derive(Debug, thiserror::Error)]
pub enum CalibrationError {
    /// No scale can be had from an activation that is infinite or not a number.
    #[error(
        "tensor `{0}` is not finite on the calibration inputs; check the inputs' scale and the weights"
    )]
    NotFinite(String),
    #[error(transparent)]
    Prefix(#[from] ImportError),
}

impl Calibration {
    /// There is at least one sample of the model's own inputs.
    pub(crate) fn measure(graph: &Graph, samples: &[Sample]) -> Result<Self, CalibrationError> {
        let mut tensors = vec![Statistics::default(); graph.tensors.len()];
        let mut outputs = vec![Vec::new(); graph.outputs.len()];
        let one = |sample: &Sample| {
            let activations = kiln_pim_model::evaluate(graph, &graph.feed(sample)?);
            let seen = graph
                .tensors
                .iter()
                .zip(&activations)
                .map(|(it, data)| observe(it, data));
            Ok::<_, ImportError>((Vec::from_iter(seen), graph.results(&activations)))
        };
        // Merged in sample order, so that the thread count cannot change a scale.
        for some in samples.chunks(4 * rayon::current_num_threads()) {
            for (seen, results) in some.par_iter().map(one).collect::<Result<Vec<_>, _>>()? {
                (tensors.par_iter_mut().zip(seen)).for_each(|(total, seen)| total.merge(&seen));
                outputs
                    .iter_mut()
                    .zip(results)
                    .for_each(|(rows, row)| rows.push(row));
            }
        }
        // A range may be several times the largest value.
        let is_sound =
            |it: &Distribution| it.squares.is_finite() && (16.0 * it.largest()) < f32::MAX.into();
        match tensors.iter().position(|it| !is_sound(&it.whole)) {
            Some(index) => Err(CalibrationError::NotFinite(
                graph.tensors[index].name.clone(),
            )),
            None => Ok(Self { tensors, outputs }),
        }
    }

    pub(super) fn of(&self, tensor: TensorId) -> &Statistics {
        &self.tensors[tensor.index()]
    }

    /// The largest magnitude that the samples gave a tensor.
    pub(crate) fn largest(&self, tensor: TensorId) -> f32 {
        self.of(tensor).whole.largest() as f32
    }

    /// A row for each sample.
    pub(crate) fn output(&self, index: usize) -> &[Vec<f32>] {
        &self.outputs[index]
    }
}

/// One sample's values of a tensor, by channel.
struct Observation {
    rows: usize,
    least: Vec<f32>,
    most: Vec<f32>,
    nonzero: Vec<u32>,
    sums: Vec<[f64; 2]>,
}

fn observe(tensor: &Tensor, data: &[f32]) -> Observation {
    let channels = tensor.channels();
    let (mut least, mut most) = (
        vec![f32::INFINITY; channels],
        vec![f32::NEG_INFINITY; channels],
    );
    let (mut nonzero, mut sums) = (vec![0_u32; channels], vec![[0.0; 2]; channels]);
    for row in data.chunks_exact(channels) {
        for (((least, most), nonzero), &x) in
            least.iter_mut().zip(&mut most).zip(&mut nonzero).zip(row)
        {
            *least = if x < *least { x } else { *least };
            *most = if x > *most { x } else { *most };
            *nonzero = nonzero.wrapping_add((x != 0.0).into());
        }
        for ([sum, squares], &x) in sums.iter_mut().zip(row) {
            *sum += f64::from(x);
            *squares += f64::from(x) * f64::from(x);
        }
    }
    let rows = data.len() / channels;
    Observation {
        rows,
        least,
        most,
        nonzero,
        sums,
    }
}

impl Statistics {
    fn merge(&mut self, seen: &Observation) {
        self.channels
            .resize(seen.sums.len(), Distribution::default());
        for (index, channel) in self.channels.iter_mut().enumerate() {
            channel.add_extremes(seen.least[index], seen.most[index]);
            for total in [channel, &mut self.whole] {
                total.count += seen.rows as f64;
                total.nonzero += f64::from(seen.nonzero[index]);
                total.sum += seen.sums[index][0];
                total.squares += seen.sums[index][1];
            }
        }
        let least = seen.least.iter().copied().fold(f32::INFINITY, f32::min);
        let most = seen.most.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        self.whole.add_extremes(least, most);
    }
}

impl Distribution {
    fn add_extremes(&mut self, least: f32, most: f32) {
        self.samples += 1;
        for (end, value) in self.ends.iter_mut().zip([-least, most]) {
            end.insert(end.partition_point(|&other| other > value), value);
            end.truncate(EXTREMES);
        }
    }

    pub(super) fn mean(&self) -> f64 {
        self.sum / self.count
    }

    pub(super) fn deviation(&self) -> f64 {
        let [least, most] = self.seen();
        let variance = self.squares / self.count - self.mean().powi(2);
        variance.max(0.0).sqrt().min(most - least)
    }

    /// The least and the greatest value.
    pub(super) fn seen(&self) -> [f64; 2] {
        [(-self.ends[0][0]).into(), self.ends[1][0].into()]
    }

    pub(super) fn largest(&self) -> f64 {
        self.ends[0][0].max(self.ends[1][0]).into()
    }

    /// At each end, how far from the mean the most extreme sample went, and how far any other did.
    fn reaches(&self) -> impl Iterator<Item = [f64; 2]> {
        self.ends.iter().zip([-1.0, 1.0]).filter_map(|(end, sign)| {
            let [first, second] = end
                .first_chunk()?
                .map(|it| f64::from(it) - sign * self.mean());
            Some([first, second.max(self.deviation())])
        })
    }

    /// How many times further the most extreme sample went than any other. New samples may do the
    /// same to the range.
    pub(super) fn surprise(&self) -> f64 {
        self.reaches()
            .map(|[first, second]| first / second)
            .fold(1.0, f64::max)
    }

    /// The variance that clipping would have added, had calibration missed the most extreme sample.
    /// Most channels get more room than is foreseen, so only part of it counts.
    pub(super) fn unforeseen(&self) -> f64 {
        // Among few samples, one always stands out.
        let evidence = (self.samples as f64 / ENOUGH_SAMPLES).min(1.0).powi(2);
        let excess = self
            .reaches()
            .map(|[first, second]| (first - FORESEEN * second).max(0.0).powi(2));
        NEIGHBOURS / 4.0 * evidence * excess.sum::<f64>() / self.count
    }

    /// The range in which so many steps give the least squared error on new samples. A wider one
    /// rounds all values more coarsely, and a narrower one clips the rare ones.
    pub(super) fn best_range(&self, steps: f64) -> [f64; 2] {
        let [least, most] = self.seen();
        let rounding = self.nonzero.max(1.0) * (most - least) / (6.0 * steps * steps);
        let [below, above] = [0, 1].map(|end| self.best_end(&self.ends[end], rounding));
        [(-below).min(self.mean()), above.max(self.mean())]
    }

    /// Where moving the end inward starts to cost more in clipping than the `rounding` that it saves.
    fn best_end(&self, extremes: &[f32], rounding: f64) -> f64 {
        // Beyond the samples, the tail is taken to fall off exponentially. The gaps between the
        // extremes show how fast, and their median is not misled by an outlier.
        let gaps = extremes
            .windows(2)
            .zip(1..)
            .map(|(pair, rank)| f64::from(pair[0] - pair[1]) * f64::from(rank));
        let mut gaps = Vec::from_iter(gaps);
        gaps.sort_by(f64::total_cmp);
        let measured = gaps.get(gaps.len() / 2).map_or(0.0, |gap| gap / 2_f64.ln());
        let decay = measured.max(self.deviation() / (self.samples as f64).sqrt());

        let (top, wanted) = (f64::from(extremes[0]), rounding / (2.0 * NEIGHBOURS));
        if decay >= wanted {
            return top
                + if decay > 0.0 && wanted > 0.0 {
                    decay * (decay / wanted).ln()
                } else {
                    0.0
                };
        }
        // The extremes that are clipped must exceed the end by `wanted - decay` together.
        let ends = (1..=extremes.len()).map(|clipped| {
            let sum: f64 = extremes[..clipped].iter().map(|&it| f64::from(it)).sum();
            (sum - (wanted - decay)) / clipped as f64
        });
        // An extreme that every sample reaches is a bound, at which many values may lie.
        ends.fold(extremes[extremes.len() - 1].into(), f64::max)
    }
}

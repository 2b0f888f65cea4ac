//! Turns a real linear expression into multipliers, a bias and shifts that cannot overflow.

use kiln_pim_model::graph;
use rayon::prelude::*;

use super::network::Rescale;

/// The magnitude of the most negative 8-bit value.
pub(crate) const INT8_BOUND: f64 = 128.0;
/// An expression's worst case is at most this many output steps, which leaves a shift of 8.
const WORST_CASE_STEPS: f64 = (1 << 22) as f64;
const LARGEST_SHIFT: i32 = 30;

/// An integer input: `factors[i % len]` is the real value of one of its steps in element `i`.
#[derive(Clone)]
pub(crate) struct Term {
    pub factors: Vec<f64>,
    /// No input exceeds this magnitude.
    pub bound: f64,
}

/// A convolution whose weights are still to be rounded, as the expression's first input.
pub(crate) struct ConvTerm<'a> {
    pub conv: &'a graph::Conv,
    /// Multiplies output channel `c` by `factors[c % len]`.
    pub factors: Vec<f64>,
    pub input_scales: &'a [f32],
    pub input_means: &'a [f32],
}

pub(crate) struct Expression<'a> {
    pub channels: usize,
    pub conv: Option<ConvTerm<'a>>,
    pub terms: Vec<Term>,
    pub offset: Vec<f64>,
}

pub(crate) struct Solution {
    /// Its `clamp` is left for the caller.
    pub rescale: Rescale,
    pub weights: Vec<i8>,
}

/// One output channel's constants. Each vector has an entry for every pixel of the period.
struct Channel {
    multipliers: Vec<Vec<i32>>,
    bias: Vec<i32>,
    shift: i32,
    weights: Vec<i8>,
}

pub(crate) fn cyclic(values: &[f64], index: usize) -> f64 {
    values[index % values.len()]
}

impl Expression<'_> {
    /// The finest output scale at which `channel` keeps useful precision in 32 bits.
    pub(crate) fn finest_scale(&self, channel: usize) -> f64 {
        self.worst_case(channel, &self.filter(channel)) / WORST_CASE_STEPS
    }

    /// The constants that give the expression's value in steps of `scales`.
    pub(crate) fn solve(&self, scales: &[f32]) -> Solution {
        let channels: Vec<Channel> = (0..self.channels)
            .into_par_iter()
            .map(|channel| self.solve_channel(channel, f64::from(scales[channel])))
            .collect();
        let interleave = |pick: &dyn Fn(&Channel, usize) -> i32| -> Vec<i32> {
            let entries = 0..self.period();
            entries
                .map(|i| pick(&channels[i % self.channels], i / self.channels))
                .collect()
        };
        let inputs = self.terms.len() + usize::from(self.conv.is_some());
        let rescale = Rescale {
            multipliers: (0..inputs)
                .map(|k| interleave(&|c, pixel| c.multipliers[k][pixel]))
                .collect(),
            bias: interleave(&|c, pixel| c.bias[pixel]),
            shifts: interleave(&|c, _| c.shift),
            clamp: None,
        };
        let weights = channels
            .into_iter()
            .flat_map(|channel| channel.weights)
            .collect();
        Solution { rescale, weights }
    }

    /// The number of elements after which every constant repeats.
    fn period(&self) -> usize {
        let lengths = self.terms.iter().map(|term| term.factors.len());
        lengths.fold(self.channels.max(self.offset.len()), usize::max)
    }

    fn elements_of(&self, channel: usize) -> impl Iterator<Item = usize> + use<> {
        (channel..self.period()).step_by(self.channels)
    }

    /// Each weight of one output channel, as the real value that one input step adds,
    /// with the mean of that input in steps.
    fn filter(&self, channel: usize) -> Vec<(f64, f64)> {
        let Some(term) = &self.conv else {
            return Vec::new();
        };
        let size = term.conv.weights.len() / self.channels;
        let depth = term.input_scales.len() / term.conv.groups;
        let first = channel / (self.channels / term.conv.groups) * depth;
        let factor = cyclic(&term.factors, channel);
        let weights = term.conv.weights[channel * size..][..size].iter();
        weights
            .zip((first..first + depth).cycle())
            .map(|(&weight, input)| {
                let scale = f64::from(term.input_scales[input]);
                (
                    factor * f64::from(weight) * scale,
                    f64::from(term.input_means[input]) / scale,
                )
            })
            .collect()
    }

    fn worst_case(&self, channel: usize, filter: &[(f64, f64)]) -> f64 {
        let conv: f64 = filter
            .iter()
            .map(|(weight, _)| weight.abs() * INT8_BOUND)
            .sum();
        let others = self.elements_of(channel).map(|i| {
            let terms = self
                .terms
                .iter()
                .map(|term| cyclic(&term.factors, i).abs() * term.bound);
            terms.sum::<f64>() + cyclic(&self.offset, i).abs()
        });
        conv + others.fold(0.0, f64::max)
    }

    /// Takes the largest shift at which no input can overflow.
    fn solve_channel(&self, channel: usize, scale: f64) -> Channel {
        let filter = self.filter(channel);
        let headroom = f64::from(i32::MAX) * scale / self.worst_case(channel, &filter);
        let mut shift = (headroom.log2().floor() as i32).clamp(0, LARGEST_SHIFT);
        let mut unit = f64::from(shift).exp2() / scale;
        loop {
            if let Some(solved) = self.round(channel, &filter, shift, unit) {
                return solved;
            }
            // With no shift left the true result exceeds 32 bits, which only a saturating curve's
            // argument can: a smaller gain changes little there. At zero gain everything fits.
            shift = (shift - 1).max(0);
            unit /= 2.0;
        }
    }

    /// Rounds the constants with `unit` integer steps to a real 1, if the worst case fits.
    fn round(
        &self,
        channel: usize,
        filter: &[(f64, f64)],
        shift: i32,
        unit: f64,
    ) -> Option<Channel> {
        // The weights' step is derived from the integer multiplier, so that the multiplier is
        // exact. Rounding it up keeps the weights within 8 bits.
        let largest = filter
            .iter()
            .map(|(weight, _)| weight.abs())
            .fold(0.0, f64::max);
        let conv_multiplier = (largest / 127.0 * unit).ceil().max(1.0);
        let steps = unit / conv_multiplier;
        let weights: Vec<i8> = filter
            .iter()
            .map(|(w, _)| (w * steps).round() as i8)
            .collect();
        // The weights' rounding errors have a known mean effect, which the bias takes back.
        let (mut conv_bound, mut correction) = (0.0, 0.0);
        for (&(weight, mean), &rounded) in filter.iter().zip(&weights) {
            let effective = f64::from(rounded) * conv_multiplier;
            conv_bound += effective.abs() * INT8_BOUND;
            correction += (weight * unit - effective) * mean;
        }

        let half = f64::from((1 << shift) >> 1);
        let mut multipliers = vec![Vec::new(); self.terms.len()];
        let mut biases = Vec::new();
        for i in self.elements_of(channel) {
            let bias = (cyclic(&self.offset, i) * unit + correction).round() + half;
            let mut worst = conv_bound + bias.abs();
            for (term, multipliers) in self.terms.iter().zip(&mut multipliers) {
                let multiplier = (cyclic(&term.factors, i) * unit).round();
                worst += multiplier.abs() * term.bound;
                multipliers.push(multiplier as i32);
            }
            if worst > f64::from(i32::MAX) {
                return None;
            }
            biases.push(bias as i32);
        }
        if self.conv.is_some() {
            multipliers.insert(0, vec![conv_multiplier as i32; biases.len()]);
        }
        Some(Channel {
            multipliers,
            bias: biases,
            shift,
            weights,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum_of(factors: &[f64], offset: f64) -> Expression<'static> {
        let term = |&factor: &f64| Term {
            factors: vec![factor],
            bound: INT8_BOUND,
        };
        Expression {
            channels: 1,
            conv: None,
            terms: factors.iter().map(term).collect(),
            offset: vec![offset],
        }
    }

    #[test]
    fn extreme_inputs_round_to_the_nearest_step_without_overflow() {
        let (factors, offset, scale) = ([0.031, -0.0072], 0.4, 0.02);
        let rescale = sum_of(&factors, offset).solve(&[scale]).rescale;
        for (a, b) in [(127, -128), (-128, 127), (0, 0), (5, 77)] {
            let sum = i64::from(a * rescale.multipliers[0][0])
                + i64::from(b * rescale.multipliers[1][0])
                + i64::from(rescale.bias[0]);
            let real = factors[0] * f64::from(a) + factors[1] * f64::from(b) + offset;
            let expected = (real / f64::from(scale)).round() as i32;
            assert_eq!(i32::try_from(sum).unwrap() >> rescale.shifts[0], expected);
        }
    }

    #[test]
    fn a_result_beyond_32_bits_keeps_its_sign() {
        let rescale = sum_of(&[1e6], 0.0).solve(&[1.0 / 65536.0]).rescale;
        let multiplier = rescale.multipliers[0][0];
        assert!(multiplier > 1 << 22 && multiplier.checked_mul(-128).is_some());
    }
}

//! The TFLite operators that MLGO's feed-forward policies are made of.

use super::{PolicyError, Tensor};

pub(super) struct Operator {
    pub kind: Kind,
    pub inputs: Vec<usize>,
    pub output: usize,
    /// Applied to each value of the result.
    pub activation: fn(f64) -> f64,
}

pub(super) enum Kind {
    /// Casts and changes of shape are this, with nothing to apply.
    Map,
    /// Value by value. One side may be a single value, or a row that repeats.
    Combine(fn(f64, f64) -> f64),
    Bucketize(Vec<f32>),
    Concatenate,
    FullyConnected,
    ArgMax,
    Softmax(f32),
}

impl Operator {
    /// Every tensor that is computed is one row. With that and these lengths, `run` cannot fail.
    pub(super) fn check(&self, tensors: &[Tensor]) -> Result<(), PolicyError> {
        let lengths = Vec::from_iter(self.inputs.iter().map(|&at| tensors[at].values.len()));
        let output = &tensors[self.output];
        let length = output.values.len();
        let is_row = |tensor: &Tensor| {
            tensor
                .shape
                .last()
                .is_none_or(|&last| last == tensor.values.len())
        };
        let fits = match (&self.kind, lengths.as_slice()) {
            (Kind::Map | Kind::Bucketize(_) | Kind::Softmax(_), &[first, ..]) => first == length,
            (Kind::Combine(_), &[a, b]) => a.max(b) == length && [1, length].contains(&a.min(b)),
            (Kind::Concatenate, all) => all.iter().sum::<usize>() == length,
            (Kind::FullyConnected, &[row, weights, ref bias @ ..]) => {
                row > 0 && weights == row * length && bias.iter().all(|&bias| bias == length)
            }
            (Kind::ArgMax, &[first, ..]) => first > 0 && length == 1,
            _ => false,
        };
        match fits && is_row(output) {
            true => Ok(()),
            false => Err(PolicyError(format!(
                "one of its operators gives the shape {:?}, where Kiln expects a single row that fits the inputs",
                output.shape
            ))),
        }
    }

    pub(super) fn run<'a>(&self, tensors: &[Tensor], of: impl Fn(usize) -> &'a [f64]) -> Vec<f64> {
        let output = &tensors[self.output];
        let input = |number: usize| self.inputs.get(number).map_or(&[][..], |&at| of(at));
        let first = input(0);
        let values: Vec<f64> = match &self.kind {
            Kind::Map => first.to_vec(),
            Kind::Combine(combine) => {
                let pairs = first.iter().cycle().zip(input(1).iter().cycle());
                let pairs = pairs.take(output.values.len());
                pairs.map(|(&a, &b)| combine(a, b)).collect()
            }
            Kind::Bucketize(bounds) => {
                let bucket = |&value: &f64| bounds.partition_point(|&bound| bound <= value as f32);
                first.iter().map(|value| bucket(value) as f64).collect()
            }
            Kind::Concatenate => self.inputs.iter().flat_map(|&at| of(at)).copied().collect(),
            Kind::FullyConnected => {
                let biases = input(2).iter().chain(std::iter::repeat(&0.0));
                let unit = |(weights, bias): (&[f64], &f64)| {
                    bias + weights.iter().zip(first).map(|(w, x)| w * x).sum::<f64>()
                };
                input(1).chunks(first.len()).zip(biases).map(unit).collect()
            }
            // Of equal values, the first wins.
            Kind::ArgMax => {
                let best = (0..first.len()).reduce(|a, b| if first[b] > first[a] { b } else { a });
                vec![best.unwrap_or(0) as f64]
            }
            Kind::Softmax(beta) => {
                let highest = first.iter().copied().fold(f64::MIN, f64::max);
                let power = |value: &f64| ((value - highest) * f64::from(*beta)).exp();
                let sum: f64 = first.iter().map(power).sum();
                first.iter().map(|value| power(value) / sum).collect()
            }
        };
        let store = |value: f64| match output.is_float {
            true => f64::from((self.activation)(value) as f32),
            false => (self.activation)(value).trunc(),
        };
        values.into_iter().map(store).collect()
    }
}

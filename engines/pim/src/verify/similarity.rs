//! How alike two sets of numbers are.

use super::spread::FLOAT_NOISE;

/// Sums from which the cosine of two long vectors follows, piece by piece.
#[derive(Clone, Copy, Default, serde::Deserialize, serde::Serialize)]
pub(crate) struct Moments {
    product: f64,
    found: f64,
    expected: f64,
    difference: f64,
    /// The sum of the expected values, and their number.
    sum: f64,
    count: f64,
}

impl Moments {
    pub(crate) fn of(
        found: impl IntoIterator<Item = f32>,
        expected: impl IntoIterator<Item = f32>,
    ) -> Self {
        let pairs = found
            .into_iter()
            .map(f64::from)
            .zip(expected.into_iter().map(f64::from));
        pairs.fold(Self::default(), |sums, (a, b)| {
            sums.plus(Self {
                product: a * b,
                found: a * a,
                expected: b * b,
                difference: (a - b) * (a - b),
                sum: b,
                count: 1.0,
            })
        })
    }

    /// One for each channel of two tensors in stored order.
    pub(crate) fn by_channel(
        found: impl Iterator<Item = f32>,
        expected: &[f32],
        channels: usize,
    ) -> Vec<Self> {
        let mut sums = vec![Self::default(); channels];
        for ((a, &b), channel) in found.zip(expected).zip((0..channels).cycle()) {
            sums[channel] = sums[channel].plus(Self::of([a], [b]));
        }
        sums
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        Self {
            product: self.product + other.product,
            found: self.found + other.found,
            expected: self.expected + other.expected,
            difference: self.difference + other.difference,
            sum: self.sum + other.sum,
            count: self.count + other.count,
        }
    }

    /// Two zero vectors are alike, and one is unlike anything else.
    pub(crate) fn cosine(self) -> f64 {
        match (self.found * self.expected).sqrt() {
            0.0 => f64::from(self.difference == 0.0),
            lengths => self.product / lengths,
        }
    }

    /// The length of the difference, over that of the longer vector.
    pub(crate) fn relative_error(self) -> f64 {
        (self.difference / self.found.max(self.expected).max(f64::MIN_POSITIVE)).sqrt()
    }

    /// The root mean square of the differences.
    pub(crate) fn error(self) -> f64 {
        (self.difference / self.count).sqrt()
    }

    /// The error over the expected values' standard deviation, unless they are constant.
    pub(crate) fn error_over_spread(self) -> Option<f64> {
        let squares = self.expected - self.sum * self.sum / self.count;
        (squares > FLOAT_NOISE.powi(2) * self.expected).then(|| (self.difference / squares).sqrt())
    }
}

/// The lowest cosine of any row with its counterpart.
pub(crate) fn worst_cosine(found: &[Vec<f32>], expected: &[Vec<f32>]) -> f64 {
    let cosine =
        |(a, b): (&Vec<f32>, &Vec<f32>)| Moments::of(a.iter().copied(), b.iter().copied()).cosine();
    found.iter().zip(expected).map(cosine).fold(1.0, f64::min)
}

/// The rows less their mean row, which leaves only what depends on the input.
pub(crate) fn centred(rows: &[Vec<f32>]) -> Vec<Vec<f32>> {
    let mean = |column: usize| {
        rows.iter().map(|row| f64::from(row[column])).sum::<f64>() / rows.len() as f64
    };
    let means: Vec<f64> = (0..rows.first().map_or(0, Vec::len)).map(mean).collect();
    rows.iter()
        .map(|row| {
            row.iter()
                .zip(&means)
                .map(|(&value, mean)| (f64::from(value) - mean) as f32)
                .collect()
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_constant_output_passes_the_plain_cosine_but_not_the_centred_one() {
        let expected = [vec![10.0, 11.0], vec![11.0, 10.0]];
        let constant = [vec![10.5, 10.5], vec![10.5, 10.5]];
        assert!(worst_cosine(&constant, &expected) > 0.99);
        assert_eq!(worst_cosine(&centred(&constant), &centred(&expected)), 0.0);
    }
}

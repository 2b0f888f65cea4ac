//! The error in a set of values, measured against how much they vary.

/// Values that vary by less than this share of their size differ only by float rounding.
pub(crate) const FLOAT_NOISE: f64 = 1e-5;

#[derive(Clone, Copy, Debug)]
pub struct Spread {
    /// The root mean square of the differences from the true values.
    pub error: f64,
    /// The standard deviation of the true values.
    pub deviation: f64,
    pub mean: f64,
    /// The degrees of freedom behind `deviation`.
    pub freedom: f64,
}

impl Spread {
    /// `pairs` holds each value as it was found, and as it should be.
    pub fn of(pairs: impl Iterator<Item = (f32, f32)> + Clone) -> Self {
        let pairs = pairs.map(|(found, truth)| (f64::from(found), f64::from(truth)));
        let (count, sum) = (pairs.clone()).fold((0.0, 0.0), |(n, sum), (_, x)| (n + 1.0, sum + x));
        let mean = sum / count;
        let (mut errors, mut squares, mut fourths) = (0.0, 0.0, 0.0);
        for (found, truth) in pairs {
            errors += (found - truth).powi(2);
            squares += (truth - mean).powi(2);
            fourths += (truth - mean).powi(4);
        }
        // A variance is known to within sqrt((kurtosis - 1) / count) of itself. So a channel that
        // is nearly always 0 counts as seen only the few times that it was not.
        let kurtosis = count * fourths / (squares * squares).max(f64::MIN_POSITIVE);
        let freedom = 2.0 * count / (kurtosis - 1.0).max(2.0);
        Self {
            error: (errors / count).sqrt(),
            deviation: (squares / (count - 1.0).max(1.0)).sqrt(),
            mean,
            freedom: freedom.min(count - 1.0),
        }
    }

    pub fn varies(self) -> bool {
        self.deviation > FLOAT_NOISE * self.mean.abs()
    }

    pub fn ratio(self) -> f64 {
        self.error / self.deviation
    }

    /// The ratio that the values prove. A few of them may lie close together by luck, so the
    /// deviation is taken as large as it could be, but for the given `chance`.
    pub(crate) fn proven_ratio(self, chance: f64) -> f64 {
        self.ratio() * least_variance_share(self.freedom, chance).sqrt()
    }
}

/// A measured variance is below this share of the true one with at most the given `chance`.
///
/// The chi-squared distribution's lower tail is bounded from above, and closely, by Stirling's
/// formula and a geometric series in place of the incomplete gamma function's.
fn least_variance_share(freedom: f64, chance: f64) -> f64 {
    let half = freedom / 2.0;
    let tail = |share: f64| {
        let series = (1.0 - share * half / (half + 1.0)).recip();
        (share * (1.0 - share).exp()).powf(half) * series / (std::f64::consts::TAU * half).sqrt()
    };
    let (mut low, mut high) = (0.0, 1.0);
    for _ in 0..40 {
        let share = f64::midpoint(low, high);
        if tail(share) < chance {
            low = share;
        } else {
            high = share;
        }
    }
    low
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bound_is_below_the_tabled_quantiles_and_near_them() {
        // The 5% points of chi-squared.
        for (freedom, quantile) in [(7.0, 2.167), (30.0, 18.493), (100.0, 77.929)] {
            let share = least_variance_share(freedom, 0.05) / (quantile / freedom);
            assert!((0.97..1.0).contains(&share), "{freedom}: {share}");
        }
    }

    #[test]
    fn an_offset_does_not_hide_an_error() {
        let truth = [999.0, 1001.0].repeat(50);
        let spread = Spread::of(truth.into_iter().map(|value| (1000.0, value)));
        assert!((spread.ratio() - 1.0).abs() < 0.01, "{spread:?}");
    }
}

//! Quantiles as `numpy.quantile` gives them by default: interpolated between the two nearest
//! samples. Also percentages as people write them.

mod percent;

pub use percent::Percent;

/// The value below which `share` of the samples lie, for a share from 0 to 1. The samples may be
/// in any order. If there are none, it is not a number.
///
/// ```
/// assert_eq!(kiln_statistics::quantile(&[4.0, 1.0, 3.0, 2.0], 0.5), 2.5);
/// ```
pub fn quantile(samples: &[f64], share: f64) -> f64 {
    quantiles(samples, [share])[0]
}

/// The [`quantile`] of each share, for the cost of one sort.
pub fn quantiles<const N: usize>(samples: &[f64], shares: [f64; N]) -> [f64; N] {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    let Some(last) = sorted.len().checked_sub(1) else {
        return [f64::NAN; N];
    };
    shares.map(|share| {
        let place = share * last as f64;
        let (below, above) = (sorted[place as usize], sorted[place.ceil() as usize]);
        // Two infinities have no difference to interpolate over.
        match below == above {
            true => below,
            false => below + (above - below) * place.fract(),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_are_those_of_numpy() {
        // np.quantile(samples, [0, .25, .5, .9, .99, 1]), by NumPy 2.4.6.
        let cases: [(&[f64], _); 3] = [
            (
                &[7.0, 1.0, 3.0, 10.0, 2.5],
                [1.0, 2.5, 3.0, 8.8, 9.88, 10.0],
            ),
            (&[4.0, 1.0, 3.0, 2.0], [1.0, 1.75, 2.5, 3.7, 3.97, 4.0]),
            (&[5.0], [5.0; 6]),
        ];
        for (samples, expected) in cases {
            let found = quantiles(samples, [0.0, 0.25, 0.5, 0.9, 0.99, 1.0]);
            let mut pairs = found.iter().zip(expected);
            assert!(pairs.all(|(a, b)| (a - b).abs() < 1e-12), "{found:?}");
        }
    }

    #[test]
    fn only_a_quantile_of_no_samples_is_not_a_number() {
        assert!(quantile(&[], 0.5).is_nan());
        let found = quantiles(&[1.0, f64::INFINITY, f64::INFINITY], [0.0, 0.25, 0.75]);
        assert_eq!(found, [1.0, f64::INFINITY, f64::INFINITY]);
    }
}

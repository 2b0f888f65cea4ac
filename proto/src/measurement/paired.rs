//! The change between samples that were taken in pairs, and that are looked at after each pair.
//!
//! An ordinary 95% interval that is looked at again and again soon misses the truth by chance.
//! This one is a confidence sequence: in 19 of 20 series, it holds the truth at every look.

use std::f64::consts::LN_2;

use super::{Change, relative};
use crate::v1::Measurement;

/// One in this many series may have an interval that misses.
const ODDS: f64 = 20.0;

impl Measurement {
    /// The median of the changes from each of `earlier`'s samples to this one's in the same place.
    pub fn paired_change_from(&self, earlier: &Self) -> Change {
        let pairs = self.samples.iter().zip(&earlier.samples);
        let mut changes = Vec::from_iter(pairs.map(|(new, old)| relative(new - old, *old)));
        changes.sort_by(f64::total_cmp);
        let Some(last) = changes.len().checked_sub(1) else {
            return self.change_from(earlier);
        };
        let outside = match self.is_noiseless() && earlier.is_noiseless() {
            true => Some(0),
            false => most_outside(changes.len()),
        };
        Change {
            estimate: changes[last / 2].midpoint(changes[last.div_ceil(2)]),
            interval: outside.map(|outside| [changes[outside], changes[last - outside]]),
            allowance: 0.0,
            higher_is_better: self.higher_is_better,
        }
    }
}

/// The largest `k` for which only `k` of `n` samples on one side of a value rule it out as their
/// median. The sign test's likelihood ratio, under a uniform prior, is 2^n / ((n + 1) C(n, k)). It
/// is a martingale, so by Ville's inequality it ever reaches [`ODDS`] with a chance of 1 / `ODDS`.
fn most_outside(n: usize) -> Option<usize> {
    let mut log_ratio = n as f64 * LN_2 - ((n + 1) as f64).ln();
    let is_ruled_out = |&k: &usize| {
        let own = log_ratio;
        log_ratio -= ((n - k) as f64 / (k + 1) as f64).ln();
        own >= ODDS.ln()
    };
    (0..n / 2).take_while(is_ruled_out).last()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_counts_are_those_of_the_exact_likelihood_ratio() {
        // max(k for k in range(n // 2) if 2**n >= 20 * (n + 1) * math.comb(n, k)), in Python.
        let found = [1, 7, 8, 20, 100, 1000].map(most_outside);
        assert_eq!(found, [None, None, Some(0), Some(3), Some(34), Some(444)]);
    }

    #[test]
    fn the_interval_holds_the_truth_at_every_look_in_19_series_of_20() {
        let mut random = fastrand::Rng::with_seed(4);
        let ever_misses = |_: &u32| {
            let [mut before, mut after] = [(); 2].map(|()| Measurement::default());
            (0..100).any(|_| {
                before.samples.push(1.0 + random.f64());
                after.samples.push(1.1 * (1.0 + random.f64()));
                let interval = after.paired_change_from(&before).interval;
                interval.is_some_and(|[low, high]| !(low..high).contains(&0.1))
            })
        };
        let missed = (0..600).filter(ever_misses).count();
        assert!((3..=30).contains(&missed), "{missed}");
    }
}

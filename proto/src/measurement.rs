//! A measurement's rules, and the change from one to another.

mod paired;
mod unit;

use crate::Invalid;
use crate::comparison::is_threshold;
use crate::v1::Measurement;
use crate::validate::{self, ensure};

/// With fewer, nothing can be said of the spread.
const LEAST_FOR_AN_INTERVAL: usize = 3;
/// For 95% confidence.
const Z: f64 = 1.96;
/// Converting a unit can leave this much of a difference between equal figures.
const ROUNDING: f64 = 1e-14;
/// The figures that often have one sample, and that swing widely between like runs. Without
/// an interval, each may grow by a factor and then by an amount: metric, unit, factor, amount.
const ALLOWANCES: [(&str, &str, f64, f64); 4] = [
    ("jit_time", "s", 3.0, 0.02),
    ("load_time", "s", 3.0, 0.02),
    ("peak_memory", "B", 1.25, 0.0),
    ("wall_time", "s", 3.0, 0.25),
];

/// The change of a median or another quantile, as a fraction of the earlier one. A change from 0
/// is infinite.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Change {
    pub estimate: f64,
    /// Its 95% confidence interval, if both sides have enough samples.
    pub interval: Option<[f64; 2]>,
    /// The worsening that noise can explain where there is no interval.
    allowance: f64,
    higher_is_better: bool,
}

impl Change {
    /// The usual threshold of a regression.
    pub const THRESHOLD: f64 = 0.05;

    /// Whether it is worse by more than `threshold`, and by more than noise explains.
    pub fn is_regression(&self, threshold: f64) -> bool {
        let beyond_noise = match self.interval {
            Some(_) => self.exceeds(0.0) == Some(true),
            None => self.worsening(self.estimate) > self.allowance,
        };
        self.worsening(self.estimate) > threshold && beyond_noise
    }

    /// Whether it is worse by more than `threshold`, if all of its interval agrees.
    pub fn exceeds(&self, threshold: f64) -> Option<bool> {
        let [one, other] = self.interval?.map(|end| self.worsening(end) > threshold);
        (one == other).then_some(one)
    }

    fn worsening(&self, change: f64) -> f64 {
        if self.higher_is_better {
            -change
        } else {
            change
        }
    }
}

fn relative(difference: f64, base: f64) -> f64 {
    match difference.abs() <= ROUNDING * base.abs() {
        true => 0.0,
        false => difference / base.abs(),
    }
}

impl Measurement {
    pub const MAX_SAMPLES: usize = 10_000;
    pub const MAX_NAME_BYTES: usize = validate::MAX_TEXT_BYTES;
    /// The machine class of figures that no machine changes, and that have no noise.
    pub const SIMULATED: &str = "simulated";

    pub fn validate(&self) -> Result<(), Invalid> {
        let names = [
            ("benchmark", &self.benchmark),
            ("machine_class", &self.machine_class),
            ("metric", &self.metric),
        ];
        for (field, name) in names {
            ensure(!name.is_empty(), field, "is missing")?;
            validate::text(field, name)?;
        }
        validate::text("unit", &self.unit)?;
        validate::text("family", &self.family)?;
        validate::text("workload", &self.workload)?;
        validate::text("content", &self.content)?;
        validate::text("engine", &self.engine)?;
        let problem = "must be a number, 0 or above";
        ensure(
            self.threshold.is_none_or(is_threshold),
            "threshold",
            problem,
        )?;
        let counted = (1..=Self::MAX_SAMPLES).contains(&self.samples.len());
        let finite = self.samples.iter().all(|x| x.is_finite());
        let problem = "must be 1 to 10,000 finite numbers";
        ensure(counted && finite, "samples", problem)
    }

    /// Its own threshold, or `general` if it has none.
    pub fn threshold_or(&self, general: f64) -> f64 {
        self.threshold
            .unwrap_or(if self.exact { 0.0 } else { general })
    }

    /// Samples that differ belie a claim to be exact.
    fn is_noiseless(&self) -> bool {
        let are_equal = || {
            self.samples
                .iter()
                .all(|x| relative(x - self.samples[0], *x) == 0.0)
        };
        self.machine_class == Self::SIMULATED || self.exact && are_equal()
    }

    /// What the runs of a series share if they are repeats of each other.
    pub fn fingerprint(&self) -> &str {
        match self.content.is_empty() {
            true => &self.workload,
            false => &self.content,
        }
    }

    /// The same figure in `other`'s unit, unless the two measure different things.
    pub fn in_unit_of(&self, other: &Self) -> Option<Self> {
        let factor = unit::factor(&self.unit, &other.unit)?;
        (self.higher_is_better == other.higher_is_better).then(|| Self {
            unit: other.unit.clone(),
            samples: self.samples.iter().map(|sample| sample * factor).collect(),
            ..self.clone()
        })
    }

    /// Not a number if there are no samples.
    pub fn median(&self) -> f64 {
        self.quantile(0.5)
    }

    /// The value that this share of the samples are better than.
    pub fn quantile(&self, share: f64) -> f64 {
        let below = if self.higher_is_better {
            1.0 - share
        } else {
            share
        };
        kiln_statistics::quantile(&self.samples, below)
    }

    /// Both must be [in one unit](Self::in_unit_of).
    pub fn change_from(&self, earlier: &Self) -> Change {
        self.change_of_quantile(earlier, 0.5)
    }

    pub fn change_of_quantile(&self, earlier: &Self, share: f64) -> Change {
        let (new, old) = (self.quantile(share), earlier.quantile(share));
        // The noise of times and rates grows with their size, but only a positive has a logarithm.
        let by_ratio = (self.samples.iter().chain(&earlier.samples)).all(|x| *x > 0.0);
        let scale = if by_ratio { f64::ln } else { f64::from };
        let errors = (self.standard_error(share, scale)).zip(earlier.standard_error(share, scale));
        let interval = errors.map(|(one, other)| {
            [-Z, Z]
                .map(|z| z * one.hypot(other))
                .map(|reach| match by_ratio {
                    true => relative(new * reach.exp() - old, old),
                    false => relative(new + reach - old, old),
                })
        });
        let allowed = (ALLOWANCES.iter())
            .find(|(metric, unit, ..)| self.metric == *metric && self.unit == *unit);
        Change {
            estimate: relative(new - old, old),
            interval,
            allowance: allowed.map_or(0.0, |(_, _, factor, amount)| {
                factor - 1.0 + relative(*amount, old)
            }),
            higher_is_better: self.higher_is_better,
        }
    }

    /// That of the quantile on a scale, by McKean and Schrader's method: the width of the
    /// distribution-free interval between two order statistics, taken as 2 Z standard errors.
    fn standard_error(&self, share: f64, scale: fn(f64) -> f64) -> Option<f64> {
        let (sorted, n) = (self.best_first(), self.samples.len());
        if self.is_noiseless() {
            return Some(0.0);
        }
        if n < LEAST_FOR_AN_INTERVAL {
            return None;
        }
        let middle = (n + 1) as f64 * share;
        let deviation = (n as f64 * share * (1.0 - share)).sqrt();
        let rank = |z: f64| ((middle + z * deviation).round() as usize).clamp(1, n);
        let (first, last) = (rank(-Z), rank(Z));
        // A few samples do not reach that far, and their range is then fewer standard errors.
        let errors = ((last - first) as f64 / deviation).min(2.0 * Z);
        Some((scale(sorted[last - 1]) - scale(sorted[first - 1])).abs() / errors)
    }

    fn best_first(&self) -> Vec<f64> {
        let mut sorted = self.samples.clone();
        sorted.sort_by(f64::total_cmp);
        if self.higher_is_better {
            sorted.reverse();
        }
        sorted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Skewed times around `scale`.
    fn times(random: &mut fastrand::Rng, scale: f64, count: usize) -> Measurement {
        let sample = |_| scale * (1.0 - 0.1 * (1.0 - random.f64()).ln());
        Measurement {
            samples: (0..count).map(sample).collect(),
            ..Measurement::default()
        }
    }

    #[test]
    fn the_interval_covers_the_true_change_about_19_times_in_20() {
        let mut random = fastrand::Rng::with_seed(1);
        let medians = [3, 4, 10, 30, 200].map(|count| (0.5, count));
        let quartiles = [8, 10, 200].map(|count| (0.25, count));
        for (share, count) in medians.into_iter().chain(quartiles) {
            let covers = |_: &u32| {
                let before = times(&mut random, 1.0, count);
                let change = times(&mut random, 1.2, count).change_of_quantile(&before, share);
                let [low, high] = change.interval.unwrap();
                (low..high).contains(&0.2)
            };
            let covered = (0..2000).filter(covers).count();
            assert!(
                (1840..1995).contains(&covered),
                "{share} of {count}: {covered}"
            );
        }
    }

    #[test]
    fn the_better_quartile_sees_through_a_neighbour_that_slows_half_the_runs() {
        let mut random = fastrand::Rng::with_seed(3);
        let mut runs = |scale: f64, higher_is_better: bool| {
            let mut runs = Measurement {
                higher_is_better,
                ..times(&mut random, scale, 80)
            };
            for time in &mut runs.samples {
                *time *= if random.bool() { 1.8 } else { 1.0 };
                *time = if higher_is_better {
                    time.recip()
                } else {
                    *time
                };
            }
            runs
        };
        for rates in [false, true] {
            let mut alarms = |scale| {
                let mut change = || runs(scale, rates).change_of_quantile(&runs(1.0, rates), 0.25);
                (0..200).filter(|_| change().is_regression(0.05)).count()
            };
            let (mistaken, caught) = (alarms(1.0), alarms(1.2));
            assert!(mistaken < 10 && caught > 160, "{mistaken}, {caught}");
        }
    }

    #[test]
    fn a_regression_is_a_sure_change_for_the_worse() {
        let mut random = fastrand::Rng::with_seed(2);
        let [mut low, same, mut high] = [1.0, 1.0, 1.2].map(|scale| times(&mut random, scale, 30));
        let regressed = |new: &Measurement, old: &_| new.change_from(old).is_regression(0.05);
        assert!(regressed(&high, &low));
        assert!(!regressed(&low, &high) && !regressed(&same, &low));
        assert!(!high.change_from(&low).is_regression(0.5));
        (low.higher_is_better, high.higher_is_better) = (true, true);
        assert!(regressed(&low, &high) && !regressed(&high, &low));
    }

    #[test]
    fn a_single_sample_is_judged_by_the_threshold_or_by_its_allowance() {
        for (metric, unit, before, after, regressed) in [
            ("size", "B", 100.0, 1000.0, true),
            ("size", "B", 100.0, 106.0, true),
            ("size", "B", 100.0, 104.0, false),
            ("size", "B", 1000.0, 100.0, false),
            ("load_time", "s", 0.05, 0.5, true),
            ("load_time", "s", 0.05, 0.1, false),
            ("wall_time", "s", 1.0, 10.0, true),
            ("wall_time", "s", 0.002, 0.02, false),
            ("peak_memory", "B", 1e8, 1.3e8, true),
            ("peak_memory", "B", 1e8, 1.1e8, false),
        ] {
            let [old, new] = [before, after].map(|sample| Measurement {
                metric: metric.into(),
                unit: unit.into(),
                samples: vec![sample],
                ..Measurement::default()
            });
            let found = new.change_from(&old).is_regression(0.05);
            assert_eq!(found, regressed, "{metric} from {before} to {after}");
        }
    }

    #[test]
    fn zero_and_negative_figures_are_judged_and_exact_ones_by_any_worsening() {
        for (before, after, exact, regressed) in [
            (&[0.0][..], &[0.0][..], false, false),
            (&[0.0], &[1.0], false, true),
            (&[1.0], &[0.0], false, false),
            (&[0.0, 0.0, 0.0], &[2.0, 2.0, 2.0], false, true),
            (&[0.0, 0.0, 3.0], &[0.0, 1.0, 2.0], false, false),
            (&[-10.0, -10.1, -9.9], &[-8.0, -8.1, -7.9], false, true),
            (&[-10.0, -10.1, -9.9], &[-12.0, -12.1, -11.9], false, false),
            (&[1e9], &[1e9 + 1.0], false, false),
            (&[1e9], &[1e9 + 1.0], true, true),
            (&[0.3], &[0.1 * 3.0], true, false),
            (&[90.0, 100.0, 110.0], &[91.0, 101.0, 111.0], true, false),
        ] {
            let [old, new] = [before, after].map(|samples| Measurement {
                samples: samples.into(),
                exact,
                ..Measurement::default()
            });
            let found = new.change_from(&old).is_regression(new.threshold_or(0.05));
            assert_eq!(found, regressed, "from {before:?} to {after:?}");
        }
    }

    #[test]
    fn a_simulated_figure_is_exact() {
        let [old, new] = [2.0, 3.0].map(|sample| Measurement {
            machine_class: Measurement::SIMULATED.into(),
            samples: vec![sample],
            ..Measurement::default()
        });
        assert_eq!(new.change_from(&old).interval, Some([0.5, 0.5]));
    }
}

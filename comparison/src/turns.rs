//! Two benchmarks that run in turns, and whether their samples have decided yet.

use kiln_proto::Change;
use kiln_proto::v1::{Comparison, MeasuredResults, Measurement, RegressionRules};

use crate::verdict::{self, Verdict};
use crate::{Refusal, Result, across, pairing, rules};

/// What benchmarks measure beside their work.
const INCIDENTAL: [&str; 3] = ["jit_time", "load_time", "peak_memory"];

pub struct Turns {
    rules: RegressionRules,
    /// A's and B's of each metric that both have, with a sample for each turn.
    pairs: Vec<[Measurement; 2]>,
    missing: Vec<Measurement>,
    new: Vec<Measurement>,
    count: usize,
}

fn with_metric<'a>(all: &'a [Measurement], like: &Measurement) -> Option<&'a Measurement> {
    all.iter().find(|one| one.metric == like.metric)
}

impl Turns {
    /// `trial` is a run of each side, which shows what they measure and is not judged.
    pub fn new(rules: RegressionRules, trial: [Vec<Measurement>; 2]) -> Result<Self> {
        let [a, b] = trial;
        let mut sides = [("A", a), ("B", b)].map(|(name, measurements)| MeasuredResults {
            name: name.into(),
            measurements,
            failures: Vec::new(),
        });
        let [a, b] = rules::apply(&rules, &mut sides)?;
        let pairs = a.iter().filter_map(|old| {
            let mut pair = [old, with_metric(&b, old)?].map(|side| Measurement {
                unit: old.unit.clone(),
                samples: Vec::new(),
                ..side.clone()
            });
            if pair[0].engine != pair[1].engine {
                pair.iter_mut().for_each(across::remove_engine);
            }
            Some(pair)
        });
        let alone = |side: &[Measurement], other| {
            let alone = side.iter().filter(|one| with_metric(other, one).is_none());
            Vec::from_iter(alone.cloned())
        };
        let turns = Self {
            pairs: pairs.collect(),
            missing: alone(&a, &b),
            new: alone(&b, &a),
            rules,
            count: 0,
        };
        match turns.pairs.is_empty() {
            true => Err(Refusal("the two sides share no metric".into())),
            false => Ok(turns),
        }
    }

    /// Adds one turn's measurements, of A and of B. Each one's median is its sample.
    pub fn add(&mut self, turn: [Vec<Measurement>; 2]) -> Result<()> {
        for pair in &mut self.pairs {
            for (side, name) in ["A", "B"].into_iter().enumerate() {
                let standard = &pair[0];
                let taken = with_metric(&turn[side], standard).ok_or_else(|| {
                    Refusal(format!(
                        "{name} gave no `{}` in one turn; report the same metrics in every run",
                        standard.metric
                    ))
                })?;
                let taken = (taken.in_unit_of(standard))
                    .ok_or_else(|| pairing::incomparable(standard, taken))?;
                let (own, sample) = (&mut pair[side], taken.median());
                if let Some(first) = (own.samples.first()).filter(|&&it| own.exact && it != sample)
                {
                    return Err(Refusal(format!(
                        "{name}'s `{}` is said to be exact, but was both {first} and {sample}",
                        own.metric
                    )));
                }
                own.samples.push(sample);
            }
        }
        self.count += 1;
        Ok(())
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// Whether a further turn cannot change the outcome, or cannot be kept.
    pub fn have_ended(&self) -> bool {
        let exceeds = |pair| self.change(pair).exceeds(self.threshold(pair));
        let is_settled = |pair| match self.is_awaited(pair) {
            true => exceeds(pair).is_some(),
            false => self.change(pair).interval.is_some(),
        };
        self.count == Measurement::MAX_SAMPLES
            || self.pairs.iter().any(|pair| exceeds(pair) == Some(true))
            || self.pairs.iter().all(is_settled)
    }

    fn change(&self, [old, new]: &[Measurement; 2]) -> Change {
        new.paired_change_from(old)
    }

    fn threshold(&self, [_, new]: &[Measurement; 2]) -> f64 {
        new.threshold_or(self.rules.general_threshold())
    }

    /// A time to load is far noisier than the work, so the turns go on for such a figure only until
    /// it has an interval, unless it is named or has a threshold of its own.
    fn is_awaited(&self, [_, figure]: &[Measurement; 2]) -> bool {
        !INCIDENTAL.contains(&figure.metric.as_str())
            || self.rules.metrics.contains(&figure.metric)
            || figure.threshold.is_some()
    }

    pub fn comparison(&self) -> Comparison {
        let mut in_doubt = Vec::new();
        let judge = |pair @ [old, new]: &[Measurement; 2]| {
            let (change, threshold) = (self.change(pair), self.threshold(pair));
            let is_awaited = self.is_awaited(pair);
            let verdict = match (change.exceeds(threshold), change.interval) {
                (Some(_), _) => Verdict::of(&change, threshold),
                (_, Some(_)) if is_awaited && change.is_regression(threshold) => Verdict::Regressed,
                _ => Verdict::Undecided,
            };
            if verdict == Verdict::Undecided && is_awaited {
                in_doubt.push(format!("`{}`", new.metric));
            }
            verdict::changed([old, new], 0.5, &change, threshold, verdict)
        };
        let comparison = Comparison {
            changes: self.pairs.iter().map(judge).collect(),
            missing: self.missing.iter().map(verdict::missing).collect(),
            new: self.new.iter().map(verdict::new).collect(),
            ..Comparison::default()
        };
        let doubt = (!in_doubt.is_empty()).then(|| {
            format!(
                "after {} turns it is not clear whether {} regressed; raise --budget, or give --allow-undecided",
                self.count,
                in_doubt.join(" or ")
            )
        });
        verdict::conclude(comparison, &self.rules, doubt)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Outcome;

    fn run(figures: &[(&str, f64)]) -> Vec<Measurement> {
        let figure = |&(metric, sample): &(&str, f64)| Measurement {
            metric: metric.into(),
            samples: vec![sample],
            exact: metric == "errors",
            ..Measurement::default()
        };
        figures.iter().map(figure).collect()
    }

    /// `side` measures A if it is given 0, and B if 1.
    fn play(most: usize, mut side: impl FnMut(usize) -> Vec<Measurement>) -> (Outcome, usize) {
        let mut turns = Turns::new(RegressionRules::default(), [0, 1].map(&mut side)).unwrap();
        while turns.count() == 0 || turns.count() < most && !turns.have_ended() {
            turns.add([0, 1].map(&mut side)).unwrap();
        }
        (Outcome::of(&turns.comparison()), turns.count())
    }

    #[test]
    fn a_tenth_is_caught_and_a_copy_passes_while_a_neighbour_comes_and_goes() {
        let (mut random, mut is_busy) = (fastrand::Rng::with_seed(1), false);
        let mut trials = |slowdown: f64, expected: Outcome| {
            let mut side = |side: usize| {
                is_busy ^= random.f64() < 0.2;
                let noise = (1.0 + 0.1 * random.f64()) * if is_busy { 1.8 } else { 1.0 };
                let latency = [1.0, slowdown][side] * noise;
                run(&[("latency", latency), ("load_time", 1.0 + random.f64())])
            };
            (0..100)
                .filter(|_| play(500, &mut side).0 == expected)
                .count()
        };
        assert!(trials(1.1, Outcome::Failed) >= 98);
        assert!(trials(1.0, Outcome::Passed) >= 98);
    }

    #[test]
    fn exact_figures_decide_at_once_and_noisy_ones_never_in_a_few_turns() {
        let errors = |side| run(&[("errors", side as f64), ("latency", 1.0)]);
        assert_eq!(play(99, errors), (Outcome::Failed, 1));
        let slower = |side| run(&[("latency", 1.0 + side as f64)]);
        assert_eq!(play(3, slower), (Outcome::Undecided, 3));
        assert_eq!(play(99, slower), (Outcome::Failed, 8));
        let timed = |side| run(&[("errors", 0.0), ("wall_time", 1.0 + side as f64)]);
        assert_eq!(play(99, timed), (Outcome::Failed, 8));
    }

    #[test]
    fn memory_is_judged_although_the_other_figures_decide_at_once() {
        let memory = |growth: f64| {
            move |side| run(&[("errors", 0.0), ("peak_memory", 1.0 + growth * side as f64)])
        };
        assert_eq!(play(99, memory(9.0)), (Outcome::Failed, 8));
        assert_eq!(play(99, memory(0.0)), (Outcome::Passed, 8));
    }

    #[test]
    fn an_exact_figure_that_differs_between_turns_is_refused() {
        let turn = |errors| [run(&[("errors", 0.0)]), run(&[("errors", errors)])];
        let mut turns = Turns::new(RegressionRules::default(), turn(0.0)).unwrap();
        turns.add(turn(0.0)).unwrap();
        assert_eq!(
            turns.add(turn(1.0)).unwrap_err().to_string(),
            "B's `errors` is said to be exact, but was both 0 and 1"
        );
    }
}

//! The verdict on each figure, and the outcome of them all.

use std::collections::BTreeSet;

use kiln_proto::Change;
use kiln_proto::v1::{ComparedFigure, Comparison, FigureValue, Measurement, RegressionRules};

use crate::table;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    Regressed,
    Improved,
    Unchanged,
    WithinNoise,
    TooFewSamples,
    Undecided,
    Missing,
    New,
}

impl Verdict {
    pub(crate) fn of(change: &Change, threshold: f64) -> Self {
        match change.interval {
            _ if change.is_regression(threshold) => Self::Regressed,
            None => Self::TooFewSamples,
            _ if change.estimate.abs() <= threshold => Self::Unchanged,
            Some([low, high]) if low > 0.0 || high < 0.0 => Self::Improved,
            Some(_) => Self::WithinNoise,
        }
    }

    fn words(self) -> &'static str {
        match self {
            Self::Regressed => "regressed",
            Self::Improved => "improved",
            Self::Unchanged => "unchanged",
            Self::WithinNoise => "within the noise",
            Self::TooFewSamples => "too few samples",
            Self::Undecided => "undecided",
            Self::Missing => "missing",
            Self::New => "new",
        }
    }

    pub(crate) fn is_that_of(self, figure: &ComparedFigure) -> bool {
        figure.verdict == self.words()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Passed,
    Failed,
    /// The samples cannot tell.
    Undecided,
}

impl Outcome {
    /// One that this version does not know has not passed.
    pub fn of(comparison: &Comparison) -> Self {
        let mut known = [Self::Passed, Self::Undecided].into_iter();
        let named = known.find(|outcome| outcome.name() == comparison.outcome);
        named.unwrap_or(Self::Failed)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::Undecided => "undecided",
        }
    }
}

fn figure(run: &Measurement, verdict: Verdict) -> ComparedFigure {
    ComparedFigure {
        benchmark: run.benchmark.clone(),
        workload: run.workload.clone(),
        content: run.content.clone(),
        machine_class: run.machine_class.clone(),
        metric: run.metric.clone(),
        unit: run.unit.clone(),
        verdict: verdict.words().into(),
        ..ComparedFigure::default()
    }
}

fn value(run: &Measurement, quantile: f64) -> Option<FigureValue> {
    Some(FigureValue {
        benchmark: run.benchmark.clone(),
        engine: run.engine.clone(),
        median: run.median(),
        value: run.quantile(quantile),
        samples: run.samples.len() as u32,
    })
}

pub(crate) fn changed(
    [old, new]: [&Measurement; 2],
    quantile: f64,
    change: &Change,
    threshold: f64,
    verdict: Verdict,
) -> ComparedFigure {
    let interval = (change.interval).filter(|ends| ends.iter().all(|end| end.is_finite()));
    ComparedFigure {
        a: value(old, quantile),
        b: value(new, quantile),
        quantile,
        change: Some(change.estimate).filter(|share| share.is_finite()),
        interval: interval.into_iter().flatten().collect(),
        threshold,
        ..figure(new, verdict)
    }
}

pub(crate) fn missing(run: &Measurement) -> ComparedFigure {
    ComparedFigure {
        a: value(run, 0.5),
        ..figure(run, Verdict::Missing)
    }
}

pub(crate) fn new(run: &Measurement) -> ComparedFigure {
    ComparedFigure {
        b: value(run, 0.5),
        ..figure(run, Verdict::New)
    }
}

/// Fills in the outcome. With a `doubt`, one that has not failed is undecided.
pub(crate) fn conclude(
    comparison: Comparison,
    rules: &RegressionRules,
    doubt: Option<String>,
) -> Comparison {
    let with =
        |verdict: Verdict| (comparison.changes.iter()).filter(move |it| verdict.is_that_of(it));
    let regressions = with(Verdict::Regressed).count();
    let mut problems = Vec::new();
    if regressions > 0 {
        let judged = comparison.changes.len() - with(Verdict::TooFewSamples).count();
        let mut thresholds = BTreeSet::from_iter(with(Verdict::Regressed).map(table::threshold));
        let threshold = thresholds.pop_first().filter(|_| thresholds.is_empty());
        let threshold = threshold.unwrap_or_else(|| "their thresholds".into());
        problems.push(format!(
            "{regressions} of {judged} figures regressed by more than {threshold}"
        ));
    }
    if let [first, ..] = comparison.failed.as_slice() {
        problems.push(format!(
            "{} of B's benchmarks did not succeed, such as `{}`; see `kiln jobs show {}`",
            comparison.failed.len(),
            first.name,
            first.job
        ));
    }
    if let ([first, ..], false) = (comparison.missing.as_slice(), rules.allow_missing) {
        problems.push(format!(
            "{} of A's figures are missing in B, such as `{}` of `{}` on {}; measure them, or give --allow-missing",
            comparison.missing.len(),
            first.metric,
            first.benchmark,
            first.machine_class
        ));
    }
    let (outcome, problem) = match doubt {
        _ if !problems.is_empty() => (Outcome::Failed, problems.join(". ")),
        Some(doubt) => (Outcome::Undecided, doubt),
        None => (Outcome::Passed, String::new()),
    };
    Comparison {
        outcome: outcome.name().into(),
        problem,
        threshold: rules.general_threshold(),
        regressions: regressions as u32,
        ..comparison
    }
}

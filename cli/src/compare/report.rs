//! What a comparison found, as a table and as JSON.

use std::collections::{BTreeMap, BTreeSet};

use kiln_proto::Change;
use kiln_proto::v1::Measurement;
use serde_json::{Value, json};

use super::side::Unsuccessful;
use crate::benchmark::rounded;
use crate::text;

const TITLES: [&str; 7] = [
    "BENCHMARK",
    "METRIC",
    "A",
    "B",
    "CHANGE",
    "95% INTERVAL",
    "VERDICT",
];

pub(crate) struct Report {
    pub threshold: f64,
    pub pairs: Vec<Pair>,
    /// The figures that only A has.
    pub missing: Vec<Measurement>,
    /// Those that only B has.
    pub new: Vec<Measurement>,
    /// B's.
    pub failed: Vec<Unsuccessful>,
}

pub(crate) struct Pair {
    before: Measurement,
    after: Measurement,
    /// Which is judged, as the share of the samples that are better.
    quantile: f64,
    change: Change,
    verdict: Verdict,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    Regressed,
    Improved,
    Unchanged,
    WithinNoise,
    TooFewSamples,
}

impl Verdict {
    fn words(self) -> &'static str {
        match self {
            Self::Regressed => "regressed",
            Self::Improved => "improved",
            Self::Unchanged => "unchanged",
            Self::WithinNoise => "within the noise",
            Self::TooFewSamples => "too few samples",
        }
    }
}

impl Report {
    pub(crate) fn count(&self, verdict: Verdict) -> usize {
        (self.pairs.iter().filter(|pair| pair.verdict == verdict)).count()
    }

    pub(crate) fn text(&self) -> String {
        let mut workloads = BTreeMap::<_, BTreeSet<_>>::new();
        let paired = self.pairs.iter().map(|pair| &pair.after);
        for run in paired.chain(&self.missing).chain(&self.new) {
            (workloads.entry(&run.benchmark).or_default()).insert(run.fingerprint());
        }
        let name = |run: &Measurement| match workloads[&run.benchmark].len() {
            1 => run.benchmark.clone(),
            _ => format!("{} #{:.8}", run.benchmark, run.fingerprint()),
        };
        let alone = |run: &Measurement, column: usize, verdict: &str| {
            let mut row = bare_row(name(run), verdict);
            (row[1], row[column]) = (run.metric.clone(), figure(run, 0.5));
            row
        };
        let rows = (self.pairs.iter().map(|pair| pair.row(name(&pair.after))))
            .chain(self.missing.iter().map(|run| alone(run, 2, "missing")))
            .chain(self.new.iter().map(|run| alone(run, 3, "new")))
            .chain((self.failed.iter()).map(|job| bare_row(job.name.clone(), &job.state)));
        text::titled_table(TITLES, rows)
    }

    pub(crate) fn json(&self) -> Value {
        json!({
            "threshold": self.threshold,
            "regressions": self.count(Verdict::Regressed),
            "changes": Value::from_iter(self.pairs.iter().map(Pair::json)),
            "missing": Value::from_iter(self.missing.iter().map(series)),
            "new": Value::from_iter(self.new.iter().map(series)),
            "failed": self.failed,
        })
    }
}

fn bare_row(name: String, verdict: &str) -> [String; 7] {
    let mut row = <[String; 7]>::default();
    (row[0], row[6]) = (name, verdict.to_owned());
    row
}

fn figure(run: &Measurement, quantile: f64) -> String {
    format!("{} {}", rounded(run.quantile(quantile)), run.unit)
}

fn series(run: &Measurement) -> Value {
    json!({
        "benchmark": run.benchmark,
        "workload": run.workload,
        "content": run.content,
        "machine_class": run.machine_class,
        "metric": run.metric,
        "unit": run.unit,
    })
}

impl Pair {
    pub(crate) fn new(
        before: Measurement,
        after: Measurement,
        threshold: f64,
        quantile: f64,
    ) -> Self {
        let change = after.change_of_quantile(&before, quantile);
        let verdict = match change.interval {
            _ if change.is_regression(threshold) => Verdict::Regressed,
            None => Verdict::TooFewSamples,
            _ if change.estimate.abs() <= threshold => Verdict::Unchanged,
            Some([low, high]) if low > 0.0 || high < 0.0 => Verdict::Improved,
            Some(_) => Verdict::WithinNoise,
        };
        Self {
            before,
            after,
            quantile,
            change,
            verdict,
        }
    }

    fn row(&self, name: String) -> [String; 7] {
        let percent = |share: f64| format!("{:+.1}%", share * 100.0);
        let interval = (self.change.interval).map(|ends| ends.map(percent).join(" to "));
        [
            name,
            self.after.metric.clone(),
            figure(&self.before, self.quantile),
            figure(&self.after, self.quantile),
            percent(self.change.estimate),
            interval.unwrap_or_default(),
            self.verdict.words().to_owned(),
        ]
    }

    fn json(&self) -> Value {
        let side = |run: &Measurement| json!({ "benchmark": run.benchmark, "median": run.median(), "samples": run.samples.len() });
        let mut object = series(&self.after);
        object["a"] = side(&self.before);
        object["b"] = side(&self.after);
        object["quantile"] = self.quantile.into();
        object["change"] = self.change.estimate.into();
        object["interval"] = json!(self.change.interval);
        object["verdict"] = self.verdict.words().into();
        object
    }
}

//! `kiln bench compare`: the change between two sets of results, and whether it is a regression.

mod side;

use std::str::FromStr;

use kiln_proto::Change;
use kiln_proto::v1::Measurement;
use serde_json::{Value, json};

use super::measured::rounded;
use super::terminal::{Output, note};
use super::text;
use crate::{Client, Error, Result};
use side::{Results, Side};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The baseline: a job's id, label:KEY=VALUE, a file that --json wrote, or a folder of those
    #[arg(value_name = "A")]
    before: Side,
    /// What to judge against it
    #[arg(value_name = "B")]
    after: Side,
    /// A change for the worse is a regression beyond this
    #[arg(long, value_name = "PERCENT", default_value = "5%")]
    threshold: Percent,
    /// Judge the better quartile instead of the median, for a machine whose neighbours slow many runs
    #[arg(long)]
    quartile: bool,
    /// Judge only this metric; repeatable
    #[arg(long, value_name = "NAME")]
    metric: Vec<String>,
}

#[derive(Clone, Copy, Debug)]
struct Percent(f64);

impl FromStr for Percent {
    type Err = &'static str;

    /// A bare 0.1 could mean either of two things.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = text
            .strip_suffix('%')
            .and_then(|number| number.trim().parse::<f64>().ok());
        let number = number.filter(|number| number.is_finite() && *number >= 0.0);
        number
            .map(|number| Self(number / 100.0))
            .ok_or("write it with a percent sign, as in 10%")
    }
}

struct Pair {
    before: Measurement,
    after: Measurement,
    /// Which is judged, as the share of the samples that are better.
    quantile: f64,
    change: Change,
    verdict: &'static str,
}

const REGRESSED: &str = "regressed";
const UNJUDGED: &str = "too few samples";

impl Args {
    pub fn needs_farm(&self) -> bool {
        self.before.needs_farm() || self.after.needs_farm()
    }

    pub async fn execute(self, client: Option<&Client>, output: Output) -> Result<()> {
        let before = self.before.read(client, &self.metric).await?;
        let after = self.after.read(client, &self.metric).await?;
        let pairs = before
            .iter()
            .filter_map(|(key, old)| Some(side::pooled(old, after.get(key)?)));
        let pairs: Vec<_> = pairs
            .map(|[old, new]| {
                Pair::new(
                    old,
                    new,
                    self.threshold.0,
                    if self.quartile { 0.25 } else { 0.5 },
                )
            })
            .collect();
        if pairs.is_empty() {
            let first = |side: &Results| {
                side.keys()
                    .next()
                    .map(|key| key.join("; "))
                    .unwrap_or_default()
            };
            return Err(Error::BadInput(format!(
                "the two sides share no benchmark, machine class and metric: A has [{}], and B has [{}]",
                first(&before),
                first(&after)
            )));
        }
        for (name, own, other) in [("A", &before, &after), ("B", &after, &before)] {
            for key in own.keys().filter(|key| !other.contains_key(*key)) {
                note(format_args!(
                    "warning: only {name} has [{}]",
                    key.join("; ")
                ));
            }
        }
        let count = |verdict| pairs.iter().filter(|pair| pair.verdict == verdict).count();
        let regressions = count(REGRESSED);
        let titles = [
            "BENCHMARK",
            "METRIC",
            "A",
            "B",
            "CHANGE",
            "95% INTERVAL",
            "VERDICT",
        ];
        output.print(
            || {
                let changes: Value = pairs.iter().map(Pair::json).collect();
                json!({ "threshold": self.threshold.0, "regressions": regressions, "changes": changes })
            },
            || text::titled_table(titles, pairs.iter().map(Pair::row)),
        )?;
        match (regressions, pairs.len() - count(UNJUDGED)) {
            (_, 0) => Err(Error::BadInput(
                "nothing can be judged; give each side 3 or more --repeats".into(),
            )),
            (0, _) => Ok(()),
            (_, judged) => Err(Error::Failed(format!(
                "{regressions} of {judged} figures regressed by more than {}%",
                (self.threshold.0 * 1e8).round() / 1e6
            ))),
        }
    }
}

impl Pair {
    fn new(before: Measurement, after: Measurement, threshold: f64, quantile: f64) -> Self {
        let change = after.change_of_quantile(&before, quantile);
        let worse = if after.higher_is_better {
            -change.estimate
        } else {
            change.estimate
        };
        let verdict = match change.interval {
            None => UNJUDGED,
            _ if change.is_regression(threshold) => REGRESSED,
            _ if worse.abs() <= threshold => "unchanged",
            Some([low, high]) if low > 0.0 || high < 0.0 => "improved",
            Some(_) => "within the noise",
        };
        Self {
            before,
            after,
            quantile,
            change,
            verdict,
        }
    }

    fn row(&self) -> [String; 7] {
        let percent = |share: f64| format!("{:+.1}%", share * 100.0);
        let figure =
            |one: &Measurement| format!("{} {}", rounded(one.quantile(self.quantile)), one.unit);
        let interval = self
            .change
            .interval
            .map(|ends| ends.map(percent).join(" to "));
        [
            self.after.benchmark.clone(),
            self.after.metric.clone(),
            figure(&self.before),
            figure(&self.after),
            percent(self.change.estimate),
            interval.unwrap_or_default(),
            self.verdict.to_owned(),
        ]
    }

    fn json(&self) -> Value {
        json!({
            "benchmark": self.after.benchmark,
            "machine_class": self.after.machine_class,
            "metric": self.after.metric,
            "unit": self.after.unit,
            "a": { "median": self.before.median(), "samples": self.before.samples.len() },
            "b": { "median": self.after.median(), "samples": self.after.samples.len() },
            "quantile": self.quantile,
            "change": self.change.estimate,
            "interval": self.change.interval,
            "verdict": self.verdict,
        })
    }
}

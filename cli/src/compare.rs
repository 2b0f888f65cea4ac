//! `kiln bench compare`: the change between two sets of results, and whether it is a regression.

mod pairing;
mod report;
mod side;

use std::str::FromStr;

use kiln_proto::v1::Measurement;

use crate::config_file;
use crate::terminal::Output;
use kiln_client::{Client, Error, Result};
use report::{Pair, Report, Verdict};
use side::Side;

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
    /// Pass even if B lacks figures that A has, as when a benchmark was removed
    #[arg(long)]
    allow_missing: bool,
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

impl Args {
    pub fn needs_farm(&self) -> bool {
        self.before.needs_farm() || self.after.needs_farm()
    }

    pub async fn execute(self, client: Option<&Client>, output: Output) -> Result<()> {
        let before = self.before.read(client).await?;
        if let (Side::Files(_), [first, ..]) = (&self.before, before.failures.as_slice()) {
            return Err(Error::BadInput(format!(
                "{}: its job is {}, so it is no baseline; run it again",
                first.name, first.state
            )));
        }
        let baseline = self.chosen(&self.before, before.measurements)?;
        let after = self.after.read(client).await?;
        let candidate = match self.chosen(&self.after, after.measurements.clone()) {
            // The failures say why there is too little.
            Err(_) if !after.failures.is_empty() => self.filtered(after.measurements),
            chosen => chosen?,
        };
        let found = pairing::pair([baseline, candidate])?;
        if found.pairs.is_empty() && after.failures.is_empty() {
            let [old, new] = [&found.missing, &found.new].map(|runs| {
                let series = |run: &Measurement| {
                    format!("{}; {}; {}", run.benchmark, run.machine_class, run.metric)
                };
                runs.first().map(series).unwrap_or_default()
            });
            return Err(Error::BadInput(format!(
                "the two sides share no benchmark, machine class and metric: A has [{old}], and B has [{new}]"
            )));
        }
        let (threshold, quantile) = (self.threshold.0, if self.quartile { 0.25 } else { 0.5 });
        let judge = |[old, new]: [Measurement; 2]| Pair::new(old, new, threshold, quantile);
        let report = Report {
            threshold,
            pairs: found.pairs.into_iter().map(judge).collect(),
            missing: found.missing,
            new: found.new,
            failed: after.failures,
        };
        output.print(|| report.json(), || report.text())?;
        self.conclude(&report)
    }

    /// Those of a side's measurements that are to be judged, which must be some.
    fn chosen(&self, side: &Side, all: Vec<Measurement>) -> Result<Vec<Measurement>> {
        if all.is_empty() {
            let problem =
                "has no measurements; name a benchmark or a matrix of them that has succeeded";
            return Err(Error::BadInput(format!("{side} {problem}")));
        }
        if let Some(name) =
            (self.metric.iter()).find(|name| all.iter().all(|one| one.metric != **name))
        {
            let known = all.iter().map(|one| one.metric.as_str());
            let problem = config_file::unknown_key(name, name, known).replace(" key", " metric");
            return Err(Error::BadInput(format!("{side}: {problem}")));
        }
        Ok(self.filtered(all))
    }

    fn filtered(&self, mut all: Vec<Measurement>) -> Vec<Measurement> {
        all.retain(|one| self.metric.is_empty() || self.metric.contains(&one.metric));
        all
    }

    fn conclude(&self, report: &Report) -> Result<()> {
        let judged = report.pairs.len() - report.count(Verdict::TooFewSamples);
        let mut problems = Vec::new();
        if let regressions @ 1.. = report.count(Verdict::Regressed) {
            let percent = (report.threshold * 1e8).round() / 1e6;
            problems.push(format!(
                "{regressions} of {judged} figures regressed by more than {percent}%"
            ));
        }
        if let [first, ..] = report.failed.as_slice() {
            problems.push(format!(
                "{} of B's benchmarks did not succeed, such as `{}`; see `kiln jobs show {}`",
                report.failed.len(),
                first.name,
                first.job
            ));
        }
        if let ([first, ..], false) = (report.missing.as_slice(), self.allow_missing) {
            problems.push(format!(
                "{} of A's figures are missing in B, such as `{}` of `{}` on {}; measure them, or give --allow-missing",
                report.missing.len(),
                first.metric,
                first.benchmark,
                first.machine_class
            ));
        }
        match (problems.is_empty(), judged) {
            (false, _) => Err(Error::Failed(problems.join(". "))),
            (true, 0) => Err(Error::BadInput(
                "nothing can be judged; give each side 3 or more --repeats".into(),
            )),
            (true, _) => Ok(()),
        }
    }
}

//! The `matrix` kind.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::v1::{
    Job, JobRequest, JobSpec, MatrixMetric, MatrixOutcome, MatrixRow, MatrixSpec, PairSpec,
    ToolSpec,
};
use crate::validate::{self, ensure};
use crate::{Input, Invalid, JobKind, Spec};

impl MatrixRow {
    /// Its job, for the first of its runners.
    pub fn request(&self) -> JobRequest {
        let mut job = self.job.clone().unwrap_or_default();
        let labels = self.runners.first().map(|runner| runner.labels.clone());
        job.requirements
            .get_or_insert_default()
            .labels
            .extend(labels.unwrap_or_default());
        job
    }

    /// Moves it to its next runner, and returns whether it has one.
    pub fn move_to_larger_runner(&mut self) -> bool {
        if self.runners.len() < 2 {
            return false;
        }
        self.outgrew.push(self.runners.remove(0).name);
        // Its request has proved too small, so it may use all that the next runner has.
        let job = self.job.get_or_insert_default();
        job.requirements.get_or_insert_default().memory_bytes = 0;
        true
    }

    fn validate(&self, axes: usize) -> Result<(), Invalid> {
        ensure(
            self.values.len() == axes,
            "values",
            "must have one entry for each axis",
        )?;
        self.values
            .iter()
            .try_for_each(|value| validate::text("values", value))?;
        ensure(!self.runners.is_empty(), "runners", "must name a runner")?;
        for runner in &self.runners {
            validate::text("runners", &runner.name)?;
            validate::labels("runners", &runner.labels)?;
        }
        if self.outcome.is_some() {
            return Ok(());
        }
        let job = self.request();
        let nested = MatrixSpec::of(job.required_spec()?).is_some();
        ensure(!nested, "job", "cannot be another matrix")?;
        job.normalized().map(drop)
    }
}

impl MatrixOutcome {
    /// From a job's result. A job of several benchmarks puts each one's name before its metrics',
    /// and a pair its side's.
    pub fn metrics_of(job: &Job) -> BTreeMap<String, MatrixMetric> {
        let metric = |value, unit: &str| MatrixMetric {
            value,
            unit: unit.into(),
        };
        if let Some(tool) = job.summary::<ToolSpec>() {
            let reported = tool.metrics.into_iter().filter_map(|(name, given)| {
                let value = match given.get("value").unwrap_or(&given) {
                    Value::Array(samples) if !samples.is_empty() => {
                        let samples: Option<Vec<_>> = samples.iter().map(Value::as_f64).collect();
                        kiln_statistics::quantile(&samples?, 0.5)
                    }
                    value => value.as_f64()?,
                };
                Some((
                    name,
                    metric(value, given["unit"].as_str().unwrap_or_default()),
                ))
            });
            let figures = (tool.figures.into_iter())
                .map(|(name, it)| (name, metric(it.values.median, &it.unit)));
            return reported.chain(figures).collect();
        }
        if let Some(pair) = job.summary::<PairSpec>() {
            let sides = pair.comparison.changes.iter().flat_map(|figure| {
                [("a", &figure.a), ("b", &figure.b)].map(|(side, value)| {
                    let name = format!("{side}: {}", figure.metric);
                    Some((name, metric(value.as_ref()?.median, &figure.unit)))
                })
            });
            return sides.flatten().collect();
        }
        let all = job.result.as_ref().map_or(&[][..], |it| &it.measurements);
        let has_several = all.iter().any(|one| one.benchmark != all[0].benchmark);
        let named = all.iter().map(|one| {
            let name = match has_several {
                true => format!("{}: {}", one.benchmark, one.metric),
                false => one.metric.clone(),
            };
            (name, metric(one.median(), &one.unit))
        });
        named.collect()
    }
}

impl MatrixSpec {
    /// The rows that are still to run.
    pub fn open_rows(&self) -> impl Iterator<Item = &MatrixRow> {
        self.rows.iter().filter(|row| row.outcome.is_none())
    }

    pub fn open_specs(&self) -> impl Iterator<Item = &JobSpec> {
        self.open_rows()
            .filter_map(|row| row.job.as_ref()?.spec.as_ref())
    }
}

impl Spec for MatrixSpec {
    type Summary = Summary;

    const MEASURES: bool = true;

    /// Only its rows can be.
    fn is_benchmark(&self) -> bool {
        false
    }

    /// Nothing is known of what its rows' programs depend on.
    fn is_cacheable(&self) -> bool {
        false
    }

    fn outputs(&self) -> Vec<&str> {
        vec!["matrix.json", "matrix.md", "junit.xml", "report.html"]
    }

    /// Its rows' files, which must be kept for as long as it is. It reads none itself.
    fn inputs(&self) -> Result<Vec<Input>, Invalid> {
        let inputs = self.open_specs().map(|spec| spec.inputs());
        Ok(inputs.collect::<Result<Vec<_>, _>>()?.concat())
    }

    fn validate(&self) -> Result<(), Invalid> {
        if !self.check_kind.is_empty() {
            ensure(self.rows.is_empty(), "check_kind", "cannot go with rows")?;
            return validate::word("check_kind", &self.check_kind);
        }
        ensure(!self.axes.is_empty(), "axes", "must name an axis")?;
        self.axes
            .iter()
            .try_for_each(|axis| validate::word("axes", axis))?;
        ensure(!self.rows.is_empty(), "rows", "must hold a row to run")?;
        let mut seen = HashSet::new();
        for row in &self.rows {
            let name = format!("rows[{}]", row.values.join(" / "));
            ensure(seen.insert(&row.values), &name, "is there twice")?;
            row.validate(self.axes.len())
                .map_err(|error| error.within(&name))?;
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
pub enum Summary {
    Table(Table),
    /// The answer to `check_kind`: what a benchmark's machine would name as its build.
    Check {
        build: Option<String>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Table {
    pub title: String,
    pub axes: Vec<String>,
    pub rows: Vec<Row>,
    pub passed: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    /// By axis.
    pub values: BTreeMap<String, String>,
    pub runner: String,
    /// The smaller runners that it ran out of memory on.
    pub outgrew: Vec<String>,
    pub verdict: Verdict,
    /// Its headline figure, or why it did not pass.
    pub detail: String,
    /// From being queued to its end.
    pub seconds: f64,
    pub job: String,
    /// Of a benchmark or a tool: the median of each.
    #[serde(default)]
    pub metrics: BTreeMap<String, f64>,
    /// Of those metrics that have one.
    #[serde(default)]
    pub units: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Passed,
    Failed,
    TimedOut,
    OutOfMemory,
    Cancelled,
    ExpectedFailure,
    UnexpectedPass,
}

//! One side of a comparison, and where its measurements come from.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{fmt, fs};

use kiln_proto::JobId;
use kiln_proto::v1::{JobState, Measurement, ReadBenchmarkRequest};
use serde::Deserialize;

use crate::cli::document::{self, Format};
use crate::cli::json::{self, MeasurementJson};
use crate::cli::values;
use crate::{Client, Error, Result};

/// With this many runs on each side, the variation between runs can be seen.
const RUNS_FOR_THEIR_OWN_SPREAD: usize = 3;
/// The most that the coordinator gives at once.
const HISTORY: u32 = 1000;

/// Each run's measurement, by benchmark, machine class and metric.
pub type Results = BTreeMap<[String; 3], Vec<Measurement>>;

#[derive(Clone, Debug)]
pub enum Side {
    Job(JobId),
    Label(String, String),
    Files(PathBuf),
}

impl FromStr for Side {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match (text.strip_prefix("label:"), text.parse()) {
            (Some(label), _) => values::pair(label).map(|(key, value)| Self::Label(key, value)),
            (None, Ok(id)) if !Path::new(text).exists() => Ok(Self::Job(id)),
            (None, _) => Ok(Self::Files(text.into())),
        }
    }
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Job(id) => write!(f, "job {id}"),
            Self::Label(key, value) => write!(f, "label:{key}={value}"),
            Self::Files(path) => path.display().fmt(f),
        }
    }
}

impl Side {
    pub fn needs_farm(&self) -> bool {
        !matches!(self, Self::Files(_))
    }

    /// With no `metrics` named, all are read.
    pub async fn read(&self, client: Option<&Client>, metrics: &[String]) -> Result<Results> {
        let all = match (self, client) {
            (Self::Files(path), _) => of_files(path)?,
            (Self::Job(id), Some(client)) => of_job(client, *id).await?,
            (Self::Label(key, value), Some(client)) => of_label(client, key, value).await?,
            (_, None) => Vec::new(),
        };
        if all.is_empty() {
            let problem =
                "has no measurements; name a benchmark or a matrix of them that has succeeded";
            return Err(Error::BadInput(format!("{self} {problem}")));
        }
        if let Some(name) = metrics
            .iter()
            .find(|name| all.iter().all(|one| one.metric != **name))
        {
            let known = all.iter().map(|one| one.metric.as_str());
            let problem = document::unknown_key(name, name, known).replace(" key", " metric");
            return Err(Error::BadInput(format!("{self}: {problem}")));
        }
        let mut results = Results::new();
        for one in all
            .into_iter()
            .filter(|one| metrics.is_empty() || metrics.contains(&one.metric))
        {
            let key = [&one.benchmark, &one.machine_class, &one.metric].map(String::clone);
            results.entry(key).or_default().push(one);
        }
        Ok(results)
    }
}

/// One measurement for each side. Runs differ from each other by more than their samples do, so
/// where there are enough runs, each counts as one sample.
pub fn pooled(before: &[Measurement], after: &[Measurement]) -> [Measurement; 2] {
    let by_run = before.len().min(after.len()) >= RUNS_FOR_THEIR_OWN_SPREAD;
    [before, after].map(|runs| Measurement {
        samples: match by_run {
            true => runs.iter().map(Measurement::median).collect(),
            false => runs.iter().flat_map(|run| &run.samples).copied().collect(),
        },
        ..runs.first().cloned().unwrap_or_default()
    })
}

fn of_files(path: &Path) -> Result<Vec<Measurement>> {
    #[derive(Deserialize)]
    struct Saved {
        state: Option<String>,
        #[serde(default)]
        measurements: Vec<MeasurementJson>,
    }
    let files = match fs::read_dir(path) {
        Ok(entries) => (entries.flatten().map(|entry| entry.path()))
            .filter(|file| matches!(document::format_of(file), Ok(Format::Json)))
            .collect(),
        Err(_) => vec![path.to_owned()],
    };
    let mut all = Vec::new();
    for file in files {
        let saved: Saved = document::read(&file, Format::Json)?;
        if let Some(state) = saved
            .state
            .filter(|state| state != JobState::Succeeded.name())
        {
            return Err(Error::file(
                &file,
                format!("its job is {state}, so its figures do not count"),
            ));
        }
        for MeasurementJson(one) in saved.measurements {
            one.validate()
                .map_err(|error| Error::file(&file, error.within("measurements")))?;
            all.push(one);
        }
    }
    Ok(all)
}

/// A matrix stands for its rows.
async fn of_job(client: &Client, id: JobId) -> Result<Vec<Measurement>> {
    let mut jobs = vec![client.job(id).await?];
    let summary = json::summary(&jobs[0]);
    let rows = summary["rows"].as_array().into_iter().flatten();
    for row in rows.filter_map(|row| row["job"].as_str()?.parse().ok()) {
        jobs.push(client.job(row).await?);
    }
    let results = jobs
        .into_iter()
        .filter(|job| job.state() == JobState::Succeeded);
    Ok(results
        .flat_map(|job| job.result)
        .flat_map(|result| result.measurements)
        .collect())
}

async fn of_label(client: &Client, key: &str, value: &str) -> Result<Vec<Measurement>> {
    let mut all = Vec::new();
    let benchmarks = client.latest_benchmark_results().await?;
    for latest in benchmarks.into_iter().flat_map(|one| one.measurement) {
        let series = ReadBenchmarkRequest {
            benchmark: latest.benchmark,
            machine_class: latest.machine_class,
            metric: latest.metric,
            limit: HISTORY,
        };
        let results = client.benchmark_results(series).await?.into_iter();
        let labelled = results.filter(|one| one.labels.get(key).is_some_and(|has| has == value));
        all.extend(labelled.flat_map(|one| one.measurement));
    }
    Ok(all)
}

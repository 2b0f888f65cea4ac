//! One side of a comparison, and where its measurements come from.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{fmt, fs};

use kiln_proto::JobId;
use kiln_proto::v1::job_spec::Kind;
use kiln_proto::v1::{Job, JobState, ListJobsRequest, Measurement, ReadBenchmarkRequest};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::cli::document::{self, Format};
use crate::cli::json::{self, MeasurementJson};
use crate::cli::values;
use crate::{Client, Error, Result};

/// The most that the coordinator gives at once.
const HISTORY: u32 = 1000;

#[derive(Default)]
pub struct Results {
    /// One for each figure of each run.
    pub measurements: Vec<Measurement>,
    pub failures: Vec<Unsuccessful>,
}

/// A benchmark's job that has failed, or has not ended.
#[derive(Serialize)]
pub struct Unsuccessful {
    pub name: String,
    pub job: String,
    pub state: String,
    pub message: String,
}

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

    pub async fn read(&self, client: Option<&Client>) -> Result<Results> {
        let mut results = Results::default();
        match (self, client) {
            (Self::Files(path), _) => results.add_files(path)?,
            (Self::Job(id), Some(client)) => {
                let job = client.job(*id).await?;
                results.add_job(client, job, &HashSet::new()).await?;
            }
            (Self::Label(key, value), Some(client)) => {
                results.add_label(client, key, value).await?;
            }
            (_, None) => {}
        }
        Ok(results)
    }
}

impl Results {
    fn add_files(&mut self, path: &Path) -> Result<()> {
        #[derive(Deserialize)]
        struct Saved {
            #[serde(default)]
            id: String,
            state: Option<String>,
            #[serde(default)]
            failure: Value,
            #[serde(default)]
            measurements: Vec<MeasurementJson>,
        }
        let mut files = match fs::read_dir(path) {
            Ok(entries) => (entries.flatten().map(|entry| entry.path()))
                .filter(|file| matches!(document::format_of(file), Ok(Format::Json)))
                .collect(),
            Err(_) => vec![path.to_owned()],
        };
        files.sort();
        for file in files {
            let saved: Saved = document::read(&file, Format::Json)?;
            if let Some(state) = (saved.state).filter(|state| state != JobState::Succeeded.name()) {
                self.failures.push(Unsuccessful {
                    name: file.display().to_string(),
                    job: saved.id,
                    state,
                    message: saved.failure["message"].as_str().unwrap_or_default().into(),
                });
                continue;
            }
            for MeasurementJson(one) in saved.measurements {
                one.validate()
                    .map_err(|error| Error::file(&file, error.within("measurements")))?;
                self.measurements.push(one);
            }
        }
        Ok(())
    }

    /// A matrix stands for those of its rows that are benchmarks, and whose jobs are not `known`.
    async fn add_job(&mut self, client: &Client, job: Job, known: &HashSet<String>) -> Result<()> {
        let summary = json::summary(&job);
        let Some(rows) = summary["rows"].as_array().filter(|_| job.kind == "matrix") else {
            self.add_run(job);
            return Ok(());
        };
        let ids = rows.iter().filter_map(|row| row["job"].as_str());
        for id in ids.filter(|id| !known.contains(*id)) {
            let row = client.job(id.parse()?).await?;
            let spec = row.request.as_ref().and_then(|job| job.spec.as_ref());
            if spec.is_some_and(|spec| spec.is_benchmark()) {
                self.add_run(row);
            }
        }
        Ok(())
    }

    fn add_run(&mut self, job: Job) {
        match job.state() {
            JobState::Succeeded => {
                let result = job.result.unwrap_or_default();
                self.measurements.extend(result.measurements);
            }
            state => self.failures.push(Unsuccessful {
                name: job.request.unwrap_or_default().name,
                job: job.id,
                state: state.to_string(),
                message: job.failure.unwrap_or_default().message,
            }),
        }
    }

    async fn add_label(&mut self, client: &Client, key: &str, value: &str) -> Result<()> {
        let label = (key.to_owned(), value.to_owned());
        let mut known = HashSet::new();
        let benchmarks = client.latest_benchmark_results().await?;
        for latest in benchmarks.into_iter().flat_map(|one| one.measurement) {
            let series = ReadBenchmarkRequest {
                benchmark: latest.benchmark,
                machine_class: latest.machine_class,
                metric: latest.metric,
                limit: HISTORY,
                labels: [label.clone()].into(),
            };
            for result in client.benchmark_results(series).await? {
                // A coordinator of an earlier release does not filter.
                if result.labels.get(key) == Some(&label.1) {
                    known.insert(result.job_id);
                    self.measurements.extend(result.measurement);
                }
            }
        }

        // The history lacks failures, and has the rows that a matrix took over under older labels.
        let filter = ListJobsRequest {
            labels: [label].into(),
            ..ListJobsRequest::default()
        };
        let mut seen = HashSet::new();
        for job in client.jobs(filter, usize::MAX).await? {
            let Some(name) = benchmark_name(client, &job).await? else {
                continue;
            };
            let is_latest =
                job.state() != JobState::Cancelled && seen.insert((job.kind.clone(), name));
            if is_latest && (job.kind == "matrix" || job.state() != JobState::Succeeded) {
                self.add_job(client, job, &known).await?;
            }
        }
        Ok(())
    }
}

/// What a listed job shares with later tries at the same benchmark or matrix, if it is one.
async fn benchmark_name(client: &Client, job: &Job) -> Result<Option<String>> {
    Ok(match job.kind.as_str() {
        "gather_bench" | "matrix" | "model" | "rollout" => {
            job.request.as_ref().map(|request| request.name.clone())
        }
        "tool" if job.result.is_some() => json::summary(job)["benchmark"].as_str().map(Into::into),
        "tool" => {
            let request = client.job(job.id.parse()?).await?.request;
            match request.and_then(|request| request.spec?.kind) {
                Some(Kind::Tool(tool)) if tool.is_benchmark() => Some(tool.benchmark),
                _ => None,
            }
        }
        _ => None,
    })
}

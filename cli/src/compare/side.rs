//! One side of a comparison, and where its measurements come from.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{fmt, fs};

use kiln_proto::kinds::KindInfo;
use kiln_proto::kinds::matrix::Summary;
use kiln_proto::v1::{
    Job, JobSpec, JobState, ListJobsRequest, MatrixSpec, Measurement, ReadBenchmarkRequest,
};
use kiln_proto::{Digest, JobId, JobKind};
use prost::Message;
use serde::{Deserialize, Serialize};

use crate::config_file::{self, Format};
use crate::json::MeasurementJson;
use crate::values;
use kiln_client::{Client, Error, Result};

/// The most that the coordinator gives at once.
const HISTORY: u32 = 1000;

#[derive(Default)]
pub(crate) struct Results {
    /// One for each figure of each run.
    pub measurements: Vec<Measurement>,
    pub failures: Vec<Unsuccessful>,
}

/// A benchmark's job that has failed, or has not ended.
#[derive(Serialize)]
pub(crate) struct Unsuccessful {
    pub name: String,
    pub job: String,
    pub state: String,
    pub message: String,
}

#[derive(Clone, Debug)]
pub(crate) enum Side {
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
    pub(crate) fn needs_farm(&self) -> bool {
        !matches!(self, Self::Files(_))
    }

    pub(crate) async fn read(&self, client: Option<&Client>) -> Result<Results> {
        let mut results = Results::default();
        match (self, client) {
            (Self::Files(path), _) => results.add_files(path)?,
            (Self::Job(id), Some(client)) => {
                let job = client.job(*id).await?;
                let rows = rows_of(client, &job, &HashSet::new()).await?;
                for run in rows.unwrap_or_else(|| vec![job]) {
                    results.add_run(run);
                }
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
            failure: Option<SavedFailure>,
            #[serde(default)]
            measurements: Vec<MeasurementJson>,
        }
        #[derive(Deserialize)]
        struct SavedFailure {
            #[serde(default)]
            message: String,
        }
        let mut files = match fs::read_dir(path) {
            Ok(entries) => (entries.flatten().map(|entry| entry.path()))
                .filter(|file| matches!(config_file::format_of(file), Ok(Format::Json)))
                .collect(),
            Err(_) => vec![path.to_owned()],
        };
        files.sort();
        for file in files {
            let saved: Saved = config_file::read(&file, Format::Json)?;
            if let Some(state) = (saved.state).filter(|state| state != JobState::Succeeded.name()) {
                self.failures.push(Unsuccessful {
                    name: file.display().to_string(),
                    job: saved.id,
                    state,
                    message: saved.failure.map(|it| it.message).unwrap_or_default(),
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
        // Other projects' jobs may have the same label.
        let client = &client.in_project(Some(client.benchmarks_project().await?));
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
        let mut jobs = client.jobs(filter, usize::MAX).await?;
        let measures = |job: &Job| KindInfo::named(&job.kind).is_some_and(|kind| kind.measures);
        jobs.retain(|job| measures(job) && job.state() != JobState::Cancelled);
        // Without a failure to weigh them against, the known successes need not be fetched.
        let mut skipped = HashSet::new();
        if jobs.iter().all(|job| job.state() == JobState::Succeeded) {
            jobs.retain(|job| job.kind == MatrixSpec::NAME);
            skipped.clone_from(&known);
        }
        let mut seen = HashSet::new();
        for listed in jobs {
            let job = client.job(listed.id.parse()?).await?;
            let is_latest = seen.insert(identity(&job));
            let Some(rows) = rows_of(client, &job, &skipped).await? else {
                let counts = job.kind == MatrixSpec::NAME || is_benchmark(&job);
                if counts && is_latest && job.state() != JobState::Succeeded {
                    self.add_run(job);
                }
                continue;
            };
            for row in rows {
                let is_latest = seen.insert(identity(&row));
                let counts = match row.state() {
                    JobState::Succeeded => known.insert(row.id.clone()),
                    _ => is_latest,
                };
                if counts {
                    self.add_run(row);
                }
            }
        }
        Ok(())
    }
}

/// If it is a matrix with a table, the jobs of its rows that are benchmarks, and are not `skipped`.
async fn rows_of(
    client: &Client,
    job: &Job,
    skipped: &HashSet<String>,
) -> Result<Option<Vec<Job>>> {
    let Some(Summary::Table(table)) = job.summary::<MatrixSpec>() else {
        return Ok(None);
    };
    let mut jobs = Vec::new();
    let ids = table.rows.iter().map(|row| &row.job);
    for id in ids.filter(|id| !skipped.contains(*id)) {
        jobs.push(client.job(id.parse()?).await?);
    }
    jobs.retain(is_benchmark);
    Ok(Some(jobs))
}

fn is_benchmark(job: &Job) -> bool {
    let spec = job.request.as_ref().and_then(|job| job.spec.as_ref());
    spec.is_some_and(JobSpec::is_benchmark)
}

/// What a job shares with later tries at it: its files, its settings, and the workers it asks for.
fn identity(job: &Job) -> (Digest, BTreeMap<String, String>) {
    let request = job.request.clone().unwrap_or_default();
    let spec = request.spec.unwrap_or_default().encode_to_vec();
    (
        Digest::of(spec),
        request.requirements.unwrap_or_default().labels,
    )
}

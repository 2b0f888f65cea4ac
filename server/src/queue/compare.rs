//! Gathering the results that a job or a label stands for, and comparing two such sets.

mod side;

use std::collections::{BTreeMap, HashSet};

use kiln_proto::kinds::KindInfo;
use kiln_proto::kinds::matrix::{Summary, Verdict};
use kiln_proto::v1::comparison_side::Source;
use kiln_proto::v1::{BenchmarkResult, JobRequest, JobResult, MeasuredResults};
use kiln_proto::v1::{CompareBenchmarksRequest, CompareBenchmarksResponse, ComparisonSide};
use kiln_proto::v1::{Job, JobSpec, JobState, ListJobsRequest, MatrixSpec};
use kiln_proto::{Digest, Invalid, JobId, JobKind};
use prost::Message;

use super::Queue;
use crate::access::Scope;
use crate::{Caller, Error, Result};
use side::Side;

impl Queue {
    pub(crate) async fn compare(
        &self,
        caller: &Caller,
        mut request: CompareBenchmarksRequest,
    ) -> Result<CompareBenchmarksResponse> {
        let mut a = self.read_side(caller, "a", request.a.take()).await?;
        let b = self.read_side(caller, "b", request.b.take()).await?;
        a.drop_what_is_excused_in(&b);
        let sides = [a, b].map(MeasuredResults::from);
        let comparison = kiln_comparison::compare(sides, &request)
            .map_err(|refusal| Error::Precondition(refusal.to_string()))?;
        Ok(CompareBenchmarksResponse {
            markdown: kiln_comparison::table::markdown(&comparison),
            comparison: Some(comparison),
        })
    }

    async fn read_side(
        &self,
        caller: &Caller,
        field: &str,
        side: Option<ComparisonSide>,
    ) -> Result<Side> {
        let mut results = Side::default();
        match side.and_then(|side| side.source) {
            None => return Err(Invalid::missing(field).into()),
            Some(Source::Results(given)) => results = given.into(),
            Some(Source::JobId(id)) => {
                let job = self.get(caller, id.parse()?).await?;
                results.name = format!("job {id}");
                results.note_expected_failures(&job);
                let rows = self.rows_of(caller, &job, &HashSet::new()).await?;
                for run in rows.unwrap_or_else(|| vec![job]) {
                    results.add_run(run);
                }
            }
            Some(Source::Label(label)) => {
                let (key, value) = (label.split_once('=')).ok_or_else(|| {
                    Invalid::new(field, "must have a label of the form KEY=VALUE")
                })?;
                let filter = ListJobsRequest {
                    labels: [(key.trim().into(), value.trim().into())].into(),
                    ..ListJobsRequest::default()
                };
                filter.validate()?;
                results.name = format!("label:{label}");
                self.add_labelled(caller, filter, &mut results).await?;
            }
        }
        Ok(results)
    }

    async fn add_labelled(
        &self,
        caller: &Caller,
        filter: ListJobsRequest,
        results: &mut Side,
    ) -> Result<()> {
        // Other projects' jobs may have the same label.
        let project = caller.home_project()?;
        let caller = &Caller {
            scope: Scope::only(&project),
            ..caller.clone()
        };
        let mut known = HashSet::new();
        for result in self.labelled_results(&project, &filter.labels).await? {
            known.insert(result.job_id);
            results.add(result.measurement, &result.labels);
        }

        // The history lacks failures, and the rows that a matrix of 0.1.0 took over.
        let mut jobs = self.measuring_jobs(caller, filter).await?;
        // Without a failure to weigh them against, the known successes need not be fetched.
        let mut skipped = HashSet::new();
        if jobs.iter().all(|job| job.state() == JobState::Succeeded) {
            jobs.retain(|job| job.kind == MatrixSpec::NAME);
            skipped.clone_from(&known);
        }
        let mut seen = HashSet::new();
        for listed in jobs {
            let job = self.get(caller, listed.id.parse()?).await?;
            let is_latest = seen.insert(identity(&job));
            results.note_expected_failures(&job);
            let Some(rows) = self.rows_of(caller, &job, &skipped).await? else {
                let counts = job.kind == MatrixSpec::NAME || is_benchmark(&job.request);
                if counts && is_latest && job.state() != JobState::Succeeded {
                    results.add_run(job);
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
                    results.add_run(row);
                }
            }
        }
        Ok(())
    }

    /// Those that are not cancelled, newest first and without their results.
    async fn measuring_jobs(
        &self,
        caller: &Caller,
        mut filter: ListJobsRequest,
    ) -> Result<Vec<Job>> {
        let measures = |job: &Job| KindInfo::named(&job.kind).is_some_and(|kind| kind.measures);
        let mut jobs = Vec::new();
        filter.page_size = 1000;
        loop {
            let page = self.list(caller, filter.clone()).await?;
            let found = page.jobs.into_iter().filter(measures);
            let found = found.filter(|job| job.state() != JobState::Cancelled);
            jobs.extend(found.map(|job| Job {
                result: None,
                ..job
            }));
            filter.page_token = page.next_page_token;
            if filter.page_token.is_empty() {
                return Ok(jobs);
            }
        }
    }

    /// If it is a matrix with a table, the jobs of its rows that are benchmarks, but for those that
    /// are `skipped` or have failed as they were expected to.
    async fn rows_of(
        &self,
        caller: &Caller,
        matrix: &Job,
        skipped: &HashSet<String>,
    ) -> Result<Option<Vec<Job>>> {
        let Some(Summary::Table(table)) = matrix.summary::<MatrixSpec>() else {
            return Ok(None);
        };
        let planned = matrix.spec::<MatrixSpec>().map_or(&[][..], |it| &it.rows);
        let (mut jobs, mut removed) = (Vec::new(), Vec::new());
        for (row, plan) in table.rows.iter().zip(planned) {
            if row.verdict == Verdict::ExpectedFailure || skipped.contains(&row.job) {
                continue;
            }
            let id: JobId = row.job.parse()?;
            match self.get(caller, id).await {
                Err(Error::NotFound(_)) if is_benchmark(&plan.job) => removed.push(id.0),
                Err(Error::NotFound(_)) => {}
                job => jobs.push(job?),
            }
        }
        jobs.retain(|job| is_benchmark(&job.request));
        // A row that the matrix took over is older, so retention removes it first.
        let history = self.results_of_jobs(&matrix.project, &removed).await?;
        for id in removed {
            jobs.push(job_from_history(id.to_string(), &history)?);
        }
        Ok(Some(jobs))
    }
}

fn job_from_history(id: String, history: &[BenchmarkResult]) -> Result<Job> {
    let results = history.iter().filter(|result| result.job_id == id);
    let Some(first) = results.clone().next() else {
        return Err(Error::NotFound(format!("job {id}, which ran a row")));
    };
    Ok(Job {
        state: JobState::Succeeded.into(),
        request: Some(JobRequest {
            labels: first.labels.clone(),
            ..JobRequest::default()
        }),
        result: Some(JobResult {
            measurements: results.filter_map(|it| it.measurement.clone()).collect(),
            ..JobResult::default()
        }),
        id,
        ..Job::default()
    })
}

fn is_benchmark(request: &Option<JobRequest>) -> bool {
    let spec = request.as_ref().and_then(|job| job.spec.as_ref());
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

//! Gathering the results that a job or a label stands for, and comparing two such sets.

use std::collections::{BTreeMap, HashSet};

use kiln_proto::kinds::KindInfo;
use kiln_proto::kinds::matrix::{Row, Summary, Verdict};
use kiln_proto::v1::comparison_side::Source;
use kiln_proto::v1::{CompareBenchmarksRequest, CompareBenchmarksResponse, ComparisonSide};
use kiln_proto::v1::{Job, JobSpec, JobState, ListJobsRequest, MatrixSpec};
use kiln_proto::v1::{MeasuredResults, UnsuccessfulJob};
use kiln_proto::{Digest, Invalid, JobKind};
use prost::Message;

use super::Queue;
use crate::access::Scope;
use crate::{Caller, Error, Result};

impl Queue {
    pub(crate) async fn compare(
        &self,
        caller: &Caller,
        mut request: CompareBenchmarksRequest,
    ) -> Result<CompareBenchmarksResponse> {
        let sides = [
            self.read_side(caller, "a", request.a.take()).await?,
            self.read_side(caller, "b", request.b.take()).await?,
        ];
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
    ) -> Result<MeasuredResults> {
        let mut results = MeasuredResults::default();
        match side.and_then(|side| side.source) {
            None => return Err(Invalid::missing(field).into()),
            Some(Source::Results(given)) => results = given,
            Some(Source::JobId(id)) => {
                let job = self.get(caller, id.parse()?).await?;
                results.name = format!("job {id}");
                let rows = self.rows_of(caller, &job, &HashSet::new()).await?;
                for run in rows.unwrap_or_else(|| vec![job]) {
                    add_run(&mut results, run);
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
        results: &mut MeasuredResults,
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
            results.measurements.extend(result.measurement);
        }

        // The history lacks failures, and has the rows that a matrix took over under older labels.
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
            let Some(rows) = self.rows_of(caller, &job, &skipped).await? else {
                let counts = job.kind == MatrixSpec::NAME || is_benchmark(&job);
                if counts && is_latest && job.state() != JobState::Succeeded {
                    add_run(results, job);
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
                    add_run(results, row);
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
        job: &Job,
        skipped: &HashSet<String>,
    ) -> Result<Option<Vec<Job>>> {
        let Some(Summary::Table(table)) = job.summary::<MatrixSpec>() else {
            return Ok(None);
        };
        let counts =
            |row: &Row| row.verdict != Verdict::ExpectedFailure && !skipped.contains(&row.job);
        let mut jobs = Vec::new();
        for row in table.rows {
            if counts(&row) {
                jobs.push(self.get(caller, row.job.parse()?).await?);
            }
        }
        jobs.retain(is_benchmark);
        Ok(Some(jobs))
    }
}

fn add_run(results: &mut MeasuredResults, job: Job) {
    match job.state() {
        JobState::Succeeded => {
            let result = job.result.unwrap_or_default();
            results.measurements.extend(result.measurements);
        }
        state => results.failures.push(UnsuccessfulJob {
            name: job.request.unwrap_or_default().name,
            job: job.id,
            state: state.to_string(),
            message: job.failure.unwrap_or_default().message,
        }),
    }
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

//! Admitting jobs: validation, idempotency keys, and answers from the cache.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use kiln_proto::trace::{Span, SpanKind};
use kiln_proto::v1::{JobRequest, JobResult, JobSpec, Submission};
use kiln_proto::{Input, Invalid, JobId, ProjectName};
use prost::Message;
use sqlx::PgConnection;
use uuid::Uuid;

use super::insert::{NewJob, Owner, insert};
use super::transitions::{JobEnd, Transitions};
use super::{Queue, Step, block_if_many, shares};
use crate::columns::{column, non_empty};
use crate::database::{Pooling, Purpose};
use crate::{Caller, Error, Result};

/// A retry's idempotency key is this, the id of the job that it repeats, a dash and its number.
const RETRY_KEY: &str = "retry-";

impl Queue {
    /// The jobs become part of the caller's trace, or start one.
    pub(crate) async fn submit(
        &self,
        owner: Owner,
        requests: Vec<JobRequest>,
        trace: &Span,
    ) -> Result<Vec<Submission>> {
        let span = trace.child_as(SpanKind::Server, "submit");
        span.set("kiln.jobs", requests.len() as i64);
        let submit = async {
            let jobs = self.admit(requests, &span)?;
            self.require_inputs(&owner.project, jobs.iter().flat_map(|job| &job.inputs))
                .await?;
            let hits = self.answers_from_cache(&owner.project, &jobs).await?;
            span.set("kiln.cache_hits", hits.len() as i64);
            self.run_to_completion(async move |queue| queue.store(&owner, &jobs, hits).await)
                .await
        };
        let submissions = submit.await.inspect_err(|error| span.fail(error))?;
        if let [only] = submissions.as_slice() {
            span.set("kiln.job.id", only.job_id.clone());
            tracing::debug!(
                job = only.job_id,
                trace_id = non_empty(&span.trace_id()),
                "submitted"
            );
        }
        Ok(submissions)
    }

    async fn store(
        &self,
        owner: &Owner,
        jobs: &[NewJob],
        hits: HashMap<JobId, JobResult>,
    ) -> Result<Vec<Submission>> {
        let keyed = jobs.iter().filter(|job| !job.key().is_empty());
        let keyed: Vec<_> = keyed.collect();
        let mut earlier = HashMap::new();
        let (project, limit) = (
            &owner.project,
            shares::queue_limit(&self.pool, &owner.project).await?,
        );
        let is_plain = keyed.is_empty() && hits.is_empty() && limit.is_none();
        if is_plain && self.pool.pooling == Pooling::Session {
            // One statement is atomic by itself, which saves two round trips.
            let mut connection = self.pool.connections.acquire().await?;
            insert(&mut connection, owner, None, jobs.iter().collect()).await?;
        } else {
            let mut transaction = self.pool.begin(Purpose::Write).await?;
            let repeated = take_keys(&mut transaction, project, keyed).await?;
            let is_repeated: HashSet<_> = repeated.iter().map(|job| job.id).collect();
            let new = jobs.iter().filter(|job| !is_repeated.contains(&job.id));
            insert(&mut transaction, owner, None, new.collect()).await?;
            earlier = first_submissions(&mut transaction, project, &repeated).await?;

            let mut transitions = Transitions::default();
            for (job, result) in hits {
                transitions.end_locked(job, JobEnd::Cached(result));
            }
            let applied = transitions.apply(&mut transaction).await?;
            if let Some(most) = limit
                && jobs.len() > earlier.len() + applied.ended.len()
            {
                shares::check_queued(&mut transaction, project, most).await?;
            }
            transaction.commit().await?;
            self.publish(&applied);
        }
        self.metrics
            .submitted
            .inc_by((jobs.len() - earlier.len()) as u64);
        self.signals.work.raise();
        let submission = |job: &NewJob| Submission {
            job_id: earlier.get(&job.id).unwrap_or(&job.id).to_string(),
            existing: earlier.contains_key(&job.id),
        };
        Ok(jobs.iter().map(submission).collect())
    }

    /// Submits an unsuccessful job's request again. The job itself stays as it ended. While an
    /// earlier retry of it has not ended, that one is the answer, so a repeated call adds no job.
    pub(crate) async fn resubmit(
        &self,
        caller: &Caller,
        id: JobId,
        trace: &Span,
    ) -> Result<Submission> {
        let job = self.get(caller, id).await?;
        if let Some(cause) = job.why_no_retry() {
            return Err(Error::Precondition(cause));
        }
        let mut request = job.request.unwrap_or_default();
        let owner = Owner {
            project: job.project.parse()?,
            submitter: Some(caller.token()),
        };
        let mut number = 0;
        loop {
            number += 1;
            request.idempotency_key = format!("{RETRY_KEY}{id}-{number}");
            let submitted = self.submit(owner.clone(), vec![request.clone()], trace);
            let retry = match submitted.await {
                // A user has given that key to a job of their own.
                Err(Error::KeyReused(_)) => continue,
                submitted => submitted?.remove(0),
            };
            if !retry.existing
                || !self
                    .get(caller, retry.job_id.parse()?)
                    .await?
                    .state()
                    .has_ended()
            {
                return Ok(retry);
            }
        }
    }

    pub(super) fn admit(
        &self,
        requests: Vec<JobRequest>,
        parent: &Span,
    ) -> Result<Vec<NewJob>, Invalid> {
        let traceparent: Arc<str> = parent.traceparent().into();
        let several = requests.len() > 1;
        let admit = |(index, request)| {
            self.admit_one(request, traceparent.clone())
                .map_err(|error| match several {
                    true => error.within(&format!("jobs[{index}]")),
                    false => error,
                })
        };
        block_if_many(requests.len(), || {
            requests.into_iter().enumerate().map(admit).collect()
        })
    }

    fn admit_one(&self, request: JobRequest, traceparent: Arc<str>) -> Result<NewJob, Invalid> {
        let mut request = request.normalized()?;
        let spec = request.spec.take().unwrap_or_default();
        let encoded = self.encode_spec(&spec)?;
        Ok(NewJob {
            id: JobId::generate(),
            step: Step::new(spec.kind_name()?, &encoded),
            request,
            spec: encoded,
            inputs: spec.inputs()?,
            cache_digest: spec.cache_digest(),
            traceparent,
        })
    }

    pub(super) fn encode_spec(&self, spec: &JobSpec) -> Result<Vec<u8>, Invalid> {
        spec.check_size(self.limits.max_spec)?;
        Ok(spec.encode_to_vec())
    }

    pub(super) async fn require_inputs(
        &self,
        project: &ProjectName,
        inputs: impl Iterator<Item = &Input>,
    ) -> Result<()> {
        let inputs: Vec<_> = inputs.collect();
        let missing = self
            .artifacts
            .unrecorded(project, &column(&inputs, |input| input.blob))
            .await?;
        match inputs.iter().find(|input| missing.contains(&input.blob)) {
            None => Ok(()),
            Some(input) => Err(Error::Precondition(format!(
                "the input {} (blob {}) is not in the store; upload it first",
                input.path.display(),
                input.blob.digest
            ))),
        }
    }
}

/// Each project has keys of its own. No request's key holds a line break.
fn stored_key(project: &ProjectName, key: &str) -> String {
    match project.is_default() {
        true => key.to_owned(),
        false => format!("{project}\n{key}"),
    }
}

/// The id of the job that this request repeats, or nothing.
pub(super) fn retried_job(request: &JobRequest) -> String {
    let key = request.idempotency_key.strip_prefix(RETRY_KEY);
    let id = key.and_then(|key| key.rsplit_once('-')?.0.parse::<JobId>().ok());
    id.map(|id| id.to_string()).unwrap_or_default()
}

/// The ids of those that repeat the job `id`, oldest first.
pub(super) async fn retries(
    connection: &mut PgConnection,
    project: &ProjectName,
    id: JobId,
) -> Result<Vec<String>> {
    let start = stored_key(project, &format!("{RETRY_KEY}{id}-"));
    let query = sqlx::query_scalar(sql!("job_retries")).bind(start);
    let ids: Vec<Uuid> = query.fetch_all(connection).await?;
    Ok(ids.iter().map(Uuid::to_string).collect())
}

/// Takes the jobs' idempotency keys, and returns the jobs whose keys were taken already.
async fn take_keys<'a>(
    connection: &mut PgConnection,
    project: &ProjectName,
    mut jobs: Vec<&'a NewJob>,
) -> Result<Vec<&'a NewJob>> {
    if !jobs.is_empty() {
        let query = sqlx::query_scalar(sql!("keys_take"))
            .bind(column(&jobs, |job| stored_key(project, job.key())))
            .bind(column(&jobs, |job| job.id.0));
        let first: Vec<Uuid> = query.fetch_all(connection).await?;
        let first: HashSet<_> = first.into_iter().collect();
        jobs.retain(|job| !first.contains(&job.id.0));
    }
    Ok(jobs)
}

/// For each repeated job, the one that has its key, which must be the same request.
async fn first_submissions(
    connection: &mut PgConnection,
    project: &ProjectName,
    repeated: &[&NewJob],
) -> Result<HashMap<JobId, JobId>> {
    if repeated.is_empty() {
        return Ok(HashMap::new());
    }
    let query = sqlx::query_as(sql!("jobs_by_keys"))
        .bind(column(repeated, |job| stored_key(project, job.key())));
    let rows: Vec<(String, Uuid, Vec<u8>, Vec<u8>)> = query.fetch_all(connection).await?;
    let by_key: HashMap<_, _> = rows.iter().map(|row| (row.0.as_str(), row)).collect();
    let first = |job: &&NewJob| match by_key.get(stored_key(project, job.key()).as_str()) {
        Some((_, id, request, spec))
            if *spec == job.spec && *request == job.request.encode_to_vec() =>
        {
            Ok((job.id, JobId(*id)))
        }
        Some(_) => Err(Error::KeyReused(job.key().to_owned())),
        None => Err(Error::Raced(
            "retention removed the job that had this idempotency key",
        )),
    };
    repeated.iter().map(first).collect()
}

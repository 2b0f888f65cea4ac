//! Admitting jobs: validation, idempotency keys, and the insert that children share.

use std::collections::{HashMap, HashSet};

use bytesize::ByteSize;
use kiln_proto::v1::{JobRequest, JobSpec, JobState, Submission};
use kiln_proto::{Digest, Input, Invalid, JobId};
use prost::Message;
use sqlx::PgConnection;
use sqlx::types::Json;
use uuid::Uuid;

use super::{Queue, fit};
use crate::columns::{column, non_empty};
use crate::{Error, Result};

/// A checked request, ready to insert.
pub struct NewJob {
    pub id: JobId,
    pub kind: &'static str,
    /// Without its spec.
    pub request: JobRequest,
    spec: Vec<u8>,
    pub inputs: Vec<Input>,
    pub cache_digest: Option<Digest>,
    /// An encoded `JobResult` from the cache.
    pub cached_result: Option<Vec<u8>>,
}

/// Where children belong.
#[derive(Clone, Copy)]
pub struct Parent {
    pub id: JobId,
    pub root: JobId,
    /// The step that will read their outcomes.
    pub step: i32,
}

impl Queue {
    pub async fn submit(&self, requests: Vec<JobRequest>) -> Result<Vec<Submission>> {
        let mut jobs = self.admit(requests)?;
        self.require_inputs(jobs.iter().flat_map(|job| &job.inputs))
            .await?;
        self.answer_from_cache(&mut jobs).await?;

        let submissions = if jobs
            .iter()
            .all(|job| job.request.idempotency_key.is_empty())
        {
            // One statement is atomic by itself, which saves two round trips.
            insert_top_level(&mut *self.pool.acquire().await?, &jobs).await?
        } else {
            let mut transaction = self.pool.begin().await?;
            let submissions = insert_top_level(&mut transaction, &jobs).await?;
            transaction.commit().await?;
            submissions
        };
        self.signals.work.raise();
        Ok(submissions)
    }

    /// Submits an unsuccessful job's request again. The job itself stays as it ended.
    pub async fn resubmit(&self, id: JobId) -> Result<Submission> {
        let job = self.get(id).await?;
        if !matches!(job.state(), JobState::Failed | JobState::Cancelled) {
            return Err(Error::Precondition(format!(
                "job {id} is in state {}; only a failed or cancelled job can be retried",
                job.state()
            )));
        }
        let mut request = job.request.unwrap_or_default();
        request.idempotency_key.clear();
        Ok(self.submit(vec![request]).await?.remove(0))
    }

    pub(super) fn admit(&self, requests: Vec<JobRequest>) -> Result<Vec<NewJob>, Invalid> {
        let several = requests.len() > 1;
        let admit = |(index, request)| {
            self.admit_one(request).map_err(|error| match several {
                true => error.within(&format!("jobs[{index}]")),
                false => error,
            })
        };
        requests.into_iter().enumerate().map(admit).collect()
    }

    fn admit_one(&self, request: JobRequest) -> Result<NewJob, Invalid> {
        let mut request = request.normalized()?;
        let spec = request.spec.take().unwrap_or_default();
        Ok(NewJob {
            id: JobId::generate(),
            kind: spec.kind_name()?,
            request,
            spec: self.encode_spec(&spec)?,
            inputs: spec.inputs()?,
            cache_digest: spec.cache_digest(),
            cached_result: None,
        })
    }

    pub(super) fn encode_spec(&self, spec: &JobSpec) -> Result<Vec<u8>, Invalid> {
        let (size, limit) = (ByteSize(spec.encoded_len() as u64), self.limits.max_spec);
        if size > limit {
            let problem = format!("is {size}, over the coordinator's max_spec of {limit}");
            return Err(Invalid::new("spec", problem));
        }
        Ok(spec.encode_to_vec())
    }

    pub(super) async fn require_inputs(&self, inputs: impl Iterator<Item = &Input>) -> Result<()> {
        let inputs: Vec<_> = inputs.collect();
        let missing = self
            .artifacts
            .unrecorded(&column(&inputs, |input| input.blob))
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

async fn insert_top_level(
    connection: &mut PgConnection,
    jobs: &[NewJob],
) -> Result<Vec<Submission>> {
    let inserted = insert(connection, None, jobs).await?;
    let skipped = jobs.iter().filter(|job| !inserted.contains(&job.id.0));
    let keys: Vec<_> = skipped
        .map(|job| job.request.idempotency_key.as_str())
        .collect();
    let mut earlier = HashMap::new();
    if !keys.is_empty() {
        let query = sqlx::query_as(sql!("jobs_by_keys")).bind(keys);
        let rows: Vec<(String, Uuid, Vec<u8>, Vec<u8>)> = query.fetch_all(connection).await?;
        earlier.extend(
            rows.into_iter()
                .map(|(key, id, request, spec)| (key, (id, request, spec))),
        );
    }

    let submission = |job: &NewJob| {
        let existing = !inserted.contains(&job.id.0);
        let key = &job.request.idempotency_key;
        let id = match earlier.get(key) {
            _ if !existing => job.id.0,
            Some((id, request, spec))
                if *spec == job.spec && *request == job.request.encode_to_vec() =>
            {
                *id
            }
            _ => return Err(Error::KeyReused(key.clone())),
        };
        let job_id = id.to_string();
        Ok(Submission { job_id, existing })
    };
    jobs.iter().map(submission).collect()
}

/// Inserts the jobs whose idempotency keys are free, and returns their ids.
pub async fn insert(
    connection: &mut PgConnection,
    parent: Option<Parent>,
    jobs: &[NewJob],
) -> Result<HashSet<Uuid>> {
    let ids = sqlx::query_scalar(sql!("jobs_insert"))
        .bind(parent.map(|parent| parent.id.0))
        .bind(parent.map(|parent| parent.step))
        .bind(parent.map(|parent| parent.root.0))
        .bind(column(jobs, |job| job.id.0))
        .bind(column(jobs, |job| job.kind))
        .bind(column(jobs, |job| job.request.queue.as_str()))
        .bind(column(jobs, |job| job.request.priority))
        .bind(column(jobs, |job| Json(&job.request.labels)))
        .bind(column(jobs, |job| non_empty(&job.request.idempotency_key)))
        .bind(column(jobs, |job| job.request.encode_to_vec()))
        .bind(column(jobs, |job| job.spec.as_slice()))
        .bind(column(jobs, |job| job.request.estimated_cost))
        .bind(column(jobs, |job| job.request.slots().cast_signed()))
        .bind(column(jobs, |job| job.request.memory_bytes().cast_signed()))
        .bind(column(jobs, |job| fit::needs_json(&job.request)))
        .bind(column(jobs, |job| job.request.time_limit().as_secs_f64()))
        .bind(column(jobs, |job| job.cached_result.as_deref()))
        .fetch_all(connection)
        .await?;
    Ok(ids.into_iter().collect())
}

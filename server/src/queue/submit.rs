//! Admitting jobs: validation, idempotency keys, and answers from the cache.

use std::collections::{HashMap, HashSet};

use bytesize::ByteSize;
use kiln_proto::v1::{JobRequest, JobResult, JobSpec, JobState, Submission};
use kiln_proto::{Input, Invalid, JobId};
use prost::Message;
use sqlx::PgConnection;
use uuid::Uuid;

use super::Queue;
use super::insert::{NewJob, insert};
use super::transitions::{End, Transitions};
use crate::columns::column;
use crate::{Error, Result};

impl Queue {
    pub async fn submit(&self, requests: Vec<JobRequest>) -> Result<Vec<Submission>> {
        let jobs = self.admit(requests)?;
        self.require_inputs(jobs.iter().flat_map(|job| &job.inputs))
            .await?;
        let hits = self.answers_from_cache(&jobs).await?;
        self.undisturbed(async move |queue| queue.store(&jobs, hits).await)
            .await
    }

    async fn store(
        &self,
        jobs: &[NewJob],
        hits: HashMap<JobId, JobResult>,
    ) -> Result<Vec<Submission>> {
        let keyed = jobs.iter().filter(|job| !job.key().is_empty());
        let keyed: Vec<_> = keyed.collect();
        let mut earlier = HashMap::new();
        if keyed.is_empty() && hits.is_empty() {
            // One statement is atomic by itself, which saves two round trips.
            let mut connection = self.pool.acquire().await?;
            insert(&mut connection, None, jobs.iter().collect()).await?;
        } else {
            let mut transaction = self.pool.begin_with(sql!("begin_write")).await?;
            let repeated = take_keys(&mut transaction, keyed).await?;
            let is_repeated: HashSet<_> = repeated.iter().map(|job| job.id).collect();
            let new = jobs.iter().filter(|job| !is_repeated.contains(&job.id));
            insert(&mut transaction, None, new.collect()).await?;
            earlier = first_submissions(&mut transaction, &repeated).await?;

            let mut transitions = Transitions::default();
            for (job, result) in hits {
                transitions.end_locked(job, End::Cached(result));
            }
            transitions.apply(&mut transaction).await?;
            transaction.commit().await?;
        }
        self.signals.work.raise();
        let submission = |job: &NewJob| Submission {
            job_id: earlier.get(&job.id).unwrap_or(&job.id).to_string(),
            existing: earlier.contains_key(&job.id),
        };
        Ok(jobs.iter().map(submission).collect())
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

/// Takes the jobs' idempotency keys, and returns the jobs whose keys were taken already.
async fn take_keys<'a>(
    connection: &mut PgConnection,
    mut jobs: Vec<&'a NewJob>,
) -> Result<Vec<&'a NewJob>> {
    if !jobs.is_empty() {
        let query = sqlx::query_scalar(sql!("keys_take"))
            .bind(column(&jobs, |job| job.key()))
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
    repeated: &[&NewJob],
) -> Result<HashMap<JobId, JobId>> {
    if repeated.is_empty() {
        return Ok(HashMap::new());
    }
    let query = sqlx::query_as(sql!("jobs_by_keys")).bind(column(repeated, |job| job.key()));
    let rows: Vec<(String, Uuid, Vec<u8>, Vec<u8>)> = query.fetch_all(connection).await?;
    let by_key: HashMap<_, _> = rows.iter().map(|row| (row.0.as_str(), row)).collect();
    let first = |job: &&NewJob| match by_key.get(job.key()) {
        Some((_, id, request, spec))
            if *spec == job.spec && *request == job.request.encode_to_vec() =>
        {
            Ok((job.id, JobId(*id)))
        }
        _ => Err(Error::KeyReused(job.key().to_owned())),
    };
    repeated.iter().map(first).collect()
}

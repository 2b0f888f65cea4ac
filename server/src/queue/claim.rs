//! The statement that leases jobs to workers, and the cache's answers to those jobs.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use kiln_proto::trace::Span;
use kiln_proto::v1::{Assignment, JobRequest, JobSpec};
use kiln_proto::{AttemptId, Digest, ProjectName, WorkerId};
use sqlx::postgres::types::PgInterval;
use uuid::Uuid;

use super::cache::CacheKey;
use super::settle::{AttemptEnd, Fence};
use super::transitions::JobEnd;
use super::waiting_claims::ClaimKey;
use super::{Queue, RegisteredWorker, fit, with_timeout};
use crate::Result;
use crate::columns::{attempt_id, column, decode, duration};

/// In one statement.
pub(crate) const MAX_JOBS: usize = 1000;
/// How many leases a large job waits before one more worker reserves capacity for it.
const LEASES_PER_RESERVATION: u32 = 4;
/// The statement waits for no job's lock, so after this long its connection is dead.
const CLAIM_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(sqlx::FromRow)]
struct ClaimRow {
    job_id: Uuid,
    worker_id: Uuid,
    attempt: i32,
    step: i32,
    memory_bytes: i64,
    request: Vec<u8>,
    spec: Vec<u8>,
    cache_digest: Option<[u8; 32]>,
    traceparent: Option<String>,
    #[sqlx(try_from = "String")]
    project: ProjectName,
    waited: PgInterval,
    /// Several projects had jobs for this claim.
    contested: bool,
}

struct Claimed {
    attempt: AttemptId,
    assignment: Assignment,
    project: ProjectName,
    cache_key: Option<CacheKey>,
    waited: Duration,
}

pub(crate) enum ClaimOutcome {
    /// Empty if the cache answered them all.
    Jobs(Vec<Assignment>),
    /// The next job needs more capacity than is free, and the worker is to reserve it.
    TooLarge,
}

impl Queue {
    /// Assigns jobs to workers that have one claim key. Those that got nothing are left out.
    pub(super) async fn lease_jobs(
        &self,
        key: ClaimKey,
        workers: &[&Arc<RegisteredWorker>],
    ) -> Result<HashMap<WorkerId, ClaimOutcome>> {
        let rows = with_timeout(CLAIM_TIMEOUT, self.claim_rows(key, workers)).await?;
        let leased = rows.iter().filter(|row| row.attempt > 0);
        self.rotation.served(leased.map(|row| &row.project));
        // It may have locked jobs that it then left, and other claims have skipped those.
        let contested = rows.iter().any(|row| row.contested);
        let mut rows_by_worker: HashMap<Uuid, Vec<ClaimRow>> = HashMap::new();
        for row in rows {
            rows_by_worker.entry(row.worker_id).or_default().push(row);
        }
        let mut found = HashMap::new();
        for worker in workers {
            if let Some(rows) = rows_by_worker.remove(&worker.id.0) {
                let outcome = with_timeout(CLAIM_TIMEOUT, self.outcome_of(worker, rows)).await?;
                found.insert(worker.id, outcome);
            }
        }
        if found
            .values()
            .any(|outcome| matches!(outcome, ClaimOutcome::Jobs(_)))
        {
            self.announce(contested);
        }
        Ok(found)
    }

    async fn claim_rows(
        &self,
        key: ClaimKey,
        workers: &[&Arc<RegisteredWorker>],
    ) -> Result<Vec<ClaimRow>> {
        let Some(offer) = workers.first().map(|worker| &worker.capabilities) else {
            return Ok(Vec::new());
        };
        let query = sqlx::query_as(sql!("jobs_claim"))
            .bind(column(workers, |worker| worker.id.0))
            .bind(&offer.queues)
            .bind(offer.engines.keys().collect::<Vec<_>>())
            .bind(fit::offer_json(offer))
            .bind(key.slots.cast_signed())
            .bind(key.memory_bytes.cast_signed())
            .bind(offer.slots.cast_signed())
            .bind(offer.memory_bytes.cast_signed())
            .bind(self.lease.as_secs_f64())
            .bind(MAX_JOBS.min(workers.len() * key.slots as usize) as i64)
            .bind((self.lease * LEASES_PER_RESERVATION).as_secs_f64())
            .bind(fit::project_served(offer))
            .bind(self.rotation.longest_unserved_first());
        Ok(self.claim_lane.run(|pool| query.fetch_all(pool)).await?)
    }

    async fn outcome_of(
        &self,
        worker: &Arc<RegisteredWorker>,
        rows: Vec<ClaimRow>,
    ) -> Result<ClaimOutcome> {
        if let Some(large) = rows.iter().find(|row| row.attempt == 0) {
            let reserve = sqlx::query(sql!("job_reserve"))
                .bind(large.job_id)
                .bind(worker.id.0);
            reserve.execute(&self.pool).await?;
            return Ok(ClaimOutcome::TooLarge);
        }
        let claimed = rows.into_iter().map(|row| row.into_claimed(worker));
        let claimed: Vec<_> = claimed.collect::<Result<_>>()?;
        self.record_waits(&claimed);
        self.settle_cache_hits(worker, claimed)
            .await
            .map(ClaimOutcome::Jobs)
    }

    fn record_waits(&self, claimed: &[Claimed]) {
        let mut counts = self.activity.counts();
        for Claimed {
            attempt,
            assignment,
            project,
            waited,
            ..
        } in claimed
        {
            let queue = assignment.request.as_ref().map_or("", |job| &job.queue);
            counts.of(project).job_started(*waited);
            self.metrics.job_started(queue, *waited);
            if !assignment.traceparent.is_empty() {
                Span::remote(&assignment.traceparent)
                    .child_since(SystemTime::now() - *waited, "queued")
                    .set("kiln.job.id", attempt.job.to_string())
                    .set("kiln.queue", queue.to_owned());
            }
        }
    }

    /// Ends the claimed jobs that the cache can answer, and returns the others.
    async fn settle_cache_hits(
        &self,
        worker: &Arc<RegisteredWorker>,
        claimed: Vec<Claimed>,
    ) -> Result<Vec<Assignment>> {
        let hits = self
            .cached(claimed.iter().flat_map(|job| &job.cache_key))
            .await?;
        let (mut endings, mut assignments) = (Vec::new(), Vec::with_capacity(claimed.len()));
        for job in claimed {
            match job.cache_key.and_then(|key| hits.get(&key)) {
                Some(result) => endings.push((
                    job.attempt,
                    AttemptEnd::Final(JobEnd::Cached(result.clone())),
                )),
                None => assignments.push(job.assignment),
            }
        }
        self.settle(Fence::Worker(worker.clone()), endings).await?;
        Ok(assignments)
    }
}

impl ClaimRow {
    fn into_claimed(self, worker: &RegisteredWorker) -> Result<Claimed> {
        let spec: JobSpec = decode(&self.spec)?;
        let mut request: JobRequest = decode(&self.request)?;
        request.requirements.get_or_insert_default().memory_bytes =
            self.memory_bytes.cast_unsigned();
        let cache_key = match self.cache_digest {
            Some(digest) if !request.no_cache => Some(CacheKey::new(
                &self.project,
                Digest(digest),
                spec.kind_name()?,
                &request,
                &worker.capabilities,
            )),
            _ => None,
        };
        request.spec = Some(spec);
        let attempt = attempt_id(self.job_id, self.attempt);
        let assignment = Assignment {
            attempt: Some(attempt.into()),
            request: Some(request),
            step: self.step.cast_unsigned(),
            traceparent: self.traceparent.unwrap_or_default(),
            project: self.project.to_string(),
        };
        Ok(Claimed {
            attempt,
            assignment,
            project: self.project,
            cache_key,
            waited: duration(self.waited),
        })
    }
}

//! The statement that leases jobs to workers, and the cache's answers to those jobs.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use kiln_proto::trace::Span;
use kiln_proto::v1::{Assignment, JobRequest, JobSpec};
use kiln_proto::{AttemptId, Digest, WorkerId};
use sqlx::postgres::types::PgInterval;
use uuid::Uuid;

use super::cache::CacheKey;
use super::lines::ClaimKey;
use super::settle::{Ending, Fence};
use super::transitions::End;
use super::{Queue, Registered, fit, within};
use crate::Result;
use crate::columns::{attempt_id, column, decode, duration};

/// In one statement.
pub const MAX_JOBS: usize = 1000;
/// How many leases a large job waits before one more worker keeps room for it.
const LEASES_PER_HOLDER: u32 = 4;
/// The statement waits for no job's lock, so after this long its connection has gone silent.
const PATIENCE: Duration = Duration::from_secs(15);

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
    waited: PgInterval,
}

struct Claimed {
    attempt: AttemptId,
    assignment: Assignment,
    cache_key: Option<CacheKey>,
    waited: Duration,
}

pub enum Found {
    /// Empty if the cache answered them all.
    Jobs(Vec<Assignment>),
    /// The next job needs more room than is free, and the worker is to keep room for it.
    TooLarge,
}

impl Queue {
    /// Assigns jobs to workers that have one claim key. Those that got nothing are left out.
    pub(super) async fn lease_jobs(
        &self,
        room: ClaimKey,
        workers: &[&Arc<Registered>],
    ) -> Result<HashMap<WorkerId, Found>> {
        let mut hands: HashMap<Uuid, Vec<ClaimRow>> = HashMap::new();
        for row in within(PATIENCE, self.claim_rows(room, workers)).await? {
            hands.entry(row.worker_id).or_default().push(row);
        }
        let mut found = HashMap::new();
        for worker in workers {
            if let Some(rows) = hands.remove(&worker.id.0) {
                let hand = within(PATIENCE, self.take_up(worker, rows)).await?;
                found.insert(worker.id, hand);
            }
        }
        if found.values().any(|hand| matches!(hand, Found::Jobs(_))) {
            self.announce(false);
        }
        Ok(found)
    }

    async fn claim_rows(
        &self,
        room: ClaimKey,
        workers: &[&Arc<Registered>],
    ) -> Result<Vec<ClaimRow>> {
        let Some(offer) = workers.first().map(|worker| &worker.capabilities) else {
            return Ok(Vec::new());
        };
        let query = sqlx::query_as(sql!("jobs_claim"))
            .bind(column(workers, |worker| worker.id.0))
            .bind(&offer.queues)
            .bind(offer.engines.keys().collect::<Vec<_>>())
            .bind(fit::offer_json(offer))
            .bind(room.slots.cast_signed())
            .bind(room.memory_bytes.cast_signed())
            .bind(offer.slots.cast_signed())
            .bind(offer.memory_bytes.cast_signed())
            .bind(self.lease.as_secs_f64())
            .bind(MAX_JOBS.min(workers.len() * room.slots as usize) as i64)
            .bind((self.lease * LEASES_PER_HOLDER).as_secs_f64());
        Ok(query.fetch_all(&self.pool).await?)
    }

    async fn take_up(&self, worker: &Arc<Registered>, rows: Vec<ClaimRow>) -> Result<Found> {
        if let Some(large) = rows.iter().find(|row| row.attempt == 0) {
            let hold = sqlx::query(sql!("job_hold"))
                .bind(large.job_id)
                .bind(worker.id.0);
            hold.execute(&self.pool).await?;
            return Ok(Found::TooLarge);
        }
        let claimed = rows.into_iter().map(|row| row.into_claimed(worker));
        let claimed: Vec<_> = claimed.collect::<Result<_>>()?;
        self.note_waits(&claimed);
        self.settle_cache_hits(worker, claimed)
            .await
            .map(Found::Jobs)
    }

    fn note_waits(&self, claimed: &[Claimed]) {
        let mut tally = self.activity.tally();
        for Claimed {
            attempt,
            assignment,
            waited,
            ..
        } in claimed
        {
            let queue = assignment.request.as_ref().map_or("", |job| &job.queue);
            tally.job_started(*waited);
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
        worker: &Arc<Registered>,
        claimed: Vec<Claimed>,
    ) -> Result<Vec<Assignment>> {
        let hits = self
            .cached(claimed.iter().flat_map(|job| &job.cache_key))
            .await?;
        let (mut endings, mut assignments) = (Vec::new(), Vec::with_capacity(claimed.len()));
        for job in claimed {
            match job.cache_key.and_then(|key| hits.get(&key)) {
                Some(result) => {
                    endings.push((job.attempt, Ending::Final(End::Cached(result.clone()))))
                }
                None => assignments.push(job.assignment),
            }
        }
        self.settle(Fence::Worker(worker.clone()), endings).await?;
        Ok(assignments)
    }
}

impl ClaimRow {
    fn into_claimed(self, worker: &Registered) -> Result<Claimed> {
        let spec: JobSpec = decode(&self.spec)?;
        let mut request: JobRequest = decode(&self.request)?;
        request.requirements.get_or_insert_default().memory_bytes =
            self.memory_bytes.cast_unsigned();
        let cache_key = match self.cache_digest {
            Some(digest) if !request.no_cache => Some(CacheKey::new(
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
        };
        Ok(Claimed {
            attempt,
            assignment,
            cache_key,
            waited: duration(self.waited),
        })
    }
}

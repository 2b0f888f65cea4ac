//! Leasing jobs to a worker that asks for them.

use std::sync::Arc;
use std::time::Duration;

use kiln_proto::v1::{Assignment, JobRequest, JobSpec};
use kiln_proto::{AttemptId, Digest};
use tokio::time::{Instant, sleep_until};
use uuid::Uuid;

use super::cache::CacheKey;
use super::idle::Appetite;
use super::settle::{Ending, Fence};
use super::transitions::End;
use super::{Queue, Registered};
use crate::columns::{attempt_id, decode};
use crate::{Error, Result};

/// Proxies cut idle calls, so no poll lasts longer.
const MAX_WAIT: Duration = Duration::from_secs(20);
const MAX_JOBS: u32 = 1000;
/// How many leases a large job waits before one more worker keeps room for it.
const LEASES_PER_HOLDER: u32 = 4;

#[derive(sqlx::FromRow)]
struct ClaimRow {
    job_id: Uuid,
    attempt: i32,
    step: i32,
    memory_bytes: i64,
    request: Vec<u8>,
    spec: Vec<u8>,
    cache_digest: Option<[u8; 32]>,
}

struct Claimed {
    attempt: AttemptId,
    assignment: Assignment,
    cache_key: Option<CacheKey>,
}

enum Found {
    Jobs(Vec<Claimed>),
    /// The next job needs more room than is free, and this worker is to keep room for it.
    TooLarge,
    Nothing,
}

impl Queue {
    /// Leases jobs that fit in the given room, waiting up to `wait` for the first.
    pub async fn claim(
        &self,
        worker: &Arc<Registered>,
        slots: u32,
        memory_bytes: u64,
        wait: Duration,
    ) -> Result<Vec<Assignment>> {
        let deadline = Instant::now() + wait.min(MAX_WAIT);
        let mut appetite = Appetite {
            offer: worker.offer_digest,
            slots: slots.min(worker.capabilities.slots),
            memory_bytes: memory_bytes.min(worker.capabilities.memory_bytes),
            holder: None,
        };
        let mut line = self.idle.join(appetite);
        // Those who are asleep have looked already.
        let mut worth_a_look = line.asleep() == 0 || wait.is_zero();
        loop {
            if worth_a_look {
                // Idle workers share a short queue, rather than the first taking it all.
                let share = appetite.slots.div_ceil(line.asleep() + 1).min(MAX_JOBS);
                match self.lease_jobs(worker, appetite, share).await? {
                    Found::Jobs(claimed) => {
                        line.spread_the_word();
                        self.signals.change.raise();
                        match self.settle_cache_hits(worker, claimed).await? {
                            assignments if assignments.is_empty() => continue,
                            assignments => return Ok(assignments),
                        }
                    }
                    Found::TooLarge => {
                        line.spread_the_word();
                        appetite.holder = Some(worker.id);
                        line = self.idle.join(appetite);
                    }
                    Found::Nothing => {}
                }
            }
            tokio::select! {
                biased;
                () = self.shutdown.cancelled() => return Err(Error::ShuttingDown),
                () = sleep_until(deadline) => return Ok(Vec::new()),
                () = line.sleep() => worth_a_look = true,
            }
        }
    }

    async fn lease_jobs(&self, worker: &Registered, room: Appetite, most: u32) -> Result<Found> {
        let offer = &worker.capabilities;
        let rows: Vec<ClaimRow> = sqlx::query_as(sql!("jobs_claim"))
            .bind(worker.id.0)
            .bind(&offer.queues)
            .bind(offer.engines.keys().collect::<Vec<_>>())
            .bind(super::fit::offer_json(offer))
            .bind(room.slots.cast_signed())
            .bind(room.memory_bytes.cast_signed())
            .bind(offer.slots.cast_signed())
            .bind(offer.memory_bytes.cast_signed())
            .bind(self.lease.as_secs_f64())
            .bind(i64::from(most))
            .bind((self.lease * LEASES_PER_HOLDER).as_secs_f64())
            .fetch_all(&self.pool)
            .await?;
        match rows.first() {
            None => Ok(Found::Nothing),
            Some(large) if large.attempt == 0 => {
                let hold = sqlx::query(sql!("job_hold"))
                    .bind(large.job_id)
                    .bind(worker.id.0);
                hold.execute(&self.pool).await?;
                Ok(Found::TooLarge)
            }
            Some(_) => {
                let claimed = rows.into_iter().map(|row| row.into_claimed(worker));
                claimed.collect::<Result<_>>().map(Found::Jobs)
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
        };
        Ok(Claimed {
            attempt,
            assignment,
            cache_key,
        })
    }
}

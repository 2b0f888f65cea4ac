//! Leasing jobs to a worker that asks for them.

use std::time::Duration;

use kiln_proto::AttemptId;
use kiln_proto::v1::{Assignment, JobRequest, JobSpec};
use tokio::time::{Instant, sleep_until};
use uuid::Uuid;

use super::cache::CacheKey;
use super::settle::{Ending, Fence};
use super::signals::POLL;
use super::{Queue, Registered, fit};
use crate::columns::{attempt_id, decode};
use crate::{Error, Result};

/// Proxies cut idle calls, so no poll lasts longer.
const MAX_WAIT: Duration = Duration::from_secs(20);

#[derive(sqlx::FromRow)]
struct ClaimRow {
    job_id: Uuid,
    attempt: i32,
    step: i32,
    memory_bytes: i64,
    request: Vec<u8>,
    spec: Vec<u8>,
}

struct Claimed {
    attempt: AttemptId,
    assignment: Assignment,
    cache_key: Option<CacheKey>,
}

impl Queue {
    /// Leases jobs that fit in the given room, waiting up to `wait` for the first.
    pub async fn claim(
        &self,
        worker: &Registered,
        slots: u32,
        memory_bytes: u64,
        wait: Duration,
    ) -> Result<Vec<Assignment>> {
        let deadline = Instant::now() + wait.min(MAX_WAIT);
        let mut work = self.signals.work.subscribe();
        loop {
            let claimed = self.lease_jobs(worker, slots, memory_bytes).await?;
            if !claimed.is_empty() {
                self.signals.change.raise();
                let assignments = self.settle_cache_hits(worker, claimed).await?;
                if assignments.is_empty() {
                    continue;
                }
                return Ok(assignments);
            }
            if Instant::now() >= deadline {
                return Ok(Vec::new());
            }
            tokio::select! {
                _ = work.changed() => {}
                () = sleep_until(deadline.min(Instant::now() + POLL)) => {}
                () = self.shutdown.cancelled() => return Err(Error::ShuttingDown),
            }
        }
    }

    async fn lease_jobs(
        &self,
        worker: &Registered,
        slots: u32,
        memory: u64,
    ) -> Result<Vec<Claimed>> {
        let offer = &worker.capabilities;
        let rows: Vec<ClaimRow> = sqlx::query_as(sql!("jobs_claim"))
            .bind(worker.id.0)
            .bind(&offer.queues)
            .bind(offer.engines.keys().collect::<Vec<_>>())
            .bind(fit::offer_json(offer))
            .bind(slots.min(offer.slots).cast_signed())
            .bind(memory.min(offer.memory_bytes).cast_signed())
            .bind(self.lease.as_secs_f64())
            .fetch_all(&self.pool)
            .await?;
        rows.into_iter()
            .map(|row| row.into_claimed(worker))
            .collect()
    }

    /// Ends the claimed jobs that the cache can answer, and returns the others.
    async fn settle_cache_hits(
        &self,
        worker: &Registered,
        claimed: Vec<Claimed>,
    ) -> Result<Vec<Assignment>> {
        let hits = self
            .cached(claimed.iter().flat_map(|job| &job.cache_key))
            .await?;
        let (mut endings, mut assignments) = (Vec::new(), Vec::new());
        for job in claimed {
            match job.cache_key.and_then(|key| hits.get(&key)) {
                Some(result) => endings.push((job.attempt, Ending::Cached(decode(result)?))),
                None => assignments.push(job.assignment),
            }
        }
        self.settle(Fence::Worker(worker.id), endings).await?;
        Ok(assignments)
    }
}

impl ClaimRow {
    fn into_claimed(self, worker: &Registered) -> Result<Claimed> {
        let spec: JobSpec = decode(&self.spec)?;
        let mut request: JobRequest = decode(&self.request)?;
        request.requirements.get_or_insert_default().memory_bytes =
            self.memory_bytes.cast_unsigned();
        let cache_key = match spec.cache_digest() {
            Some(digest) if self.step == 0 && !request.no_cache => Some(CacheKey::new(
                digest,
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

//! Taking jobs back when a lease runs out or a worker leaves.

use std::sync::Arc;
use std::time::{Duration, Instant};

use kiln_proto::AttemptId;
use kiln_proto::trace::Span;
use kiln_proto::v1::FailureClass;
use uuid::Uuid;

use super::settle::{AttemptEnd, Fence};
use super::{Queue, RegisteredWorker};
use crate::Result;
use crate::columns::attempt_id;

/// How long this coordinator has been in touch with the database without a break. Until that is a
/// whole lease, a silent worker may be one that could not reach any coordinator.
pub(crate) struct DatabaseUptime {
    since: Instant,
    last_seen: Instant,
}

#[derive(sqlx::FromRow)]
struct Expired {
    job_id: Uuid,
    attempt: i32,
    traceparent: Option<String>,
    outran_timeout: bool,
    worker_lives: bool,
}

impl DatabaseUptime {
    pub(crate) fn new() -> Self {
        let now = Instant::now();
        Self {
            since: now,
            last_seen: now,
        }
    }

    /// Notes an answer from the database, and tells whether leases may be taken away.
    fn answered(&mut self, lease: Duration) -> bool {
        let now = Instant::now();
        if now - self.last_seen > (lease / 2).max(Duration::from_secs(1)) {
            self.since = now;
        }
        self.last_seen = now;
        now - self.since >= lease
    }
}

impl Expired {
    fn ending(self) -> (AttemptId, AttemptEnd) {
        let attempt = attempt_id(self.job_id, self.attempt);
        let trace_id = self
            .traceparent
            .map(|parent| Span::remote(&parent).trace_id());
        tracing::warn!(job = %attempt.job, attempt = attempt.number, trace_id, "a lease ran out");
        let ending = if self.outran_timeout {
            AttemptEnd::failed(FailureClass::Timeout, "the job ran past its timeout")
        } else if self.worker_lives {
            AttemptEnd::Released
        } else {
            AttemptEnd::failed(FailureClass::WorkerLost, "the worker stopped answering")
        };
        (attempt, ending)
    }
}

impl Queue {
    /// Takes a worker out of the fleet, and queues its jobs again at no cost to them.
    pub(crate) async fn deregister(&self, worker: &Arc<RegisteredWorker>) -> Result<()> {
        // First, since a worker that is gone cannot call again if this one fails midway.
        self.release_all(worker).await?;
        let depart = sqlx::query(sql!("worker_depart")).bind(worker.id.0);
        depart.execute(&self.pool).await?;
        // And again, for a claim that was under way.
        self.release_all(worker).await
    }

    async fn release_all(&self, worker: &Arc<RegisteredWorker>) -> Result<()> {
        let query = sqlx::query_as(sql!("leases_of_worker")).bind(worker.id.0);
        let held: Vec<(Uuid, i32)> = query.fetch_all(&self.pool).await?;
        let endings = held
            .into_iter()
            .map(|(job, n)| (attempt_id(job, n), AttemptEnd::Released));
        self.settle(Fence::Worker(worker.clone()), endings.collect())
            .await?;
        Ok(())
    }

    pub(super) async fn expire_leases(&self, uptime: &mut DatabaseUptime) -> Result<()> {
        let query = sqlx::query_as(sql!("leases_expired")).bind(self.lease.as_secs_f64());
        let expired: Vec<Expired> = query.fetch_all(&self.pool).await?;
        if uptime.answered(self.lease) {
            let endings: Vec<_> = expired.into_iter().map(Expired::ending).collect();
            let count = endings.len();
            let spared = self.settle(Fence::Expired, endings).await?.len();
            self.metrics.leases_expired.inc_by((count - spared) as u64);
        }
        Ok(())
    }
}

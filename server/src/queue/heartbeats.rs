//! Renewing leases. The heartbeats of all workers are gathered into a few statements a second.

use std::collections::HashSet;
use std::time::Duration;

use kiln_proto::{AttemptId, WorkerId};
use tokio::time::sleep;

use super::batcher::{Batcher, reply_to_all};
use super::{Queue, RegisteredWorker, with_timeout};
use crate::Result;
use crate::columns::column;

/// The least time between two statements.
const MIN_INTERVAL: Duration = Duration::from_millis(50);

/// A worker and its attempts. The answer is those that must stop.
type Heartbeat = (WorkerId, Vec<AttemptId>);
pub(crate) type Heartbeats = Batcher<Heartbeat, Vec<AttemptId>>;

impl Queue {
    /// Renews the worker and its attempts, and returns those that must stop.
    pub(crate) async fn heartbeat(
        &self,
        worker: &RegisteredWorker,
        attempts: Vec<AttemptId>,
    ) -> Result<Vec<AttemptId>> {
        self.heartbeats.call((worker.id, attempts)).await
    }

    /// Runs until it is dropped.
    pub(super) async fn send_heartbeats(&self) {
        loop {
            let (beats, callers) = self.heartbeats.take(|_| true).await;
            // One silent connection must not cost every worker its leases.
            let limit = (self.lease / 3).max(Duration::from_secs(2));
            reply_to_all(callers, with_timeout(limit, self.renew(beats)).await);
            sleep(MIN_INTERVAL).await;
        }
    }

    async fn renew(&self, beats: Vec<Heartbeat>) -> Result<Vec<Vec<AttemptId>>> {
        let mut leases = Vec::new();
        for (worker, attempts) in &beats {
            leases.extend(attempts.iter().map(|&attempt| (*worker, attempt)));
        }
        let places: Vec<i64> = sqlx::query_scalar(sql!("leases_renew"))
            .bind(column(&beats, |(worker, _)| worker.0))
            .bind(column(&leases, |(_, attempt)| attempt.job.0))
            .bind(column(&leases, |(_, attempt)| attempt.number.cast_signed()))
            .bind(column(&leases, |(worker, _)| worker.0))
            .bind(self.lease.as_secs_f64())
            .fetch_all(&self.pool)
            .await?;
        let held: HashSet<_> = places.iter().map(|&at| leases[at as usize - 1]).collect();
        let revoked = |(worker, mut attempts): Heartbeat| {
            attempts.retain(|&attempt| !held.contains(&(worker, attempt)));
            attempts
        };
        Ok(beats.into_iter().map(revoked).collect())
    }
}

//! Renewing leases, and taking jobs back when a lease runs out or a worker leaves.

use std::collections::HashSet;

use kiln_proto::AttemptId;
use kiln_proto::v1::FailureClass;
use uuid::Uuid;

use super::settle::{Ending, Fence};
use super::{Queue, Registered};
use crate::Result;
use crate::columns::{attempt_arrays, attempt_id};

impl Queue {
    /// Renews the worker and its attempts, and returns those that must stop.
    pub async fn heartbeat(
        &self,
        worker: &Registered,
        mut attempts: Vec<AttemptId>,
    ) -> Result<Vec<AttemptId>> {
        let lease = self.lease.as_secs_f64();
        let renew_worker = sqlx::query(sql!("worker_renew"))
            .bind(worker.id.0)
            .bind(lease);
        renew_worker.execute(&self.pool).await?;
        if attempts.is_empty() {
            return Ok(attempts);
        }
        let (jobs, numbers) = attempt_arrays(attempts.iter().copied());
        let renewed: Vec<(Uuid, i32)> = sqlx::query_as(sql!("leases_renew"))
            .bind(worker.id.0)
            .bind(jobs)
            .bind(numbers)
            .bind(lease)
            .fetch_all(&self.pool)
            .await?;
        let renewed: HashSet<_> = renewed
            .into_iter()
            .map(|(job, n)| attempt_id(job, n))
            .collect();
        attempts.retain(|attempt| !renewed.contains(attempt));
        Ok(attempts)
    }

    /// Takes a worker out of the fleet, and queues its jobs again at no cost to them.
    pub async fn deregister(&self, worker: &Registered) -> Result<()> {
        sqlx::query(sql!("worker_depart"))
            .bind(worker.id.0)
            .execute(&self.pool)
            .await?;
        let query = sqlx::query_as(sql!("leases_of_worker")).bind(worker.id.0);
        let held: Vec<(Uuid, i32)> = query.fetch_all(&self.pool).await?;
        let endings = held
            .into_iter()
            .map(|(job, n)| (attempt_id(job, n), Ending::Released));
        self.settle(Fence::Worker(worker.id), endings.collect())
            .await?;
        Ok(())
    }

    pub(super) async fn expire_leases(&self) -> Result<()> {
        let query = sqlx::query_as(sql!("leases_expired")).bind(self.lease.as_secs_f64());
        let expired: Vec<(Uuid, i32, bool)> = query.fetch_all(&self.pool).await?;
        let endings = expired
            .into_iter()
            .map(|(job, number, renewed_past_timeout)| {
                let attempt = attempt_id(job, number);
                tracing::warn!(%attempt, "a lease ran out");
                let ending = match renewed_past_timeout {
                    true => Ending::failed(FailureClass::Timeout, "the job ran past its timeout"),
                    false => {
                        Ending::failed(FailureClass::WorkerLost, "the worker stopped answering")
                    }
                };
                (attempt, ending)
            });
        self.settle(Fence::Expired, endings.collect()).await?;
        Ok(())
    }
}

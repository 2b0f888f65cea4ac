//! Renewing leases. The heartbeats of all workers are gathered into a few statements a second.

use std::collections::HashSet;
use std::mem;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use kiln_proto::{AttemptId, WorkerId};
use tokio::sync::{Notify, oneshot};
use tokio::time::{sleep, timeout};

use super::{Queue, Registered};
use crate::columns::column;
use crate::{Error, Result};

/// The least time between two statements.
const SPACING: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Heartbeats {
    unsent: Mutex<Vec<Beat>>,
    arrived: Notify,
}

struct Beat {
    worker: WorkerId,
    attempts: Vec<AttemptId>,
    revoked: oneshot::Sender<Vec<AttemptId>>,
}

impl Heartbeats {
    fn unsent(&self) -> MutexGuard<'_, Vec<Beat>> {
        self.unsent.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Queue {
    /// Renews the worker and its attempts, and returns those that must stop.
    pub async fn heartbeat(
        &self,
        worker: &Registered,
        attempts: Vec<AttemptId>,
    ) -> Result<Vec<AttemptId>> {
        let (revoked, answer) = oneshot::channel();
        self.heartbeats.unsent().push(Beat {
            worker: worker.id,
            attempts,
            revoked,
        });
        self.heartbeats.arrived.notify_one();
        // The batch has failed, and the cause is in the log.
        let failed = |_| Error::Database(sqlx::Error::PoolTimedOut);
        answer.await.map_err(failed)
    }

    /// Runs until it is dropped.
    pub(super) async fn send_heartbeats(&self) {
        loop {
            self.heartbeats.arrived.notified().await;
            let beats = mem::take(&mut *self.heartbeats.unsent());
            // One stalled connection must not cost every worker its leases.
            match timeout(self.lease / 3, self.renew(beats)).await {
                Ok(Ok(())) => {}
                Ok(Err(error)) => tracing::warn!("cannot renew leases: {error}"),
                Err(_) => tracing::warn!("cannot renew leases: the database does not answer"),
            }
            sleep(SPACING).await;
        }
    }

    async fn renew(&self, beats: Vec<Beat>) -> Result<()> {
        let mut leases = Vec::new();
        for beat in &beats {
            leases.extend(beat.attempts.iter().map(|&attempt| (beat.worker, attempt)));
        }
        let places: Vec<i64> = sqlx::query_scalar(sql!("leases_renew"))
            .bind(column(&beats, |beat| beat.worker.0))
            .bind(column(&leases, |(_, attempt)| attempt.job.0))
            .bind(column(&leases, |(_, attempt)| attempt.number.cast_signed()))
            .bind(column(&leases, |(worker, _)| worker.0))
            .bind(self.lease.as_secs_f64())
            .fetch_all(&self.pool)
            .await?;
        let held: HashSet<_> = places.iter().map(|&at| leases[at as usize - 1]).collect();
        for mut beat in beats {
            beat.attempts
                .retain(|&attempt| !held.contains(&(beat.worker, attempt)));
            // The worker may have hung up.
            let _ = beat.revoked.send(beat.attempts);
        }
        Ok(())
    }
}

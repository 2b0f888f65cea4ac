//! The queue's background work. Every coordinator does all of it, and none needs to be a leader.

use std::time::Duration;

use tokio::time::sleep;

use super::leases::DatabaseUptime;
use super::{Queue, with_timeout};
use crate::Result;

/// How late a retry or the end of a lease may be noticed.
const TICK: Duration = Duration::from_millis(250);
const SAMPLE_EVERY: Duration = Duration::from_secs(5);
const FORGET_WORKERS_EVERY: Duration = Duration::from_secs(60);
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(2);
const GIVE_UP_AFTER: Duration = Duration::from_secs(20);

impl Queue {
    /// Runs until it is dropped.
    pub(crate) async fn maintain(self) {
        let expire = async {
            let mut uptime = DatabaseUptime::new();
            loop {
                attempt("expire leases", self.expire_leases(&mut uptime)).await;
                sleep(TICK).await;
            }
        };
        tokio::join!(
            self.signals.relay(&self.pool),
            self.commit_successes(),
            self.send_heartbeats(),
            expire,
            repeat("release retries", TICK, || self.release_due_retries()),
            repeat("record activity", SAMPLE_EVERY, || self.record_activity()),
            repeat("vacuum", TICK, || self.vacuum_if_due()),
            repeat("forget old workers", FORGET_WORKERS_EVERY, || self
                .forget_old_workers()),
        );
    }

    async fn release_due_retries(&self) -> Result<()> {
        let released = sqlx::query(sql!("jobs_release_due"))
            .execute(&self.pool)
            .await?;
        if released.rows_affected() > 0 {
            self.announce(true);
        }
        Ok(())
    }

    async fn forget_old_workers(&self) -> Result<()> {
        self.known.forget_old();
        sqlx::query(sql!("workers_forget"))
            .execute(&self.pool)
            .await?;
        Ok(())
    }
}

async fn repeat<F: Future<Output = Result<()>>>(
    what: &str,
    period: Duration,
    task: impl Fn() -> F,
) {
    loop {
        attempt(what, task()).await;
        sleep(period).await;
    }
}

async fn attempt(what: &str, task: impl Future<Output = Result<()>>) {
    if let Err(error) = with_timeout(GIVE_UP_AFTER, task).await {
        tracing::warn!("cannot {what}: {error}");
        sleep(PAUSE_AFTER_ERROR).await;
    }
}

//! The queue's background work. Every coordinator does all of it, and none needs to be a leader.

use std::time::Duration;

use tokio::time::sleep;

use super::Queue;
use crate::Result;

/// How late a retry or the end of a lease may be noticed.
const TICK: Duration = Duration::from_millis(250);
const TIDY_EVERY: Duration = Duration::from_secs(10 * 60);
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(2);

impl Queue {
    /// Runs until it is dropped.
    pub async fn maintain(self) {
        tokio::join!(
            self.signals.relay(&self.pool),
            repeat("expire leases", TICK, || self.expire_leases()),
            repeat("release retries", TICK, || self.release_due_retries()),
            repeat("forget old workers", TIDY_EVERY, || self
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
        if let Err(error) = task().await {
            tracing::warn!("cannot {what}: {error}");
            sleep(PAUSE_AFTER_ERROR).await;
        }
        sleep(period).await;
    }
}

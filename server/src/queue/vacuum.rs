//! Vacuuming the hot table as jobs leave it.
//!
//! Every claim walks past the index entries of the jobs that left since the last vacuum. Autovacuum
//! comes once a minute at best, and in that time a busy farm leaves millions.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Queue;
use crate::Result;

/// Fewer dead jobs than this slow no claim measurably.
const MIN_DEAD_ROWS: u64 = 50_000;
/// A vacuum reads whole indexes, so it waits until it can remove this share of them.
const LIVE_PER_DEAD: u64 = 4;

/// How many attempts this coordinator has ended since its last vacuum.
#[derive(Default)]
pub(crate) struct DeadRows(AtomicU64);

impl DeadRows {
    pub(crate) fn add(&self, attempts: usize) {
        self.0.fetch_add(attempts as u64, Relaxed);
    }
}

impl Queue {
    pub(super) async fn vacuum_if_due(&self) -> Result<()> {
        let dead = self.dead_rows.0.load(Relaxed);
        if dead < MIN_DEAD_ROWS {
            return Ok(());
        }
        let estimate = sqlx::query_scalar(sql!("live_jobs_estimate"));
        let live: i64 = estimate.fetch_one(&self.pool).await?;
        if dead * LIVE_PER_DEAD >= live.cast_unsigned() {
            self.dead_rows.0.fetch_sub(dead, Relaxed);
            let may_vacuum = sqlx::query_scalar::<_, bool>(sql!("live_jobs_may_vacuum"));
            if !may_vacuum.fetch_one(&self.pool).await? {
                tracing::warn!(
                    "claims will slow down unless this user may vacuum live_jobs; run ALTER TABLE live_jobs OWNER TO it"
                );
            }
            let vacuum = sqlx::raw_sql(sql!("live_jobs_vacuum"));
            vacuum.execute(&self.pool.connections).await?;
        }
        Ok(())
    }
}

//! Removing what is old: jobs, then cache entries, then the objects that nothing needs.
//!
//! Every step is a short transaction that is complete by itself, so a run can be cut off anywhere,
//! and any number can overlap.

mod history;
mod objects;
mod unknown;

use std::fmt;
use std::time::Duration;

use kiln_proto::Invalid;
use kiln_proto::v1::Garbage;

use crate::Result;
use crate::artifacts::Artifacts;
use crate::columns::Time;
use crate::database::Pool;

/// The most jobs, entries or objects that one statement removes.
const BATCH: usize = 1000;
/// Between touching a blob and committing a reference to it, a caller has nearly this long.
const MIN_GRACE: Duration = Duration::from_secs(60);
/// Far longer than a presigned request lasts, so none can write after its object is deleted.
const ABANDONED_AFTER: Duration = Duration::from_secs(60 * 60);
/// How late a periodic run may start.
const TICK: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug)]
pub struct RetentionPolicy {
    /// From the end of a top-level job. Without it, for ever.
    pub keep_jobs: Option<Duration>,
    /// From when an entry was written. Without it, as long as jobs.
    pub keep_cache: Option<Duration>,
    /// From when a blob was last uploaded, asked about or referred to.
    pub keep_files: Duration,
}

impl RetentionPolicy {
    pub fn validate(&self) -> Result<(), Invalid> {
        if self.keep_files < MIN_GRACE {
            let problem = "must be at least 1m, or a file could go just as a job takes it up";
            return Err(Invalid::new("keep_files", problem));
        }
        Ok(())
    }
}

impl fmt::Display for RetentionPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kept = [
            self.keep_jobs,
            self.keep_cache.or(self.keep_jobs),
            Some(self.keep_files),
        ];
        let length = |length| humantime::format_duration(length).to_string();
        let [jobs, cache, files] = kept.map(|kept| kept.map_or("ever".into(), length));
        write!(
            f,
            "keeps jobs for {jobs}, the cache for {cache} and files for {files}"
        )
    }
}

/// One pass over everything.
struct Run<'a> {
    pool: &'a Pool,
    artifacts: &'a Artifacts,
    dry: bool,
    /// By the database's clock.
    began: Time,
    found: Garbage,
}

impl Run<'_> {
    fn cutoff(&self, keep: Duration) -> Time {
        let age = (self.began - Time::UNIX_EPOCH).to_std().unwrap_or_default();
        self.began - keep.min(age)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Occasion {
    /// It leaves alone what the database does not know. If the wrong dump has been restored, that is
    /// still needed.
    Periodic,
    Asked,
    DryRun,
}

/// Returns what it removed or would remove.
pub(crate) async fn collect(
    artifacts: &Artifacts,
    policy: RetentionPolicy,
    occasion: Occasion,
) -> Result<Garbage> {
    let dry = occasion == Occasion::DryRun;
    policy.validate()?;
    let pool = &artifacts.pool;
    let began = sqlx::query_scalar(sql!("now")).fetch_one(pool).await?;
    let mut run = Run {
        pool,
        artifacts,
        dry,
        began,
        found: Garbage::default(),
    };
    if let Some(keep) = policy.keep_jobs {
        run.jobs(run.cutoff(keep)).await?;
    }
    if let Some(keep) = policy.keep_cache.or(policy.keep_jobs) {
        run.cache_entries(run.cutoff(keep)).await?;
    }
    run.leftovers(run.cutoff(ABANDONED_AFTER)).await?;
    run.blobs(run.cutoff(policy.keep_files)).await?;
    if occasion != Occasion::Periodic {
        run.unknown_objects(run.cutoff(policy.keep_files)).await?;
    }
    if !dry && run.found != Garbage::default() {
        let Garbage {
            jobs,
            cache_entries,
            files,
            file_bytes,
            leftovers,
        } = run.found;
        tracing::info!(
            jobs,
            cache_entries,
            files,
            file_bytes,
            leftovers,
            "removed what was old"
        );
    }
    Ok(run.found)
}

/// Collects once a `period`, unless another coordinator has, until it is dropped.
pub(crate) async fn collect_every(period: Duration, artifacts: Artifacts, policy: RetentionPolicy) {
    loop {
        let attempt = async {
            let due = sqlx::query(sql!("retention_due")).bind(period.as_secs_f64());
            match due.execute(&artifacts.pool).await?.rows_affected() {
                0 => Ok(()),
                _ => collect(&artifacts, policy, Occasion::Periodic)
                    .await
                    .map(drop),
            }
        };
        if let Err(error) = attempt.await {
            tracing::warn!("cannot remove what is old: {error}");
        }
        tokio::time::sleep(period.min(TICK)).await;
    }
}

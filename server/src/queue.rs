//! The job queue. It knows nothing of any job kind.
//!
//! A job enters through `submit`, is leased by `claim`, and leaves each attempt through `settle` or
//! `successes`. Both write through `transitions`, the only place where a result is committed.

mod activity;
mod batcher;
mod cache;
mod cancel;
mod claim;
mod compare;
mod complete;
mod copy;
mod dispatch;
mod fit;
mod fleet_stats;
mod heartbeats;
mod insert;
mod leases;
mod log;
mod maintenance;
mod measurements;
mod parts;
mod pause;
mod pools;
mod read;
mod releases;
mod retry;
mod search;
mod settle;
mod shares;
mod signals;
mod submit;
mod successes;
mod transitions;
mod trees;
mod vacuum;
mod waiting_claims;
mod waits;
mod watch;
mod words;
mod workers;

use std::sync::Arc;
use std::time::Duration;

use kiln_proto::v1::JobState;
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::Mutex;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::artifacts::Artifacts;
use crate::database::{Lane, Pool};
use crate::metrics::Metrics;
use crate::{Config, Database, Error, Result, ServerLimits};
use activity::Activity;
pub use fit::{Step, shortfalls};

use fleet_stats::LatestFleetStats;
use heartbeats::Heartbeats;
pub(crate) use insert::Owner;
pub(crate) use search::Listing;
use shares::Rotation;
use signals::Signals;
use successes::Successes;
use transitions::{Applied, EndedJob};
use vacuum::DeadRows;
use waiting_claims::WaitingClaims;
use workers::KnownWorkers;
pub(crate) use workers::RegisteredWorker;

/// Far more than the largest write takes.
const WRITE_TIMEOUT: Duration = Duration::from_secs(120);
/// Preparing this many takes a few milliseconds.
const MAX_JOBS_WITHOUT_BLOCKING: usize = 5000;

#[derive(Clone)]
pub(crate) struct Queue {
    pool: Pool,
    claim_lane: Lane,
    commit_lane: Lane,
    artifacts: Artifacts,
    signals: Arc<Signals>,
    known: Arc<KnownWorkers>,
    waiting_claims: Arc<WaitingClaims>,
    /// Each is held while claiming for the offers that map to it.
    claim_locks: Arc<[Mutex<()>; 8]>,
    /// Held by the one that runs beside those.
    large_claim: Arc<Mutex<()>>,
    rotation: Arc<Rotation>,
    successes: Arc<Successes>,
    heartbeats: Arc<Heartbeats>,
    dead_rows: Arc<DeadRows>,
    activity: Arc<Activity>,
    latest_fleet_stats: Arc<LatestFleetStats>,
    pub metrics: Arc<Metrics>,
    pub lease: Duration,
    limits: ServerLimits,
    shutdown: CancellationToken,
}

impl Queue {
    pub(crate) fn new(
        database: &Database,
        artifacts: Artifacts,
        config: &Config,
        shutdown: CancellationToken,
    ) -> Result<Self> {
        Ok(Self {
            pool: database.pool.clone(),
            claim_lane: database.claim_lane.clone(),
            commit_lane: database.commit_lane.clone(),
            artifacts,
            signals: Arc::new(Signals::new()),
            known: Arc::default(),
            waiting_claims: Arc::default(),
            claim_locks: Arc::default(),
            large_claim: Arc::default(),
            rotation: Arc::default(),
            successes: Arc::default(),
            heartbeats: Arc::default(),
            dead_rows: Arc::default(),
            activity: Arc::default(),
            latest_fleet_stats: Arc::default(),
            metrics: Arc::new(Metrics::new()?),
            lease: config.lease,
            limits: config.limits,
            shutdown,
        })
    }

    /// Tells of transitions that have been committed, and counts them.
    fn publish(&self, applied: &Applied) {
        self.announce(applied.new_work);
        self.dead_rows.add(applied.changed);
        let mut counts = self.activity.counts();
        let alike = |a: &EndedJob, b: &EndedJob| {
            Arc::ptr_eq(&a.group, &b.group) && (a.state, a.cached) == (b.state, b.cached)
        };
        for jobs in applied.ended.chunk_by(alike) {
            let (
                EndedJob {
                    group,
                    state,
                    cached,
                    ..
                },
                count,
            ) = (&jobs[0], jobs.len() as u64);
            counts.of(&group.project).jobs_ended(*state, count);
            (self.metrics).jobs_ended(&group.queue, &group.kind, state.name(), count);
            if *cached {
                self.metrics.cache_hits(&group.kind, count);
            } else if *state == JobState::Succeeded {
                let times = jobs.iter().filter_map(|job| job.ran_for);
                self.metrics.jobs_ran(&group.kind, times);
            }
        }
        applied
            .failures
            .iter()
            .for_each(|&class| self.metrics.attempt_failed(class));
    }

    /// Wakes watchers after a commit, and workers too if it made a job claimable.
    fn announce(&self, new_work: bool) {
        self.signals.change.raise();
        if new_work {
            self.signals.work.raise();
        }
    }

    /// Runs a write to its end even if the caller hangs up. One that was dropped midway could leave
    /// its connection in a COPY, or commit and wake nobody.
    async fn run_to_completion<T: Send + 'static, F>(
        &self,
        write: impl FnOnce(Self) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let ended = tokio::spawn(with_timeout(WRITE_TIMEOUT, write(self.clone()))).await;
        ended.map_err(|error| Error::Internal(format!("a write broke off: {error}")))?
    }
}

/// Does a step for each of so many jobs. A long one moves off the thread that may be driving the
/// sockets, or pings and heartbeats would wait for it.
fn block_if_many<T>(jobs: usize, step: impl FnOnce() -> T) -> T {
    let threaded = Handle::current().runtime_flavor() == RuntimeFlavor::MultiThread;
    match jobs > MAX_JOBS_WITHOUT_BLOCKING && threaded {
        true => tokio::task::block_in_place(step),
        false => step(),
    }
}

/// Gives up on the database after `limit`, since a connection may stop answering for good.
async fn with_timeout<T>(limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    let timed_out = |late| sqlx::Error::from(std::io::Error::from(late));
    timeout(limit, work).await.map_err(timed_out)?
}

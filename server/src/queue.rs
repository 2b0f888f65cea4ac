//! The job queue. It knows nothing of any job kind.
//!
//! A job enters through `submit`, is leased by `claim`, and leaves each attempt through `settle`,
//! which is the only place where a result is committed.

mod cache;
mod cancel;
mod claim;
mod complete;
mod copy;
mod fit;
mod heartbeats;
mod idle;
mod insert;
mod leases;
mod log;
mod maintenance;
mod pause;
mod read;
mod retry;
mod settle;
mod signals;
mod submit;
mod transitions;
mod trees;
mod vacuum;
mod watch;
mod workers;

use std::sync::Arc;
use std::time::Duration;

use sqlx::PgPool;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::artifacts::Artifacts;
use crate::{Config, Error, Limits, Result};
use heartbeats::Heartbeats;
use idle::IdleWorkers;
use signals::Signals;
use vacuum::Litter;
use workers::KnownWorkers;
pub use workers::Registered;

/// Far more than the largest write takes. It frees a connection that has gone silent.
const WRITE_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub struct Queue {
    pool: PgPool,
    artifacts: Artifacts,
    signals: Arc<Signals>,
    known: Arc<KnownWorkers>,
    idle: Arc<IdleWorkers>,
    heartbeats: Arc<Heartbeats>,
    litter: Arc<Litter>,
    pub lease: Duration,
    limits: Limits,
    shutdown: CancellationToken,
}

impl Queue {
    pub fn new(artifacts: Artifacts, config: &Config, shutdown: CancellationToken) -> Self {
        Self {
            pool: artifacts.pool.clone(),
            artifacts,
            signals: Arc::new(Signals::new()),
            known: Arc::default(),
            idle: Arc::default(),
            heartbeats: Arc::default(),
            litter: Arc::default(),
            lease: config.lease,
            limits: config.limits,
            shutdown,
        }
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
    async fn undisturbed<T: Send + 'static, F>(&self, write: impl FnOnce(Self) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let ended = tokio::spawn(timeout(WRITE_TIMEOUT, write(self.clone()))).await;
        let ended =
            ended.map_err(|error| Error::Internal(format!("a write broke off: {error}")))?;
        ended.map_err(|_| sqlx::Error::PoolTimedOut)?
    }
}

//! The job queue. It knows nothing of any job kind.
//!
//! A job enters through `submit`, is leased by `claim`, and leaves each attempt through `settle`,
//! which is the only place where a result is committed.

mod cache;
mod cancel;
mod claim;
mod complete;
mod fit;
mod leases;
mod log;
mod maintenance;
mod read;
mod retry;
mod settle;
mod signals;
mod submit;
mod transitions;
mod watch;
mod workers;

use std::sync::Arc;
use std::time::Duration;

use sqlx::PgPool;
use tokio_util::sync::CancellationToken;

use crate::artifacts::Artifacts;
use crate::{Config, Limits};
use signals::Signals;
pub use workers::Registered;

#[derive(Clone)]
pub struct Queue {
    pool: PgPool,
    artifacts: Artifacts,
    signals: Arc<Signals>,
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
}

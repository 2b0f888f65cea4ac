//! The leases that this worker holds, and the heartbeat that renews them.
//!
//! Each lease has a deadline on this machine's clock too. A worker that is cut off stops its jobs
//! at about the time that the coordinator gives them away, without having to be told.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use kiln_proto::{AttemptId, time};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use crate::link::Link;

const BEATS_PER_LEASE: u32 = 5;

#[derive(Clone, Default)]
pub(crate) struct Leases(Arc<Mutex<HashMap<AttemptId, watch::Sender<Instant>>>>);

/// Renewed until it is dropped.
pub(crate) struct Lease {
    pub attempt: AttemptId,
    deadline: watch::Receiver<Instant>,
    leases: Leases,
}

impl Leases {
    pub(crate) fn hold(&self, attempt: AttemptId, length: Duration) -> Lease {
        let (sender, deadline) = watch::channel(Instant::now() + length);
        self.held().insert(attempt, sender);
        Lease {
            attempt,
            deadline,
            leases: self.clone(),
        }
    }

    /// Runs until it is dropped.
    pub(crate) async fn keep_renewing(self, link: Arc<Link>, mut length: Duration) {
        loop {
            let sent = Instant::now();
            let attempts: Vec<_> = self.held().keys().copied().collect();
            if let Ok(reply) = link.heartbeat(&attempts, length / 2).await {
                length = time::from_wire(reply.lease);
                let revoked = reply
                    .revoked
                    .iter()
                    .flat_map(|wire| AttemptId::parse(Some(wire)));
                revoked.for_each(|attempt| self.revoke(attempt));
                self.extend(&attempts, sent + length);
            }
            sleep_until(sent + length / BEATS_PER_LEASE).await;
        }
    }

    fn extend(&self, attempts: &[AttemptId], until: Instant) {
        let held = self.held();
        for deadline in attempts.iter().filter_map(|attempt| held.get(attempt)) {
            deadline.send_replace(until);
        }
    }

    fn revoke(&self, attempt: AttemptId) {
        self.held().remove(&attempt);
    }

    fn held(&self) -> MutexGuard<'_, HashMap<AttemptId, watch::Sender<Instant>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Lease {
    /// Resolves when the lease is revoked or runs out, and says which.
    pub(crate) async fn lost(&self) -> &'static str {
        let mut deadline = self.deadline.clone();
        loop {
            let until = *deadline.borrow_and_update();
            tokio::select! {
                biased;
                changed = deadline.changed() => if changed.is_err() {
                    return "the job was cancelled or taken back";
                },
                () = sleep_until(until) => return "its lease ran out",
            }
        }
    }

    pub(crate) fn revoke(&self) {
        self.leases.revoke(self.attempt);
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.revoke();
    }
}

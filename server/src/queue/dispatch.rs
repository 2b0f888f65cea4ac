//! Answering the claims of workers: at once if there are jobs, or else when some come.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use kiln_proto::AttemptId;
use kiln_proto::v1::Assignment;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout, timeout_at};

use super::claim::{ClaimOutcome, MAX_JOBS};
use super::settle::{AttemptEnd, Fence};
use super::signals::POLL;
use super::waiting_claims::{ClaimKey, ClaimRequest, RequestId};
use super::{Queue, RegisteredWorker};
use crate::{Error, Result};

/// Proxies cut idle calls, so no poll lasts longer.
const MAX_WAIT: Duration = Duration::from_secs(20);
/// A claim for this many slots gains nothing from sharing a statement. One such at a time looks for
/// itself first, and so works while its group's statement waits for the disk.
const LARGE_CLAIM: u32 = 100;

impl Queue {
    /// Leases jobs that fit in the given slots and memory, waiting up to `wait` for the first.
    pub(crate) async fn claim(
        &self,
        worker: &Arc<RegisteredWorker>,
        slots: u32,
        memory_bytes: u64,
        wait: Duration,
    ) -> Result<Vec<Assignment>> {
        let deadline = Instant::now() + wait.min(MAX_WAIT);
        let key = ClaimKey {
            offer: worker.offer_digest,
            slots: slots.min(worker.capabilities.slots),
            memory_bytes: memory_bytes.min(worker.capabilities.memory_bytes),
            reserving_worker: worker.reserves_capacity.load(Relaxed).then_some(worker.id),
        };
        let (answer, mut answered) = oneshot::channel();
        let request = ClaimRequest {
            worker: worker.clone(),
            deadline,
            answer,
        };
        let mut requests = vec![(0, request)];
        let beside_group = (key.slots >= LARGE_CLAIM).then(|| self.large_claim.try_lock().ok());
        if wait.is_zero() || matches!(beside_group, Some(Some(_))) {
            while !requests.is_empty() && self.assign_jobs(key, &mut requests).await {}
        }
        drop(beside_group);
        if let Some((_, request)) = requests.pop().filter(|_| !wait.is_zero()) {
            let waiting = self.waiting_claims.add(key, request);
            if waiting.is_new_group {
                tokio::spawn(self.clone().serve(key));
            }
            let waited = timeout_at(deadline, &mut answered);
            let waited = self.shutdown.run_until_cancelled(waited).await;
            if let Ok(answer) = waited.ok_or(Error::ShuttingDown)? {
                return answer.unwrap_or(Ok(Vec::new()));
            }
        }
        // The request has left its group, unless a statement is claiming for it just now.
        answered.await.unwrap_or(Ok(Vec::new()))
    }

    /// Serves a group of waiting requests until it is empty.
    async fn serve(self, key: ClaimKey) {
        let mut work = self.signals.work.subscribe();
        while !self.waiting_claims.remove_if_empty(key) {
            // Two claims at once would only skip each other's locked rows.
            let locks = &self.claim_locks;
            let lock = &locks[usize::from(key.offer.0[0]) % locks.len()];
            let guard = lock.lock().await;
            work.mark_unchanged();
            let mut requests = self.waiting_claims.take(key, MAX_JOBS);
            let progressed = self.assign_jobs(key, &mut requests).await;
            drop(guard);
            self.waiting_claims.put_back(key, requests);
            if !progressed {
                // Running out of time is the poll that makes up for a lost signal.
                let _ = timeout(POLL, work.changed()).await;
            }
        }
    }

    /// Answers the requests that it can, and leaves the others. Returns whether to look again.
    async fn assign_jobs(
        &self,
        key: ClaimKey,
        requests: &mut Vec<(RequestId, ClaimRequest)>,
    ) -> bool {
        let workers: Vec<_> = requests
            .iter()
            .map(|(_, request)| &request.worker)
            .collect();
        let mut found = match self.lease_jobs(key, &workers).await {
            Ok(found) => found,
            Err(error) => {
                for ((_, request), error) in requests.drain(..).zip(error.copies()) {
                    // The caller may have hung up.
                    let _ = request.answer.send(Err(error));
                }
                return true;
            }
        };
        let mut progressed = false;
        for (id, request) in std::mem::take(requests) {
            let found = found.remove(&request.worker.id);
            let reserves_capacity = matches!(found, Some(ClaimOutcome::TooLarge));
            request
                .worker
                .reserves_capacity
                .store(reserves_capacity, Relaxed);
            match found {
                Some(ClaimOutcome::Jobs(jobs)) if !jobs.is_empty() => {
                    progressed = true;
                    if let Err(Ok(jobs)) = request.answer.send(Ok(jobs)) {
                        tokio::spawn(self.clone().release_undelivered(request.worker, jobs));
                    }
                }
                // With no answer it asks again, and then gets a group of its own.
                Some(ClaimOutcome::TooLarge) if key.reserving_worker.is_none() => progressed = true,
                other => {
                    progressed |= matches!(other, Some(ClaimOutcome::Jobs(_)));
                    requests.push((id, request));
                }
            }
        }
        progressed
    }

    /// Queues jobs again whose worker hung up before it was told of them.
    async fn release_undelivered(self, worker: Arc<RegisteredWorker>, jobs: Vec<Assignment>) {
        let attempts = jobs
            .iter()
            .flat_map(|job| AttemptId::parse(job.attempt.as_ref()));
        let endings = attempts.map(|attempt| (attempt, AttemptEnd::Released));
        if let Err(error) = self.settle(Fence::Worker(worker), endings.collect()).await {
            tracing::warn!("jobs that no worker got will wait for their leases: {error}");
        }
    }
}

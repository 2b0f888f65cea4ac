//! Answering the claims of workers: at once if there are jobs, or else when some come.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use kiln_proto::AttemptId;
use kiln_proto::v1::Assignment;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout, timeout_at};

use super::claim::{Found, MAX_JOBS};
use super::lines::{ClaimKey, ClaimRequest, Ticket};
use super::settle::{Ending, Fence};
use super::signals::POLL;
use super::{Queue, Registered};
use crate::{Error, Result};

/// Proxies cut idle calls, so no poll lasts longer.
const MAX_WAIT: Duration = Duration::from_secs(20);

impl Queue {
    /// Leases jobs that fit in the given room, waiting up to `wait` for the first.
    pub async fn claim(
        &self,
        worker: &Arc<Registered>,
        slots: u32,
        memory_bytes: u64,
        wait: Duration,
    ) -> Result<Vec<Assignment>> {
        let deadline = Instant::now() + wait.min(MAX_WAIT);
        let claim_key = ClaimKey {
            offer: worker.offer_digest,
            slots: slots.min(worker.capabilities.slots),
            memory_bytes: memory_bytes.min(worker.capabilities.memory_bytes),
            holder: worker.keeps_room.load(Relaxed).then_some(worker.id),
        };
        let (answer, mut answered) = oneshot::channel();
        let claim_request = ClaimRequest {
            worker: worker.clone(),
            deadline,
            answer,
        };
        if wait.is_zero() {
            let mut claim_requests = vec![(0, claim_request)];
            while !claim_requests.is_empty() && self.deal(claim_key, &mut claim_requests).await {}
        } else {
            let place = self.lines.join(claim_key, claim_request);
            if place.opens_line {
                tokio::spawn(self.clone().serve(claim_key));
            }
            let waited = timeout_at(deadline, &mut answered);
            let waited = self.shutdown.run_until_cancelled(waited).await;
            if let Ok(answer) = waited.ok_or(Error::ShuttingDown)? {
                return answer.unwrap_or(Ok(Vec::new()));
            }
        }
        // The request has left its line, unless a statement is claiming for it just now.
        answered.await.unwrap_or(Ok(Vec::new()))
    }

    /// Serves a line for as long as anyone is in it.
    async fn serve(self, claim_key: ClaimKey) {
        let mut work = self.signals.work.subscribe();
        while !self.lines.close_if_empty(claim_key) {
            // Two claims at once would only step over each other's locked rows.
            let turns = &self.claim_turns;
            let turn = turns[usize::from(claim_key.offer.0[0]) % turns.len()].lock();
            let turn = turn.await;
            work.mark_unchanged();
            let mut claim_requests = self.lines.take(claim_key, MAX_JOBS);
            let progressed = self.deal(claim_key, &mut claim_requests).await;
            drop(turn);
            self.lines.put_back(claim_key, claim_requests);
            if !progressed {
                // Running out of time is the poll that makes up for a lost signal.
                let _ = timeout(POLL, work.changed()).await;
            }
        }
    }

    /// Answers the requests that it can, and leaves the others. Returns whether to look again.
    async fn deal(
        &self,
        claim_key: ClaimKey,
        claim_requests: &mut Vec<(Ticket, ClaimRequest)>,
    ) -> bool {
        let workers: Vec<_> = claim_requests
            .iter()
            .map(|(_, claim_request)| &claim_request.worker)
            .collect();
        let mut found = match self.lease_jobs(claim_key, &workers).await {
            Ok(found) => found,
            Err(error) => {
                for ((_, claim_request), error) in claim_requests.drain(..).zip(error.copies()) {
                    // The caller may have hung up.
                    let _ = claim_request.answer.send(Err(error));
                }
                return true;
            }
        };
        let mut progressed = false;
        for (ticket, claim_request) in std::mem::take(claim_requests) {
            let found = found.remove(&claim_request.worker.id);
            let keeps_room = matches!(found, Some(Found::TooLarge));
            claim_request.worker.keeps_room.store(keeps_room, Relaxed);
            match found {
                Some(Found::Jobs(jobs)) if !jobs.is_empty() => {
                    progressed = true;
                    if let Err(Ok(jobs)) = claim_request.answer.send(Ok(jobs)) {
                        tokio::spawn(self.clone().take_back(claim_request.worker, jobs));
                    }
                }
                // With no answer it asks again, and then gets a line of its own.
                Some(Found::TooLarge) if claim_key.holder.is_none() => progressed = true,
                other => {
                    progressed |= matches!(other, Some(Found::Jobs(_)));
                    claim_requests.push((ticket, claim_request));
                }
            }
        }
        progressed
    }

    /// Queues jobs again whose worker hung up before it was told of them.
    async fn take_back(self, worker: Arc<Registered>, jobs: Vec<Assignment>) {
        let attempts = jobs
            .iter()
            .flat_map(|job| AttemptId::parse(job.attempt.as_ref()));
        let endings = attempts.map(|attempt| (attempt, Ending::Released));
        if let Err(error) = self.settle(Fence::Worker(worker), endings.collect()).await {
            tracing::warn!("jobs that no worker got will wait for their leases: {error}");
        }
    }
}

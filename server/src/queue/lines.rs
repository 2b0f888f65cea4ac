//! The claims that are waiting for jobs.
//!
//! Workers with the same offer and the same free room would all get the same answer, so they wait
//! in one line, and one statement claims for them all. So the database's load follows the work,
//! and not the size of the fleet.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use kiln_proto::v1::Assignment;
use kiln_proto::{Digest, WorkerId};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::Registered;
use crate::Result;

/// All that decides what a claim finds.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ClaimKey {
    pub offer: Digest,
    pub slots: u32,
    pub memory_bytes: u64,
    /// Set for a worker that keeps room for a large job, and so passes up what others would take.
    pub holder: Option<WorkerId>,
}

pub struct ClaimRequest {
    pub worker: Arc<Registered>,
    pub deadline: Instant,
    pub answer: oneshot::Sender<Result<Vec<Assignment>>>,
}

/// Orders the requests by arrival.
pub type Ticket = u64;

#[derive(Default)]
pub struct Lines(Mutex<State>);

#[derive(Default)]
struct State {
    lines: HashMap<ClaimKey, BTreeMap<Ticket, ClaimRequest>>,
    last_ticket: Ticket,
}

/// A request's place in a line, which it leaves when this is dropped.
pub struct Place<'a> {
    lines: &'a Lines,
    claim_key: ClaimKey,
    ticket: Ticket,
    /// The line is new, and needs a task to serve it until [`Lines::close_if_empty`].
    pub opens_line: bool,
}

impl Lines {
    pub fn join(&self, claim_key: ClaimKey, claim_request: ClaimRequest) -> Place<'_> {
        let mut state = self.state();
        state.last_ticket += 1;
        let (ticket, opens_line) = (state.last_ticket, !state.lines.contains_key(&claim_key));
        state
            .lines
            .entry(claim_key)
            .or_default()
            .insert(ticket, claim_request);
        Place {
            lines: self,
            claim_key,
            ticket,
            opens_line,
        }
    }

    /// Takes out the requests that have waited longest. Each must be answered or put back.
    pub fn take(&self, claim_key: ClaimKey, most: usize) -> Vec<(Ticket, ClaimRequest)> {
        let mut state = self.state();
        let line = state.lines.entry(claim_key).or_default();
        std::iter::from_fn(|| line.pop_first()).take(most).collect()
    }

    /// Keeps those whose callers still wait. Dropping a request answers it with no jobs.
    pub fn put_back(&self, claim_key: ClaimKey, mut claim_requests: Vec<(Ticket, ClaimRequest)>) {
        let mut state = self.state();
        let now = Instant::now();
        claim_requests.retain(|(_, claim_request)| {
            now < claim_request.deadline && !claim_request.answer.is_closed()
        });
        state
            .lines
            .entry(claim_key)
            .or_default()
            .extend(claim_requests);
    }

    pub fn close_if_empty(&self, claim_key: ClaimKey) -> bool {
        let mut state = self.state();
        let empty = state.lines.get(&claim_key).is_none_or(BTreeMap::is_empty);
        if empty {
            state.lines.remove(&claim_key);
        }
        empty
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        if let Some(line) = self.lines.state().lines.get_mut(&self.claim_key) {
            line.remove(&self.ticket);
        }
    }
}

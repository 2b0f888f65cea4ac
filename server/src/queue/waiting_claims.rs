//! The claims that are waiting for jobs.
//!
//! Workers with the same offer and the same free capacity would all get the same answer, so their
//! requests form one group, and one statement claims for them all. The database's load then follows
//! the work, and not the size of the fleet.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use kiln_proto::v1::Assignment;
use kiln_proto::{Digest, WorkerId};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::RegisteredWorker;
use crate::Result;

/// All that decides what a claim finds.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct ClaimKey {
    pub offer: Digest,
    pub slots: u32,
    pub memory_bytes: u64,
    /// Set for a worker that reserves capacity for a large job, and so skips jobs that others take.
    pub reserving_worker: Option<WorkerId>,
}

pub(crate) struct ClaimRequest {
    pub worker: Arc<RegisteredWorker>,
    pub deadline: Instant,
    pub answer: oneshot::Sender<Result<Vec<Assignment>>>,
}

/// Orders the requests by arrival.
pub(crate) type RequestId = u64;

#[derive(Default)]
pub(crate) struct WaitingClaims(Mutex<State>);

#[derive(Default)]
struct State {
    groups: HashMap<ClaimKey, BTreeMap<RequestId, ClaimRequest>>,
    last_id: RequestId,
}

/// Dropping it removes the request from its group.
pub(crate) struct WaitGuard<'a> {
    claims: &'a WaitingClaims,
    key: ClaimKey,
    id: RequestId,
    /// The group is new, and needs a task to serve it until [`WaitingClaims::remove_if_empty`].
    pub is_new_group: bool,
}

impl WaitingClaims {
    pub(crate) fn add(&self, key: ClaimKey, request: ClaimRequest) -> WaitGuard<'_> {
        let mut state = self.state();
        state.last_id += 1;
        let (id, is_new_group) = (state.last_id, !state.groups.contains_key(&key));
        state.groups.entry(key).or_default().insert(id, request);
        WaitGuard {
            claims: self,
            key,
            id,
            is_new_group,
        }
    }

    /// Takes out the requests that have waited longest. Each must be answered or put back.
    pub(crate) fn take(&self, key: ClaimKey, most: usize) -> Vec<(RequestId, ClaimRequest)> {
        let mut state = self.state();
        let group = state.groups.entry(key).or_default();
        std::iter::from_fn(|| group.pop_first())
            .take(most)
            .collect()
    }

    /// Keeps those whose callers still wait. Dropping a request answers it with no jobs.
    pub(crate) fn put_back(&self, key: ClaimKey, mut requests: Vec<(RequestId, ClaimRequest)>) {
        let mut state = self.state();
        let now = Instant::now();
        requests.retain(|(_, request)| now < request.deadline && !request.answer.is_closed());
        state.groups.entry(key).or_default().extend(requests);
    }

    pub(crate) fn remove_if_empty(&self, key: ClaimKey) -> bool {
        let mut state = self.state();
        let empty = state.groups.get(&key).is_none_or(BTreeMap::is_empty);
        if empty {
            state.groups.remove(&key);
        }
        empty
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for WaitGuard<'_> {
    fn drop(&mut self) {
        if let Some(group) = self.claims.state().groups.get_mut(&self.key) {
            group.remove(&self.id);
        }
    }
}

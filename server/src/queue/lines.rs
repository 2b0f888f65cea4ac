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
pub struct Appetite {
    pub offer: Digest,
    pub slots: u32,
    pub memory_bytes: u64,
    /// Set for a worker that keeps room for a large job, and so passes up what others would take.
    pub holder: Option<WorkerId>,
}

pub struct Wish {
    pub worker: Arc<Registered>,
    pub deadline: Instant,
    pub answer: oneshot::Sender<Result<Vec<Assignment>>>,
}

/// Orders the wishes by arrival.
pub type Ticket = u64;

#[derive(Default)]
pub struct Lines(Mutex<State>);

#[derive(Default)]
struct State {
    lines: HashMap<Appetite, BTreeMap<Ticket, Wish>>,
    last_ticket: Ticket,
}

/// A wish's place in a line, which it leaves when this is dropped.
pub struct Place<'a> {
    lines: &'a Lines,
    appetite: Appetite,
    ticket: Ticket,
    /// The line is new, and needs a task to serve it until [`Lines::close_if_empty`].
    pub opens_line: bool,
}

impl Lines {
    pub fn join(&self, appetite: Appetite, wish: Wish) -> Place<'_> {
        let mut state = self.state();
        state.last_ticket += 1;
        let (ticket, opens_line) = (state.last_ticket, !state.lines.contains_key(&appetite));
        state
            .lines
            .entry(appetite)
            .or_default()
            .insert(ticket, wish);
        Place {
            lines: self,
            appetite,
            ticket,
            opens_line,
        }
    }

    /// Takes out the wishes that have waited longest. Each must be answered or put back.
    pub fn take(&self, appetite: Appetite, most: usize) -> Vec<(Ticket, Wish)> {
        let mut state = self.state();
        let line = state.lines.entry(appetite).or_default();
        std::iter::from_fn(|| line.pop_first()).take(most).collect()
    }

    /// Keeps those whose callers still wait. Dropping a wish answers it with no jobs.
    pub fn put_back(&self, appetite: Appetite, mut wishes: Vec<(Ticket, Wish)>) {
        let mut state = self.state();
        let now = Instant::now();
        wishes.retain(|(_, wish)| now < wish.deadline && !wish.answer.is_closed());
        state.lines.entry(appetite).or_default().extend(wishes);
    }

    pub fn close_if_empty(&self, appetite: Appetite) -> bool {
        let mut state = self.state();
        let empty = state.lines.get(&appetite).is_none_or(BTreeMap::is_empty);
        if empty {
            state.lines.remove(&appetite);
        }
        empty
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        if let Some(line) = self.lines.state().lines.get_mut(&self.appetite) {
            line.remove(&self.ticket);
        }
    }
}

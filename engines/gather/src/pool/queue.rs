//! The requests that wait for an engine. They take turns read by read, so a small one is not
//! held up by a large one.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use tokio::sync::watch;

use crate::batch::{Batch, Read, lock};
use crate::plan::Cursor;

#[derive(Default)]
pub(crate) struct Queue {
    state: Mutex<State>,
    wake_threads: Condvar,
    wake_rings: watch::Sender<()>,
}

#[derive(Default)]
struct State {
    batches: VecDeque<(Arc<Batch>, Cursor)>,
    closed: bool,
}

impl State {
    fn next(&mut self) -> Option<Read> {
        loop {
            let (batch, mut cursor) = self.batches.pop_front()?;
            if batch.is_awaited()
                && let Some(span) = batch.plan.next(&mut cursor)
            {
                if !batch.plan.is_issued(&cursor) {
                    self.batches.push_back((batch.clone(), cursor));
                }
                return Some(Read::new(batch, span));
            }
        }
    }
}

impl Queue {
    pub(crate) fn push(&self, batch: Batch) {
        let entry = (Arc::new(batch), Cursor::default());
        lock(&self.state).batches.push_back(entry);
        self.wake_threads.notify_one();
        self.wake_rings.send_replace(());
    }

    /// What is queued is still served.
    pub(crate) fn close(&self) {
        lock(&self.state).closed = true;
        self.wake_threads.notify_all();
        self.wake_rings.send_replace(());
    }

    pub(crate) fn is_finished(&self) -> bool {
        let state = lock(&self.state);
        state.closed && state.batches.is_empty()
    }

    /// Changes when a request arrives or the queue closes.
    pub(crate) fn changes(&self) -> watch::Receiver<()> {
        self.wake_rings.subscribe()
    }

    pub(crate) fn try_next(&self) -> Option<Read> {
        lock(&self.state).next()
    }

    /// Blocks until there is a read, or the queue is finished.
    pub(crate) fn next(&self) -> Option<Read> {
        let (mut state, mut slept) = (lock(&self.state), false);
        loop {
            let read = state.next();
            if read.is_some() || state.closed {
                // Each thread that wakes calls the next, so no more wake than there are reads.
                if slept && !state.batches.is_empty() {
                    self.wake_threads.notify_one();
                }
                return read;
            }
            state = (self.wake_threads.wait(state)).unwrap_or_else(PoisonError::into_inner);
            slept = true;
        }
    }
}

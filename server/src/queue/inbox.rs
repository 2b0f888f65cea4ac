//! Where calls pile up while the one before them is in the database, to go together in the next.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::{Notify, oneshot};

use crate::{Error, Result};

/// Questions of type `Q`, for one task that gives each an `A`.
pub struct Inbox<Q, A> {
    calls: Mutex<VecDeque<(Q, Answer<A>)>>,
    arrived: Notify,
}

pub struct Answer<A>(oneshot::Sender<Result<A>>);

impl<Q, A> Default for Inbox<Q, A> {
    fn default() -> Self {
        Self {
            calls: Mutex::default(),
            arrived: Notify::new(),
        }
    }
}

impl<Q, A> Inbox<Q, A> {
    pub async fn ask(&self, question: Q) -> Result<A> {
        let (answer, answered) = oneshot::channel();
        self.calls().push_back((question, Answer(answer)));
        self.arrived.notify_one();
        answered.await.map_err(|_| Error::ShuttingDown)?
    }

    /// Waits for a call, and takes it with those after it for as long as `joins` accepts them.
    /// `joins` sees the first too, and must accept it.
    pub async fn take(&self, mut joins: impl FnMut(&Q) -> bool) -> (Vec<Q>, Vec<Answer<A>>) {
        while self.calls().is_empty() {
            self.arrived.notified().await;
        }
        let mut calls = self.calls();
        let count = calls.iter().take_while(|call| joins(&call.0)).count();
        calls.drain(..count).unzip()
    }

    fn calls(&self) -> MutexGuard<'_, VecDeque<(Q, Answer<A>)>> {
        self.calls.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Gives each caller its own part of the outcome, or all of them its error.
pub fn answer_all<A>(callers: Vec<Answer<A>>, outcome: Result<Vec<A>>) {
    let answers: Vec<_> = match outcome {
        Ok(parts) => parts.into_iter().map(Ok).collect(),
        Err(error) => error.copies().take(callers.len()).map(Err).collect(),
    };
    for (caller, answer) in callers.into_iter().zip(answers) {
        // The caller may have hung up.
        let _ = caller.0.send(answer);
    }
}

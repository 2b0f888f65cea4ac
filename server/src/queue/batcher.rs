//! Collects the calls that arrive while one batch is in the database, to send them as the next.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::{Notify, oneshot};

use crate::{Error, Result};

/// Requests of type `Q`, for one task that replies to each with an `A`.
pub(crate) struct Batcher<Q, A> {
    calls: Mutex<VecDeque<(Q, Responder<A>)>>,
    arrived: Notify,
}

pub(crate) struct Responder<A>(oneshot::Sender<Result<A>>);

impl<Q, A> Default for Batcher<Q, A> {
    fn default() -> Self {
        Self {
            calls: Mutex::default(),
            arrived: Notify::new(),
        }
    }
}

impl<Q, A> Batcher<Q, A> {
    pub(crate) async fn call(&self, request: Q) -> Result<A> {
        let (answer, answered) = oneshot::channel();
        self.calls().push_back((request, Responder(answer)));
        self.arrived.notify_one();
        answered.await.map_err(|_| Error::ShuttingDown)?
    }

    /// Waits for a call, and takes it with those after it for as long as `accepts` allows.
    /// `accepts` sees the first too, and must accept it.
    pub(crate) async fn take(
        &self,
        mut accepts: impl FnMut(&Q) -> bool,
    ) -> (Vec<Q>, Vec<Responder<A>>) {
        while self.calls().is_empty() {
            self.arrived.notified().await;
        }
        let mut calls = self.calls();
        let count = calls.iter().take_while(|call| accepts(&call.0)).count();
        calls.drain(..count).unzip()
    }

    fn calls(&self) -> MutexGuard<'_, VecDeque<(Q, Responder<A>)>> {
        self.calls.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Gives each caller its own part of the outcome, or all of them its error.
pub(crate) fn reply_to_all<A>(callers: Vec<Responder<A>>, outcome: Result<Vec<A>>) {
    let answers: Vec<_> = match outcome {
        Ok(parts) => parts.into_iter().map(Ok).collect(),
        Err(error) => error.copies().take(callers.len()).map(Err).collect(),
    };
    for (caller, answer) in callers.into_iter().zip(answers) {
        // The caller may have hung up.
        let _ = caller.0.send(answer);
    }
}

//! Sending outcomes to the coordinator. Those that pile up during one call go together in the
//! next, so batching adds no delay.

use std::sync::Arc;

use kiln_proto::v1::{Completion, Failure, FailureClass, Outcome};
use kiln_proto::{AttemptId, MAX_MESSAGE_BYTES};
use prost::Message;
use tokio::sync::{mpsc, oneshot};

use crate::link::{Link, patiently};

const BATCH: usize = 1000;
/// Larger outcomes travel alone, so that no batch can outgrow a message.
const BATCHED_BYTES: usize = MAX_MESSAGE_BYTES / BATCH / 2;

type Pending = (Completion, oneshot::Sender<()>);

pub struct Committer {
    link: Arc<Link>,
    pending: mpsc::UnboundedSender<Pending>,
}

impl Committer {
    /// A committer, and the task that must run for it to work.
    pub fn new(link: Arc<Link>) -> (Self, impl Future<Output = ()>) {
        let (pending, receiver) = mpsc::unbounded_channel();
        let task = send_batches(link.clone(), receiver);
        (Self { link, pending }, task)
    }

    /// Gives the job back at no cost to its attempts.
    pub async fn hand_back(&self, attempt: AttemptId) {
        let completion = Completion {
            attempt: Some(attempt.into()),
            outcome: None,
            released: true,
        };
        send(&self.link, &[completion]).await;
    }

    /// Returns once the coordinator has answered.
    pub async fn commit(&self, attempt: AttemptId, mut outcome: Outcome) {
        if outcome.encoded_len() > MAX_MESSAGE_BYTES - BATCHED_BYTES {
            let problem =
                "the job's outcome is over the limit of 256 MiB; use fewer or smaller children";
            outcome = Failure::new(FailureClass::BadInput, problem).into();
        }
        let completion = Completion {
            attempt: Some(attempt.into()),
            outcome: Some(outcome),
            released: false,
        };
        if completion.encoded_len() > BATCHED_BYTES {
            return send(&self.link, &[completion]).await;
        }
        let (waiter, answered) = oneshot::channel();
        if self.pending.send((completion, waiter)).is_ok() {
            // Dropping the sender is the signal.
            let _ = answered.await;
        }
    }
}

async fn send_batches(link: Arc<Link>, mut pending: mpsc::UnboundedReceiver<Pending>) {
    let mut batch = Vec::new();
    while pending.recv_many(&mut batch, BATCH).await > 0 {
        let (completions, _waiters): (Vec<_>, Vec<_>) = batch.drain(..).unzip();
        send(&link, &completions).await;
    }
}

/// An outcome that is refused gives way to a failure that says so, which costs an attempt.
async fn send(link: &Link, completions: &[Completion]) {
    let Err(error) = deliver(link, completions).await else {
        return;
    };
    let problem = format!("the job's outcome could not be committed: {error}");
    tracing::error!("{problem}");
    let failure = |completion: &Completion| Completion {
        attempt: completion.attempt.clone(),
        outcome: Some(Failure::new(FailureClass::Storage, &problem).into()),
        released: false,
    };
    let failures: Vec<_> = completions.iter().map(failure).collect();
    // If these are refused too, their leases run out.
    let _ = deliver(link, &failures).await;
}

async fn deliver(link: &Link, completions: &[Completion]) -> kiln_client::Result<()> {
    for attempt in patiently(|| link.complete(completions)).await?.rejected {
        tracing::info!(job = attempt.job_id, "an outcome came too late to count");
    }
    Ok(())
}

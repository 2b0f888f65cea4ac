//! Sending outcomes to the coordinator. Those that pile up during one call go together in the
//! next, so batching adds no delay.

use std::sync::Arc;

use kiln_proto::MAX_MESSAGE_BYTES;
use kiln_proto::v1::{Completion, Failure, FailureClass, Outcome};
use prost::Message;
use tokio::sync::mpsc;

use crate::leases::Lease;
use crate::link::{Link, patiently};
use crate::resources::Reservation;

const BATCH: usize = 1000;
/// Larger outcomes travel alone, so that no batch can outgrow a message.
const BATCHED_BYTES: usize = MAX_MESSAGE_BYTES / BATCH / 2;

/// What an attempt holds until the coordinator has its outcome.
pub(crate) struct Held {
    pub lease: Lease,
    pub reservation: Reservation,
}

impl Held {
    /// Without an outcome, it hands the job back.
    fn completion(&self, outcome: Option<Outcome>) -> Completion {
        Completion {
            attempt: Some(self.lease.attempt.into()),
            released: outcome.is_none(),
            outcome,
        }
    }
}

type Pending = (Completion, Held);

pub(crate) struct Committer {
    link: Arc<Link>,
    pending: mpsc::UnboundedSender<Vec<Pending>>,
}

impl Committer {
    /// A committer, and the task that must run for it to work.
    pub(crate) fn new(link: Arc<Link>) -> (Self, impl Future<Output = ()>) {
        let (pending, receiver) = mpsc::unbounded_channel();
        let task = send_batches(link.clone(), receiver);
        (Self { link, pending }, task)
    }

    /// Gives the job back at no cost to its attempts.
    pub(crate) fn hand_back(&self, held: Held) {
        self.add_to_batch(vec![(held.completion(None), held)]);
    }

    /// For jobs that had nothing to do. They go together, so their room comes free together.
    pub(crate) fn commit_empty(&self, jobs: Vec<Held>) {
        let succeeded = |held: Held| (held.completion(Some(Outcome::default())), held);
        self.add_to_batch(jobs.into_iter().map(succeeded).collect());
    }

    pub(crate) async fn commit(&self, held: Held, mut outcome: Outcome) {
        if outcome.encoded_len() > MAX_MESSAGE_BYTES - BATCHED_BYTES {
            let problem =
                "the job's outcome is over the limit of 256 MiB; use fewer or smaller children";
            outcome = Failure::new(FailureClass::BadInput, problem).into();
        }
        let completion = held.completion(Some(outcome));
        if completion.encoded_len() > BATCHED_BYTES {
            return send(&self.link, &[completion]).await;
        }
        self.add_to_batch(vec![(completion, held)]);
    }

    fn add_to_batch(&self, outcomes: Vec<Pending>) {
        // This fails only once the worker has stopped, and its farewell hands the jobs back.
        let _ = self.pending.send(outcomes);
    }
}

async fn send_batches(link: Arc<Link>, mut pending: mpsc::UnboundedReceiver<Vec<Pending>>) {
    let mut arrived = Vec::new();
    while pending.recv_many(&mut arrived, BATCH).await > 0 {
        let (completions, held): (Vec<_>, Vec<_>) = arrived.drain(..).flatten().unzip();
        for batch in completions.chunks(BATCH) {
            send(&link, batch).await;
        }
        // In one step, so that the next claim asks for all of the room.
        let reservations = held.into_iter().map(|held: Held| held.reservation);
        drop(reservations.reduce(Reservation::merge));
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

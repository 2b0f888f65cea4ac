//! Sending outcomes to the coordinator. A full worker sends one with its next claim. Otherwise those
//! that pile up during one call go together in the next, so batching adds no delay.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use kiln_proto::MAX_MESSAGE_BYTES;
use kiln_proto::v1::{CompleteResponse, Completion, Failure, FailureClass, Outcome};
use prost::Message;
use tokio::sync::{mpsc, oneshot};

use crate::leases::Lease;
use crate::link::{Link, patiently};
use crate::resources::{Reservation, Resources};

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

/// Outcomes that the coordinator does not have yet. Dropping them frees their room.
#[derive(Default)]
pub(crate) struct Finished {
    pub completions: Vec<Completion>,
    leases: Vec<Lease>,
    /// One for all, so that the next claim asks for all of the room.
    reservation: Option<Reservation>,
}

impl Finished {
    fn of(completion: Completion, held: Held) -> Self {
        Self {
            completions: vec![completion],
            leases: vec![held.lease],
            reservation: Some(held.reservation),
        }
    }

    /// For a job that had nothing to do.
    pub(crate) fn add_empty(&mut self, held: Held) {
        self.completions
            .push(held.completion(Some(Outcome::default())));
        self.leases.push(held.lease);
        self.reserve(Some(held.reservation));
    }

    fn add(&mut self, more: Self) {
        self.completions.extend(more.completions);
        self.leases.extend(more.leases);
        self.reserve(more.reservation);
    }

    fn reserve(&mut self, more: Option<Reservation>) {
        let both = self.reservation.take().into_iter().chain(more);
        self.reservation = both.reduce(Reservation::merge);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.completions.is_empty()
    }

    pub(crate) fn room(&self) -> Resources {
        (self.reservation.as_ref()).map_or_else(Resources::default, Reservation::taken)
    }
}

pub(crate) struct Committer {
    link: Arc<Link>,
    pending: mpsc::UnboundedSender<Finished>,
    /// The pull loop, while it waits for room.
    claimant: Mutex<Option<oneshot::Sender<Finished>>>,
}

/// The wait for the next outcome. One that arrives and is not taken is sent by itself.
pub(crate) struct NextOutcome<'a> {
    committer: &'a Committer,
    receiver: oneshot::Receiver<Finished>,
}

impl NextOutcome<'_> {
    pub(crate) async fn take(&mut self) -> Finished {
        (&mut self.receiver).await.unwrap_or_default()
    }
}

impl Drop for NextOutcome<'_> {
    fn drop(&mut self) {
        self.receiver.close();
        if let Ok(untaken) = self.receiver.try_recv() {
            self.committer.send_alone(untaken);
        }
    }
}

impl Committer {
    /// A committer, and the task that must run for it to work.
    pub(crate) fn new(link: Arc<Link>) -> (Self, impl Future<Output = ()>) {
        let (pending, receiver) = mpsc::unbounded_channel();
        let (task, claimant) = (send_batches(link.clone(), receiver), Mutex::default());
        (
            Self {
                link,
                pending,
                claimant,
            },
            task,
        )
    }

    /// Has the next outcome come here, to go with a claim.
    pub(crate) fn next_outcome(&self) -> NextOutcome<'_> {
        let (sender, receiver) = oneshot::channel();
        *self.claimant() = Some(sender);
        NextOutcome {
            committer: self,
            receiver,
        }
    }

    /// Gives the job back at no cost to its attempts.
    pub(crate) fn hand_back(&self, held: Held) {
        self.send_alone(Finished::of(held.completion(None), held));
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
        let (finished, claimant) = (Finished::of(completion, held), self.claimant().take());
        let untaken = match claimant {
            Some(claimant) => claimant.send(finished).err(),
            None => Some(finished),
        };
        self.send_alone(untaken.unwrap_or_default());
    }

    /// Without a claim, and for as long as it takes.
    pub(crate) fn send_alone(&self, finished: Finished) {
        if !finished.is_empty() {
            // This fails only once the worker has stopped, and its farewell hands the jobs back.
            let _ = self.pending.send(finished);
        }
    }

    fn claimant(&self) -> MutexGuard<'_, Option<oneshot::Sender<Finished>>> {
        self.claimant.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn send_batches(link: Arc<Link>, mut pending: mpsc::UnboundedReceiver<Finished>) {
    let mut arrived = Vec::new();
    while pending.recv_many(&mut arrived, BATCH).await > 0 {
        let mut all = Finished::default();
        arrived.drain(..).for_each(|more| all.add(more));
        for batch in all.completions.chunks(BATCH) {
            send(&link, batch).await;
        }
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
    patiently(|| link.complete(completions))
        .await
        .map(log_rejected)
}

pub(crate) fn log_rejected(answer: CompleteResponse) {
    for attempt in answer.rejected {
        tracing::info!(
            job = attempt.job_id,
            "an outcome had been sent already, or came too late to count"
        );
    }
}

//! Drives waves of jobs and faults through a cluster, and waits until it is idle for the checker.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use fastrand::Rng;
use futures::future::{LocalBoxFuture, join_all};
use futures::{FutureExt, StreamExt, channel::mpsc};
use kiln_proto::v1::{Failure, FailureClass};
use prost::Message;

use super::cluster::Cluster;
use super::evidence::{Effect, Evidence};
use super::faults::{Fault, Kind};
use super::history::{self, JobRow};
use super::workload::{self, Batch, Ledger, Wave};
use super::{leftovers, straggler};
use crate::rig::*;

/// The next wave waits until no more jobs than this are unfinished, however slow the machine is.
const BACKLOG: i64 = 300;
const TRICKLE_EVERY: Duration = Duration::from_millis(150);

pub(crate) struct Run<'a> {
    pub cluster: &'a Cluster,
    pub rng: Rng,
    ledger: &'a RefCell<Ledger>,
    follow_ups: mpsc::UnboundedSender<LocalBoxFuture<'a, ()>>,
    since: Instant,
}

/// Runs `script`, waits for every job to end, and returns what the submitter was told.
pub(crate) async fn drive(
    cluster: &Cluster,
    seed: u64,
    script: impl AsyncFnOnce(&mut Run),
) -> Ledger {
    let ledger = RefCell::default();
    let (follow_ups, pending) = mpsc::unbounded();
    let mut run = Run {
        cluster,
        rng: Rng::with_seed(seed),
        ledger: &ledger,
        follow_ups,
        since: Instant::now(),
    };
    let scripted = async move {
        script(&mut run).await;
        run.until_unfinished_at_most(0).await;
    };
    let followed = pending.for_each_concurrent(None, |follow_up| follow_up);
    tokio::select! {
        _ = async { tokio::join!(scripted, followed) } => {}
        never = straggler::work(&cluster.client, &cluster.evidence) => match never {},
    }
    // A worker hears of a cancel at its next heartbeat.
    until("idle workers have no processes or folders", async || {
        leftovers::of_jobs(&cluster.farm).is_empty()
    })
    .await;
    ledger.take()
}

impl Run<'_> {
    /// Sends a wave of jobs, and these faults all at once.
    pub(crate) async fn wave(&mut self, kinds: &[Kind]) {
        let wave = Wave::draw(&mut self.rng);
        let faults: Vec<_> = (kinds.iter())
            .map(|&kind| Fault::draw(kind, &mut self.rng))
            .collect();
        self.until_unfinished_at_most(BACKLOG).await;
        println!("{:>7.1} s {faults:?}", self.since.elapsed().as_secs_f64());
        self.submit(wave.opening).await;
        let trickle = async {
            for batch in wave.trickle {
                tokio::time::sleep(TRICKLE_EVERY).await;
                self.submit(batch).await;
            }
        };
        let injections = faults.iter().map(|fault| fault.inject(self.cluster));
        tokio::join!(join_all(injections), trickle);
    }

    async fn submit(&self, batch: Batch) {
        let follow_up = workload::submit(self.cluster, self.ledger, batch).await;
        let follow_up = follow_up.map(drop).boxed_local();
        self.follow_ups.unbounded_send(follow_up).unwrap();
    }

    pub(crate) async fn until_unfinished_at_most(&self, count: i64) {
        until(&format!("at most {count} jobs are left"), async || {
            let unfinished = history::unfinished(&self.cluster.sql).await;
            unfinished.is_ok_and(|unfinished| unfinished <= count)
        })
        .await;
    }

    /// The evidence so far, with that in the history and in the logs of running processes.
    pub(crate) async fn evidence(&self) -> Evidence {
        let evidence = self.cluster.evidence.clone();
        for node in self
            .cluster
            .workers
            .iter()
            .chain(&self.cluster.coordinators)
        {
            evidence.read_log(&node.process.lock().await.as_ref().unwrap().printed());
        }
        read_history(&evidence, &history::read(&self.cluster.sql).await);
        evidence
    }
}

fn read_history(evidence: &Evidence, history: &[JobRow]) {
    for attempt in history.iter().flat_map(|job| &job.attempts) {
        let failure = Failure::decode(attempt.failure.as_deref().unwrap_or_default()).unwrap();
        let lost = failure.class() == FailureClass::WorkerLost;
        // The straggler loses its leases without any fault.
        let on_real_worker = attempt.worker_name != straggler::QUEUE;
        evidence.add(Effect::LeasesLost, (lost && on_real_worker).into());
        let released = attempt.outcome == "released";
        evidence.add(Effect::JobsHandedBack, (released && on_real_worker).into());
    }
}

//! The worker's life: join the fleet, pull as many jobs as there is room for, and leave cleanly.

use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use kiln_client::Client;
use kiln_proto::AttemptId;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tonic::Code;

use crate::attempt::AttemptRunner;
use crate::commit::{Committer, Finished, Held, log_rejected};
use crate::disk::Disk;
use crate::error::Result;
use crate::folders::ScratchSpace;
use crate::health::Health;
use crate::input_cache::InputCache;
use crate::leases::Leases;
use crate::link::{Claimed, Link, patiently};
use crate::resources::{Reservation, Resources};
use crate::{Config, datasets, kinds};

const IDLE_POLL: Duration = Duration::from_secs(20);
/// A poll states the room at its start, so it is kept short while room may be freed.
const BUSY_POLL: Duration = Duration::from_secs(1);
/// Between requests for jobs that fail.
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const FAREWELL_TIMEOUT: Duration = Duration::from_secs(5);

/// The two steps of stopping.
#[derive(Clone, Default)]
pub struct Shutdown {
    /// Take no new jobs.
    pub drain: CancellationToken,
    /// Cut the grace period short.
    pub hurry: CancellationToken,
}

/// A worker that has joined the fleet.
pub struct Worker {
    attempt_runner: Arc<AttemptRunner>,
    leases: Leases,
    slots: u32,
    free: watch::Sender<Resources>,
    /// Outcomes that go with the next claim, or with the one under way.
    finished: Finished,
    grace: Duration,
    attempts: JoinSet<()>,
    started: watch::Sender<u64>,
    background: JoinSet<()>,
}

impl Worker {
    /// Registers with the coordinator, waiting for it if it is not up yet.
    pub async fn join(client: Client, config: Config) -> Result<Self> {
        Self::join_reporting(client, config, Health::default()).await
    }

    /// Like [`Self::join`], for a worker that keeps `health` up to date.
    pub async fn join_reporting(client: Client, config: Config, health: Health) -> Result<Self> {
        let toolbox = config.toolbox().await?;
        let capabilities = config.offer(&toolbox)?;
        let datasets = datasets::roots(&config.datasets)?;
        let unusable = |error| config.unusable_work_dir(error);
        let work_dir = std::path::absolute(&config.work_dir).map_err(unusable)?;
        let scratch = ScratchSpace::open(&work_dir.join("scratch")).map_err(unusable)?;
        let cache = work_dir.join("inputs");
        let inputs = InputCache::open(cache.clone(), config.cache_size).map_err(unusable)?;
        let disk = Arc::new(
            Disk::new(scratch, cache, config.work_size, health.clone()).map_err(unusable)?,
        );

        let link = Arc::new(Link::new(
            client,
            config.name,
            config.pool,
            capabilities,
            health,
        ));
        let lease = patiently(|| link.register()).await?;
        let (leases, mut background) = (Leases::default(), JoinSet::new());
        background.spawn(leases.clone().keep_renewing(link.clone(), lease));
        let (committer, commit_task) = Committer::new(link.clone());
        background.spawn(commit_task);
        background.spawn(disk.clone().keep_checking());

        let (slots, memory) = (config.slots, config.memory);
        Ok(Self {
            attempt_runner: Arc::new(AttemptRunner {
                link,
                committer,
                disk,
                inputs,
                toolbox,
                datasets,
                memory,
            }),
            leases,
            slots,
            free: watch::Sender::new(Resources {
                slots,
                memory_bytes: memory.0,
            }),
            finished: Finished::default(),
            grace: config.grace,
            attempts: JoinSet::new(),
            started: watch::Sender::default(),
            background,
        })
    }

    /// Adds to `started` as attempts start.
    pub fn counting_starts(self, started: watch::Sender<u64>) -> Self {
        Self { started, ..self }
    }

    /// Works until told to stop, or until the coordinator turns this worker away.
    pub async fn run(mut self, shutdown: Shutdown) -> Result<()> {
        let pulled = shutdown.drain.run_until_cancelled(self.pull()).await;
        self.send_finished_alone();
        if pulled.is_none() {
            let mut free = self.free.subscribe();
            let finish = async { free.wait_for(|room| room.slots == self.slots).await.is_ok() };
            shutdown
                .hurry
                .run_until_cancelled(timeout(self.grace, finish))
                .await;
        }
        self.attempts.shutdown().await;
        self.background.shutdown().await;
        self.attempt_runner.disk.close();
        pulled.unwrap_or(Ok(()))?;
        if !matches!(
            timeout(FAREWELL_TIMEOUT, self.attempt_runner.link.deregister()).await,
            Ok(Ok(()))
        ) {
            tracing::warn!("cannot say goodbye; any unfinished jobs restart when their leases end");
        }
        Ok(())
    }

    async fn pull(&mut self) -> Result<()> {
        let (link, mut free) = (self.attempt_runner.link.clone(), self.free.subscribe());
        let mut pause = FIRST_PAUSE;
        loop {
            while self.attempts.try_join_next().is_some() {}
            self.until_room(&mut free).await;
            let mut room = *free.borrow();
            let wait = if room.slots == self.slots {
                IDLE_POLL
            } else {
                BUSY_POLL
            };
            room.add(self.finished.room());
            let mut claimed = match link.claim(room, wait, &self.finished.completions).await {
                // The outcomes may be the cause, so the next claim goes without them.
                Err(_) if !self.finished.is_empty() => {
                    self.send_finished_alone();
                    continue;
                }
                Err(error) if may_pass(&error) => {
                    sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
                    pause = LONGEST_PAUSE.min(pause * 2);
                    continue;
                }
                claimed => claimed?,
            };
            match claimed.completed.take() {
                Some(answer) => log_rejected(answer),
                None => self.send_finished_alone(),
            }
            (self.finished, pause) = (Finished::default(), FIRST_PAUSE);
            let count = claimed.assignments.len() as u64;
            self.start(claimed)?;
            if count > 0 {
                self.started.send_modify(|started| *started += count);
            }
        }
    }

    /// Until a slot is free, or will be once an outcome in `finished` is committed.
    async fn until_room(&mut self, free: &mut watch::Receiver<Resources>) {
        if self.finished.is_empty() && free.borrow().slots == 0 {
            let mut next = self.attempt_runner.committer.next_outcome();
            tokio::select! {
                finished = next.take() => self.finished = finished,
                // This worker holds a sender, so the wait cannot fail.
                _ = free.wait_for(|room| room.slots > 0) => {}
            }
        }
        if self
            .attempt_runner
            .disk
            .until_usable()
            .now_or_never()
            .is_none()
        {
            self.send_finished_alone();
            self.attempt_runner.disk.until_usable().await;
            let _ = free.wait_for(|room| room.slots > 0).await;
        }
    }

    fn send_finished_alone(&mut self) {
        self.attempt_runner
            .committer
            .send_alone(take(&mut self.finished));
    }

    fn start(&mut self, claimed: Claimed) -> Result<()> {
        for assignment in claimed.assignments {
            let attempt = AttemptId::parse(assignment.attempt.as_ref())?;
            let held = Held {
                lease: self.leases.hold(attempt, claimed.lease),
                reservation: Reservation::new(&self.free, &assignment),
            };
            if kinds::is_empty(&assignment) {
                self.finished.add_empty(held);
            } else {
                let attempt_runner = self.attempt_runner.clone();
                (self.attempts)
                    .spawn(async move { attempt_runner.attempt(assignment, held).await });
            }
        }
        Ok(())
    }
}

/// Whether the trouble is the farm's, and not this worker's token, version or settings.
fn may_pass(error: &kiln_client::Error) -> bool {
    matches!(error, kiln_client::Error::Unreachable(_))
        || matches!(
            error.code(),
            Some(Code::Internal | Code::ResourceExhausted | Code::Aborted | Code::DeadlineExceeded)
        )
}

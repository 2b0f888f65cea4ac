//! The worker's life: join the fleet, pull as many jobs as there is room for, and leave cleanly.

use std::sync::Arc;
use std::time::Duration;

use kiln_client::Client;
use kiln_proto::AttemptId;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tonic::Code;

use crate::attempt::AttemptRunner;
use crate::commit::{Committer, Held};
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
            // This worker holds a sender, so the wait cannot fail.
            let _ = free.wait_for(|room| room.slots > 0).await;
            self.attempt_runner.disk.until_usable().await;
            let room = *free.borrow();
            let wait = if room.slots == self.slots {
                IDLE_POLL
            } else {
                BUSY_POLL
            };
            let claimed = match link.claim(room, wait).await {
                Err(error) if may_pass(&error) => {
                    sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
                    pause = LONGEST_PAUSE.min(pause * 2);
                    continue;
                }
                claimed => claimed?,
            };
            pause = FIRST_PAUSE;
            let count = claimed.assignments.len() as u64;
            self.start(claimed)?;
            if count > 0 {
                self.started.send_modify(|started| *started += count);
            }
        }
    }

    fn start(&mut self, claimed: Claimed) -> Result<()> {
        let mut done = Vec::new();
        for assignment in claimed.assignments {
            let attempt = AttemptId::parse(assignment.attempt.as_ref())?;
            let held = Held {
                lease: self.leases.hold(attempt, claimed.lease),
                reservation: Reservation::new(&self.free, &assignment),
            };
            if kinds::is_empty(&assignment) {
                done.push(held);
            } else {
                let attempt_runner = self.attempt_runner.clone();
                (self.attempts)
                    .spawn(async move { attempt_runner.attempt(assignment, held).await });
            }
        }
        self.attempt_runner.committer.commit_empty(done);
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

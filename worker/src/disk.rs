//! Keeps a worker with a full or broken disk from taking jobs. Such a worker fails each job at
//! once, and so would win most of them from the healthy ones and use up their attempts.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use futures::future::OptionFuture;
use kiln_proto::Input;
use kiln_proto::v1::{Failure, FailureClass};
use rustix::io::Errno;
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, sleep_until};

use crate::folders::{Scratch, ScratchSpace};
use crate::health::{Health, HealthCheck};
use crate::input_cache;
use crate::work_size::WorkSize;

/// Each attempt starts with a check too.
const CHECK_EVERY: Duration = Duration::from_secs(5);
const CHECKS_PER_SWEEP: u32 = 4;
const FIRST_REST: Duration = Duration::from_secs(1);
const LONGEST_REST: Duration = Duration::from_secs(5 * 60);

pub(crate) struct Disk {
    scratch: Arc<ScratchSpace>,
    /// Emptied when the disk is full.
    input_cache: PathBuf,
    work_size: Option<WorkSize>,
    health: Health,
    state: watch::Sender<State>,
}

#[derive(Clone, Copy)]
struct State {
    usable: bool,
    /// After a job that did not fit. A disk that is too small for most jobs passes every check.
    resting_until: Instant,
    next_rest: Duration,
}

/// The attempt met a fault of this worker's, so the job should go to another at no cost.
pub(crate) struct Unfit;

impl Disk {
    pub(crate) fn new(
        scratch: ScratchSpace,
        input_cache: PathBuf,
        work_size: Option<ByteSize>,
        health: Health,
    ) -> io::Result<Self> {
        check_or_clear(&scratch, &input_cache)?;
        let within = |limit| WorkSize::new(limit, scratch.path().to_owned(), input_cache.clone());
        Ok(Self {
            work_size: work_size.map(within),
            scratch: Arc::new(scratch),
            input_cache,
            health,
            state: watch::Sender::new(State {
                usable: true,
                resting_until: Instant::now(),
                next_rest: FIRST_REST,
            }),
        })
    }

    /// Runs until it is dropped.
    pub(crate) async fn keep_checking(self: Arc<Self>) {
        let measuring = OptionFuture::from(self.work_size.as_ref().map(WorkSize::keep_measuring));
        tokio::join!(measuring, self.check_and_sweep());
    }

    async fn check_and_sweep(&self) {
        loop {
            for _ in 0..CHECKS_PER_SWEEP {
                sleep(CHECK_EVERY).await;
                self.check().await;
            }
            let scratch = self.scratch.clone();
            if let Ok(Err(error)) = spawn_blocking(move || scratch.sweep()).await {
                tracing::debug!("cannot look for abandoned scratch folders: {error}");
            }
        }
    }

    pub(crate) async fn until_usable(&self) {
        let mut state = self.state.subscribe();
        while let Ok(until) = (state.wait_for(|now| now.usable).await).map(|now| now.resting_until)
            && until > Instant::now()
        {
            sleep_until(until).await;
        }
    }

    pub(crate) async fn for_attempt(&self) -> Result<Scratch, Unfit> {
        if !self.check().await {
            return Err(Unfit);
        }
        self.scratch.for_attempt().map_err(|error| {
            tracing::warn!("cannot make a scratch folder: {error}");
            self.rest();
            Unfit
        })
    }

    /// Does an attempt's work, unless its inputs or its files do not fit `work_size`.
    pub(crate) async fn within_limit<T>(
        &self,
        folder: &Scratch,
        inputs: &[Input],
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let Some(limit) = &self.work_size else {
            return work.await;
        };
        limit.check_inputs(inputs)?;
        tokio::select! {
            outcome = work => outcome,
            failure = limit.until_exceeded_by(folder.path()) => Err(failure),
        }
    }

    pub(crate) fn close(&self) {
        self.scratch.close();
    }

    pub(crate) fn note_success(&self) {
        self.state.send_modify(|state| state.next_rest = FIRST_REST);
    }

    /// Removes a failed attempt's folder, and finds out whether the disk is to blame. A job that
    /// filled the disk by itself pays with its attempt, or it would go round for ever.
    pub(crate) async fn review(&self, failure: &mut Failure, folder: Scratch) -> Result<(), Unfit> {
        if !matches!(failure.class(), FailureClass::Storage | FailureClass::Crash) {
            return Ok(());
        }
        let ran_out = mentions_a_full_disk(&failure.message) || self.scratch.check().is_err();
        drop(folder);
        if !ran_out {
            return Ok(());
        }
        if !self.check().await {
            return Err(Unfit);
        }
        self.rest();
        let problem = format!(
            "the job does not fit on its worker's disk; give the worker a larger work_dir ({})",
            failure.message
        );
        *failure = Failure::new(FailureClass::Storage, problem);
        Ok(())
    }

    fn rest(&self) {
        self.state.send_modify(|state| {
            let seconds = state.next_rest.as_secs();
            tracing::warn!("a job did not fit on the disk; taking no other for {seconds} s");
            state.resting_until = Instant::now() + state.next_rest;
            state.next_rest = LONGEST_REST.min(state.next_rest * 2);
        });
    }

    async fn check(&self) -> bool {
        let (scratch, cache) = (self.scratch.clone(), self.input_cache.clone());
        let checked = spawn_blocking(move || check_or_clear(&scratch, &cache)).await;
        let checked = checked.unwrap_or_else(|error| Err(error.into()));
        let usable = checked.is_ok();
        self.state.send_modify(|state| state.usable = usable);
        let advise = |error| format!("work_dir cannot be used: {error}");
        self.health
            .record(HealthCheck::WriteScratch, &checked.map_err(advise));
        usable
    }
}

fn check_or_clear(scratch: &ScratchSpace, input_cache: &Path) -> io::Result<()> {
    scratch.check().or_else(|error| {
        if !matches!(
            error.kind(),
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded
        ) {
            return Err(error);
        }
        input_cache::clear(input_cache);
        scratch.check()
    })
}

/// A failure crosses the process boundary as text, and its writer may have removed the file that
/// did not fit.
fn mentions_a_full_disk(message: &str) -> bool {
    let text = |errno| io::Error::from(errno).to_string();
    [Errno::NOSPC, Errno::DQUOT]
        .into_iter()
        .any(|errno| message.contains(&text(errno)))
}

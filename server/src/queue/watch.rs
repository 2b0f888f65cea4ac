//! Following a job: its log and its changes, until it ends.

use std::time::Duration;

use futures::{Stream, stream};
use kiln_proto::JobId;
use kiln_proto::v1::{Job, LogPosition, WatchJobResponse};
use tokio::sync::watch;
use tokio::time::sleep;

use super::signals::POLL;
use super::{Queue, log};
use crate::{Caller, Error, Result};

/// The least time between two looks, however busy the farm is.
const MIN_INTERVAL: Duration = Duration::from_millis(50);

struct Watcher {
    queue: Queue,
    caller: Caller,
    id: JobId,
    after: LogPosition,
    sent: Option<Job>,
    changes: watch::Receiver<()>,
    caught_up: bool,
}

impl Queue {
    pub(crate) fn watch(
        &self,
        caller: Caller,
        id: JobId,
        after: LogPosition,
    ) -> impl Stream<Item = Result<WatchJobResponse>> + use<> {
        let watcher = Watcher {
            queue: self.clone(),
            caller,
            id,
            after,
            sent: None,
            changes: self.signals.change.subscribe(),
            caught_up: false,
        };
        stream::try_unfold(watcher, |mut watcher| async move {
            Ok(watcher.next().await?.map(|update| (update, watcher)))
        })
    }
}

impl Watcher {
    async fn next(&mut self) -> Result<Option<WatchJobResponse>> {
        while !self
            .sent
            .as_ref()
            .is_some_and(|job| job.state().has_ended())
        {
            if self.caught_up {
                self.wait().await?;
            }
            let update = self.look().await?;
            if update.job.is_some() || !update.lines.is_empty() {
                return Ok(Some(update));
            }
        }
        Ok(None)
    }

    async fn wait(&mut self) -> Result<()> {
        sleep(MIN_INTERVAL).await;
        tokio::select! {
            _ = self.changes.changed() => Ok(()),
            () = sleep(POLL) => Ok(()),
            () = self.queue.shutdown.cancelled() => Err(Error::ShuttingDown),
        }
    }

    /// Reads the job before its log: once a job has ended, its log is complete.
    async fn look(&mut self) -> Result<WatchJobResponse> {
        let job = self.queue.get(&self.caller, self.id).await?;
        let lines = self.queue.log_of_known_job(self.id, self.after).await?;
        self.after = lines
            .last()
            .and_then(|line| line.position)
            .unwrap_or(self.after);
        self.caught_up = !log::is_full(&lines);

        let outruns_log = job.state().has_ended() && !self.caught_up;
        let job = Some(job).filter(|job| !outruns_log && self.sent.as_ref() != Some(job));
        if job.is_some() {
            self.sent.clone_from(&job);
        }
        Ok(WatchJobResponse { lines, job })
    }
}

//! Waiting for many jobs at once.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use kiln_proto::JobId;
use kiln_proto::v1::Job;

use crate::{Client, Result};

/// A connection carries only so many streams. While more jobs than this are open, they are polled.
const WATCHED_AT_ONCE: usize = 32;
const BETWEEN_POLLS: Duration = Duration::from_millis(500);

impl Client {
    /// Passes each job to `ended` when it has ended, in any way.
    pub async fn wait_each(&self, mut open: Vec<JobId>, mut ended: impl FnMut(Job)) -> Result<()> {
        while open.len() > WATCHED_AT_ONCE {
            let poll = async |id| Result::<_>::Ok((id, self.job(id).await?));
            let polls = stream::iter(std::mem::take(&mut open)).map(poll);
            let mut polls = polls.buffer_unordered(WATCHED_AT_ONCE);
            while let Some((id, job)) = polls.try_next().await? {
                match job.state().has_ended() {
                    true => ended(job),
                    false => open.push(id),
                }
            }
            if open.len() > WATCHED_AT_ONCE {
                tokio::time::sleep(BETWEEN_POLLS).await;
            }
        }
        let waits = stream::iter(open).map(|id| self.wait(id));
        let mut waits = waits.buffer_unordered(WATCHED_AT_ONCE);
        while let Some(job) = waits.try_next().await? {
            ended(job);
        }
        Ok(())
    }
}

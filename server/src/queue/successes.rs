//! Committing the successes of many workers in one transaction.
//!
//! A success needs no decision, so its job is not read first: the write that ends it is the fence.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use kiln_proto::AttemptId;

use super::batcher::{Batcher, reply_to_all};
use super::transitions::{JobEnd, Transitions};
use super::trees::{self, TreeLock};
use super::{Queue, RegisteredWorker, with_timeout};
use crate::Result;
use crate::database::{Pool, Purpose};

/// A transaction takes no further caller once it has this many jobs. More would save nothing, and
/// would leave the claims idle meanwhile.
const MAX_BATCH_JOBS: usize = 500;
/// Longer than any wait for a lock. All workers wait this long if the connection goes silent.
const COMMIT_TIMEOUT: Duration = Duration::from_secs(20);

/// A worker's attempts, each at a different job. The answer is those that were fenced off.
type Batch = (Arc<RegisteredWorker>, Vec<(AttemptId, JobEnd)>);
pub(crate) type Successes = Batcher<Batch, Vec<AttemptId>>;

impl Queue {
    /// Runs until it is dropped.
    pub(super) async fn commit_successes(&self) {
        loop {
            // A stale attempt and the current one may come together, and must then go apart.
            let mut jobs = HashSet::new();
            let accepts = |(_, ends): &Batch| {
                jobs.len() < MAX_BATCH_JOBS
                    && ends.iter().all(|(attempt, _)| jobs.insert(attempt.job))
            };
            let (batches, callers) = self.successes.take(accepts).await;
            let commit = self
                .commit_lane
                .run(|pool| self.end_together(pool, batches));
            reply_to_all(callers, with_timeout(COMMIT_TIMEOUT, commit).await);
        }
    }

    async fn end_together(&self, pool: &Pool, batches: Vec<Batch>) -> Result<Vec<Vec<AttemptId>>> {
        let (workers, batches): (Vec<_>, Vec<_>) = batches.into_iter().unzip();
        let ids = |ends: &Vec<(AttemptId, JobEnd)>| ends.iter().map(|end| end.0).collect();
        let mut attempts: Vec<Vec<_>> = batches.iter().map(ids).collect();
        let mut transitions = Transitions::default();
        for (worker, ends) in workers.iter().zip(batches) {
            for (attempt, end) in ends {
                transitions.end(attempt, Some(worker), end);
            }
        }

        let mut transaction = pool.begin(Purpose::Write).await?;
        let jobs = attempts.iter().flatten().map(|attempt| attempt.job);
        trees::lock(&mut transaction, jobs, TreeLock::Shared).await?;
        let applied = transitions.apply(&mut transaction).await?;
        transaction.commit().await?;

        self.publish(&applied);
        for attempts in &mut attempts {
            attempts.retain(|attempt| applied.fenced_off.contains(attempt));
        }
        Ok(attempts)
    }
}

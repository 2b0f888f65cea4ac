//! Cancelling a job with its descendants. The jobs end here and now; their workers find out
//! from the next heartbeat or report, and whatever they send meanwhile is fenced off.

use kiln_proto::JobId;
use kiln_proto::v1::{AttemptOutcome, Job, JobState};
use uuid::Uuid;

use super::Queue;
use super::transitions::{End, Transitions, TreeLock, lock_trees};
use crate::Result;

impl Queue {
    pub async fn cancel(&self, id: JobId) -> Result<Job> {
        let mut transaction = self.pool.begin().await?;
        lock_trees(&mut transaction, &[id.0], TreeLock::Exclusive).await?;
        let query = sqlx::query_scalar(sql!("tree_lock_jobs")).bind(id.0);
        let tree: Vec<Uuid> = query.fetch_all(&mut *transaction).await?;

        let mut transitions = Transitions::default();
        for job in tree.into_iter().map(JobId) {
            transitions.record_attempt(job, AttemptOutcome::Cancelled, None);
            transitions.end(End::new(job, JobState::Cancelled, None, None));
        }
        let new_work = transitions.apply(&mut transaction).await?;
        transaction.commit().await?;

        self.announce(new_work);
        self.get(id).await
    }
}

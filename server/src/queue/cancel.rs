//! Cancelling a job with its descendants. The jobs end here and now; their workers find out
//! from the next heartbeat or report, and whatever they send meanwhile is fenced off.

use std::collections::HashMap;

use kiln_proto::v1::{AttemptOutcome, AuditAction, Job};
use kiln_proto::{JobId, ProjectName, TokenId};
use sqlx::PgConnection;
use uuid::Uuid;

use super::Queue;
use super::transitions::{JobEnd, Transitions};
use super::trees::{self, TreeLock};
use crate::audit::Event;
use crate::database::Purpose;
use crate::{Caller, Result};

impl Queue {
    pub(crate) async fn cancel(&self, caller: &Caller, id: JobId) -> Result<Job> {
        let (project, by) = (self.require_job(caller, id).await?, caller.token());
        self.run_to_completion(async move |queue| queue.end_tree(id, &project, by).await)
            .await?;
        self.get(caller, id).await
    }

    async fn end_tree(&self, id: JobId, project: &ProjectName, by: TokenId) -> Result<()> {
        let mut transaction = self.pool.begin(Purpose::Write).await?;
        trees::lock(&mut transaction, [id], TreeLock::Exclusive).await?;
        let tree = subtree(&mut transaction, id).await?;
        let query = sqlx::query_scalar(sql!("jobs_lock")).bind(tree);
        let tree: Vec<Uuid> = query.fetch_all(&mut *transaction).await?;

        if !tree.is_empty() {
            let event = Event::new(AuditAction::CancelJob, id).within([project]);
            event.record(by, &mut *transaction).await?;
        }
        let mut transitions = Transitions::default();
        for job in tree.into_iter().map(JobId) {
            transitions.record_attempt(job, AttemptOutcome::Cancelled, None);
            transitions.end_locked(job, JobEnd::Cancelled);
        }
        let applied = transitions.apply(&mut transaction).await?;
        transaction.commit().await?;

        self.publish(&applied);
        Ok(())
    }
}

/// A job and its live descendants. The walk is done here because Postgres plans a
/// recursive query as a scan for each job when most rows have one parent.
async fn subtree(connection: &mut PgConnection, id: JobId) -> Result<Vec<Uuid>> {
    let query = sqlx::query_as(sql!("tree_read")).bind(id.0);
    let links: Vec<(Uuid, Uuid)> = query.fetch_all(connection).await?;
    let mut children: HashMap<Uuid, Vec<Uuid>> = HashMap::new();
    for (parent, child) in links {
        children.entry(parent).or_default().push(child);
    }
    let (mut found, mut unvisited) = (Vec::new(), vec![id.0]);
    while let Some(job) = unvisited.pop() {
        unvisited.extend(children.remove(&job).unwrap_or_default());
        found.push(job);
    }
    Ok(found)
}

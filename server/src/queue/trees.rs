//! Locks on whole trees of jobs.
//!
//! Trees share a few locks, so that a large batch cannot fill Postgres's lock table. A child's id
//! ends in the same byte as its parent's, and that byte picks the lock, so it takes no lookup.

use std::collections::BTreeSet;

use kiln_proto::JobId;
use sqlx::PgConnection;
use uuid::Uuid;

use crate::Result;

const STRIPES: u8 = 64;
/// In a version 7 UUID it is random, and plays no part in the order of one process's ids.
const LAST_BYTE: usize = 15;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TreeLock {
    Shared,
    Exclusive,
}

/// A new id, changed to belong to the parent's tree.
pub(crate) fn child_id(new: JobId, parent: JobId) -> JobId {
    let mut bytes = new.0.into_bytes();
    bytes[LAST_BYTE] = parent.0.as_bytes()[LAST_BYTE];
    JobId(Uuid::from_bytes(bytes))
}

pub(crate) async fn lock(
    connection: &mut PgConnection,
    jobs: impl IntoIterator<Item = JobId>,
    mode: TreeLock,
) -> Result<()> {
    let stripe = |job: JobId| i32::from(job.0.as_bytes()[LAST_BYTE] % STRIPES);
    let stripes: BTreeSet<_> = jobs.into_iter().map(stripe).collect();
    let query = sqlx::query(sql!("trees_lock"))
        .bind(Vec::from_iter(stripes))
        .bind(mode == TreeLock::Exclusive);
    query.execute(connection).await?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn children_keep_the_order_in_which_their_ids_were_made() {
        let parent = JobId::generate();
        let ids: Vec<_> = (0..100_000)
            .map(|_| child_id(JobId::generate(), parent))
            .collect();
        assert!(ids.is_sorted_by(|a, b| a < b));
    }
}

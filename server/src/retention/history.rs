//! Old jobs and cache entries. A tree goes as a whole, once its top-level job is old, and from the
//! leaves up, so that a run which is cut off leaves no job that the next cannot find.

use uuid::Uuid;

use super::{BATCH, Run};
use crate::Result;
use crate::columns::Time;

const LOG_LINES_AT_ONCE: i64 = 10_000;

/// Jobs whose children have to go first.
struct Parents {
    /// Sorted.
    jobs: Vec<Uuid>,
    /// The last child that has been seen, after its parent.
    after: (Uuid, Uuid),
}

impl Parents {
    fn new(mut jobs: Vec<Uuid>) -> Self {
        jobs.sort();
        Self {
            jobs,
            after: Default::default(),
        }
    }
}

impl Run<'_> {
    pub(super) async fn jobs(&mut self, cutoff: Time) -> Result<()> {
        let millis = u128::try_from(cutoff.timestamp_millis()).unwrap_or_default();
        let (mut after, before) = (Uuid::nil(), Uuid::from_u128((millis + 1) << 80));
        loop {
            let query = sqlx::query_scalar(sql!("retention_roots"))
                .bind(cutoff)
                .bind(after)
                .bind(before)
                .bind(BATCH as i64);
            let roots: Vec<Uuid> = query.fetch_all(self.pool).await?;
            let Some(&last) = roots.last() else {
                return Ok(());
            };
            after = last;
            self.trees(roots).await?;
        }
    }

    async fn trees(&mut self, roots: Vec<Uuid>) -> Result<()> {
        let mut path = vec![Parents::new(roots)];
        while let Some(mut parents) = path.pop() {
            let (parent, child) = parents.after;
            let rest = &parents.jobs[parents.jobs.partition_point(|&job| job < parent)..];
            let query = sqlx::query_as(sql!("retention_children"))
                .bind(rest)
                .bind(parent)
                .bind(child)
                .bind(BATCH as i64);
            let children: Vec<(Uuid, Uuid)> = query.fetch_all(self.pool).await?;
            match children.last() {
                None => self.found.jobs += self.remove_jobs(&parents.jobs).await?,
                Some(&last) => {
                    parents.after = last;
                    let children = children.into_iter().map(|(_, child)| child).collect();
                    path.extend([parents, Parents::new(children)]);
                }
            }
        }
        Ok(())
    }

    async fn remove_jobs(&self, jobs: &[Uuid]) -> Result<u64> {
        if self.dry {
            return Ok(jobs.len() as u64);
        }
        let trim = || {
            sqlx::query(sql!("retention_trim_logs"))
                .bind(jobs)
                .bind(LOG_LINES_AT_ONCE)
        };
        while trim()
            .execute(self.pool)
            .await?
            .rows_affected()
            .cast_signed()
            == LOG_LINES_AT_ONCE
        {}
        let query = sqlx::query_scalar(sql!("retention_remove_jobs", "retention_release_blobs"));
        let removed: i64 = query.bind(jobs).fetch_one(self.pool).await?;
        Ok(removed.cast_unsigned())
    }

    pub(super) async fn cache_entries(&mut self, cutoff: Time) -> Result<()> {
        let mut after = Vec::new();
        loop {
            let query = sqlx::query_scalar(sql!("retention_cache_entries"))
                .bind(cutoff)
                .bind(after)
                .bind(BATCH as i64);
            let keys: Vec<Vec<u8>> = query.fetch_all(self.pool).await?;
            let Some(last) = keys.last() else {
                return Ok(());
            };
            after = last.clone();
            let remove = sql!("retention_remove_cache_entries", "retention_release_blobs");
            let remove = sqlx::query_scalar::<_, i64>(remove)
                .bind(&keys)
                .bind(cutoff);
            self.found.cache_entries += match self.dry {
                true => keys.len() as u64,
                false => remove.fetch_one(self.pool).await?.cast_unsigned(),
            };
        }
    }
}

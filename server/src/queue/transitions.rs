//! The writes that move locked jobs from one state to the next, gathered so that a batch of any
//! size takes a few statements.
//!
//! Locks are always taken in this order, and by ascending id within each class: trees, the jobs
//! being changed, cache entries, parents.

use std::collections::BTreeMap;

use kiln_proto::JobId;
use kiln_proto::v1::{AttemptOutcome, Failure, JobResult, JobState};
use prost::Message;
use sqlx::PgConnection;
use uuid::Uuid;

use super::cache::{self, CacheKey};
use super::retry::Retry;
use super::settle::NextStep;
use super::submit::{self, Parent};
use crate::Result;
use crate::columns::column;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TreeLock {
    Shared,
    Exclusive,
}

pub async fn lock_trees(
    connection: &mut PgConnection,
    jobs: &[Uuid],
    mode: TreeLock,
) -> Result<()> {
    let query = sqlx::query(sql!("trees_lock"))
        .bind(jobs)
        .bind(mode == TreeLock::Exclusive);
    query.execute(connection).await?;
    Ok(())
}

/// A job's final state.
pub struct End {
    job: JobId,
    state: JobState,
    result: Option<Vec<u8>>,
    failure: Option<Vec<u8>>,
    cached: bool,
}

impl End {
    pub fn new(
        job: JobId,
        state: JobState,
        result: Option<&JobResult>,
        failure: Option<&Failure>,
    ) -> Self {
        Self {
            job,
            state,
            result: result.map(Message::encode_to_vec),
            failure: failure.map(Message::encode_to_vec),
            cached: false,
        }
    }

    pub fn cached(self) -> Self {
        Self {
            cached: true,
            ..self
        }
    }
}

#[derive(Default)]
pub struct Transitions {
    attempts: Vec<(JobId, AttemptOutcome, Option<Vec<u8>>)>,
    requeues: Vec<(JobId, Retry)>,
    fan_outs: Vec<(Parent, NextStep)>,
    cache: BTreeMap<CacheKey, JobResult>,
    ends: Vec<End>,
}

impl Transitions {
    /// Has no effect on a job that is not running.
    pub fn record_attempt(
        &mut self,
        job: JobId,
        outcome: AttemptOutcome,
        failure: Option<&Failure>,
    ) {
        self.attempts
            .push((job, outcome, failure.map(Message::encode_to_vec)));
    }

    pub fn requeue(&mut self, job: JobId, retry: Retry) {
        self.requeues.push((job, retry));
    }

    pub fn fan_out(&mut self, parent: Parent, next: NextStep) {
        self.fan_outs.push((parent, next));
    }

    pub fn cache(&mut self, key: CacheKey, result: JobResult) {
        self.cache.insert(key, result);
    }

    pub fn end(&mut self, end: End) {
        self.ends.push(end);
    }

    /// Returns whether any job became claimable.
    pub async fn apply(self, connection: &mut PgConnection) -> Result<bool> {
        self.write_attempts(connection).await?;
        self.write_requeues(connection).await?;
        self.write_fan_outs(connection).await?;
        for (key, result) in &self.cache {
            cache::store(connection, *key, result).await?;
        }
        let continued = self.write_ends(connection).await?;
        Ok(continued || !self.requeues.is_empty() || !self.fan_outs.is_empty())
    }

    async fn write_attempts(&self, connection: &mut PgConnection) -> Result<()> {
        sqlx::query(sql!("attempts_record"))
            .bind(column(&self.attempts, |(job, _, _)| job.0))
            .bind(column(&self.attempts, |(_, outcome, _)| {
                outcome.to_string()
            }))
            .bind(column(&self.attempts, |(_, _, failure)| failure.as_deref()))
            .execute(connection)
            .await?;
        Ok(())
    }

    async fn write_requeues(&self, connection: &mut PgConnection) -> Result<()> {
        if self.requeues.is_empty() {
            return Ok(());
        }
        sqlx::query(sql!("jobs_requeue"))
            .bind(column(&self.requeues, |(job, _)| job.0))
            .bind(column(&self.requeues, |(_, retry)| {
                retry.delay.as_secs_f64()
            }))
            .bind(column(&self.requeues, |(_, retry)| {
                retry.failures.cast_signed()
            }))
            .bind(column(&self.requeues, |(_, retry)| {
                retry.memory_bytes.cast_signed()
            }))
            .execute(connection)
            .await?;
        Ok(())
    }

    async fn write_fan_outs(&self, connection: &mut PgConnection) -> Result<()> {
        for (parent, next) in &self.fan_outs {
            // Children first: the parent is still running, and so still marks the current turn.
            submit::insert(connection, Some(*parent), &next.children).await?;
            sqlx::query(sql!("parent_wait"))
                .bind(parent.id.0)
                .bind(next.kind)
                .bind(&next.continuation)
                .bind(next.children.len() as i64)
                .execute(&mut *connection)
                .await?;
        }
        Ok(())
    }

    /// Returns whether a parent's last child was among them.
    async fn write_ends(&self, connection: &mut PgConnection) -> Result<bool> {
        if self.ends.is_empty() {
            return Ok(false);
        }
        let parents: Vec<(Uuid, i64, i64)> = sqlx::query_as(sql!("jobs_end"))
            .bind(column(&self.ends, |end| end.job.0))
            .bind(column(&self.ends, |end| end.state.to_string()))
            .bind(column(&self.ends, |end| end.result.as_deref()))
            .bind(column(&self.ends, |end| end.failure.as_deref()))
            .bind(column(&self.ends, |end| end.cached))
            .fetch_all(&mut *connection)
            .await?;
        let mut continued = false;
        for (parent, ended, succeeded) in parents {
            let count = sqlx::query(sql!("parent_count_children"))
                .bind(parent)
                .bind(ended)
                .bind(succeeded);
            continued |= count.execute(&mut *connection).await?.rows_affected() > 0;
        }
        Ok(continued)
    }
}

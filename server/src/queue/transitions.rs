//! The writes that move jobs from one state to the next, gathered so that a batch of any size takes
//! a few statements.
//!
//! Locks are always taken in this order, and by ascending id within each class: trees, the jobs
//! being changed, cache entries, parents.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use kiln_proto::v1::{AttemptOutcome, Failure, FailureClass, JobResult, JobState, MatrixSpec};
use kiln_proto::{AttemptId, Digest, JobId, JobKind, ProjectName};
use prost::Message;
use sqlx::PgConnection;
use sqlx::postgres::types::PgInterval;
use uuid::Uuid;

use super::cache::{self, CacheKey};
use super::insert::{NextStep, Owner, Parent, insert};
use super::retry::Retry;
use super::{RegisteredWorker, measurements, words};
use crate::Result;
use crate::columns::{column, decode, duration};

/// How a job ends.
pub(crate) enum JobEnd {
    Succeeded(JobResult),
    Cached(JobResult),
    Failed(Failure, Option<JobResult>),
    Cancelled,
}

impl JobEnd {
    fn state(&self) -> JobState {
        match self {
            Self::Succeeded(_) | Self::Cached(_) => JobState::Succeeded,
            Self::Failed(..) => JobState::Failed,
            Self::Cancelled => JobState::Cancelled,
        }
    }

    fn result(&self) -> Option<&JobResult> {
        match self {
            Self::Succeeded(result) | Self::Cached(result) => Some(result),
            Self::Failed(_, report) => report.as_ref(),
            Self::Cancelled => None,
        }
    }

    fn failure(&self) -> Option<&Failure> {
        match self {
            Self::Failed(failure, _) => Some(failure),
            _ => None,
        }
    }

    /// As the text of a `bytea[]`, since an array of arrays cannot be ragged.
    fn blobs(&self) -> Result<Option<String>> {
        let blobs = self.result().map(JobResult::blobs).transpose()?;
        let items = blobs.iter().flatten();
        let items: Vec<_> = items.map(|blob| format!(r"\\x{}", blob.digest)).collect();
        Ok((!items.is_empty()).then(|| format!("{{{}}}", items.join(","))))
    }
}

/// Jobs that have ended, and are alike in all that follows from that.
#[derive(sqlx::FromRow)]
pub(crate) struct EndedGroup {
    #[sqlx(try_from = "String")]
    pub project: ProjectName,
    pub queue: String,
    pub kind: String,
    parent_id: Option<Uuid>,
    /// These two are set if the jobs' results may be cached.
    cache_digest: Option<[u8; 32]>,
    request: Option<Vec<u8>>,
    /// The project has a limit on running slots, so other jobs may have waited for these.
    limited: bool,
}

#[derive(sqlx::FromRow)]
struct EndedRow {
    #[sqlx(flatten)]
    group: EndedGroup,
    job_ids: Vec<Uuid>,
    ran_for: Vec<Option<PgInterval>>,
}

struct Ended<'a> {
    id: Uuid,
    group: Arc<EndedGroup>,
    ran_for: Option<PgInterval>,
    worker: Option<&'a RegisteredWorker>,
    end: &'a JobEnd,
}

/// The caller must have locked the jobs, but for those that a worker's attempt ends.
#[derive(Default)]
pub(crate) struct Transitions<'a> {
    /// For the attempts that are recorded, where it is known.
    pub worker_name: Option<&'a str>,
    attempts: Vec<(JobId, AttemptOutcome, Option<Vec<u8>>)>,
    failures: Vec<FailureClass>,
    requeues: BTreeMap<JobId, Retry>,
    fan_outs: Vec<(Owner, Parent, NextStep)>,
    ends: BTreeMap<AttemptId, (Option<&'a RegisteredWorker>, JobEnd)>,
}

/// What came of the transitions.
pub(crate) struct Applied {
    /// Whether any job became claimable.
    pub new_work: bool,
    /// The attempts that were to end their jobs, and no longer held them.
    pub fenced_off: BTreeSet<AttemptId>,
    /// How many rows of the hot table were replaced or removed.
    pub changed: usize,
    pub ended: Vec<EndedJob>,
    /// Of the attempts that failed.
    pub failures: Vec<FailureClass>,
}

/// A job that has ended, as statistics see it.
pub(crate) struct EndedJob {
    pub group: Arc<EndedGroup>,
    pub state: JobState,
    pub cached: bool,
    pub ran_for: Option<Duration>,
}

impl From<Ended<'_>> for EndedJob {
    fn from(job: Ended) -> Self {
        Self {
            group: job.group,
            state: job.end.state(),
            cached: matches!(job.end, JobEnd::Cached(_)),
            ran_for: job.ran_for.map(duration),
        }
    }
}

impl<'a> Transitions<'a> {
    /// For an attempt that did not succeed. Has no effect on a job that is not running.
    pub(crate) fn record_attempt(
        &mut self,
        job: JobId,
        outcome: AttemptOutcome,
        failure: Option<&Failure>,
    ) {
        self.failures.extend(failure.map(Failure::class));
        self.attempts
            .push((job, outcome, failure.map(Message::encode_to_vec)));
    }

    pub(crate) fn requeue(&mut self, job: JobId, retry: Retry) {
        self.requeues.insert(job, retry);
    }

    pub(crate) fn fan_out(&mut self, owner: Owner, parent: Parent, next: NextStep) {
        self.fan_outs.push((owner, parent, next));
    }

    /// Ends the job if the worker's attempt holds it. Call it at most once for each job.
    pub(crate) fn end(
        &mut self,
        attempt: AttemptId,
        worker: Option<&'a RegisteredWorker>,
        end: JobEnd,
    ) {
        self.ends.insert(attempt, (worker, end));
    }

    pub(crate) fn end_locked(&mut self, job: JobId, end: JobEnd) {
        self.end(AttemptId { job, number: 0 }, None, end);
    }

    pub(crate) async fn apply(self, connection: &mut PgConnection) -> Result<Applied> {
        self.write_attempts(connection).await?;
        self.write_requeues(connection).await?;
        self.write_fan_outs(connection).await?;
        let mut rows = Vec::with_capacity(self.ends.len());
        for row in self.write_ends(connection).await? {
            let (group, jobs) = (
                Arc::new(row.group),
                row.job_ids.into_iter().zip(row.ran_for),
            );
            rows.extend(jobs.map(|(id, ran_for)| (id, ran_for, group.clone())));
        }

        rows.sort_unstable_by_key(|(id, ..)| *id);
        let mut rows = rows.into_iter().peekable();
        let (mut ended, mut fenced_off) = (Vec::with_capacity(self.ends.len()), BTreeSet::new());
        for (attempt, (worker, end)) in &self.ends {
            match rows.next_if(|(id, ..)| *id == attempt.job.0) {
                Some((id, ran_for, group)) => ended.push(Ended {
                    id,
                    group,
                    ran_for,
                    worker: *worker,
                    end,
                }),
                None => drop(fenced_off.insert(*attempt)),
            }
        }
        write_cache(connection, &ended).await?;
        for Ended { id, end, group, .. } in &ended {
            if let Some(result) = end.result().filter(|_| group.kind == MatrixSpec::NAME) {
                measurements::note_rows_taken_over(connection, *id, result).await?;
            }
            if let JobEnd::Succeeded(result) = end {
                measurements::store(connection, *id, &result.measurements).await?;
            }
        }
        let continued = count_children(connection, &ended).await?;
        let freed = ended.iter().any(|job| job.group.limited);
        Ok(Applied {
            new_work: continued || freed || !self.requeues.is_empty() || !self.fan_outs.is_empty(),
            fenced_off,
            changed: ended.len() + self.requeues.len() + self.fan_outs.len(),
            ended: ended.into_iter().map(EndedJob::from).collect(),
            failures: self.failures,
        })
    }

    async fn write_attempts(&self, connection: &mut PgConnection) -> Result<()> {
        if self.attempts.is_empty() {
            return Ok(());
        }
        sqlx::query(sql!("attempts_record"))
            .bind(column(&self.attempts, |(job, _, _)| job.0))
            .bind(column(&self.attempts, |(_, outcome, _)| {
                outcome.to_string()
            }))
            .bind(column(&self.attempts, |(_, _, failure)| failure.as_deref()))
            .bind(self.worker_name)
            .execute(connection)
            .await?;
        Ok(())
    }

    async fn write_requeues(&self, connection: &mut PgConnection) -> Result<()> {
        if self.requeues.is_empty() {
            return Ok(());
        }
        let (jobs, retries): (Vec<_>, Vec<&Retry>) = self.requeues.iter().unzip();
        sqlx::query(sql!("jobs_requeue"))
            .bind(column(&jobs, |job: &&JobId| job.0))
            .bind(column(&retries, |retry| retry.delay.as_secs_f64()))
            .bind(column(&retries, |retry| retry.failures.cast_signed()))
            .bind(column(&retries, |retry| retry.memory_bytes.cast_signed()))
            .execute(connection)
            .await?;
        Ok(())
    }

    async fn write_fan_outs(&self, connection: &mut PgConnection) -> Result<()> {
        for (owner, parent, next) in &self.fan_outs {
            // Children first: the parent is still running, and so still sets the current `turn`.
            insert(
                connection,
                owner,
                Some(*parent),
                next.children.iter().collect(),
            )
            .await?;
            sqlx::query(sql!("parent_wait"))
                .bind(parent.id.0)
                .bind(next.step.kind)
                .bind(&next.continuation)
                .bind(next.children.len() as i32)
                .bind(&next.blobs)
                .bind(next.step.release)
                .execute(&mut *connection)
                .await?;
        }
        Ok(())
    }

    async fn write_ends(&self, connection: &mut PgConnection) -> Result<Vec<EndedRow>> {
        if self.ends.is_empty() {
            return Ok(Vec::new());
        }
        let attempts: Vec<_> = self.ends.keys().collect();
        let (workers, ends): (Vec<_>, Vec<_>) =
            self.ends.values().map(|(by, end)| (*by, end)).unzip();
        let blobs: Result<Vec<_>> = ends.iter().map(|end| end.blobs()).collect();
        let query = sqlx::query_as(sql!("jobs_end"))
            .bind(column(&attempts, |attempt| attempt.job.0))
            .bind(column(&attempts, |attempt| attempt.number.cast_signed()))
            .bind(column(&ends, |end| end.state().name()))
            .bind(column(&ends, |end| {
                end.result().map(Message::encode_to_vec)
            }))
            .bind(column(&ends, |end| {
                end.failure().map(Message::encode_to_vec)
            }))
            .bind(column(&ends, |end| matches!(end, JobEnd::Cached(_))))
            .bind(blobs?)
            .bind(column(&workers, |by| by.map_or(Uuid::nil(), |by| by.id.0)))
            .bind(column(&workers, |by| by.map(|by| by.name.as_str())))
            .bind(column(&ends, |end| end.failure().map(words::of_failure)));
        Ok(query.fetch_all(connection).await?)
    }
}

async fn write_cache(connection: &mut PgConnection, ended: &[Ended<'_>]) -> Result<()> {
    let mut entries = BTreeMap::new();
    for Ended {
        group, worker, end, ..
    } in ended
    {
        if let (JobEnd::Succeeded(result), Some(worker)) = (end, worker)
            && let (Some(digest), Some(request)) = (group.cache_digest, &group.request)
        {
            let request = decode(request)?;
            let key = CacheKey::new(
                &group.project,
                Digest(digest),
                &group.kind,
                &request,
                &worker.capabilities,
            );
            entries.insert(key, result);
        }
    }
    for (key, result) in entries {
        cache::store(connection, key, result).await?;
    }
    Ok(())
}

/// Tells the parents of these jobs, and returns whether one's last child was among them.
async fn count_children(connection: &mut PgConnection, ended: &[Ended<'_>]) -> Result<bool> {
    let mut counts: BTreeMap<Uuid, (i32, i32)> = BTreeMap::new();
    for Ended { group, end, .. } in ended {
        if let Some(parent) = group.parent_id {
            let (ended, succeeded) = counts.entry(parent).or_default();
            *ended += 1;
            *succeeded += i32::from(matches!(end, JobEnd::Succeeded(_) | JobEnd::Cached(_)));
        }
    }
    let mut continued = false;
    for (parent, (ended, succeeded)) in counts {
        let count = sqlx::query_scalar(sql!("parent_count_children"))
            .bind(parent)
            .bind(ended)
            .bind(succeeded);
        continued |= count.fetch_optional(&mut *connection).await? == Some(true);
    }
    Ok(continued)
}

//! Reading jobs back: one in full, or a continuation's children.

use std::collections::HashSet;
use std::slice;

use kiln_proto::trace::Span;
use kiln_proto::v1::{Attempt, AttemptOutcome, ChildCounts, Job, JobState};
use kiln_proto::{AttemptId, JobId, ProjectName};
use uuid::Uuid;

use super::{Queue, RegisteredWorker, submit, waits};
use crate::access::{READERS, Scope};
use crate::columns::{Time, decode, decode_optional, timestamp};
use crate::database::Purpose;
use crate::{Caller, Error, Result};

#[derive(sqlx::FromRow)]
pub(super) struct JobRow {
    pub id: Uuid,
    parent_id: Option<Uuid>,
    kind: String,
    request: Vec<u8>,
    state: String,
    created_at: Time,
    ended_at: Option<Time>,
    result: Option<Vec<u8>>,
    failure: Option<Vec<u8>>,
    cached: bool,
    children: i32,
    children_ended: i32,
    children_succeeded: i32,
    progress: Option<Vec<u8>>,
    traceparent: Option<String>,
    #[sqlx(try_from = "String")]
    pub project: ProjectName,
    submitter: Option<Uuid>,
    submitted_by: Option<String>,
}

#[derive(sqlx::FromRow)]
struct AttemptRow {
    number: i32,
    worker_id: Uuid,
    worker_name: String,
    started_at: Time,
    ended_at: Option<Time>,
    outcome: String,
    failure: Option<Vec<u8>>,
}

fn no_such_job(id: JobId) -> Error {
    Error::NotFound(format!("job {id}; see `kiln jobs list`"))
}

/// To someone who may not read its project, a job does not exist.
fn check_reach(caller: &Caller, id: JobId, project: &ProjectName) -> Result<()> {
    match &caller.named {
        _ if caller.scope.has(project) => Ok(()),
        _ if !caller.principal.scope(READERS).has(project) => Err(no_such_job(id)),
        Some(named) => Err(Error::Denied(format!(
            "job {id} is in the project {project}, and not in {named}; add --project {project}"
        ))),
        None => Err(Error::Denied(format!(
            "job {id} is in the project {project}, which this token may only read"
        ))),
    }
}

impl Queue {
    pub(crate) async fn get(&self, caller: &Caller, id: JobId) -> Result<Job> {
        let mut snapshot = self.pool.begin(Purpose::Snapshot).await?;
        let query = sqlx::query_as(sql!("job_columns", "job_get")).bind(id.0);
        let row: Option<JobRow> = query.fetch_optional(&mut *snapshot).await?;
        let row = row.ok_or_else(|| no_such_job(id))?;
        check_reach(caller, id, &row.project)?;
        let (project, mut job) = (row.project.clone(), row.into_job()?);
        let query = sqlx::query_scalar(sql!("job_spec")).bind(id.0);
        let spec: Vec<u8> = query.fetch_one(&mut *snapshot).await?;
        let query = sqlx::query_as(sql!("attempts_of_job")).bind(id.0);
        let attempts = query.fetch_all(&mut *snapshot).await?;
        let waits = waits::read(&mut snapshot, slice::from_ref(&job)).await?;
        if job.can_be_retried() {
            job.retries = submit::retries(&mut snapshot, &project, id).await?;
        }
        snapshot.commit().await?;

        job.attempts = attempts
            .into_iter()
            .map(AttemptRow::into_attempt)
            .collect::<Result<_>>()?;
        self.explain_waits(slice::from_mut(&mut job), waits).await?;
        job.request.get_or_insert_default().spec = Some(decode(&spec)?);
        Ok(job)
    }

    /// Those of `ids` that retention has not removed.
    pub(crate) async fn existing<'a>(
        &self,
        scope: &Scope,
        ids: impl Iterator<Item = &'a String>,
    ) -> Result<HashSet<String>> {
        let ids = Vec::from_iter(ids.filter_map(|id| Uuid::try_parse(id).ok()));
        let query = sqlx::query_scalar(sql!("jobs_existing"))
            .bind(ids)
            .bind(scope.names());
        let found: Vec<Uuid> = query.fetch_all(&self.pool).await?;
        Ok(found.iter().map(Uuid::to_string).collect())
    }

    /// Children among them, the last to fail first.
    pub(crate) async fn latest_failures(&self, scope: &Scope, count: i64) -> Result<Vec<Job>> {
        let query = sqlx::query_as(sql!("job_columns", "jobs_failed_last"));
        let rows = query.bind(scope.names()).bind(count).fetch_all(&self.pool);
        rows.await?.into_iter().map(JobRow::into_job).collect()
    }

    pub(super) async fn project_of(&self, id: JobId) -> Result<Option<ProjectName>> {
        let query = sqlx::query_scalar::<_, String>(sql!("job_project")).bind(id.0);
        let name = query.fetch_optional(&self.pool).await?;
        Ok(name.map(ProjectName::try_from).transpose()?)
    }

    /// Returns the job's project, if the call reaches it.
    pub(super) async fn require_job(&self, caller: &Caller, id: JobId) -> Result<ProjectName> {
        let project = self.project_of(id).await?.ok_or_else(|| no_such_job(id))?;
        check_reach(caller, id, &project).map(|()| project)
    }

    /// A page of the children that a running continuation follows.
    pub(crate) async fn children(
        &self,
        worker: &RegisteredWorker,
        attempt: AttemptId,
        after: Option<JobId>,
    ) -> Result<Vec<Job>> {
        let rows = sqlx::query_as(sql!("job_columns", "jobs_of_step"))
            .bind(attempt.job.0)
            .bind(attempt.number.cast_signed())
            .bind(worker.id.0)
            .bind(after.map_or(Uuid::nil(), |id| id.0))
            .fetch_all(&self.pool)
            .await?;
        rows.into_iter().map(JobRow::into_job).collect()
    }
}

impl JobRow {
    pub(super) fn into_job(self) -> Result<Job> {
        let request = decode(&self.request)?;
        Ok(Job {
            retry_of: submit::retried_job(&request),
            retries: Vec::new(),
            id: self.id.to_string(),
            parent_id: self.parent_id.map(|id| id.to_string()).unwrap_or_default(),
            kind: self.kind,
            request: Some(request),
            state: self.state.parse::<JobState>()?.into(),
            waiting_reason: String::new(),
            created_at: Some(timestamp(self.created_at)),
            ended_at: self.ended_at.map(timestamp),
            progress: decode_optional(self.progress)?,
            children: (self.children > 0).then_some(ChildCounts {
                total: self.children.cast_unsigned().into(),
                ended: self.children_ended.cast_unsigned().into(),
                succeeded: self.children_succeeded.cast_unsigned().into(),
            }),
            attempts: Vec::new(),
            result: decode_optional(self.result)?,
            failure: decode_optional(self.failure)?,
            result_omitted: false,
            cached: self.cached,
            trace_id: Span::remote(&self.traceparent.unwrap_or_default()).trace_id(),
            project: self.project.to_string(),
            submitted_by: self.submitted_by.unwrap_or_default(),
            submitter_token_id: self.submitter.map(|id| id.to_string()).unwrap_or_default(),
        })
    }
}

impl AttemptRow {
    fn into_attempt(self) -> Result<Attempt> {
        Ok(Attempt {
            number: self.number.cast_unsigned(),
            worker_id: self.worker_id.to_string(),
            worker_name: self.worker_name,
            started_at: Some(timestamp(self.started_at)),
            ended_at: self.ended_at.map(timestamp),
            outcome: self.outcome.parse::<AttemptOutcome>()?.into(),
            failure: decode_optional(self.failure)?,
        })
    }
}

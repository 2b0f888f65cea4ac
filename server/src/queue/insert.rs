//! Putting checked jobs into the queue.
//!
//! The column `turn` is a job's virtual time, as in fair queuing: within a priority, lower goes
//! first. A tree's children get rising values, so jobs that are submitted later run among them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kiln_proto::v1::JobRequest;
use kiln_proto::{Digest, Input, JobId, ProjectName, TokenId};
use prost::Message;
use sqlx::PgConnection;
use sqlx::postgres::types::PgInterval;
use sqlx::types::Json;

use super::copy::Rows;
use super::{Step, block_if_many, fit, words};
use crate::columns::{column, non_empty};
use crate::{Caller, Result};

/// In `jobs_copy.sql`.
const COLUMNS: i16 = 23;

/// A checked request, ready to insert.
pub(crate) struct NewJob {
    pub id: JobId,
    pub step: Step<'static>,
    /// Without its spec.
    pub request: JobRequest,
    /// An encoded `JobSpec`.
    pub spec: Vec<u8>,
    pub inputs: Vec<Input>,
    pub cache_digest: Option<Digest>,
    /// Empty if it has no trace.
    pub traceparent: Arc<str>,
}

/// A checked fan-out: the children, and the continuation that runs after them.
pub(crate) struct NextStep {
    pub children: Vec<NewJob>,
    pub step: Step<'static>,
    /// An encoded `JobSpec`.
    pub continuation: Vec<u8>,
    /// The digests of the continuation's inputs.
    pub blobs: Vec<[u8; 32]>,
}

/// Whose a job is.
#[derive(Clone)]
pub(crate) struct Owner {
    pub project: ProjectName,
    /// Unknown for the children of a job that 0.1.0 stored.
    pub submitter: Option<TokenId>,
}

impl Owner {
    pub(crate) fn of(caller: &Caller) -> Result<Self> {
        Ok(Self {
            project: caller.scope.project()?,
            submitter: Some(caller.token()),
        })
    }
}

/// Where children belong.
#[derive(Clone, Copy)]
pub(crate) struct Parent {
    pub id: JobId,
    pub root: JobId,
    /// The step that will read their outcomes.
    pub step: i32,
}

/// A queue and a priority: the jobs of a project that share a virtual clock.
type PriorityLevel<'a> = (&'a str, i32);

impl NewJob {
    /// Its idempotency key, or nothing.
    pub(crate) fn key(&self) -> &str {
        &self.request.idempotency_key
    }

    fn priority_level(&self) -> PriorityLevel<'_> {
        (&self.request.queue, self.request.priority)
    }

    fn write(
        &self,
        rows: &mut Rows,
        owner: &Owner,
        parent: Option<Parent>,
        turn: i64,
    ) -> Result<()> {
        let request = &self.request;
        let timeout = PgInterval {
            microseconds: request.time_limit().as_micros() as i64,
            ..PgInterval::default()
        };
        let blobs = distinct_digests(&self.inputs);
        rows.start_row()
            .field(self.id.0)?
            .field(parent.map_or(self.id, |parent| parent.root).0)?
            .field(parent.map(|parent| parent.id.0))?
            .field(parent.map(|parent| parent.step))?
            .field(request.priority)?
            .field(turn)?
            .field(request.estimated_cost)?
            .field(request.memory_bytes().cast_signed())?
            .field(timeout)?
            .field(request.slots().cast_signed())?
            .field(request.queue.as_str())?
            .field(self.step.kind)?
            .field((!request.labels.is_empty()).then_some(Json(&request.labels)))?
            .field(fit::needs_json(self.step, request))?
            .field(request.encode_to_vec())?
            .field(self.spec.as_slice())?
            .field(self.cache_digest.map(|digest| digest.0))?
            .field((!blobs.is_empty()).then_some(blobs))?
            .field(non_empty(&self.traceparent))?
            .field(words::of_request(request))?
            .field(request.is_exclusive())?
            .field(owner.project.as_str())?
            .field(owner.submitter.map(|token| token.0))?;
        Ok(())
    }
}

pub(crate) fn distinct_digests(inputs: &[Input]) -> Vec<[u8; 32]> {
    let digests = inputs.iter().map(|input| input.blob.digest.0);
    Vec::from_iter(digests.collect::<BTreeSet<_>>())
}

/// Top-level jobs all get the next `turn`. Children get one each, the costliest first.
pub(crate) async fn insert(
    connection: &mut PgConnection,
    owner: &Owner,
    parent: Option<Parent>,
    mut jobs: Vec<&NewJob>,
) -> Result<()> {
    if jobs.is_empty() {
        return Ok(());
    }
    if parent.is_some() {
        let cost = |job: &NewJob| job.request.estimated_cost;
        jobs.sort_by(|a, b| cost(b).total_cmp(&cost(a)));
    }
    let turns = current_turns(connection, &owner.project, parent, &jobs).await?;
    let mut rows = Rows::new(COLUMNS);
    let write = |(place, job): (i64, &&NewJob)| {
        let turn = turns[&job.priority_level()] + if parent.is_some() { place } else { 1 };
        job.write(&mut rows, owner, parent, turn)
    };
    block_if_many(jobs.len(), || (1..).zip(&jobs).try_for_each(write))?;
    rows.send(connection, sql!("jobs_copy")).await
}

async fn current_turns<'a>(
    connection: &mut PgConnection,
    project: &ProjectName,
    parent: Option<Parent>,
    jobs: &[&'a NewJob],
) -> Result<BTreeMap<PriorityLevel<'a>, i64>> {
    let mut levels = column(jobs, |&job| job.priority_level());
    levels.sort_unstable();
    levels.dedup();
    let turns: Vec<i64> = sqlx::query_scalar(sql!("turns_read"))
        .bind(column(&levels, |(queue, _)| *queue))
        .bind(column(&levels, |(_, priority)| *priority))
        .bind(parent.map(|parent| parent.root.0))
        .bind(project.as_str())
        .fetch_all(connection)
        .await?;
    Ok(levels.into_iter().zip(turns).collect())
}

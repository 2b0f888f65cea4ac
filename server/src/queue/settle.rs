//! Ending attempts. One transaction fences a batch of them, decides what becomes of each job, and
//! writes it all, so a result is committed exactly once however often the job ran.

use std::collections::BTreeMap;
use std::sync::Arc;

use kiln_proto::v1::{AttemptOutcome, Capabilities, Failure, FailureClass, JobRequest, JobResult};
use kiln_proto::{AttemptId, JobId, ProjectName, TokenId};
use prost::Message;
use sqlx::PgConnection;
use uuid::Uuid;

use super::insert::{NextStep, Owner, Parent};
use super::retry::{self, FailureContext, Retry};
use super::transitions::{JobEnd, Transitions};
use super::trees::{self, TreeLock};
use super::{Queue, RegisteredWorker, fit};
use crate::Result;
use crate::access::Scope;
use crate::columns::{attempt_id, column, decode};
use crate::database::Purpose;

/// Larger results get a transaction of their own, so that they hold up no other worker's.
const SMALL_RESULT_BYTES: usize = 8 << 10;

/// What entitles the caller to end an attempt.
pub(crate) enum Fence {
    /// The attempt is this worker's.
    Worker(Arc<RegisteredWorker>),
    /// The attempt's lease has run out.
    Expired,
}

pub(crate) enum AttemptEnd {
    /// A success, which needs no decision.
    Final(JobEnd),
    Failed(Failure, Option<JobResult>),
    FannedOut(NextStep),
    Released,
}

/// A locked job whose attempt passed the fence.
#[derive(sqlx::FromRow)]
struct LockedJob {
    job_id: Uuid,
    attempt: i32,
    root_id: Uuid,
    step: i32,
    failures: i32,
    memory_bytes: i64,
    kind: String,
    needs: Option<serde_json::Value>,
    request: Vec<u8>,
    #[sqlx(try_from = "String")]
    project: ProjectName,
    submitter: Option<Uuid>,
}

/// What a decision to retry depends on, besides the job.
struct RetryContext<'a> {
    worker: Option<&'a RegisteredWorker>,
    /// Read only if a job ran out of memory.
    fleet: Vec<Capabilities>,
}

impl AttemptEnd {
    pub(crate) fn failed(class: FailureClass, message: impl ToString) -> Self {
        Self::Failed(Failure::new(class, message), None)
    }

    fn is_small_success(&self) -> bool {
        matches!(self, Self::Final(JobEnd::Succeeded(result) | JobEnd::Cached(result))
            if result.encoded_len() <= SMALL_RESULT_BYTES)
    }

    fn ran_out_of_memory(&self) -> bool {
        matches!(self, Self::Failed(failure, _) if failure.class() == FailureClass::OutOfMemory)
    }
}

impl Queue {
    /// Returns the attempts that did not pass the fence.
    pub(super) async fn settle(
        &self,
        fence: Fence,
        endings: Vec<(AttemptId, AttemptEnd)>,
    ) -> Result<Vec<AttemptId>> {
        if endings.is_empty() {
            return Ok(Vec::new());
        }
        let (endings, mut rejected) = latest_of_each_job(endings);
        rejected.extend(match fence {
            Fence::Worker(worker) if endings.values().all(AttemptEnd::is_small_success) => {
                let ends = endings
                    .into_iter()
                    .filter_map(|(attempt, ending)| match ending {
                        AttemptEnd::Final(end) => Some((attempt, end)),
                        _ => None,
                    });
                self.successes.call((worker, ends.collect())).await?
            }
            fence => {
                let commit = async move |queue: Self| queue.commit(&fence, endings).await;
                self.run_to_completion(commit).await?
            }
        });
        Ok(rejected)
    }

    async fn commit(
        &self,
        fence: &Fence,
        mut endings: BTreeMap<AttemptId, AttemptEnd>,
    ) -> Result<Vec<AttemptId>> {
        let attempts: Vec<_> = endings.keys().copied().collect();
        let retries = RetryContext {
            worker: match fence {
                Fence::Worker(worker) => Some(worker),
                Fence::Expired => None,
            },
            fleet: match endings.values().any(AttemptEnd::ran_out_of_memory) {
                true => self.possible_fleet().await?,
                false => Vec::new(),
            },
        };
        let mut transitions = Transitions::default();
        transitions.worker_name = retries.worker.map(|worker| worker.name.as_str());

        let mut transaction = self.pool.begin(Purpose::Write).await?;
        let jobs = attempts.iter().map(|attempt| attempt.job);
        trees::lock(&mut transaction, jobs, TreeLock::Shared).await?;
        for job in lock(&mut transaction, retries.worker, &attempts).await? {
            if let Some(ending) = endings.remove(&job.attempt()) {
                job.plan(ending, &retries, &mut transitions)?;
            }
        }
        let applied = transitions.apply(&mut transaction).await?;
        transaction.commit().await?;

        self.publish(&applied);
        Ok(endings.into_keys().collect())
    }
}

/// A worker that lost a job and claimed it again may send both attempts in one batch. Only the
/// later can hold it, so the others are set apart.
fn latest_of_each_job(
    mut endings: Vec<(AttemptId, AttemptEnd)>,
) -> (BTreeMap<AttemptId, AttemptEnd>, Vec<AttemptId>) {
    let mut superseded = Vec::new();
    endings.sort_by_key(|(attempt, _)| (attempt.job, std::cmp::Reverse(attempt.number)));
    endings.dedup_by(|(other, _), (latest, _)| {
        let same_job = other.job == latest.job;
        superseded.extend((same_job && other != latest).then_some(*other));
        same_job
    });
    (endings.into_iter().collect(), superseded)
}

async fn lock(
    connection: &mut PgConnection,
    worker: Option<&RegisteredWorker>,
    sorted: &[AttemptId],
) -> Result<Vec<LockedJob>> {
    let query = sqlx::query_as(sql!("attempts_fence"))
        .bind(column(sorted, |attempt| attempt.job.0))
        .bind(column(sorted, |attempt| attempt.number.cast_signed()))
        .bind(worker.map(|worker| worker.id.0));
    Ok(query.fetch_all(connection).await?)
}

impl LockedJob {
    fn attempt(&self) -> AttemptId {
        attempt_id(self.job_id, self.attempt)
    }

    fn plan<'a>(
        self,
        ending: AttemptEnd,
        retries: &RetryContext<'a>,
        plan: &mut Transitions<'a>,
    ) -> Result<()> {
        let (attempt, id) = (self.attempt(), JobId(self.job_id));
        match ending {
            AttemptEnd::Final(end) => plan.end(attempt, retries.worker, end),
            AttemptEnd::Failed(failure, report) => {
                plan.record_attempt(id, AttemptOutcome::Failed, Some(&failure));
                match self.consider_retry(failure, retries)? {
                    Ok(retry) => plan.requeue(id, retry),
                    Err(last) => plan.end_locked(id, JobEnd::Failed(last, report)),
                }
            }
            AttemptEnd::FannedOut(next) => {
                plan.record_attempt(id, AttemptOutcome::FannedOut, None);
                self.plan_fan_out(next, plan)?;
            }
            AttemptEnd::Released => {
                plan.record_attempt(id, AttemptOutcome::Released, None);
                let (failures, memory) = (
                    self.failures.cast_unsigned(),
                    self.memory_bytes.cast_unsigned(),
                );
                plan.requeue(id, Retry::at_once(failures, memory));
            }
        }
        Ok(())
    }

    fn plan_fan_out(&self, mut next: NextStep, plan: &mut Transitions) -> Result<()> {
        let request: JobRequest = decode(&self.request)?;
        let parent = Parent {
            id: JobId(self.job_id),
            root: JobId(self.root_id),
            step: self.step + 1,
        };
        for child in &mut next.children {
            child.id = trees::child_id(child.id, parent.id);
            child.request.queue.clone_from(&request.queue);
            child.request.priority = request.priority;
            child.request.no_cache |= request.no_cache;
            child.request.idempotency_key.clear();
        }
        let owner = Owner {
            project: self.project.clone(),
            submitter: self.submitter.map(TokenId),
        };
        plan.fan_out(owner, parent, next);
        Ok(())
    }

    fn consider_retry(
        &self,
        failure: Failure,
        retries: &RetryContext,
    ) -> Result<Result<Retry, Failure>> {
        let request: JobRequest = decode(&self.request)?;
        let scope = Scope::only(&self.project);
        let step = fit::Step::stored(&self.kind, self.needs.as_ref());
        let eligible = fit::eligible(&retries.fleet, step, &request)
            .filter(|worker| fit::serves(worker, &scope));
        let worker = retries.worker.map(|worker| &worker.capabilities);
        let context = FailureContext {
            policy: request.retry.unwrap_or_default(),
            earlier_failures: self.failures.cast_unsigned(),
            memory_request: self.memory_bytes.cast_unsigned(),
            worker_memory: worker.map_or(0, |worker| worker.memory_bytes),
            largest_memory: eligible
                .map(|worker| worker.memory_bytes)
                .max()
                .unwrap_or(0),
        };
        Ok(retry::decide(failure, &context, fastrand::f64()))
    }
}

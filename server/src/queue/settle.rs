//! Ending attempts. One transaction fences a batch of them, decides what becomes of each job, and
//! writes it all, so a result is committed exactly once however often the job ran.

use std::collections::HashMap;

use kiln_proto::v1::{
    AttemptOutcome, Capabilities, Failure, FailureClass, JobRequest, JobResult, JobSpec, JobState,
};
use kiln_proto::{AttemptId, JobId, WorkerId};
use sqlx::PgConnection;
use uuid::Uuid;

use super::cache::CacheKey;
use super::retry::{self, Retry, Setback};
use super::submit::{NewJob, Parent};
use super::transitions::{End, Transitions, TreeLock, lock_trees};
use super::{Queue, fit};
use crate::Result;
use crate::columns::{attempt_arrays, attempt_id, decode, decode_optional};

/// What entitles the caller to end an attempt.
#[derive(Clone, Copy)]
pub enum Fence {
    /// The attempt is this worker's.
    Worker(WorkerId),
    /// The attempt's lease has run out.
    Expired,
}

pub enum Ending {
    Succeeded(JobResult),
    Cached(JobResult),
    Failed(Failure, Option<JobResult>),
    FannedOut(NextStep),
    Released,
}

pub struct NextStep {
    pub children: Vec<NewJob>,
    pub kind: &'static str,
    /// An encoded `JobSpec`.
    pub continuation: Vec<u8>,
}

/// A locked job whose attempt passed the fence.
#[derive(sqlx::FromRow)]
struct Held {
    job_id: Uuid,
    attempt: i32,
    root_id: Uuid,
    step: i32,
    failures: i32,
    memory_bytes: i64,
    kind: String,
    request: Vec<u8>,
    /// Unset for a continuation, whose result also depends on its children.
    first_spec: Option<Vec<u8>>,
    /// Unset once the worker has been forgotten.
    capabilities: Option<Vec<u8>>,
}

impl Ending {
    pub fn failed(class: FailureClass, message: impl ToString) -> Self {
        Self::Failed(Failure::new(class, message), None)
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
        endings: Vec<(AttemptId, Ending)>,
    ) -> Result<Vec<AttemptId>> {
        if endings.is_empty() {
            return Ok(Vec::new());
        }
        let fleet = match endings.iter().any(|(_, ending)| ending.ran_out_of_memory()) {
            true => self.fleet().await?,
            false => Vec::new(),
        };
        let mut endings: HashMap<_, _> = endings.into_iter().collect();

        let mut transaction = self.pool.begin().await?;
        let mut transitions = Transitions::default();
        for job in lock(&mut transaction, fence, endings.keys().copied()).await? {
            if let Some(ending) = endings.remove(&attempt_id(job.job_id, job.attempt)) {
                job.plan(ending, &fleet, &mut transitions)?;
            }
        }
        let new_work = transitions.apply(&mut transaction).await?;
        transaction.commit().await?;

        self.announce(new_work);
        Ok(endings.into_keys().collect())
    }
}

async fn lock(
    connection: &mut PgConnection,
    fence: Fence,
    attempts: impl Iterator<Item = AttemptId>,
) -> Result<Vec<Held>> {
    let (jobs, numbers) = attempt_arrays(attempts);
    lock_trees(connection, &jobs, TreeLock::Shared).await?;
    let worker = match fence {
        Fence::Worker(id) => Some(id.0),
        Fence::Expired => None,
    };
    let query = sqlx::query_as(sql!("attempts_fence"))
        .bind(jobs)
        .bind(numbers)
        .bind(worker);
    Ok(query.fetch_all(connection).await?)
}

impl Held {
    fn id(&self) -> JobId {
        JobId(self.job_id)
    }

    fn plan(self, ending: Ending, fleet: &[Capabilities], plan: &mut Transitions) -> Result<()> {
        let id = self.id();
        match ending {
            Ending::Succeeded(result) => {
                plan.record_attempt(id, AttemptOutcome::Succeeded, None);
                if let Some(key) = self.cache_key()? {
                    plan.cache(key, result.clone());
                }
                plan.end(End::new(id, JobState::Succeeded, Some(&result), None));
            }
            Ending::Cached(result) => {
                plan.record_attempt(id, AttemptOutcome::Cached, None);
                plan.end(End::new(id, JobState::Succeeded, Some(&result), None).cached());
            }
            Ending::Failed(failure, report) => {
                plan.record_attempt(id, AttemptOutcome::Failed, Some(&failure));
                match self.consider_retry(failure, fleet)? {
                    Ok(retry) => plan.requeue(id, retry),
                    Err(last) => {
                        plan.end(End::new(id, JobState::Failed, report.as_ref(), Some(&last)))
                    }
                }
            }
            Ending::FannedOut(next) => {
                plan.record_attempt(id, AttemptOutcome::FannedOut, None);
                self.plan_fan_out(next, plan)?;
            }
            Ending::Released => {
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
        for child in &mut next.children {
            child.request.queue.clone_from(&request.queue);
            child.request.priority = request.priority;
            child.request.no_cache |= request.no_cache;
            child.request.idempotency_key.clear();
        }
        let parent = Parent {
            id: self.id(),
            root: JobId(self.root_id),
            step: self.step + 1,
        };
        plan.fan_out(parent, next);
        Ok(())
    }

    fn worker(&self) -> Result<Option<Capabilities>> {
        decode_optional(self.capabilities.clone())
    }

    fn cache_key(&self) -> Result<Option<CacheKey>> {
        let spec: Option<JobSpec> = self.first_spec.as_deref().map(decode).transpose()?;
        let Some(digest) = spec.and_then(|spec| spec.cache_digest()) else {
            return Ok(None);
        };
        let request = decode(&self.request)?;
        Ok(self
            .worker()?
            .map(|worker| CacheKey::new(digest, &self.kind, &request, &worker)))
    }

    fn consider_retry(
        &self,
        failure: Failure,
        fleet: &[Capabilities],
    ) -> Result<Result<Retry, Failure>> {
        let request: JobRequest = decode(&self.request)?;
        let able = fit::able(fleet, &self.kind, &request);
        let setback = Setback {
            policy: request.retry.unwrap_or_default(),
            earlier_failures: self.failures.cast_unsigned(),
            memory_request: self.memory_bytes.cast_unsigned(),
            worker_memory: self.worker()?.map_or(0, |worker| worker.memory_bytes),
            largest_memory: able.map(|worker| worker.memory_bytes).max().unwrap_or(0),
        };
        Ok(retry::decide(failure, &setback, fastrand::f64()))
    }
}

//! Why a job is not running.

use std::collections::HashMap;

use kiln_proto::v1::{Capabilities, Job, JobRequest, JobState, Pool};
use kiln_proto::{JobId, ProjectName};
use sqlx::PgConnection;
use uuid::Uuid;

use super::{Queue, fit, shares};
use crate::Result;
use crate::access::Scope;
use crate::columns::Time;
use crate::database::Purpose;

#[derive(sqlx::FromRow)]
pub(super) struct Wait {
    job_id: Uuid,
    kind: String,
    needs: Option<serde_json::Value>,
    memory_bytes: i64,
    retry_at: Option<Time>,
    /// A worker reserves capacity for it.
    reserved: bool,
    paused: bool,
    /// Of its project, if that has a limit.
    max_running_slots: Option<i64>,
    running_slots: Option<i64>,
}

/// What could run one project's jobs.
struct Fleet {
    taking_jobs: Vec<Capabilities>,
    drained: Vec<Capabilities>,
    pools: Vec<Pool>,
}

/// Of those among `jobs` that wait or are queued.
pub(super) async fn read(connection: &mut PgConnection, jobs: &[Job]) -> Result<Vec<Wait>> {
    let waiting =
        (jobs.iter()).filter(|job| matches!(job.state(), JobState::Waiting | JobState::Queued));
    let ids = waiting.map(|job| job.id.parse().map(|JobId(id)| id));
    let ids = ids.collect::<Result<Vec<_>, _>>()?;
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let query = sqlx::query_as(sql!("jobs_waiting")).bind(ids);
    Ok(query.fetch_all(connection).await?)
}

impl Queue {
    /// For the jobs of a list, which come without.
    pub(crate) async fn add_waiting_reasons(&self, jobs: &mut [Job]) -> Result<()> {
        let mut snapshot = self.pool.begin(Purpose::Snapshot).await?;
        let waits = read(&mut snapshot, jobs).await?;
        snapshot.commit().await?;
        self.explain_waits(jobs, waits).await
    }

    pub(super) async fn explain_waits(&self, jobs: &mut [Job], waits: Vec<Wait>) -> Result<()> {
        let waits = HashMap::<_, _>::from_iter(waits.iter().map(|it| (it.job_id.to_string(), it)));
        let mut fleets = HashMap::new();
        for job in jobs {
            let Some(wait) = waits.get(&job.id) else {
                continue;
            };
            let mut request = job.request.clone().unwrap_or_default();
            request.requirements.get_or_insert_default().memory_bytes =
                wait.memory_bytes.cast_unsigned();
            if let Some(reason) = wait.hindrance(job, &request) {
                job.waiting_reason = reason;
                continue;
            }
            if !fleets.contains_key(&job.project) {
                fleets.insert(
                    job.project.clone(),
                    self.fleet_of(&job.project.parse()?).await?,
                );
            }
            job.waiting_reason = fleets[&job.project].why_queued(wait, &request);
        }
        Ok(())
    }

    async fn fleet_of(&self, project: &ProjectName) -> Result<Fleet> {
        let scope = Scope::only(project);
        Ok(Fleet {
            taking_jobs: self.offers(&scope).await?,
            drained: self.offers_among(&scope, true).await?,
            pools: self.declared_pools(&scope).await?,
        })
    }
}

impl Wait {
    /// What would hold the job back even if a worker were free.
    fn hindrance(&self, job: &Job, request: &JobRequest) -> Option<String> {
        match (job.state(), self.retry_at) {
            (JobState::Waiting, Some(time)) => {
                Some(format!("retrying at {}", time.format("%T UTC")))
            }
            (JobState::Waiting, None) => Some("waiting for its children".into()),
            _ if self.paused => Some("its queue is paused; see `kiln queues`".into()),
            _ => shares::why_limited(
                &job.project,
                request.slots(),
                self.running_slots?,
                self.max_running_slots?,
            ),
        }
    }
}

impl Fleet {
    fn why_queued(&self, wait: &Wait, request: &JobRequest) -> String {
        let step = fit::Step::stored(&wait.kind, wait.needs.as_ref());
        let fits = |offers| fit::eligible(offers, step, request).next().is_some();
        if fits(&self.taking_jobs) {
            return match wait.reserved {
                true => "a worker is making room for it".into(),
                false => "waiting for a free worker".into(),
            };
        }
        if fits(&self.drained) {
            return "its worker is drained; see `kiln workers`".into();
        }
        if let Some(pool) = self
            .pools
            .iter()
            .find(|it| fits(it.capabilities.as_slice()))
        {
            return format!("waiting for the pool {} to start a worker", pool.name);
        }
        let lacks = (self.taking_jobs.iter()).map(|offer| fit::shortfalls(offer, step, request));
        match lacks.min_by_key(Vec::len) {
            Some(lacks) => format!("no worker fits; the nearest lacks {}", lacks.join(", ")),
            None => "no worker is connected and taking jobs".into(),
        }
    }
}

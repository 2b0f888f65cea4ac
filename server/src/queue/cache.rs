//! The result cache. An entry is valid for one spec on one version of its engine and tools, so a
//! lookup is always made on behalf of a worker.

use std::collections::HashMap;

use kiln_proto::v1::{Capabilities, JobRequest, JobResult};
use kiln_proto::{Digest, JobId, ProjectName};
use prost::Message;
use serde_json::json;
use sqlx::PgConnection;

use super::insert::NewJob;
use super::{Queue, fit};
use crate::Result;
use crate::access::Scope;
use crate::columns::{column, decode};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct CacheKey(pub(super) [u8; 32]);

impl CacheKey {
    /// Each project has a cache of its own. The default one has the keys of a farm without projects.
    pub(super) fn within(project: &ProjectName, key: Digest) -> Self {
        Self(match project.is_default() {
            true => key.0,
            false => Digest::of(format!("project {project} {key}")).0,
        })
    }

    pub(crate) fn new(
        project: &ProjectName,
        spec: Digest,
        kind: &str,
        request: &JobRequest,
        worker: &Capabilities,
    ) -> Self {
        let tools = request.requirements.iter().flat_map(|needs| &needs.tools);
        let tools: Vec<_> = tools.map(|tool| (tool, worker.tools.get(tool))).collect();
        let identity = json!([spec.to_string(), worker.engines.get(kind), tools]);
        Self::within(project, Digest::of(identity.to_string()))
    }
}

impl Queue {
    /// The results that the cache holds for these keys.
    pub(super) async fn cached(
        &self,
        keys: impl Iterator<Item = &CacheKey>,
    ) -> Result<HashMap<CacheKey, JobResult>> {
        let keys: Vec<_> = keys.map(|key| key.0).collect();
        if keys.is_empty() {
            return Ok(HashMap::new());
        }
        let query = sqlx::query_as(sql!("cache_read")).bind(keys);
        let rows: Vec<([u8; 32], Vec<u8>)> = query.fetch_all(&self.pool).await?;
        rows.into_iter()
            .map(|(key, result)| Ok((CacheKey(key), decode(&result)?)))
            .collect()
    }

    /// Answers jobs at submission, so that a hit never waits for a free worker. That is sound only
    /// when every worker that might run the job has the same versions; any other job is looked up
    /// when it is claimed.
    pub(super) async fn answers_from_cache(
        &self,
        project: &ProjectName,
        jobs: &[NewJob],
    ) -> Result<HashMap<JobId, JobResult>> {
        let wanted = |job: &NewJob| job.cache_digest.filter(|_| !job.request.no_cache);
        if jobs.iter().all(|job| wanted(job).is_none()) {
            return Ok(HashMap::new());
        }
        let fleet = self.offers(&Scope::only(project)).await?;
        let keys = column(jobs, |job| {
            let spec = wanted(job)?;
            let mut keys = fit::eligible(&fleet, job.step, &job.request)
                .map(|worker| CacheKey::new(project, spec, job.step.kind, &job.request, worker));
            keys.next().filter(|first| keys.all(|key| key == *first))
        });
        let hits = self.cached(keys.iter().flatten()).await?;
        let answer = |(job, key): (&NewJob, Option<_>)| Some((job.id, hits.get(&key?)?.clone()));
        Ok(jobs.iter().zip(keys).filter_map(answer).collect())
    }
}

pub(crate) async fn store(
    connection: &mut PgConnection,
    key: CacheKey,
    result: &JobResult,
) -> Result<()> {
    sqlx::query(sql!("cache_write"))
        .bind([key.0])
        .bind(result.encode_to_vec())
        .bind(column(&result.blobs()?, |blob| blob.digest.0))
        .execute(connection)
        .await?;
    Ok(())
}

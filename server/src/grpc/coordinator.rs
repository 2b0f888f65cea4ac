//! `kiln.v1.CoordinatorService`.

use std::time::Duration;

use kiln_proto::v1::coordinator_service_server::CoordinatorService;
use kiln_proto::v1::*;
use kiln_proto::{Invalid, version};
use tonic::{Request, Response};

use super::{Reply, open};
use crate::audit::Event;
use crate::services::Services;
use crate::{RetentionPolicy, retention};

/// A negative one is refused, since taking it as zero would remove everything.
fn duration(field: &str, wire: Option<prost_types::Duration>) -> Result<Option<Duration>, Invalid> {
    let parsed = wire.map(Duration::try_from).transpose();
    parsed.map_err(|_| Invalid::new(field, "must not be negative"))
}

#[tonic::async_trait]
impl CoordinatorService for Services {
    async fn get_status(&self, _: Request<GetStatusRequest>) -> Reply<GetStatusResponse> {
        Ok(Response::new(GetStatusResponse {
            version: version::CURRENT.to_string(),
            problems: self.readiness.problems(),
            max_spec_bytes: self.config.limits.max_spec.0,
        }))
    }

    async fn collect_garbage(
        &self,
        request: Request<CollectGarbageRequest>,
    ) -> Reply<CollectGarbageResponse> {
        let ((caller, asked), own) = (open(request)?, self.config.retention);
        let policy = RetentionPolicy {
            keep_jobs: duration("keep_jobs", asked.keep_jobs)?.or(own.keep_jobs),
            keep_cache: duration("keep_cache", asked.keep_cache)?.or(own.keep_cache),
            keep_files: duration("keep_files", asked.keep_files)?.unwrap_or(own.keep_files),
        };
        let occasion = match asked.dry_run {
            true => retention::Occasion::DryRun,
            false => retention::Occasion::Asked,
        };
        policy.validate()?;
        // First, since a run that is cut off has removed things too.
        if !asked.dry_run {
            let event = Event::new(AuditAction::CollectGarbage, "").detail(policy);
            event.record(caller.token(), &self.database.pool).await?;
        }
        let garbage = Some(retention::collect(&self.artifacts, policy, occasion).await?);
        Ok(Response::new(CollectGarbageResponse { garbage }))
    }
}

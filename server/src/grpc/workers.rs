//! `kiln.v1.WorkerService`.

use std::sync::Arc;

use kiln_proto::v1::worker_service_server::WorkerService;
use kiln_proto::v1::*;
use kiln_proto::{AttemptId, time};
use tonic::{Request, Response, Status};

use super::Reply;
use crate::Caller;
use crate::columns::non_empty;
use crate::queue::{Queue, RegisteredWorker};

pub(crate) struct Workers(pub Queue);

impl Workers {
    /// The worker that a request comes from, and the request's message.
    async fn open<T>(
        &self,
        request: Request<T>,
        id: fn(&T) -> &str,
    ) -> Result<(Arc<RegisteredWorker>, T), Status> {
        let (caller, message) = (Caller::of(&request)?, request.into_inner());
        let id = id(&message).parse()?;
        Ok((self.0.registered(caller, id).await?, message))
    }

    fn lease(&self) -> Option<prost_types::Duration> {
        Some(time::to_wire(self.0.lease))
    }
}

#[tonic::async_trait]
impl WorkerService for Workers {
    async fn register(&self, request: Request<RegisterRequest>) -> Reply<RegisterResponse> {
        self.0
            .register(Caller::of(&request)?, request.into_inner())
            .await?;
        Ok(Response::new(RegisterResponse {
            lease: self.lease(),
        }))
    }

    async fn claim(&self, request: Request<ClaimRequest>) -> Reply<ClaimResponse> {
        let (worker, claim) = self.open(request, |r| &r.worker_id).await?;
        let wait = time::from_wire(claim.wait);
        let assignments = self
            .0
            .claim(&worker, claim.free_slots, claim.free_memory_bytes, wait)
            .await?;
        let lease = self.lease();
        Ok(Response::new(ClaimResponse { assignments, lease }))
    }

    async fn heartbeat(&self, request: Request<HeartbeatRequest>) -> Reply<HeartbeatResponse> {
        let (worker, heartbeat) = self.open(request, |r| &r.worker_id).await?;
        let attempts = heartbeat.attempts.iter().map(Some).map(AttemptId::parse);
        let revoked = self
            .0
            .heartbeat(&worker, attempts.collect::<Result<_, _>>()?)
            .await?;
        Ok(Response::new(HeartbeatResponse {
            revoked: revoked.into_iter().map(Into::into).collect(),
            lease: self.lease(),
        }))
    }

    async fn report(&self, request: Request<ReportRequest>) -> Reply<ReportResponse> {
        let (worker, report) = self.open(request, |r| &r.worker_id).await?;
        let attempt = AttemptId::parse(report.attempt.as_ref())?;
        let held = self
            .0
            .store_report(&worker, attempt, &report.lines, report.progress)
            .await?;
        Ok(Response::new(ReportResponse { revoked: !held }))
    }

    async fn complete(&self, request: Request<CompleteRequest>) -> Reply<CompleteResponse> {
        let (worker, batch) = self.open(request, |r| &r.worker_id).await?;
        let rejected = self.0.complete(&worker, batch.completions).await?;
        let rejected = rejected.into_iter().map(Into::into).collect();
        Ok(Response::new(CompleteResponse { rejected }))
    }

    async fn read_children(
        &self,
        request: Request<ReadChildrenRequest>,
    ) -> Reply<ReadChildrenResponse> {
        let (worker, page) = self.open(request, |r| &r.worker_id).await?;
        let attempt = AttemptId::parse(page.attempt.as_ref())?;
        let after = non_empty(&page.after).map(str::parse).transpose()?;
        let children = self.0.children(&worker, attempt, after).await?;
        Ok(Response::new(ReadChildrenResponse { children }))
    }

    async fn find_parts(&self, request: Request<FindPartsRequest>) -> Reply<FindPartsResponse> {
        let (_, wanted) = self.open(request, |r| &r.worker_id).await?;
        let found = self.0.find_parts(wanted.keys).await?;
        Ok(Response::new(FindPartsResponse { found }))
    }

    async fn keep_parts(&self, request: Request<KeepPartsRequest>) -> Reply<KeepPartsResponse> {
        let (_, offered) = self.open(request, |r| &r.worker_id).await?;
        self.0.keep_parts(offered.parts.unwrap_or_default()).await?;
        Ok(Response::new(KeepPartsResponse {}))
    }

    async fn deregister(&self, request: Request<DeregisterRequest>) -> Reply<DeregisterResponse> {
        let (worker, _) = self.open(request, |r| &r.worker_id).await?;
        self.0.deregister(&worker).await?;
        Ok(Response::new(DeregisterResponse {}))
    }

    async fn list_workers(&self, _: Request<ListWorkersRequest>) -> Reply<ListWorkersResponse> {
        let workers = self.0.workers().await?;
        Ok(Response::new(ListWorkersResponse { workers }))
    }

    async fn drain_worker(
        &self,
        request: Request<DrainWorkerRequest>,
    ) -> Reply<DrainWorkerResponse> {
        let id = request.get_ref().worker_id.parse()?;
        self.0.set_draining(id, true).await?;
        Ok(Response::new(DrainWorkerResponse {}))
    }

    async fn resume_worker(
        &self,
        request: Request<ResumeWorkerRequest>,
    ) -> Reply<ResumeWorkerResponse> {
        let ResumeWorkerRequest { worker_id, name } = request.into_inner();
        match (non_empty(&worker_id), non_empty(&name)) {
            (_, None) => self.0.set_draining(worker_id.parse()?, false).await?,
            (None, Some(name)) => self.0.resume_workers_named(name).await?,
            _ => return Err(Status::invalid_argument("give worker_id or name, not both")),
        }
        Ok(Response::new(ResumeWorkerResponse {}))
    }
}

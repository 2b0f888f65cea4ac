//! `kiln.v1.WorkerService`.

use std::sync::Arc;

use kiln_proto::v1::worker_service_server::WorkerService;
use kiln_proto::v1::*;
use kiln_proto::{AttemptId, time};
use tonic::{Request, Response, Status};

use super::{Reply, open, project_of};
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
        let (caller, message) = open(request)?;
        let id = id(&message).parse()?;
        Ok((self.0.registered(&caller, id).await?, message))
    }

    async fn commit(
        &self,
        worker: &Arc<RegisteredWorker>,
        completions: Vec<Completion>,
    ) -> Result<CompleteResponse, Status> {
        let rejected = self.0.complete(worker, completions).await?;
        let rejected = rejected.into_iter().map(Into::into).collect();
        Ok(CompleteResponse { rejected })
    }

    fn lease(&self) -> Option<prost_types::Duration> {
        Some(time::to_wire(self.0.lease))
    }
}

#[tonic::async_trait]
impl WorkerService for Workers {
    async fn register(&self, request: Request<RegisterRequest>) -> Reply<RegisterResponse> {
        let (caller, asked) = open(request)?;
        self.0.register(&caller, asked).await?;
        Ok(Response::new(RegisterResponse {
            lease: self.lease(),
        }))
    }

    async fn claim(&self, request: Request<ClaimRequest>) -> Reply<ClaimResponse> {
        let (worker, claim) = self.open(request, |r| &r.worker_id).await?;
        let completed = Some(self.commit(&worker, claim.completions).await?);
        let wait = time::from_wire(claim.wait);
        let assignments = self
            .0
            .claim(&worker, claim.free_slots, claim.free_memory_bytes, wait)
            .await?;
        let lease = self.lease();
        Ok(Response::new(ClaimResponse {
            assignments,
            lease,
            completed,
        }))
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
        Ok(Response::new(
            self.commit(&worker, batch.completions).await?,
        ))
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
        let project = project_of(&request)?;
        let (_, wanted) = self.open(request, |r| &r.worker_id).await?;
        let found = self.0.find_parts(&project, wanted.keys).await?;
        Ok(Response::new(FindPartsResponse { found }))
    }

    async fn keep_parts(&self, request: Request<KeepPartsRequest>) -> Reply<KeepPartsResponse> {
        let project = project_of(&request)?;
        let (_, offered) = self.open(request, |r| &r.worker_id).await?;
        self.0
            .keep_parts(&project, offered.parts.unwrap_or_default())
            .await?;
        Ok(Response::new(KeepPartsResponse {}))
    }

    async fn deregister(&self, request: Request<DeregisterRequest>) -> Reply<DeregisterResponse> {
        let (worker, _) = self.open(request, |r| &r.worker_id).await?;
        self.0.deregister(&worker).await?;
        Ok(Response::new(DeregisterResponse {}))
    }

    async fn list_workers(
        &self,
        request: Request<ListWorkersRequest>,
    ) -> Reply<ListWorkersResponse> {
        let workers = self.0.workers(&Caller::of(&request)?.scope).await?;
        Ok(Response::new(ListWorkersResponse { workers }))
    }

    async fn drain_worker(
        &self,
        request: Request<DrainWorkerRequest>,
    ) -> Reply<DrainWorkerResponse> {
        let (caller, asked) = open(request)?;
        self.0
            .set_draining(&caller, asked.worker_id.parse()?, true)
            .await?;
        Ok(Response::new(DrainWorkerResponse {}))
    }

    async fn resume_worker(
        &self,
        request: Request<ResumeWorkerRequest>,
    ) -> Reply<ResumeWorkerResponse> {
        let (caller, ResumeWorkerRequest { worker_id, name }) = open(request)?;
        match (non_empty(&worker_id), non_empty(&name)) {
            (_, None) => {
                self.0
                    .set_draining(&caller, worker_id.parse()?, false)
                    .await?
            }
            (None, Some(name)) => self.0.resume_workers_named(&caller, name).await?,
            _ => return Err(Status::invalid_argument("give worker_id or name, not both")),
        }
        Ok(Response::new(ResumeWorkerResponse {}))
    }
}

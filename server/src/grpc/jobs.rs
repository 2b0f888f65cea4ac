//! `kiln.v1.JobService`.

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use kiln_proto::v1::job_service_server::JobService;
use kiln_proto::v1::*;
use tonic::{Request, Response, Status};

use super::{Reply, open};
use crate::observe::callers_span;
use crate::queue::{Owner, Queue};

#[tonic::async_trait]
impl JobService for Queue {
    type WatchJobStream = BoxStream<'static, Result<WatchJobResponse, Status>>;

    async fn submit_jobs(&self, request: Request<SubmitJobsRequest>) -> Reply<SubmitJobsResponse> {
        let span = callers_span(request.metadata().as_ref());
        let (caller, asked) = open(request)?;
        let submissions = self.submit(Owner::of(&caller)?, asked.jobs, &span).await?;
        Ok(Response::new(SubmitJobsResponse { submissions }))
    }

    async fn get_job(&self, request: Request<GetJobRequest>) -> Reply<GetJobResponse> {
        let (caller, asked) = open(request)?;
        let job = Some(self.get(&caller, asked.job_id.parse()?).await?);
        Ok(Response::new(GetJobResponse { job }))
    }

    async fn list_jobs(&self, request: Request<ListJobsRequest>) -> Reply<ListJobsResponse> {
        let (caller, filter) = open(request)?;
        Ok(Response::new(self.list(&caller, filter).await?))
    }

    async fn watch_job(&self, request: Request<WatchJobRequest>) -> Reply<Self::WatchJobStream> {
        let (caller, WatchJobRequest { job_id, after }) = open(request)?;
        let updates = self.watch(caller, job_id.parse()?, after.unwrap_or_default());
        Ok(Response::new(updates.err_into().boxed()))
    }

    async fn read_log(&self, request: Request<ReadLogRequest>) -> Reply<ReadLogResponse> {
        let (caller, ReadLogRequest { job_id, after }) = open(request)?;
        let lines = self
            .log_page(&caller, job_id.parse()?, after.unwrap_or_default())
            .await?;
        Ok(Response::new(ReadLogResponse { lines }))
    }

    async fn cancel_job(&self, request: Request<CancelJobRequest>) -> Reply<CancelJobResponse> {
        let (caller, asked) = open(request)?;
        let job = Some(self.cancel(&caller, asked.job_id.parse()?).await?);
        Ok(Response::new(CancelJobResponse { job }))
    }

    async fn retry_job(&self, request: Request<RetryJobRequest>) -> Reply<RetryJobResponse> {
        let span = callers_span(request.metadata().as_ref());
        let (caller, asked) = open(request)?;
        let job_id = self
            .resubmit(&caller, asked.job_id.parse()?, &span)
            .await?
            .job_id;
        Ok(Response::new(RetryJobResponse { job_id }))
    }
}

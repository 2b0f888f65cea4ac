//! `kiln.v1.JobService`.

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use kiln_proto::v1::job_service_server::JobService;
use kiln_proto::v1::*;
use tonic::{Request, Response, Status};

use super::Reply;
use crate::observe::callers_span;
use crate::queue::Queue;

#[tonic::async_trait]
impl JobService for Queue {
    type WatchJobStream = BoxStream<'static, Result<WatchJobResponse, Status>>;

    async fn submit_jobs(&self, request: Request<SubmitJobsRequest>) -> Reply<SubmitJobsResponse> {
        let caller = callers_span(request.metadata().as_ref());
        let submissions = self.submit(request.into_inner().jobs, &caller).await?;
        Ok(Response::new(SubmitJobsResponse { submissions }))
    }

    async fn get_job(&self, request: Request<GetJobRequest>) -> Reply<GetJobResponse> {
        let job = Some(self.get(request.get_ref().job_id.parse()?).await?);
        Ok(Response::new(GetJobResponse { job }))
    }

    async fn list_jobs(&self, request: Request<ListJobsRequest>) -> Reply<ListJobsResponse> {
        Ok(Response::new(self.list(request.into_inner()).await?))
    }

    async fn watch_job(&self, request: Request<WatchJobRequest>) -> Reply<Self::WatchJobStream> {
        let WatchJobRequest { job_id, after } = request.into_inner();
        let updates = self.watch(job_id.parse()?, after.unwrap_or_default());
        Ok(Response::new(updates.err_into().boxed()))
    }

    async fn read_log(&self, request: Request<ReadLogRequest>) -> Reply<ReadLogResponse> {
        let ReadLogRequest { job_id, after } = request.into_inner();
        let lines = self
            .log_page(job_id.parse()?, after.unwrap_or_default())
            .await?;
        Ok(Response::new(ReadLogResponse { lines }))
    }

    async fn cancel_job(&self, request: Request<CancelJobRequest>) -> Reply<CancelJobResponse> {
        let job = Some(self.cancel(request.get_ref().job_id.parse()?).await?);
        Ok(Response::new(CancelJobResponse { job }))
    }

    async fn retry_job(&self, request: Request<RetryJobRequest>) -> Reply<RetryJobResponse> {
        let caller = callers_span(request.metadata().as_ref());
        let job_id = self
            .resubmit(request.get_ref().job_id.parse()?, &caller)
            .await?
            .job_id;
        Ok(Response::new(RetryJobResponse { job_id }))
    }
}

//! `kiln.v1.QueueService`.

use kiln_proto::v1::queue_service_server::QueueService;
use kiln_proto::v1::*;
use tonic::{Request, Response};

use super::{Reply, open};
use crate::Caller;
use crate::queue::Queue;

#[tonic::async_trait]
impl QueueService for Queue {
    async fn list_queues(&self, request: Request<ListQueuesRequest>) -> Reply<ListQueuesResponse> {
        let queues = self.queues(&Caller::of(&request)?.scope).await?;
        Ok(Response::new(ListQueuesResponse { queues }))
    }

    async fn pause_queue(&self, request: Request<PauseQueueRequest>) -> Reply<PauseQueueResponse> {
        let (caller, asked) = open(request)?;
        self.set_paused(&caller, &asked.name, true).await?;
        Ok(Response::new(PauseQueueResponse {}))
    }

    async fn resume_queue(
        &self,
        request: Request<ResumeQueueRequest>,
    ) -> Reply<ResumeQueueResponse> {
        let (caller, asked) = open(request)?;
        self.set_paused(&caller, &asked.name, false).await?;
        Ok(Response::new(ResumeQueueResponse {}))
    }
}

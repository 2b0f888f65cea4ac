//! `kiln.v1.QueueService`.

use kiln_proto::v1::queue_service_server::QueueService;
use kiln_proto::v1::*;
use tonic::{Request, Response};

use super::Reply;
use crate::queue::Queue;

#[tonic::async_trait]
impl QueueService for Queue {
    async fn list_queues(&self, _: Request<ListQueuesRequest>) -> Reply<ListQueuesResponse> {
        let queues = self.queues().await?;
        Ok(Response::new(ListQueuesResponse { queues }))
    }

    async fn pause_queue(&self, request: Request<PauseQueueRequest>) -> Reply<PauseQueueResponse> {
        self.set_paused(&request.get_ref().name, true).await?;
        Ok(Response::new(PauseQueueResponse {}))
    }

    async fn resume_queue(
        &self,
        request: Request<ResumeQueueRequest>,
    ) -> Reply<ResumeQueueResponse> {
        self.set_paused(&request.get_ref().name, false).await?;
        Ok(Response::new(ResumeQueueResponse {}))
    }
}

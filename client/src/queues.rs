//! A farm's named queues.

use kiln_proto::v1::queue_service_client::QueueServiceClient;
use kiln_proto::v1::*;

use crate::{Client, Result, Transport};

impl Client {
    pub fn queue_service(&self) -> QueueServiceClient<Transport> {
        QueueServiceClient::new(self.transport())
    }

    pub async fn queues(&self) -> Result<Vec<QueueStatus>> {
        let list = || async { self.queue_service().list_queues(ListQueuesRequest {}).await };
        Ok(self.call(list).await?.queues)
    }

    pub async fn pause_queue(&self, name: &str) -> Result<()> {
        let request = || PauseQueueRequest { name: name.into() };
        let pause = || async { self.queue_service().pause_queue(request()).await };
        self.call(pause).await.map(drop)
    }

    pub async fn resume_queue(&self, name: &str) -> Result<()> {
        let request = || ResumeQueueRequest { name: name.into() };
        let resume = || async { self.queue_service().resume_queue(request()).await };
        self.call(resume).await.map(drop)
    }
}

//! Following a job across lost connections, with no log line missed or repeated.

use kiln_proto::JobId;
use kiln_proto::v1::{Job, LogPosition, WatchJobRequest, WatchJobResponse};
use tonic::{Status, Streaming};

use crate::connection::Outage;
use crate::{Client, Result};

/// A job's updates, from the start of its log.
pub struct Watch {
    client: Client,
    id: JobId,
    after: Option<LogPosition>,
    stream: Option<Streaming<WatchJobResponse>>,
}

impl Client {
    pub fn watch(&self, id: JobId) -> Watch {
        Watch {
            client: self.clone(),
            id,
            after: None,
            stream: None,
        }
    }

    /// The job, once it has ended in any way.
    pub async fn wait(&self, id: JobId) -> Result<Job> {
        self.watch(id).until_ended(|_| {}).await
    }
}

impl Watch {
    /// Passes each update to `observe`, and returns the ended job.
    pub async fn until_ended(mut self, mut observe: impl FnMut(&WatchJobResponse)) -> Result<Job> {
        let mut outage = Outage::default();
        loop {
            match self.receive().await {
                Ok(update) => {
                    outage = Outage::default();
                    self.after = update
                        .lines
                        .last()
                        .and_then(|line| line.position)
                        .or(self.after);
                    observe(&update);
                    if let Some(job) = update.job.filter(|job| job.state().has_ended()) {
                        return Ok(job);
                    }
                }
                Err(status) => {
                    self.stream = None;
                    outage
                        .wait(&self.client, self.client.explain(status))
                        .await?;
                }
            }
        }
    }

    async fn receive(&mut self) -> Result<WatchJobResponse, Status> {
        let stream = match &mut self.stream {
            Some(stream) => stream,
            None => {
                let request = WatchJobRequest {
                    job_id: self.id.to_string(),
                    after: self.after,
                };
                let response = self.client.job_service().watch_job(request).await?;
                self.stream.insert(response.into_inner())
            }
        };
        stream
            .message()
            .await?
            .ok_or_else(|| Status::unavailable("the stream ended early"))
    }
}

//! Following a job across lost and stalled connections, with no update missed or repeated.

use std::time::Duration;

use kiln_proto::JobId;
use kiln_proto::v1::{Job, LogPosition, WatchJobRequest, WatchJobResponse};
use tokio::time::timeout;
use tonic::{Status, Streaming};

use crate::connection::Backoff;
use crate::deadline::no_answer;
use crate::{CALL_TIMEOUT, Client, Result};

/// A quiet job cannot be told from a stuck stream, so after this long the stream is opened anew.
const IDLE_TIMEOUT: Duration = Duration::from_secs(15);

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
        let (mut backoff, mut latest) = (Backoff::default(), None);
        loop {
            let mut update = match self.receive().await {
                Ok(update) => update,
                Err(status) => {
                    backoff
                        .wait(&self.client, self.client.explain(status))
                        .await?;
                    continue;
                }
            };
            backoff = Backoff::default();
            let last_line = update.lines.last().and_then(|line| line.position);
            self.after = last_line.or(self.after);
            // Each new stream starts with the job as it stands, which may be no news.
            update.job.take_if(|job| latest.as_ref() == Some(job));
            if update.job.is_some() || !update.lines.is_empty() {
                observe(&update);
            }
            match update.job {
                Some(job) if job.state().has_ended() => return Ok(job),
                job => latest = job.or(latest),
            }
        }
    }

    /// A stream is kept only while it delivers.
    async fn receive(&mut self) -> Result<WatchJobResponse, Status> {
        if let Some(stream) = self.stream.take()
            && let Ok(update) = timeout(IDLE_TIMEOUT, self.read(stream)).await
        {
            return update;
        }
        let request = WatchJobRequest {
            job_id: self.id.to_string(),
            after: self.after,
        };
        let open = async {
            let response = self.client.job_service().watch_job(request).await?;
            self.read(response.into_inner()).await
        };
        let first = timeout(CALL_TIMEOUT, open).await;
        first.unwrap_or_else(|_| Err(no_answer(CALL_TIMEOUT)))
    }

    async fn read(
        &mut self,
        mut stream: Streaming<WatchJobResponse>,
    ) -> Result<WatchJobResponse, Status> {
        let update = stream.message().await?;
        let update = update.ok_or_else(|| Status::unavailable("the stream ended early"))?;
        self.stream = Some(stream);
        Ok(update)
    }
}

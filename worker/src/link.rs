//! The worker's calls to the coordinator.

use std::time::Duration;

use kiln_client::{Client, Error, Result};
use kiln_proto::v1::*;
use kiln_proto::{AttemptId, WorkerId, time};
use tonic::Code;

/// Jobs that were claimed, and how long their first lease lasts.
pub struct Claimed {
    pub assignments: Vec<Assignment>,
    pub lease: Duration,
}

/// Free room on the worker.
#[derive(Clone, Copy)]
pub struct Room {
    pub slots: u32,
    pub memory_bytes: u64,
}

pub struct Link {
    pub client: Client,
    registration: RegisterRequest,
}

impl Link {
    pub fn new(client: Client, name: String, capabilities: Capabilities) -> Self {
        let registration = RegisterRequest {
            worker_id: WorkerId::generate().to_string(),
            name,
            capabilities: Some(capabilities),
        };
        Self {
            client,
            registration,
        }
    }

    fn id(&self) -> String {
        self.registration.worker_id.clone()
    }

    /// Returns the length of a lease.
    pub async fn register(&self) -> Result<Duration> {
        let call = || async {
            self.client
                .worker_service()
                .register(self.registration.clone())
                .await
        };
        Ok(time::from_wire(self.client.call(call).await?.lease))
    }

    pub async fn claim(&self, room: Room, wait: Duration) -> Result<Claimed> {
        let request = || ClaimRequest {
            worker_id: self.id(),
            free_slots: room.slots,
            free_memory_bytes: room.memory_bytes,
            wait: Some(time::to_wire(wait)),
        };
        let call = || async { self.client.worker_service().claim(request()).await };
        let response = match self.client.call(call).await {
            Err(error) if error.code() == Some(Code::NotFound) => {
                self.register().await?;
                self.client.call(call).await?
            }
            other => other?,
        };
        Ok(Claimed {
            assignments: response.assignments,
            lease: time::from_wire(response.lease),
        })
    }

    pub async fn heartbeat(&self, attempts: &[AttemptId]) -> Result<HeartbeatResponse> {
        let request = || HeartbeatRequest {
            worker_id: self.id(),
            attempts: attempts.iter().map(|&attempt| attempt.into()).collect(),
        };
        self.client
            .call(|| async { self.client.worker_service().heartbeat(request()).await })
            .await
    }

    /// Returns whether the attempt has lost its job.
    pub async fn report(
        &self,
        attempt: AttemptId,
        lines: &[LogLine],
        progress: Option<&Progress>,
    ) -> Result<bool> {
        let request = || ReportRequest {
            worker_id: self.id(),
            attempt: Some(attempt.into()),
            lines: lines.to_vec(),
            progress: progress.cloned(),
        };
        let call = || async { self.client.worker_service().report(request()).await };
        Ok(self.client.call(call).await?.revoked)
    }

    pub async fn complete(&self, completions: &[Completion]) -> Result<CompleteResponse> {
        let request = || CompleteRequest {
            worker_id: self.id(),
            completions: completions.to_vec(),
        };
        self.client
            .call(|| async { self.client.worker_service().complete(request()).await })
            .await
    }

    pub async fn children(&self, attempt: AttemptId) -> Result<Vec<Job>> {
        let mut children: Vec<Job> = Vec::new();
        loop {
            let request = || ReadChildrenRequest {
                worker_id: self.id(),
                attempt: Some(attempt.into()),
                after: children
                    .last()
                    .map(|child| child.id.clone())
                    .unwrap_or_default(),
            };
            let call = || async { self.client.worker_service().read_children(request()).await };
            let page = self.client.call(call).await?.children;
            if page.is_empty() {
                return Ok(children);
            }
            children.extend(page);
        }
    }

    pub async fn deregister(&self) -> Result<()> {
        let request = || DeregisterRequest {
            worker_id: self.id(),
        };
        self.client
            .call(|| async { self.client.worker_service().deregister(request()).await })
            .await?;
        Ok(())
    }
}

/// Repeats `step` for as long as the coordinator is away.
pub async fn patiently<T, F: Future<Output = Result<T>>>(step: impl Fn() -> F) -> Result<T> {
    loop {
        match step().await {
            Err(Error::Unreachable(cause)) => tracing::warn!("{cause}"),
            done => return done,
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

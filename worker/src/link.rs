//! The worker's calls to the coordinator.

use std::time::Duration;

use kiln_client::{CALL_TIMEOUT, Client, Error, Result};
use kiln_proto::v1::*;
use kiln_proto::{AttemptId, Invalid, ProjectName, WorkerId, time};
use prost::bytes::Bytes;
use tonic::Code;

use crate::health::{Health, HealthCheck};
use crate::resources::Resources;

/// Jobs that were claimed, and how long their first lease lasts.
pub(crate) struct Claimed {
    pub assignments: Vec<Assignment>,
    pub lease: Duration,
    /// The answer to the completions that went with the claim.
    pub completed: Option<CompleteResponse>,
}

pub(crate) struct Link {
    client: Client,
    /// For the calls that readiness rests on, whose every failure must be seen.
    impatient: Client,
    health: Health,
    registration: RegisterRequest,
}

impl Link {
    pub(crate) fn new(
        client: Client,
        name: String,
        pool: Option<String>,
        capabilities: Capabilities,
        health: Health,
    ) -> Self {
        let registration = RegisterRequest {
            worker_id: WorkerId::generate().to_string(),
            name,
            capabilities: Some(capabilities),
            pool: pool.unwrap_or_default(),
        };
        Self {
            impatient: client.clone().with_retry_timeout(Duration::ZERO),
            client,
            health,
            registration,
        }
    }

    fn id(&self) -> String {
        self.registration.worker_id.clone()
    }

    /// A client that reaches the files and cached parts of this job's project, and of no other.
    pub(crate) fn for_project_of(&self, assignment: &Assignment) -> Result<Client, Invalid> {
        let project = ProjectName::or_default(&assignment.project)?;
        Ok(self.client.in_project(Some(project)))
    }

    /// Returns the length of a lease.
    pub(crate) async fn register(&self) -> Result<Duration> {
        let call = || async {
            self.client
                .worker_service()
                .register(self.registration.clone())
                .await
        };
        Ok(time::from_wire(
            self.client.call_within(CALL_TIMEOUT, call).await?.lease,
        ))
    }

    pub(crate) async fn claim(
        &self,
        room: Resources,
        wait: Duration,
        completions: &[Completion],
    ) -> Result<Claimed> {
        // A poll that waited would hold back the news that pulling works again.
        let wait = if self.health.is_failing(HealthCheck::Pull) {
            Duration::ZERO
        } else {
            wait
        };
        let request = || ClaimRequest {
            worker_id: self.id(),
            free_slots: room.slots,
            free_memory_bytes: room.memory_bytes,
            wait: Some(time::to_wire(wait)),
            completions: completions.to_vec(),
        };
        let call = || async { self.client.worker_service().claim(request()).await };
        let claim = || self.impatient.call_within(wait + CALL_TIMEOUT, call);
        let response = match claim().await {
            Err(error) if error.code() == Some(Code::NotFound) => {
                self.register().await?;
                claim().await
            }
            other => other,
        };
        self.health.record(HealthCheck::Pull, &response);
        let response = response?;
        Ok(Claimed {
            assignments: response.assignments,
            lease: time::from_wire(response.lease),
            completed: response.completed,
        })
    }

    pub(crate) async fn heartbeat(
        &self,
        attempts: &[AttemptId],
        limit: Duration,
    ) -> Result<HeartbeatResponse> {
        let request = || HeartbeatRequest {
            worker_id: self.id(),
            attempts: attempts.iter().map(|&attempt| attempt.into()).collect(),
        };
        let call = || async { self.client.worker_service().heartbeat(request()).await };
        let response = self.impatient.call_within(limit, call).await;
        self.health.record(HealthCheck::Heartbeat, &response);
        response
    }

    /// Returns whether the attempt has lost its job.
    pub(crate) async fn report(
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
        Ok(self.client.call_within(CALL_TIMEOUT, call).await?.revoked)
    }

    pub(crate) async fn complete(&self, completions: &[Completion]) -> Result<CompleteResponse> {
        let request = || CompleteRequest {
            worker_id: self.id(),
            completions: completions.to_vec(),
        };
        self.client
            .call_within(CALL_TIMEOUT, || async {
                self.client.worker_service().complete(request()).await
            })
            .await
    }

    pub(crate) async fn children(&self, attempt: AttemptId) -> Result<Vec<Job>> {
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
            let page = self.client.call_within(CALL_TIMEOUT, call).await?.children;
            if page.is_empty() {
                return Ok(children);
            }
            children.extend(page);
        }
    }

    pub(crate) async fn find_parts(&self, project: &Client, keys: &[Bytes]) -> Result<Vec<Parts>> {
        let request = || FindPartsRequest {
            worker_id: self.id(),
            keys: keys.to_vec(),
        };
        let call = || async { project.worker_service().find_parts(request()).await };
        Ok(self.client.call_within(CALL_TIMEOUT, call).await?.found)
    }

    pub(crate) async fn keep_parts(&self, project: &Client, parts: Parts) -> Result<()> {
        let request = || KeepPartsRequest {
            worker_id: self.id(),
            parts: Some(parts.clone()),
        };
        let call = || async { project.worker_service().keep_parts(request()).await };
        self.client.call_within(CALL_TIMEOUT, call).await.map(drop)
    }

    pub(crate) async fn deregister(&self) -> Result<()> {
        let request = || DeregisterRequest {
            worker_id: self.id(),
        };
        let call = || async { self.client.worker_service().deregister(request()).await };
        match self.client.call(call).await {
            // An earlier try arrived.
            Err(error) if error.code() == Some(Code::NotFound) => Ok(()),
            answer => answer.map(drop),
        }
    }
}

/// Repeats `step` for as long as the coordinator is away.
pub(crate) async fn patiently<T, F: Future<Output = Result<T>>>(step: impl Fn() -> F) -> Result<T> {
    loop {
        match step().await {
            Err(Error::Unreachable(cause)) => tracing::warn!("{cause}"),
            done => return done,
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

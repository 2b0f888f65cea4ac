//! A worker that a test drives call by call, over the real API, to fix the order of events.

use kiln_client::Client;
use kiln_proto::WorkerId;
use kiln_proto::v1::*;

pub(crate) struct ScriptedWorker {
    pub id: String,
    client: Client,
}

impl ScriptedWorker {
    pub(crate) async fn join(client: &Client) -> Self {
        Self::with_engine(client, "noop", "scripted").await
    }

    pub(crate) async fn with_engine(client: &Client, kind: &str, version: &str) -> Self {
        Self::offering(client, kind, version, "*").await
    }

    pub(crate) async fn offering(
        client: &Client,
        kind: &str,
        version: &str,
        project: &str,
    ) -> Self {
        let offer = Capabilities {
            engines: [(kind.into(), version.into())].into(),
            project: project.into(),
            version: kiln_proto::version::CURRENT.into(),
            ..Capabilities::default()
        };
        Self::with_offer(client, offer).await
    }

    /// Fills in the queue, the slots and the memory.
    pub(crate) async fn with_offer(client: &Client, offer: Capabilities) -> Self {
        let id = WorkerId::generate().to_string();
        let capabilities = Some(Capabilities {
            queues: vec!["default".into()],
            slots: 1000,
            memory_bytes: 1000,
            ..offer
        });
        let request = RegisterRequest {
            worker_id: id.clone(),
            name: "scripted".into(),
            capabilities,
            pool: String::new(),
        };
        client.worker_service().register(request).await.unwrap();
        Self {
            id,
            client: client.clone(),
        }
    }

    /// What is there for the taking right now.
    pub(crate) async fn claim(&self, free_slots: u32) -> Vec<Assignment> {
        let request = ClaimRequest {
            worker_id: self.id.clone(),
            free_slots,
            free_memory_bytes: 1000,
            ..ClaimRequest::default()
        };
        self.client
            .worker_service()
            .claim(request)
            .await
            .unwrap()
            .into_inner()
            .assignments
    }

    pub(crate) async fn claim_one(&self) -> Assignment {
        super::eventually("a job can be claimed", async || self.claim(1).await.pop()).await
    }

    /// Whether the outcome was committed.
    pub(crate) async fn complete(&self, job: &Assignment, outcome: Outcome) -> bool {
        let completions = vec![Completion {
            attempt: job.attempt.clone(),
            outcome: Some(outcome),
            released: false,
        }];
        let request = CompleteRequest {
            worker_id: self.id.clone(),
            completions,
        };
        self.client
            .worker_service()
            .complete(request)
            .await
            .unwrap()
            .into_inner()
            .rejected
            .is_empty()
    }

    pub(crate) async fn succeed(&self, job: &Assignment, summary: &str) -> bool {
        let result = JobResult {
            summary_json: format!("{summary:?}"),
            ..JobResult::default()
        };
        self.complete(job, result.into()).await
    }

    /// Whether the lease was renewed.
    pub(crate) async fn heartbeat(&self, job: &Assignment) -> bool {
        let request = HeartbeatRequest {
            worker_id: self.id.clone(),
            attempts: job.attempt.iter().cloned().collect(),
        };
        self.client
            .worker_service()
            .heartbeat(request)
            .await
            .unwrap()
            .into_inner()
            .revoked
            .is_empty()
    }

    /// Whether the line was accepted.
    pub(crate) async fn log(&self, job: &Assignment, line: u32, text: &str) -> bool {
        let position = Some(LogPosition { attempt: 0, line });
        let request = ReportRequest {
            worker_id: self.id.clone(),
            attempt: job.attempt.clone(),
            lines: vec![LogLine {
                position,
                text: text.into(),
                ..LogLine::default()
            }],
            progress: None,
        };
        !self
            .client
            .worker_service()
            .report(request)
            .await
            .unwrap()
            .into_inner()
            .revoked
    }

    pub(crate) async fn leave(self) {
        let request = DeregisterRequest { worker_id: self.id };
        self.client
            .worker_service()
            .deregister(request)
            .await
            .unwrap();
    }
}

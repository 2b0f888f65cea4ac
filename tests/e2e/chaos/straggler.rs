//! A worker with the worst timing. It holds each job until it is given that job anew, and only
//! then sends the first attempt's result, just ahead of the second's. Real workers stop a job whose
//! lease is gone, so they seldom test the fence this hard.

use std::collections::HashMap;
use std::convert::Infallible;

use kiln_client::Client;
use kiln_proto::WorkerId;
use kiln_proto::v1::*;
use serde_json::json;

use super::evidence::{Effect, Evidence};
use crate::rig::millis;

pub(crate) const QUEUE: &str = "straggler";

pub(crate) async fn work(client: &Client, evidence: &Evidence) -> Infallible {
    let id = WorkerId::generate().to_string();
    let mut held = HashMap::new();
    loop {
        for attempt in claim(client, &id).await {
            let Some(stale) = held.insert(attempt.job_id.clone(), attempt.clone()) else {
                continue;
            };
            let refused = complete(client, &id, stale, true).await;
            evidence.add(Effect::StaleResultsOfTheStragglerRefused, refused);
            complete(client, &id, attempt, false).await;
        }
    }
}

async fn claim(client: &Client, id: &str) -> Vec<AttemptRef> {
    let request = ClaimRequest {
        worker_id: id.into(),
        free_slots: 100,
        wait: millis(1000),
        ..ClaimRequest::default()
    };
    let claim = || async { client.worker_service().claim(request.clone()).await };
    match client.call(claim).await {
        Err(error) if error.code() == Some(tonic::Code::NotFound) => {
            register(client, id).await;
            Vec::new()
        }
        answer => {
            let jobs = answer.unwrap().assignments.into_iter();
            jobs.flat_map(|job| job.attempt).collect()
        }
    }
}

async fn register(client: &Client, id: &str) {
    let request = RegisterRequest {
        worker_id: id.into(),
        name: QUEUE.into(),
        capabilities: Some(Capabilities {
            queues: vec![QUEUE.into()],
            slots: 100,
            memory_bytes: 1,
            engines: [("noop".into(), QUEUE.into())].into(),
            ..Capabilities::default()
        }),
        ..RegisterRequest::default()
    };
    let register = || async { client.worker_service().register(request.clone()).await };
    client.call(register).await.unwrap();
}

/// Returns 1 if the result was refused.
async fn complete(client: &Client, id: &str, attempt: AttemptRef, stale: bool) -> usize {
    let result = JobResult {
        summary_json: json!({ "attempt": attempt.number, "stale": stale }).to_string(),
        ..JobResult::default()
    };
    let request = CompleteRequest {
        worker_id: id.into(),
        completions: vec![Completion {
            attempt: Some(attempt),
            outcome: Some(result.into()),
            released: false,
        }],
    };
    let complete = || async { client.worker_service().complete(request.clone()).await };
    client.call(complete).await.unwrap().rejected.len()
}

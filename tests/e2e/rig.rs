//! What the tests are run on, and the jobs that they run.

mod authority;
mod browser;
mod collector;
pub(crate) mod corpus;
mod database;
mod farm;
mod fixture;
mod http;
mod minio;
mod nginx;
mod operator;
mod ports;
mod probe;
mod process;
pub(crate) mod program;
mod programs;
mod proxy;
mod python;
mod sandbox;
mod scripted_worker;
mod small_disk;
mod standby;

use std::time::{Duration, Instant};

use kiln_proto::time;
use kiln_proto::v1::{AttemptOutcome, Job, JobRequest, NoopChildren, NoopSpec, RetryPolicy};

pub(crate) use authority::Authority;
pub(crate) use browser::Browser;
pub(crate) use collector::{Collector, Received};
pub(crate) use farm::Farm;
pub(crate) use http::Http;
pub(crate) use kiln_server::install_crypto;
pub(crate) use minio::Minio;
pub(crate) use nginx::Nginx;
pub(crate) use operator::round_trip;
pub(crate) use ports::free_port;
pub(crate) use probe::until_probe;
pub(crate) use process::{Finished, Process};
pub(crate) use programs::{in_repository, installed, tools_folder};
pub(crate) use proxy::{Proxy, Upstream};
pub(crate) use sandbox::Sandbox;
pub(crate) use scripted_worker::ScriptedWorker;
pub(crate) use small_disk::SmallDisk;
pub(crate) use standby::Standby;

/// Only a test that is going to fail waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(180);

/// Polls until `probe` gives a value.
pub(crate) async fn eventually<T>(what: &str, probe: impl AsyncFnMut() -> Option<T>) -> T {
    within(PATIENCE, what, probe).await
}

async fn within<T>(limit: Duration, what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let since = Instant::now();
    loop {
        if let Some(value) = probe().await {
            return value;
        }
        assert!(since.elapsed() < limit, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

pub(crate) async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    eventually(what, async || holds().await.then_some(())).await;
}

#[cfg(feature = "real-networks")]
pub(crate) fn test_data() -> std::path::PathBuf {
    let folder = std::env::var_os("KILN_TEST_DATA");
    folder
        .expect("KILN_TEST_DATA must name the folder with models/ and chip64/")
        .into()
}

pub(crate) fn millis(count: u64) -> Option<prost_types::Duration> {
    Some(time::to_wire(Duration::from_millis(count)))
}

/// A `noop` job that is retried without delay.
pub(crate) fn noop(change: impl FnOnce(&mut NoopSpec)) -> JobRequest {
    let mut spec = NoopSpec::default();
    change(&mut spec);
    JobRequest {
        retry: Some(RetryPolicy {
            max_attempts: 3,
            backoff: millis(0),
        }),
        ..JobRequest::new(spec)
    }
}

/// The same job, which its first failure ends.
pub(crate) fn once(request: JobRequest) -> JobRequest {
    let retry = Some(RetryPolicy {
        max_attempts: 1,
        backoff: None,
    });
    JobRequest { retry, ..request }
}

pub(crate) fn empty() -> JobRequest {
    noop(|_| {})
}

/// Runs in two processes until something stops it.
pub(crate) fn endless() -> JobRequest {
    noop(never_end)
}

pub(crate) fn never_end(spec: &mut NoopSpec) {
    spec.sleep = millis(3_000_000);
    spec.sleep_in_subprocess = true;
}

pub(crate) fn children(count: u32, change: impl FnOnce(&mut NoopSpec)) -> NoopChildren {
    let mut spec = NoopSpec::default();
    change(&mut spec);
    NoopChildren {
        count,
        spec: Some(spec),
        estimated_cost: 0.0,
    }
}

pub(crate) fn outcomes(job: &Job) -> Vec<AttemptOutcome> {
    job.attempts
        .iter()
        .map(|attempt| attempt.outcome())
        .collect()
}

pub(crate) fn summary(job: &Job) -> serde_json::Value {
    serde_json::from_str(&job.result.as_ref().unwrap().summary_json).unwrap()
}

#[track_caller]
pub(crate) fn assert_contains(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

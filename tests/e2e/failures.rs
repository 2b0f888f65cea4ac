//! Failure classes, retries, timeouts, memory limits and cancellation.

use kiln_proto::v1::AttemptOutcome::{Cancelled, Failed, Succeeded};
use kiln_proto::v1::*;

use crate::rig::*;

fn failing(class: FailureClass, attempts: u32) -> JobRequest {
    noop(|spec| (spec.fail, spec.fail_attempts) = (class.into(), attempts))
}

fn class(job: &Job) -> FailureClass {
    job.failure.as_ref().unwrap().class()
}

#[tokio::test]
async fn the_class_of_a_failure_decides_whether_it_is_retried() {
    let farm = Farm::start().await;
    let _worker = farm.worker("").await;
    for (asked, attempts) in [
        (FailureClass::BadInput, 1),
        (FailureClass::Deterministic, 1),
        (FailureClass::Storage, 3),
        (FailureClass::Crash, 3),
    ] {
        let job = farm.run_job(failing(asked, 0)).await;
        assert_eq!(
            (class(&job), outcomes(&job)),
            (asked, vec![Failed; attempts])
        );
    }

    let job = farm.run_job(failing(FailureClass::Crash, 2)).await;
    assert_eq!(outcomes(&job), [Failed, Failed, Succeeded]);
    assert_contains(
        &job.attempts[0].failure.as_ref().unwrap().message,
        "process was killed",
    );
    assert_eq!(
        (&job.failure, &summary(&job)["attempt"]),
        (&None, &3.into())
    );
}

#[tokio::test]
async fn a_retry_waits_for_its_backoff() {
    let farm = Farm::start().await;
    let _worker = farm.worker("").await;
    let after = |backoff| JobRequest {
        retry: Some(RetryPolicy {
            max_attempts: 2,
            backoff: millis(backoff),
        }),
        ..failing(FailureClass::Storage, 1)
    };
    let patient = farm.submit(after(3_600_000)).await;
    assert_contains(
        farm.until_state(patient, JobState::Waiting)
            .await
            .waiting_reason,
        "retrying at",
    );
    assert_eq!(
        outcomes(&farm.run_job(after(50)).await),
        [Failed, Succeeded]
    );
    assert_eq!(outcomes(&farm.job(patient).await), [Failed]);
    assert_eq!(
        farm.client.cancel(patient).await.unwrap().state(),
        JobState::Cancelled
    );
}

#[tokio::test]
async fn a_timeout_ends_the_job_and_its_processes() {
    let farm = Farm::start().await;
    let _worker = farm.worker("").await;
    let job = farm
        .run_job(JobRequest {
            timeout: millis(1000),
            ..endless()
        })
        .await;
    assert_eq!(
        (class(&job), outcomes(&job)),
        (FailureClass::Timeout, vec![Failed])
    );
    assert_contains(job.failure.unwrap().message, "timeout of 1s");
    farm.until_sleeping(0).await;
}

#[tokio::test]
async fn the_coordinator_ends_a_job_that_its_worker_lets_overrun() {
    let farm = Farm::with_flags("--lease 3s").await;
    let worker = ScriptedWorker::join(&farm.client).await;
    let id = farm
        .submit(JobRequest {
            timeout: millis(100),
            ..empty()
        })
        .await;
    let job = worker.claim_one().await;
    until("the lease is refused", async || {
        !worker.heartbeat(&job).await
    })
    .await;
    assert_eq!(class(&farm.ended(id).await), FailureClass::Timeout);
}

#[tokio::test]
async fn running_out_of_memory_is_retried_with_more_while_a_worker_has_more() {
    let farm = Farm::start().await;
    let _worker = farm.worker("--memory 200MiB").await;
    let asking_for_64 = |mebibytes: u64, sleep| JobRequest {
        requirements: Some(Requirements {
            memory_bytes: 64 << 20,
            ..Requirements::default()
        }),
        retry: Some(RetryPolicy {
            max_attempts: 10,
            backoff: None,
        }),
        ..noop(|spec| (spec.allocate_bytes, spec.sleep) = (mebibytes << 20, millis(sleep)))
    };
    assert_eq!(
        outcomes(&farm.run_job(asking_for_64(90, 2000)).await),
        [Failed, Succeeded]
    );

    let job = farm.run_job(asking_for_64(300, 3_000_000)).await;
    assert_eq!(
        (class(&job), outcomes(&job)),
        (FailureClass::OutOfMemory, vec![Failed; 3])
    );
    assert_contains(
        job.failure.unwrap().message,
        "200.0 MiB (no worker or pool has more",
    );
}

#[tokio::test]
async fn cancelling_kills_the_processes_and_frees_the_slot() {
    let farm = Farm::start().await;
    let _worker = farm.worker("--slots 1").await;
    let running = farm.submit(endless()).await;
    farm.until_sleeping(1).await;
    let (queued, next) = (farm.submit(endless()).await, farm.submit(empty()).await);

    assert_eq!(outcomes(&farm.client.cancel(queued).await.unwrap()), []);
    assert_eq!(
        outcomes(&farm.client.cancel(running).await.unwrap()),
        [Cancelled]
    );
    assert_eq!(farm.ended(next).await.state(), JobState::Succeeded);
    farm.until_sleeping(0).await;
    assert_eq!(
        farm.client.cancel(next).await.unwrap().state(),
        JobState::Succeeded
    );
}

//! Workers, coordinators and the database going away, and the fence that makes it harmless.

use std::fs;

use kiln_proto::v1::AttemptOutcome::{Failed, Released, Running, Succeeded};
use kiln_proto::v1::*;
use rustix::process::Signal;

use crate::rig::*;

#[tokio::test]
async fn a_killed_worker_takes_its_processes_along_and_another_finishes_the_job() {
    let farm = Farm::with_flags("--lease 3s").await;
    let first = farm.worker("").await;
    let id = farm.submit(endless()).await;
    farm.until_sleeping(1).await;
    first.signal(Signal::KILL);
    first.finish().await;
    farm.until_sleeping(0).await;

    let second = ScriptedWorker::join(&farm.client).await;
    assert!(second.succeed(&second.claim_one().await, "second").await);
    let job = farm.ended(id).await;
    assert_eq!(outcomes(&job), [Failed, Succeeded]);
    assert_eq!(
        job.attempts[0].failure.as_ref().unwrap().class(),
        FailureClass::WorkerLost
    );

    let scratch = || {
        fs::read_dir(farm.path("home/work/scratch"))
            .unwrap()
            .map(|entry| entry.unwrap().path())
    };
    let abandoned = scratch().next().unwrap();
    let _third = farm.worker("").await;
    assert!(scratch().all(|folder| folder != abandoned));
}

#[tokio::test]
async fn a_stale_attempt_can_write_nothing() {
    let farm = Farm::with_flags("--lease 3s").await;
    let (id, worker) = (
        farm.submit(empty()).await,
        ScriptedWorker::join(&farm.client).await,
    );
    let stale = worker.claim_one().await;
    let current = worker.claim_one().await;

    assert!(!worker.heartbeat(&stale).await);
    assert!(!worker.log(&stale, 1, "stale").await);
    assert!(!worker.succeed(&stale, "stale").await);
    assert!(
        !ScriptedWorker::join(&farm.client)
            .await
            .succeed(&current, "stranger")
            .await
    );
    assert!(worker.succeed(&current, "current").await);
    assert!(!worker.succeed(&current, "twice").await);

    let job = farm.job(id).await;
    assert_eq!(
        (summary(&job), outcomes(&job)),
        ("current".into(), vec![Failed, Succeeded])
    );
    assert_eq!(farm.client.log(id).await.unwrap(), []);
}

#[tokio::test]
async fn heartbeats_keep_a_job_past_its_lease_and_a_paused_worker_loses_it() {
    let farm = Farm::with_flags("--lease 3s").await;
    let worker = farm.worker("--slots 1").await;
    let id = farm.submit(endless()).await;
    farm.until_sleeping(1).await;

    // A silent worker's job is the clock: when it is taken back, a whole lease has passed.
    let clock = farm.submit(once(empty())).await;
    let rival = ScriptedWorker::join(&farm.client).await;
    rival.claim_one().await;
    assert_eq!(farm.ended(clock).await.state(), JobState::Failed);
    assert_eq!(outcomes(&farm.job(id).await), [Running]);

    worker.pause();
    assert!(rival.succeed(&rival.claim_one().await, "rival").await);
    worker.signal(Signal::CONT);
    farm.until_sleeping(0).await;
    assert_eq!(summary(&farm.job(id).await), "rival");
    assert_eq!(farm.run_job(empty()).await.state(), JobState::Succeeded);
}

#[tokio::test]
async fn a_worker_that_cannot_renew_stops_its_job() {
    let mut farm = Farm::with_flags("--lease 3s").await;
    let _worker = farm.worker("").await;
    farm.submit(endless()).await;
    farm.until_sleeping(1).await;
    farm.server = None;
    farm.until_sleeping(0).await;
}

#[tokio::test]
async fn a_draining_worker_finishes_what_it_can_and_hands_back_the_rest_for_free() {
    let farm = Farm::start().await;
    let mut worker = farm.worker("--slots 2 --grace 1h").await;
    let long = farm.submit(once(endless())).await;
    farm.until_sleeping(1).await;
    let short = farm.submit(noop(|spec| spec.sleep = millis(1500))).await;
    until("the worker has it", async || {
        let job = farm.job(short).await;
        job.progress.is_some() || job.state().has_ended()
    })
    .await;

    worker.signal(Signal::TERM);
    worker.says("stopping").await;
    let late = farm.submit(empty()).await;
    assert_eq!(outcomes(&farm.ended(short).await), [Succeeded]);
    worker.signal(Signal::TERM);
    worker.finish().await.ok();

    let job = farm.job(long).await;
    assert_eq!(
        (job.state(), outcomes(&job)),
        (JobState::Queued, vec![Released])
    );
    assert_eq!(farm.job(late).await.state(), JobState::Queued);
    assert_eq!(farm.client.workers().await.unwrap(), []);
    farm.until_sleeping(0).await;
}

#[tokio::test]
async fn work_goes_on_after_the_coordinator_and_postgres_restart() {
    let mut farm = Farm::start().await;
    let _worker = farm.worker("").await;
    let id = farm.submit(noop(|spec| spec.sleep = millis(1000))).await;
    farm.replace_coordinator().await;
    farm.postgres = None;
    farm.postgres = Some(farm.start_postgres().await);

    assert_eq!(farm.ended(id).await.state(), JobState::Succeeded);
    assert_eq!(farm.run_job(empty()).await.state(), JobState::Succeeded);
}

#[tokio::test]
async fn a_claim_commits_its_outcomes_first_and_fences_them_alike() {
    let farm = Farm::with_flags("--lease 1h").await;
    farm.run("projects limit default --max-running-slots 1")
        .await
        .ok();
    let ids = [farm.submit(empty()).await, farm.submit(empty()).await];
    let worker = ScriptedWorker::join(&farm.client).await;
    let first = worker.claim_one().await.attempt;
    let request = ClaimRequest {
        worker_id: worker.id.clone(),
        free_slots: 1,
        completions: vec![Completion {
            attempt: first.clone(),
            outcome: Some(Outcome::default()),
            released: false,
        }],
        ..ClaimRequest::default()
    };
    for (jobs, rejected) in [(1, None), (0, first)] {
        let answer = farm.client.worker_service().claim(request.clone()).await;
        let answer = answer.unwrap().into_inner();
        assert_eq!(answer.assignments.len(), jobs);
        assert_eq!(answer.completed.unwrap().rejected, Vec::from_iter(rejected));
    }
    assert_eq!(farm.job(ids[0]).await.state(), JobState::Succeeded);
}

#[tokio::test]
async fn a_full_worker_makes_one_call_for_each_job() {
    let farm = Farm::start().await;
    let jobs = [empty(), noop(|spec| spec.output = "x".into())];
    let submitted = farm
        .client
        .submit_all([&jobs[..]; 5].concat())
        .await
        .unwrap();
    let _worker = farm.worker("--slots 1").await;
    for job in submitted {
        let job = farm.ended(job.job_id.parse().unwrap()).await;
        assert_eq!(outcomes(&job), [Succeeded]);
    }
    let metrics = farm.http().get("/metrics").await.text;
    assert_contains(&metrics, r#"route="SubmitJobs""#);
    assert!(!metrics.contains(r#"route="Complete""#), "{metrics}");
}

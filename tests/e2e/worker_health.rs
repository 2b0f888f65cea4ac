//! A worker's readiness follows what it can really do, and a sick one does no harm to jobs.

use std::fs;

use kiln_proto::v1::AttemptOutcome::{Failed, Released, Succeeded};
use kiln_proto::v1::*;
use rustix::process::Signal;

use crate::rig::*;

async fn probed_worker(farm: &Farm, flags: &str) -> (Process, String) {
    let mut worker = farm.spawn(&format!("worker --health-listen 0 {flags}"));
    let url = worker.says("health checks at ").await;
    (worker, url)
}

async fn until_ready(url: &str) {
    until_probe(url, "/readyz", 200, "ready").await;
}

async fn until_unready(url: &str, reason: &str) {
    until_probe(url, "/readyz", 503, reason).await;
    until_probe(url, "/healthz", 200, "ok").await;
}

fn writing(bytes: usize) -> JobRequest {
    once(noop(|spec| spec.output = "x".repeat(bytes)))
}

#[tokio::test]
async fn readiness_follows_joining_stalls_the_database_and_draining() {
    let mut farm = Farm::start().await;
    let proxy = farm.proxy().await;
    proxy.stall();
    let flags = format!("--server {} --grace 1h", proxy.url());
    let (worker, url) = probed_worker(&farm, &flags).await;
    assert!(url.starts_with("http://127.0.0.1:"), "{url}");
    until_unready(&url, "no coordinator has answered").await;
    proxy.resume();
    until_ready(&url).await;

    proxy.stall();
    until_unready(&url, "cannot renew leases").await;
    proxy.resume();
    until_ready(&url).await;

    farm.postgres = None;
    until_unready(&url, "database").await;
    farm.postgres = Some(farm.start_postgres().await);
    until_ready(&url).await;

    farm.submit(endless()).await;
    farm.until_sleeping(1).await;
    worker.signal(Signal::TERM);
    until_unready(&url, "draining").await;
}

#[tokio::test]
async fn a_worker_whose_heartbeats_work_and_whose_claims_fail_is_not_ready() {
    let farm = Farm::start().await;
    let (_worker, url) = probed_worker(&farm, "").await;
    until_ready(&url).await;
    farm.execute_sql("ALTER TABLE live_jobs ADD CONSTRAINT no_claims CHECK (state <> 'running')")
        .await;
    let id = farm.submit(once(empty())).await;
    until_unready(&url, "cannot pull jobs").await;

    farm.execute_sql("ALTER TABLE live_jobs DROP CONSTRAINT no_claims")
        .await;
    until_ready(&url).await;
    assert_eq!(outcomes(&farm.ended(id).await), [Succeeded]);
}

#[tokio::test]
async fn a_worker_with_a_full_disk_costs_jobs_nothing_and_recovers() {
    SmallDisk::of(32, async |disk| {
        let farm = Farm::start().await;
        disk.back(&farm.path("work"));
        let (_worker, url) = probed_worker(&farm, "--work-dir work --slots 1").await;
        until_ready(&url).await;
        disk.fill();
        let jobs = farm.client.submit_all(vec![writing(1); 10]).await.unwrap();
        until_unready(&url, "less than 16.0 MiB free").await;
        let second = farm.run("worker --work-dir work").await;
        second.fails(
            2,
            &[
                "work/kiln-worker-files: cannot be the work_dir",
                "make room",
            ],
        );

        disk.make_room();
        until_ready(&url).await;
        let mut handed_back = 0;
        for job in jobs {
            let job = farm.ended(job.job_id.parse().unwrap()).await;
            assert_eq!(job.state(), JobState::Succeeded, "{job:?}");
            handed_back += job.attempts.len() - 1;
        }
        // Only the poll that was already waiting can have taken one.
        assert!(handed_back <= 1, "{handed_back}");

        farm.write("work/kiln-worker-files/inputs/cached", vec![0; 20 << 20]);
        until("the cache is emptied to make room", async || {
            !farm.path("work/kiln-worker-files/inputs/cached").exists()
        })
        .await;
    })
    .await;
}

#[tokio::test]
async fn a_job_too_large_for_the_disk_fails_clearly_and_the_worker_rests_longer_each_time() {
    SmallDisk::of(17, async |disk| {
        let farm = Farm::with_flags("--max-spec 32MiB").await;
        disk.back(&farm.path("work"));
        let mut worker = farm.worker("--work-dir work --slots 1").await;
        let retry = Some(RetryPolicy {
            max_attempts: 2,
            backoff: millis(0),
        });
        let job = farm
            .run_job(JobRequest {
                retry,
                ..writing(18 << 20)
            })
            .await;
        assert_eq!(outcomes(&job), [Failed, Failed]);
        let message = job.failure.unwrap().message;
        assert_contains(&message, "give the worker a larger work_dir");
        assert_contains(&message, "No space left on device");
        worker.says("taking no other for 2 s").await;

        let next = farm.run_job(writing(1)).await;
        assert_eq!(outcomes(&next), [Succeeded]);
        let start = |attempt: &Attempt| attempt.started_at.unwrap().seconds;
        assert!(start(&next.attempts[0]) - start(&job.attempts[1]) >= 2);
    })
    .await;
}

#[tokio::test]
async fn a_worker_hands_back_a_job_while_its_scratch_folder_is_gone_and_then_makes_it_again() {
    let farm = Farm::start().await;
    let (worker, url) = probed_worker(&farm, "--work-dir work --slots 1").await;
    until_ready(&url).await;
    worker.pause();
    fs::remove_dir_all(farm.path("work")).unwrap();
    let blocker = farm.write("work", "");
    let id = farm.submit(writing(1)).await;
    worker.signal(Signal::CONT);
    until_unready(&url, "work_dir cannot be used").await;

    fs::remove_file(blocker).unwrap();
    let ends = outcomes(&farm.ended(id).await);
    assert!(
        matches!(ends[..], [Succeeded] | [Released, Succeeded]),
        "{ends:?}"
    );
}

#[tokio::test]
async fn a_running_worker_removes_the_scratch_folder_of_one_that_was_killed() {
    let farm = Farm::start().await;
    let _survivor = farm.worker("--work-dir work --queues other").await;
    let victim = farm.worker("--work-dir work").await;
    farm.submit(endless()).await;
    farm.until_sleeping(1).await;
    let folders = || {
        fs::read_dir(farm.path("work/kiln-worker-files/scratch"))
            .unwrap()
            .count()
    };
    assert_eq!(folders(), 2);
    drop(victim);
    until("only the survivor's is left", async || folders() == 1).await;
}

//! Sharing a fleet: reservations for large jobs, no prefetching, idle workers, and paused queues.

use futures::future::join_all;
use kiln_proto::v1::*;

use crate::rig::*;

/// A scripted worker has 1,000 bytes.
fn of_size(memory_bytes: u64) -> JobRequest {
    JobRequest {
        name: memory_bytes.to_string(),
        requirements: Some(Requirements {
            memory_bytes,
            ..Requirements::default()
        }),
        ..empty()
    }
}

/// The sizes of what the worker gets at once, with that much memory free.
async fn claim(farm: &Farm, worker: &ScriptedWorker, free_memory_bytes: u64) -> Vec<String> {
    let request = ClaimRequest {
        completions: Vec::new(),
        worker_id: worker.id.clone(),
        free_slots: 100,
        free_memory_bytes,
        wait: None,
    };
    let claimed = farm.client.worker_service().claim(request).await.unwrap();
    let jobs = claimed.into_inner().assignments.into_iter();
    jobs.map(|job| job.request.unwrap().name).collect()
}

#[tokio::test]
async fn one_worker_keeps_room_for_a_large_job_while_the_others_go_on() {
    let farm = Farm::with_flags("--lease 1h").await;
    let [first, second] = [(); 2].map(|()| ScriptedWorker::join(&farm.client));
    let (first, second) = (first.await, second.await);
    let large = farm.submit(of_size(900)).await;
    farm.submit(of_size(1001)).await;
    let small = vec![of_size(300); 10];
    farm.client.submit_all(small).await.unwrap();

    assert_eq!(claim(&farm, &first, 300).await, [""; 0]);
    assert_contains(farm.job(large).await.waiting_reason, "making room");
    assert_eq!(claim(&farm, &second, 600).await, ["300", "300"]);
    assert_eq!(claim(&farm, &first, 600).await, [""; 0]);
    assert_eq!(claim(&farm, &first, 900).await, ["900"]);
    // Nobody keeps room for a job that no worker could ever run.
    assert_eq!(claim(&farm, &first, 300).await, ["300"]);
}

#[tokio::test]
async fn a_second_worker_joins_in_when_the_first_makes_no_room() {
    let farm = Farm::with_flags("--lease 1s").await;
    let stuck = ScriptedWorker::join(&farm.client).await;
    let other = ScriptedWorker::join(&farm.client).await;
    farm.submit(of_size(900)).await;
    assert_eq!(claim(&farm, &stuck, 300).await, [""; 0]);
    until("the other worker passes up small jobs", async || {
        farm.submit(of_size(300)).await;
        claim(&farm, &other, 300).await.is_empty()
    })
    .await;
    assert_eq!(claim(&farm, &other, 1000).await, ["900"]);
}

#[tokio::test]
async fn a_stream_of_small_jobs_does_not_starve_a_large_one() {
    let farm = Farm::start().await;
    let _worker = farm.worker("--slots 4 --memory 1GiB").await;
    let small = |sleep| JobRequest {
        spec: noop(|spec| spec.sleep = millis(sleep)).spec,
        ..of_size(256 << 20)
    };
    // Unequal lengths, so that the worker is never empty by chance.
    let stream = || {
        (0..400)
            .map(|n| small(100 + n % 7 * 60))
            .collect::<Vec<_>>()
    };
    let mut jobs = stream();
    jobs.insert(6, of_size(1 << 30));
    let submitted = farm.client.submit_all(jobs).await.unwrap();
    let large = farm.ended(submitted[6].job_id.parse().unwrap()).await;
    let started = |job: &Job| {
        let time = job.attempts.first()?.started_at?;
        Some((time.seconds, time.nanos))
    };
    let next = farm.ended(submitted[7].job_id.parse().unwrap()).await;
    assert!(started(&large).unwrap() <= started(&next).unwrap());
}

#[tokio::test]
async fn long_jobs_never_wait_on_one_worker_while_another_is_idle() {
    let farm = Farm::start().await;
    let _workers = join_all([(); 3].map(|()| farm.worker("--slots 2"))).await;
    // A run of short jobs first, after which a worker might think it safe to take more than fits.
    let mut jobs = vec![empty(); 300];
    jobs.extend(vec![endless(); 6]);
    farm.client.submit_all(jobs).await.unwrap();
    farm.until_sleeping(6).await;
    let workers = farm.client.workers().await.unwrap();
    let busy: Vec<_> = workers.iter().map(|worker| worker.busy_slots).collect();
    assert_eq!(busy, [2, 2, 2]);
}

#[tokio::test]
async fn every_idle_worker_is_woken_when_there_is_a_job_for_each() {
    let farm = Farm::with_flags("--lease 1h").await;
    let wait_for_one = async |worker: ScriptedWorker| loop {
        let request = ClaimRequest {
            completions: Vec::new(),
            worker_id: worker.id.clone(),
            free_slots: 1,
            free_memory_bytes: 0,
            wait: millis(20_000),
        };
        let claimed = farm.client.worker_service().claim(request).await.unwrap();
        if let Some(job) = claimed.into_inner().assignments.pop() {
            break job.attempt.unwrap().job_id;
        }
    };
    let workers = join_all((0..150).map(|_| ScriptedWorker::join(&farm.client))).await;
    let (mut taken, submitted) = tokio::join!(
        join_all(workers.into_iter().map(wait_for_one)),
        farm.client.submit_all(vec![empty(); 150])
    );
    taken.sort();
    let submitted = submitted.unwrap().into_iter();
    assert_eq!(taken, Vec::from_iter(submitted.map(|one| one.job_id)));
}

#[tokio::test]
async fn a_paused_queue_takes_jobs_in_and_starts_none_until_it_is_resumed() {
    let farm = Farm::start().await;
    let _worker = farm.worker("--slots 2 --queues default,night").await;
    let nightly = |request| JobRequest {
        queue: "night".into(),
        priority: 1,
        ..request
    };
    let running = farm.submit(nightly(endless())).await;
    farm.until_state(running, JobState::Running).await;
    assert_eq!(farm.run("queues pause night").await.ok().stderr, "");

    let held = farm.submit(nightly(empty())).await;
    assert_eq!(farm.run_job(empty()).await.state(), JobState::Succeeded);
    assert_contains(farm.job(held).await.waiting_reason, "paused");
    let listed = farm.run("queues --json").await.ok().json();
    assert!(listed[0]["paused_at"].is_null() && listed[1]["paused_at"].is_string());
    assert_eq!([&listed[1]["queued"], &listed[1]["running"]], [1, 1]);

    let misspelt = farm.run("queues resume nihgt").await;
    misspelt.fails(2, &["no queue nihgt", "paused: night"]);
    farm.run("queues resume night").await.ok();
    assert_eq!(farm.ended(held).await.state(), JobState::Succeeded);
    assert_contains(farm.run("queues pause nihgt").await.ok().stderr, "spelling");
    farm.run("queues pause a/b*").await.fails(2, &["queue"]);
}

//! Pools that have no workers, their backlogs, and draining a worker from outside.

use kiln_proto::v1::*;

use crate::rig::*;

fn needing(mebibytes: u64, request: JobRequest) -> JobRequest {
    let requirements = Some(Requirements {
        memory_bytes: mebibytes << 20,
        ..Requirements::default()
    });
    JobRequest {
        requirements,
        ..request
    }
}

/// Each pool's queued jobs and wanted workers.
async fn until_backlogs(farm: &Farm, expected: [(u64, u64); 2]) {
    until(&format!("the backlogs are {expected:?}"), async || {
        let pools = farm.client.pools().await.unwrap();
        pools
            .iter()
            .map(|pool| (pool.queued_jobs, pool.wanted_workers))
            .eq(expected)
    })
    .await;
}

#[tokio::test]
async fn each_exclusive_job_wants_a_whole_worker() {
    let farm = Farm::start().await;
    for pool in ["small --memory 100MiB", "large --memory 1GiB"] {
        let declare = format!("worker --declare-pool --slots 4 --pool {pool}");
        farm.run(&declare).await.ok();
    }
    let mut alone = endless();
    alone.requirements.get_or_insert_default().exclusive = Some(true);
    farm.client.submit_all(vec![alone; 3]).await.unwrap();
    until_backlogs(&farm, [(3, 3), (0, 0)]).await;
    let _worker = farm.worker("--pool small --slots 4 --memory 100MiB").await;
    until_backlogs(&farm, [(2, 3), (0, 0)]).await;
}

#[tokio::test]
async fn a_job_counts_toward_the_smallest_pool_that_fits() {
    let farm = Farm::start().await;
    for pool in [
        "large --slots 8 --memory 1GiB",
        "small --slots 4 --memory 100MiB",
    ] {
        farm.run(&format!("worker --declare-pool --pool {pool}"))
            .await
            .ok();
    }
    until_backlogs(&farm, [(0, 0), (0, 0)]).await;
    farm.client.submit_all(vec![endless(); 5]).await.unwrap();
    // Two would need 1,200 MiB, so each takes a worker.
    farm.client
        .submit_all(vec![needing(600, empty()); 2])
        .await
        .unwrap();
    let last = farm.submit(needing(600, empty())).await;
    until_backlogs(&farm, [(5, 2), (3, 3)]).await;
    assert_contains(farm.job(last).await.waiting_reason, "the pool large");

    let _worker = farm.worker("--pool small --slots 4 --memory 100MiB").await;
    until_backlogs(&farm, [(1, 2), (3, 3)]).await;
    farm.client.pause_queue("default").await.unwrap();
    until_backlogs(&farm, [(0, 1), (0, 0)]).await;
    assert_eq!(
        farm.http().get("/api/v1/pools/small").await.json(200)["wanted_workers"],
        1
    );

    assert_eq!(
        farm.run("pools remove large --json").await.ok().json()[0]["name"],
        "small"
    );
    farm.run("pools remove large")
        .await
        .fails(2, &["no pool large"]);
}

#[tokio::test]
async fn a_job_that_runs_out_of_memory_waits_for_a_larger_pool() {
    let farm = Farm::start().await;
    let large = "--pool large --memory 1GiB";
    farm.run(&format!("worker --declare-pool {large}"))
        .await
        .ok();
    let _small = farm.worker("--memory 150MiB").await;
    let id = farm.submit(noop(|spec| {
        spec.allocate_bytes = 200 << 20;
        spec.sleep = millis(1000);
    }));
    let id = id.await;
    until("it waits for the pool", async || {
        farm.job(id).await.waiting_reason.contains("the pool large")
    })
    .await;
    let _large = farm.worker(large).await;
    assert_eq!(
        outcomes(&farm.ended(id).await),
        [AttemptOutcome::Failed, AttemptOutcome::Succeeded]
    );
}

#[tokio::test]
async fn a_drained_worker_keeps_its_jobs_and_gets_no_more() {
    let farm = Farm::start().await;
    let worker = ScriptedWorker::join(&farm.client).await;
    farm.submit(empty()).await;
    let running = worker.claim_one().await;
    assert_contains(
        farm.run("workers drain scripted").await.ok().stdout,
        "1/1000 draining",
    );
    let next = farm.submit(empty()).await;
    assert_eq!(worker.claim(10).await, []);
    assert_contains(farm.job(next).await.waiting_reason, "its worker is drained");
    assert!(worker.heartbeat(&running).await && worker.succeed(&running, "done").await);

    farm.run(&format!("workers resume {}", worker.id))
        .await
        .ok();
    assert_eq!(worker.claim(10).await.len(), 1);
    farm.run("workers drain nobody")
        .await
        .fails(2, &["nobody", "kiln workers"]);
}

#[tokio::test]
async fn a_drain_outlasts_its_worker_until_it_is_resumed() {
    let farm = Farm::start().await;
    farm.submit(empty()).await;
    let first = ScriptedWorker::join(&farm.client).await;
    let drain = format!("/api/v1/workers/{}/drain", first.id);
    assert_eq!(farm.http().post(&drain, "").await.status, 204);
    first.leave().await;

    let restarted = ScriptedWorker::join(&farm.client).await;
    assert_eq!(restarted.claim(10).await, []);
    assert!(farm.client.workers().await.unwrap()[0].draining);
    farm.run(&format!("workers resume {}", restarted.id))
        .await
        .ok();
    restarted.leave().await;
    let resumed = ScriptedWorker::join(&farm.client).await;
    assert_eq!(resumed.claim(10).await.len(), 1);

    farm.run("workers drain scripted").await.ok();
    resumed.leave().await;
    farm.run("workers resume scripted").await.ok();
    let resumed_while_away = ScriptedWorker::join(&farm.client).await;
    assert_eq!(resumed_while_away.claim(10).await.len(), 1);
    let unknown = farm.run("workers resume nobody").await;
    unknown.fails(2, &["nobody", "kiln workers"]);
}

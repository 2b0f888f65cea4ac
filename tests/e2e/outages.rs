//! Trouble that is not a worker's or a job's fault costs the job no attempt, and stops nothing for
//! good.

use kiln_proto::v1::AttemptOutcome::{Released, Running, Succeeded};
use kiln_proto::v1::*;
use rustix::process::Signal;

use crate::rig::*;

/// Long enough for a worker on a loaded machine to be heard from within one.
const LEASE: &str = "--lease 6s";

async fn until_running_again(farm: &Farm, id: kiln_proto::JobId) {
    let job = eventually("the job ends or has a second attempt", async || {
        Some(farm.job(id).await).filter(|job| job.state().has_ended() || job.attempts.len() > 1)
    });
    assert_eq!(outcomes(&job.await), [Released, Running]);
    farm.until_sleeping(1).await;
}

#[tokio::test]
async fn a_database_outage_longer_than_the_lease_costs_no_attempt() {
    let mut farm = Farm::with_flags(LEASE).await;
    let _worker = farm.worker("").await;
    let id = farm.submit(once(endless())).await;
    farm.until_sleeping(1).await;
    let postgres = farm.postgres.take().unwrap();
    farm.crash_postgres(postgres);
    farm.until_sleeping(0).await;
    farm.postgres = Some(farm.start_postgres().await);
    until_running_again(&farm, id).await;
}

#[tokio::test]
async fn losing_every_coordinator_for_longer_than_the_lease_costs_no_attempt() {
    let mut farm = Farm::with_flags(LEASE).await;
    let _worker = farm.worker("").await;
    let id = farm.submit(once(endless())).await;
    farm.until_sleeping(1).await;
    farm.server = None;
    farm.until_sleeping(0).await;
    farm.replace_coordinator_with(LEASE).await;
    until_running_again(&farm, id).await;
}

#[tokio::test]
async fn a_claim_whose_answer_is_lost_costs_no_attempt() {
    let farm = Farm::with_flags(LEASE).await;
    let proxy = farm.proxy().await;
    let mut worker = farm.worker(&format!("--server {}", proxy.url())).await;
    worker.says("pulling jobs").await;
    // The poll is not always waiting when the answers stop.
    let id = eventually("a job is claimed unheard", async || {
        proxy.hold_answers();
        let id = farm.submit(once(empty())).await;
        let job = eventually("it is claimed", async || {
            Some(farm.job(id).await).filter(|job| !job.attempts.is_empty())
        });
        let claimed = job.await;
        proxy.cut();
        let job = farm.ended(id).await;
        (outcomes(&claimed) == [Running] && outcomes(&job) != [Succeeded]).then_some(id)
    })
    .await;
    assert_eq!(outcomes(&farm.job(id).await), [Released, Succeeded]);
}

#[tokio::test]
async fn a_worker_leaves_a_connection_that_has_gone_silent() {
    let farm = Farm::start().await;
    let proxy = farm.proxy().await;
    let _worker = farm.worker(&format!("--server {}", proxy.url())).await;
    assert_eq!(proxy.black_hole(), 1);
    assert_eq!(farm.run_job(empty()).await.state(), JobState::Succeeded);
}

#[tokio::test]
async fn a_coordinator_leaves_database_connections_that_have_gone_silent() {
    let mut farm = Farm::start().await;
    let database = farm.proxy_the_database("--lease 2s").await;
    let id = farm.client.submit(once(empty())).await.unwrap();
    ScriptedWorker::join(&farm.client).await.claim_one().await;

    // Behind this lock the sweep and a poolful of calls are all caught in mid-query.
    let sql = farm.sql();
    let mut lock = sql.begin().await.unwrap();
    sqlx::raw_sql("LOCK live_jobs")
        .execute(&mut *lock)
        .await
        .unwrap();
    farm.client = farm.client.clone().with_retry_timeout(PATIENCE);
    let reads = futures::future::join_all((0..40).map(|_| farm.job(id)));
    let fault = async {
        farm.until_blocked(8).await;
        assert!(database.black_hole() >= 8);
        lock.rollback().await.unwrap();
    };
    tokio::join!(reads, fault);

    let failure = farm.ended(id).await.failure.unwrap();
    assert_eq!(failure.class(), FailureClass::WorkerLost);
    until_probe(farm.client.address(), "/readyz", 200, "ready").await;
}

#[tokio::test]
async fn a_paused_coordinator_loses_its_locks_and_its_late_commit() {
    let farm = Farm::with_flags("--lease 1h").await;
    let (paused, through_paused) = farm.second_coordinator().await;
    let worker = ScriptedWorker::join(&farm.client).await;
    let id = farm.submit(empty()).await;
    let job = worker.claim_one().await;

    // The cancel waits for the row, and is handed it only once its coordinator is paused.
    let sql = farm.sql();
    let mut lock = sql.begin().await.unwrap();
    sqlx::raw_sql("SELECT FROM live_jobs FOR UPDATE")
        .execute(&mut *lock)
        .await
        .unwrap();
    let fault = async {
        farm.until_blocked(1).await;
        paused.pause();
        lock.rollback().await.unwrap();
        assert!(worker.succeed(&job, "done").await);
        paused.signal(Signal::CONT);
    };
    let patient = through_paused.with_retry_timeout(PATIENCE);
    let (told, ()) = tokio::join!(patient.cancel(id), fault);
    assert_eq!(outcomes(&told.unwrap()), [Succeeded]);
    assert_contains(farm.read("postgres/log"), "idle-in-transaction timeout");
}

#[tokio::test]
async fn the_end_of_the_grace_hands_back_jobs_at_no_cost() {
    let farm = Farm::start().await;
    let worker = farm.worker("--grace 200ms").await;
    let id = farm.submit(once(endless())).await;
    farm.until_sleeping(1).await;
    worker.signal(Signal::TERM);
    worker.finish().await.ok();
    farm.until_sleeping(0).await;
    let _next = farm.worker("").await;
    until_running_again(&farm, id).await;
}

/// With every setting at its default. A worker dies at some point between two heartbeats.
#[tokio::test]
#[ignore = "a measurement; `make chaos` runs it"]
async fn measure_how_soon_a_dead_workers_job_restarts() {
    let farm = Farm::start().await;
    let mut worker = farm.worker("").await;
    for phase in 0..5 {
        let request = JobRequest {
            retry: None,
            ..endless()
        };
        let id = farm.submit(request).await;
        farm.until_sleeping(1).await;
        let survivor = farm.worker("").await;
        tokio::time::sleep(std::time::Duration::from_millis(600 * phase)).await;
        drop(std::mem::replace(&mut worker, survivor));
        let since = std::time::Instant::now();
        farm.until_sleeping(0).await;
        farm.until_sleeping(1).await;
        println!(
            "restarted {:.1} s after the kill",
            since.elapsed().as_secs_f64()
        );
        assert_eq!(farm.client.cancel(id).await.unwrap().attempts.len(), 2);
        farm.until_sleeping(0).await;
    }
}

//! A primary that dies for good, and a synchronous standby that is promoted.

use std::time::{Duration, Instant};

use kiln_proto::v1::JobState;

use super::cluster::Cluster;
use super::{history, judge, run};
use crate::rig::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Death {
    /// Its connections are closed.
    Crash,
    /// Nothing is heard from it again, as when its machine is lost.
    Silence,
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn no_job_is_lost_or_committed_twice_when_a_standby_takes_over() {
    fail_over_under_load(Death::Silence, 1).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "timed; `make chaos` runs it"]
async fn work_resumes_within_30_seconds_of_a_promotion() {
    for death in [Death::Crash, Death::Silence] {
        fail_over_under_load(death, fastrand::u64(..1_000_000)).await;
        let times = [pause(death).await, pause(death).await, pause(death).await];
        println!("after a {death:?}, with default settings, work resumed in {times:.1?}");
        assert!(times.iter().all(|time| *time < Duration::from_secs(30)));
    }
}

async fn fail_over_under_load(death: Death, seed: u64) {
    let mut farm = Farm::start().await;
    let standby = Standby::of(&mut farm).await;
    let cluster = Cluster::on(farm, Some(&standby)).await;
    let fail_over = async {
        until("a worker is busy", async || {
            matches!(history::running_on(&cluster.sql, "worker-0").await, Ok(1..))
        })
        .await;
        for node in cluster
            .coordinators
            .iter()
            .filter(|_| death == Death::Silence)
        {
            node.link.stall();
        }
        let primary = cluster.postgres.lock().await.take().unwrap();
        cluster.farm.crash_postgres(primary);
        standby.promote().await;
        let options = standby.sandbox.sql().connect_options();
        cluster.sql.set_connect_options((*options).clone());
        assert!(history::unfinished(&standby.sandbox.sql()).await.unwrap() > 0);
    };
    let ledger = run::drive(&cluster, seed, async |run| {
        tokio::join!(run.wave(&[]), fail_over);
        run.wave(&[]).await;
    })
    .await;
    let jobs = judge(&cluster, &ledger, seed).await.len();
    println!("{jobs} jobs came through a {death:?} of the primary, with seed {seed}");
}

/// From the promotion until a new job has succeeded.
async fn pause(death: Death) -> Duration {
    let mut farm = Farm::start().await;
    let standby = Standby::of(&mut farm).await;
    let (link, database) = farm.database_proxy().await;
    farm.serve_anew(&standby.added_to(&database)).await;
    let _worker = farm.worker("--slots 2").await;
    farm.until_state(farm.submit(endless()).await, JobState::Running)
        .await;
    if death == Death::Silence {
        link.stall();
    }
    let primary = farm.postgres.take().unwrap();
    farm.crash_postgres(primary);
    standby.promote().await;
    let since = Instant::now();
    let patient = farm.client.clone().with_retry_timeout(PATIENCE);
    let job = patient.wait(patient.submit(empty()).await.unwrap()).await;
    assert_eq!(job.unwrap().state(), JobState::Succeeded);
    since.elapsed()
}

//! `kiln bench queue` does the work that it reports.

use kiln_proto::v1::{JobState, ListJobsRequest};

use crate::rig::*;

#[tokio::test]
async fn every_job_that_it_counts_is_in_history() {
    let farm = Farm::start().await;
    let line = "bench queue --jobs 700 --batch 300 --history 50 --samples 5 --slots 40 --json";
    let figures = farm.run(line).await.ok().json();
    let figure = |key: &str| figures[key].as_f64().unwrap();
    assert!(0.0 < figure("p50_ms") && figure("p50_ms") <= figure("p99_ms"));
    assert!(figure("enqueue_per_second") > 0.0 && figure("drain_per_second") > 0.0);

    let all = farm.client.jobs(ListJobsRequest::default(), 9999).await;
    let states: Vec<_> = all.unwrap().iter().map(|job| job.state()).collect();
    let warm_up = 20;
    assert_eq!(states, [JobState::Succeeded].repeat(700 + 50 + 5 + warm_up));
    assert_eq!(farm.client.workers().await.unwrap(), []);
}

#[tokio::test]
async fn it_leaves_alone_a_queue_that_others_serve() {
    let farm = Farm::start().await;
    let _worker = farm.worker("--worker-name busy").await;
    let refused = farm.run("bench queue --queue default").await;
    refused.fails(2, &["busy", "--queue"]);
}

#[tokio::test]
async fn it_leaves_alone_a_paused_queue_that_holds_real_jobs() {
    let farm = Farm::start().await;
    farm.client.pause_queue("night").await.unwrap();
    farm.run("bench model zoo:tiny --queue night --detach")
        .await
        .ok();
    let refused = farm.run("bench queue --queue night").await;
    refused.fails(2, &["the model job", "--queue"]);
    assert!(farm.client.queues().await.unwrap()[0].paused_at.is_some());
}

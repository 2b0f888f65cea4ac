//! `/metrics` and the statistics behind the overview.

use std::fs::File;

use kiln_proto::v1::*;

use crate::rig::*;

async fn until_metric(farm: &Farm, line: &str) {
    let has = async || {
        farm.http()
            .get("/metrics")
            .await
            .text
            .lines()
            .any(|one| one == line)
    };
    until(&format!("/metrics has {line}"), has).await;
}

#[tokio::test]
async fn metrics_count_what_happened_and_promtool_accepts_them() {
    let farm = Farm::with_flags("--lease 1s").await;
    let lost = farm.submit(empty()).await;
    ScriptedWorker::join(&farm.client).await.claim_one().await;
    until_metric(&farm, "kiln_leases_expired_total 1").await;
    let _worker = farm.worker("--pool small --slots 2").await;
    farm.ended(lost).await;
    farm.run_job(noop(|spec| spec.fail = FailureClass::BadInput.into()))
        .await;
    for _ in 0..2 {
        farm.run_job(noop(|spec| spec.cacheable = true)).await;
    }
    farm.client.pause_queue("default").await.unwrap();
    farm.submit(empty()).await;

    for line in [
        "kiln_jobs_submitted_total 5",
        r#"kiln_jobs_ended_total{kind="noop",queue="default",state="succeeded"} 3"#,
        r#"kiln_jobs_ended_total{kind="noop",queue="default",state="failed"} 1"#,
        r#"kiln_attempts_failed_total{class="bad_input"} 1"#,
        r#"kiln_cache_hits_total{kind="noop"} 1"#,
        r#"kiln_job_run_seconds_count{kind="noop"} 2"#,
        r#"kiln_queue_jobs{queue="default",state="queued"} 1"#,
        r#"kiln_queue_paused{queue="default"} 1"#,
        r#"kiln_pool_workers{pool="small"} 1"#,
        "kiln_database_connections_limit 16",
    ] {
        until_metric(&farm, line).await;
    }

    let elsewhere = |n| JobRequest {
        queue: format!("q{n}"),
        ..empty()
    };
    farm.client
        .submit_all((0..300).map(elsewhere).collect())
        .await
        .unwrap();
    until_metric(
        &farm,
        r#"kiln_queue_jobs{queue="(other)",state="queued"} 202"#,
    )
    .await;
    let page = farm.write("metrics.txt", farm.http().get("/metrics").await.text);
    let mut promtool = farm.launch(&installed("promtool"), "check metrics");
    let verdict = promtool.stdin(File::open(page).unwrap()).output().unwrap();
    assert!(verdict.status.success(), "{verdict:?}");
    farm.stranger().get("/metrics").await.problem(401, "token");
}

#[tokio::test]
async fn statistics_add_up_over_coordinators_and_outlive_them() {
    let farm = Farm::start().await;
    let (second, other) = farm.second_coordinator().await;
    let _worker = farm.worker("--slots 4").await;
    farm.run_job(noop(|spec| spec.children = vec![children(5, |_| {})]))
        .await;
    farm.run_job(noop(|spec| spec.fail = FailureClass::BadInput.into()))
        .await;
    farm.until_state(farm.submit(endless()).await, JobState::Running)
        .await;
    let unserved = JobRequest {
        queue: "unserved".into(),
        ..empty()
    };
    other
        .cancel(other.submit(unserved).await.unwrap())
        .await
        .unwrap();
    second.signal(rustix::process::Signal::TERM);
    second.finish().await.ok();

    let sampled = async || {
        let all = farm
            .client
            .statistics(GetStatisticsRequest::default())
            .await
            .unwrap();
        let total = all.total?;
        // Counts are briefly missing on their way from memory to the database.
        let counted = [total.succeeded, total.failed, total.cancelled] == [6, 1, 1];
        (counted && all.busy_slots == 1 && total.utilisation > Some(0.0)).then_some(all)
    };
    let all = eventually(
        "all jobs are counted, and the busy slot is sampled",
        sampled,
    )
    .await;
    let total = all.total.unwrap();
    assert_eq!((all.workers, all.slots, all.periods.len()), (1, 4, 60));
    assert_eq!(
        all.periods
            .iter()
            .map(|period| period.succeeded)
            .sum::<u64>(),
        6
    );
    assert!(total.wait_p50_seconds.unwrap() <= total.wait_p95_seconds.unwrap());
    farm.http()
        .get("/api/v1/statistics?window=8d")
        .await
        .problem(400, "7 days");
}

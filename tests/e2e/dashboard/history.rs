//! Benchmarks' results and their history.

use fantoccini::Locator;
use kiln_proto::v1::*;

use super::texts;
use crate::rig::*;

#[tokio::test]
async fn a_benchmarks_history_marks_its_regression() {
    let farm = Farm::start().await;
    let worker = ScriptedWorker::join(&farm.client).await;
    let mut jobs = Vec::new();
    for scale in [100.0, 101.0, 125.0, 100.0] {
        jobs.push(farm.submit(empty()).await);
        let measurements = vec![Measurement {
            benchmark: "resnet & co".into(),
            machine_class: "laptop".into(),
            metric: "latency".into(),
            unit: "ms".into(),
            higher_is_better: false,
            samples: (0..20).map(|n| scale + f64::from(n % 5)).collect(),
            ..Measurement::default()
        }];
        let result = JobResult {
            measurements,
            ..JobResult::default()
        };
        assert!(
            worker
                .complete(&worker.claim_one().await, result.into())
                .await
        );
    }
    let browser = Browser::signed_in(&farm).await;
    browser.open("/benchmarks").await;
    browser.click("#benchmarks a").await;
    assert_contains(browser.until_shown("tr", "regression").await, "127 ms");
    assert_eq!(
        browser
            .find_all(Locator::Css("circle.alarm"))
            .await
            .unwrap()
            .len(),
        1
    );
    browser.click("tr:has(.bad) a").await;
    browser.until_shown("#status", &jobs[2].to_string()).await;
}

#[tokio::test]
async fn a_history_keeps_different_workloads_apart_and_converts_units() {
    let farm = Farm::start().await;
    let worker = ScriptedWorker::join(&farm.client).await;
    for (workload, value, unit) in [
        ("small", 1.0, "ms"),
        ("large", 1000.0, "ms"),
        ("small", 10.0, "ms"),
        ("large", 1.0, "s"),
        ("large", 5.0, "cycles"),
    ] {
        farm.submit(empty()).await;
        let measurements = vec![Measurement {
            benchmark: "model.onnx".into(),
            machine_class: "laptop".into(),
            metric: "latency".into(),
            unit: unit.into(),
            samples: vec![value],
            workload: workload.into(),
            ..Measurement::default()
        }];
        let result = JobResult {
            measurements,
            ..JobResult::default()
        };
        let claimed = worker.claim_one().await;
        assert!(worker.complete(&claimed, result.into()).await);
    }
    let browser = Browser::signed_in(&farm).await;
    browser.open("/benchmarks").await;
    browser.click("#benchmarks a").await;
    browser.until_shown("#history", "shown apart").await;
    let changes = "[...document.querySelectorAll('#history table.runs')].map((table) =>
        [...table.rows].slice(1).map(({ cells }) => `${cells[2].textContent}${cells[4].textContent}${cells[6].textContent}`))";
    assert_eq!(
        browser.value_of(changes).await,
        serde_json::json!([
            ["large"],
            ["large+0.0%", "large"],
            ["small+900.0%regression", "small"]
        ])
    );
}

#[tokio::test]
async fn a_long_history_is_all_there_with_readable_dates_and_no_dead_links() {
    let farm = Farm::start().await;
    let worker = ScriptedWorker::join(&farm.client).await;
    farm.submit(empty()).await;
    let measurements = vec![Measurement {
        benchmark: "net".into(),
        machine_class: "laptop".into(),
        metric: "errors".into(),
        samples: vec![0.0],
        ..Measurement::default()
    }];
    let result = JobResult {
        measurements,
        ..JobResult::default()
    };
    assert!(
        worker
            .complete(&worker.claim_one().await, result.into())
            .await
    );
    farm.execute_sql(
        "INSERT INTO measurements SELECT benchmark, machine_class, metric, measured_at - n * interval '1 day', \
         gen_random_uuid(), labels, measurement, project FROM measurements, generate_series(1, 619) AS n",
    )
    .await;

    let browser = Browser::signed_in(&farm).await;
    browser.open("/benchmarks").await;
    browser.click("#benchmarks a").await;
    browser.until_shown("#shown", "500 of 620 runs").await;
    let first = texts(&browser, "table.runs time").await;
    assert_eq!(texts(&browser, "#history a[href^='/jobs/']").await.len(), 2);
    assert_contains(
        &texts(&browser, "table.runs tr:last-child").await[0],
        "(job removed)",
    );
    assert_contains(
        &texts(&browser, "table.runs tr:last-child").await[0],
        "+0.0%",
    );
    let gaps = "[...document.querySelectorAll('.chart text')].filter((it) => it.textContent.includes('UTC'))
        .map((it) => it.getBoundingClientRect()).sort((a, b) => a.left - b.left)
        .map((box, index, all) => index === 0 || box.left > all[index - 1].right)";
    assert_eq!(
        browser.value_of(gaps).await,
        serde_json::json!([true, true])
    );
    browser.click("[rel=next]").await;
    browser.until_shown("#shown", "120 of 620 runs").await;
    let all = [first, texts(&browser, "table.runs time").await].concat();
    assert!(all.len() == 620 && all.is_sorted_by(|newer, older| newer > older));
}

#[tokio::test]
async fn each_case_of_a_gather_benchmark_is_named() {
    let farm = Farm::start().await;
    let _worker = farm.worker("").await;
    let line = "bench gather --table-size 1MiB --row-sizes 64,512 --engines pread,auto --indices 10 --batches 1 --json";
    let job = farm.run(line).await.ok().json();
    let browser = Browser::signed_in(&farm).await;
    browser
        .open(&format!("/jobs/{}", job["id"].as_str().unwrap()))
        .await;
    let names = texts(&browser, "#result dt").await;
    assert_eq!(names.len(), job["measurements"].as_array().unwrap().len());
    assert_eq!(
        std::collections::BTreeSet::from_iter(&names).len(),
        names.len()
    );
    assert!(names.contains(&"pread uniform row=512".into()), "{names:?}");
}

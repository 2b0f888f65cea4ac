//! What must not pass: failed and missing benchmarks, single samples, and changed units.

use serde_json::{Value, json};

use super::*;

const MATRIX: &str = "
runner: here
timeout: 5
axes: [{name: net, values: [a, b, c]}]
jobs:
  time:
    tool: {tool: cp, args: ['{{net}}.json', m.json], inputs: ['{{net}}.json'], metrics: m.json, benchmark: net, warmup: 0, repeats: 1}
";

fn figure(value: Value, unit: &str) -> Value {
    json!({ "value": value, "unit": unit, "better": "lower" })
}

/// The time that `cp` takes is no figure of the test's own, so one stands in for it.
fn metrics(latency: Value) -> String {
    json!({ "latency": latency, "wall_time": figure(json!(1), "s") }).to_string()
}

fn around(middle: f64, unit: &str) -> String {
    metrics(figure(
        json!([0.99, 1.0, 1.01].map(|noise| noise * middle)),
        unit,
    ))
}

#[tokio::test]
async fn a_row_that_slows_fails_or_is_missing_fails_the_comparison() {
    let farm = Farm::start().await;
    let _worker = farm.worker("--tools cp=cp --labels runner=here").await;
    farm.write("m.yaml", MATRIX);
    let run = async |commit: &str, flags: &str| {
        let line = format!("matrix m.yaml --submit --json --label commit={commit} {flags}");
        let id = farm.run(&line).await.json()["id"].take();
        [
            id.as_str().unwrap().to_owned(),
            format!("label:commit={commit}"),
        ]
    };
    for (net, latency) in [("a", 1.0), ("b", 10.0), ("c", 100.0)] {
        farm.write(&format!("{net}.json"), around(latency, "ms"));
    }
    let base = run("base", "").await;
    let fewer = run("fewer", "--only net=a --only net=b").await;
    farm.write("a.json", "damaged");
    let broken = run("broken", "").await;
    farm.write("a.json", around(10.0, "ms"));
    let slow = run("slow", &format!("--rerun {}", broken[0])).await;

    for way in 0..2 {
        let compare = async |before: &[String; 2], after: &[String; 2], flags: &str| {
            let line = format!("bench compare {} {} {flags}", before[way], after[way]);
            farm.run(&line).await
        };
        let report = compare(&base, &slow, "--json").await;
        let report = report.fails(1, &["1 of 3 figures regressed"]).json();
        assert_eq!(report["missing"], json!([]));
        let missing = compare(&base, &fewer, "").await;
        missing.fails(1, &["2 of A's figures are missing", "--allow-missing"]);
        compare(&base, &fewer, "--allow-missing").await.ok();
        assert_contains(compare(&fewer, &base, "").await.ok().stdout, "new");
        for before in [&base, &broken] {
            let failed = compare(before, &broken, "--allow-missing").await;
            failed.fails(1, &["1 of B's benchmarks did not succeed", "`a`"]);
        }
    }
}

async fn bench(farm: &Farm, name: &str, commit: &str, metrics: &str) -> Finished {
    farm.write("given.json", metrics);
    let flags = format!("--benchmark {name} --warmup 0 --repeats 1 --label commit={commit} --json");
    let line = format!("tool cp --input given.json --metrics m.json {flags} -- given.json m.json");
    let run = farm.run(&line).await;
    farm.write(&format!("{commit}/{name}.json"), &run.stdout);
    run
}

#[tokio::test]
async fn a_failed_benchmark_counts_until_it_has_succeeded() {
    let farm = Farm::start().await;
    let _worker = farm.worker("--tools cp=cp").await;
    bench(&farm, "old", "a", &around(1.0, "ms")).await.ok();
    bench(&farm, "added", "b", "damaged")
        .await
        .fails(1, &["m.json"]);
    bench(&farm, "old", "b", &around(1.0, "ms")).await.ok();
    let lines = [
        "bench compare a b",
        "bench compare label:commit=a label:commit=b",
    ];
    for line in lines {
        farm.run(line).await.fails(1, &["did not succeed"]);
    }
    farm.run("bench compare b a")
        .await
        .fails(2, &["added.json", "no baseline"]);
    bench(&farm, "added", "b", &around(1.0, "ms")).await.ok();
    for line in lines {
        farm.run(line).await.ok();
    }
}

#[tokio::test]
async fn a_single_sample_that_rises_is_a_regression() {
    let farm = Farm::start().await;
    let _worker = farm.worker("--tools cp=cp").await;
    for (commit, size) in [("a", 100), ("b", 101), ("c", 1000)] {
        let mut metrics: Value = serde_json::from_str(&around(1.0, "ms")).unwrap();
        metrics["size"] = figure(json!(size), "B");
        bench(&farm, "net", commit, &metrics.to_string()).await.ok();
    }
    farm.run("bench compare a b").await.ok();
    let risen = farm.run("bench compare a c").await;
    assert_contains(
        risen.fails(1, &["1 of 2 figures regressed"]).stdout,
        "+900.0%",
    );
}

#[tokio::test]
async fn units_are_converted_or_refused() {
    let farm = Farm::start().await;
    let _worker = farm.worker("--tools cp=cp").await;
    for (commit, metrics) in [
        ("ms", around(1000.0, "ms")),
        ("s", around(1.0, "s")),
        ("slow", around(2.0, "s")),
        ("both", around(1000.0, "ms")),
        ("both", around(1.0, "s")),
        ("cycles", around(1000.0, "cycles")),
        ("reversed", around(1000.0, "ms").replace("lower", "higher")),
    ] {
        bench(&farm, "net", commit, &metrics).await.ok();
    }
    let compare = async |commit: &str| {
        let sides = format!("label:commit=ms label:commit={commit}");
        farm.run(&format!("bench compare {sides} --metric latency --json"))
            .await
    };
    let change = |run: Finished| run.json()["changes"][0]["change"].as_f64().unwrap();
    for commit in ["s", "both"] {
        assert!(change(compare(commit).await.ok()).abs() < 1e-9);
    }
    assert!((change(compare("slow").await.fails(1, &["regressed"])) - 1.0).abs() < 1e-9);
    compare("cycles")
        .await
        .fails(2, &["`latency`", "\"ms\"", "\"cycles\""]);
    compare("reversed")
        .await
        .fails(2, &["lower as better", "higher as better"]);
}

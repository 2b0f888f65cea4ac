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

/// Returns both ways to name the matrix: its id, and its label.
async fn run_matrix(farm: &Farm, commit: &str, flags: &str) -> [String; 2] {
    let line = format!("matrix m.yaml --submit --json --label commit={commit} {flags}");
    let id = farm.run(&line).await.json()["id"].take();
    [
        id.as_str().unwrap().to_owned(),
        format!("label:commit={commit}"),
    ]
}

async fn farm_with_matrix() -> (Farm, Process) {
    let farm = Farm::start().await;
    let worker = farm.worker("--tools cp=cp --labels runner=here").await;
    farm.write("m.yaml", MATRIX);
    for (net, latency) in [("a", 1.0), ("b", 10.0), ("c", 100.0)] {
        farm.write(&format!("{net}.json"), around(latency, "ms"));
    }
    (farm, worker)
}

#[tokio::test]
async fn a_row_that_slows_fails_or_is_missing_fails_the_comparison() {
    let (farm, _worker) = farm_with_matrix().await;
    let run = async |commit: &str, flags: &str| run_matrix(&farm, commit, flags).await;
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

#[tokio::test]
async fn a_row_that_was_taken_over_is_judged_after_retention_has_removed_its_jobs() {
    let (farm, _worker) = farm_with_matrix().await;
    let [first, _] = run_matrix(&farm, "first", "").await;
    let [base, base_label] = run_matrix(&farm, "base", &format!("--rerun {first}")).await;
    farm.write("a.json", around(3.0, "ms"));
    let [slow, _] = run_matrix(&farm, "slow", "").await;
    for (removed, baselines) in [
        (&first, vec![&base, &base_label]),
        (&base, vec![&base_label]),
    ] {
        let remove = format!("DELETE FROM ended_jobs WHERE root_id = '{removed}'");
        assert_eq!(farm.execute_sql(&remove).await, 4);
        for baseline in baselines {
            let compared = farm.run(&format!("bench compare {baseline} {slow}")).await;
            compared.fails(1, &["1 of 3 figures regressed"]);
        }
    }
}

#[tokio::test]
async fn the_figures_of_a_row_that_fails_as_expected_are_not_missing() {
    let (farm, _worker) = farm_with_matrix().await;
    let base = run_matrix(&farm, "base", "").await;
    let mark = "overrides: [{match: {net: a}, expect_failure: true}]";
    farm.write("m.yaml", format!("{MATRIX}{mark}"));
    farm.write("a.json", "damaged");
    let marked = run_matrix(&farm, "marked", "").await;
    let fewer = run_matrix(&farm, "fewer", "--only net=a --only net=b").await;
    for way in 0..2 {
        let compare = async |after: &[String; 2]| {
            let line = format!("bench compare {} {}", base[way], after[way]);
            farm.run(&line).await
        };
        compare(&marked).await.ok();
        let lacks_c = compare(&fewer).await;
        lacks_c.fails(1, &["2 of A's figures are missing"]);
    }
}

async fn bench(farm: &Farm, name: &str, commit: &str, metrics: &str) -> Finished {
    let run = report_figures(farm, name, commit, metrics).await;
    farm.write(&format!("{commit}/{name}.json"), &run.stdout);
    run
}

#[tokio::test]
async fn a_failed_benchmark_counts_until_it_has_succeeded() {
    let farm = Farm::start().await;
    let _worker = worker_with_figures(&farm).await;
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

/// Every such run has the same command, and the same name for its input.
async fn bench_input(farm: &Farm, commit: &str, input: &str) -> Finished {
    farm.write("given.json", input);
    let flags = format!("--benchmark net --warmup 0 --repeats 1 --label commit={commit}");
    let line = format!("tool cp --input given.json --metrics m.json {flags} -- given.json m.json");
    farm.run(&line).await
}

#[tokio::test]
async fn a_tools_inputs_with_one_name_are_never_pooled() {
    let farm = Farm::start().await;
    let _worker = farm.worker("--tools cp=cp").await;
    for (commit, latencies) in [
        ("base", &[1.0, 20.0, 100.0][..]),
        ("one", &[10.0, 20.0, 100.0]),
        ("all", &[10.0, 21.0, 101.0]),
        ("old", &[1.0]),
        ("new", &[2.0]),
    ] {
        for latency in latencies {
            bench_input(&farm, commit, &around(*latency, "ms"))
                .await
                .ok();
        }
    }
    for (before, after, status, message) in [
        ("base", "one", 1, "1 of 3 figures regressed"),
        ("base", "all", 2, "3 in A and 3 in B"),
        ("old", "new", 1, "1 of 1 figures regressed"),
    ] {
        let line = format!("bench compare label:commit={before} label:commit={after}");
        farm.run(&line).await.fails(status, &[message]);
    }
}

#[tokio::test]
async fn a_failure_is_not_hidden_by_the_success_of_something_else() {
    let farm = Farm::start().await;
    let _worker = farm.worker("--tools cp=cp --labels runner=here").await;
    let good = around(1.0, "ms");
    bench_input(&farm, "base", &good).await.ok();

    bench_input(&farm, "input", "damaged").await.fails(1, &[]);

    let model =
        "bench model zoo:tiny --warmup 0 --repeats 1 --round-time 1ms --label commit=setting";
    farm.python("import numpy; numpy.save('no.npy', numpy.ones((1, 7), 'float32'))");
    let misfit = farm.run(&format!("{model} --inputs no.npy --json")).await;
    assert_eq!(misfit.json()["state"], "failed");
    farm.run(model).await.ok();

    farm.write("m.yaml", MATRIX);
    for (net, content) in [("a", "damaged"), ("b", &good), ("c", &good)] {
        farm.write(&format!("{net}.json"), content);
    }
    let matrix = "matrix m.yaml --submit --label commit=row";
    farm.run(matrix).await.fails(1, &["1 of 3 rows"]);
    farm.run(&format!("{matrix} --only net=b")).await.ok();

    for commit in ["input", "setting", "row"] {
        bench_input(&farm, commit, &good).await.ok();
        let line = format!("bench compare label:commit=base label:commit={commit}");
        farm.run(&line)
            .await
            .fails(1, &["1 of B's benchmarks did not succeed"]);
    }
}

#[tokio::test]
async fn a_single_sample_that_rises_is_a_regression() {
    let farm = Farm::start().await;
    let _worker = worker_with_figures(&farm).await;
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
    let _worker = worker_with_figures(&farm).await;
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

#[tokio::test]
async fn a_metric_may_be_zero_exact_and_have_its_own_threshold_by_every_route() {
    let farm = Farm::start().await;
    let _worker = worker_with_figures(&farm).await;
    for (commit, errors, size, latency) in [
        ("a", 0, 1000, 1.0),
        ("b", 0, 1000, 1.15),
        ("c", 1, 1001, 1.25),
    ] {
        let mut metrics: Value = serde_json::from_str(&around(latency, "ms")).unwrap();
        metrics["latency"]["threshold"] = "20%".into();
        metrics["errors"] = json!({ "value": errors, "better": "lower", "exact": true });
        metrics["size"] = figure(json!(size), "B");
        bench(&farm, "net|@all", commit, &metrics.to_string())
            .await
            .ok();
    }
    let regressed = |report: Value| {
        let changes = report["changes"].as_array().unwrap().iter();
        let worse = changes.filter(|it| it["verdict"] == "regressed");
        (
            Vec::from_iter(worse.map(|it| it["metric"].as_str().unwrap())).join(" "),
            report["outcome"] == "passed",
        )
    };
    for (after, rule, expected) in [
        ("b", "", ""),
        ("b", "threshold=1%", ""),
        ("b", "threshold=latency=10%", "latency"),
        ("c", "", "errors latency"),
        ("c", "exact=size", "errors latency size"),
        ("c", "metric=errors", "errors"),
    ] {
        let flag = if rule.is_empty() {
            String::new()
        } else {
            format!("--{rule}")
        };
        let expected = (expected.to_owned(), expected.is_empty());
        for sides in [format!("a {after}"), format!("a label:commit={after}")] {
            let run = farm
                .run(&format!("bench compare {sides} {flag} --json"))
                .await;
            assert_eq!(run.status, Some(i32::from(!expected.1)));
            assert_eq!(regressed(run.json()), expected, "{sides} {rule}");
        }
        let query = format!(
            "a=label:commit=a&b=label:commit={after}&{}",
            rule.replace('%', "%25")
        );
        let answer = farm
            .http()
            .get(&format!("/api/v1/benchmarks/compare?{query}"))
            .await;
        assert_eq!(regressed(answer.json(200)), expected, "{query}");
    }
    farm.run("bench compare a b --threshold latancy=1%")
        .await
        .fails(2, &["`latency`"]);

    let markdown = farm
        .run("bench compare a c --markdown")
        .await
        .fails(1, &["2 of 2"])
        .stdout;
    assert_contains(
        &markdown,
        r"| net\|@&#8203;all | errors | 0  | 1.000  | up from 0 |  | regressed (threshold 0%) |",
    );
    let path = "/api/v1/benchmarks/compare.md?a=label:commit=a&b=label:commit=c";
    assert_eq!(farm.http().get(path).await.text, markdown);
    farm.http()
        .get(&path.replace("commit=c", "commit=d"))
        .await
        .problem(409, "no measurements");
    let bare_switch = farm.http().get(&format!("{path}&quartile")).await;
    bare_switch.problem(400, "quartile=true");
}

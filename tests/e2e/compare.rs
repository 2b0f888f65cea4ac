//! `kiln bench compare`, on results that real jobs have stored. Their figures are the test's own,
//! so that the machine's load cannot change a verdict.

mod across;
mod series;
mod verdicts;

use kiln_proto::v1::{JobRequest, JobResult, Measurement};

use crate::rig::*;

/// Its `cp` can read `figures`, so that runs of one job can report different things.
async fn worker_with_figures(farm: &Farm) -> Process {
    farm.write("figures/given.json", "");
    farm.worker("--tools cp=cp --tool-reads figures").await
}

async fn report_figures(farm: &Farm, name: &str, commit: &str, metrics: &str) -> Finished {
    let given = farm.write("figures/given.json", metrics);
    let flags = format!("--benchmark {name} --warmup 0 --repeats 1 --label commit={commit} --json");
    let line = format!(
        "tool cp --metrics m.json {flags} -- {} m.json",
        given.display()
    );
    farm.run(&line).await
}

async fn measure(farm: &Farm, commit: &str, scale: f64) -> Finished {
    let samples = [100.0, 101.0, 99.0, 102.0, 98.0, 100.5].map(|sample| sample * scale);
    let metrics = serde_json::json!({
        "latency": { "value": samples, "unit": "ms", "better": "lower" },
        "wall_time": { "value": 1, "unit": "s", "better": "lower" },
    });
    report_figures(farm, "net", commit, &metrics.to_string())
        .await
        .ok()
}

#[tokio::test]
async fn like_runs_pass_and_a_slowdown_fails_by_id_by_label_and_from_files() {
    let farm = Farm::start().await;
    let _worker = worker_with_figures(&farm).await;
    let mut sides = Vec::new();
    for (commit, scale) in [("a", 1.0), ("b", 1.01), ("c", 1.2)] {
        let run = measure(&farm, commit, scale).await;
        farm.write(&format!("{commit}.json"), &run.stdout);
        let id = run.json()["id"].as_str().unwrap().to_owned();
        sides.push([
            id,
            format!("label:commit={commit}"),
            format!("{commit}.json"),
        ]);
    }
    let compare = async |words: String| farm.run(&format!("bench compare {words}")).await;
    for ((base, like), slow) in sides[0].iter().zip(&sides[1]).zip(&sides[2]) {
        assert_contains(
            compare(format!("{base} {like}")).await.ok().stdout,
            "unchanged",
        );
        assert_contains(
            compare(format!("{slow} {base}")).await.ok().stdout,
            "improved",
        );
        compare(format!("{base} {slow} --threshold 25%")).await.ok();
        let report = compare(format!("{base} {slow} --json"))
            .await
            .fails(1, &["regressed"])
            .json();
        let figure = |at: &str| report["changes"][0].pointer(at).unwrap().as_f64().unwrap();
        assert!((figure("/change") - 0.2).abs() < 1e-9);
        assert!(
            (0.1..0.2).contains(&figure("/interval/0"))
                && (0.2..0.3).contains(&figure("/interval/1"))
        );
    }

    farm.write(
        "other.json",
        farm.read("c.json").replace(" cores", " other cores"),
    );
    compare("a.json other.json".into())
        .await
        .fails(2, &["share no", "other cores"]);
    compare("a.json c.json --metric wall_time".into())
        .await
        .fails(2, &["--repeats"]);
    compare("a.json c.json --metric latancy".into())
        .await
        .fails(2, &["`latency`"]);
}

#[tokio::test]
async fn runs_that_scatter_among_themselves_are_no_regression() {
    let farm = Farm::start().await;
    let _worker = worker_with_figures(&farm).await;
    for scale in [0.8, 1.0, 1.3] {
        measure(&farm, "a", scale).await;
        measure(&farm, "b", scale * 1.1).await;
    }
    let compared = farm
        .run("bench compare label:commit=a label:commit=b --metric latency")
        .await;
    assert_contains(compared.ok().stdout, "within the noise");
}

#[tokio::test]
async fn more_benchmarks_than_fill_a_page_are_all_listed_in_order() {
    let farm = Farm::start().await;
    let worker = ScriptedWorker::join(&farm.client).await;
    let measurement = |number: u32| Measurement {
        benchmark: format!("net {:04}", number / 3),
        machine_class: "café".into(),
        metric: format!("m{}", number % 3),
        samples: vec![1.0],
        ..Measurement::default()
    };
    let all: Vec<_> = (0..1002).map(measurement).collect();
    for some in all.chunks(50) {
        farm.submit(empty()).await;
        let result = JobResult {
            measurements: some.to_vec(),
            ..JobResult::default()
        };
        let claimed = worker.claim_one().await;
        assert!(worker.complete(&claimed, result.into()).await);
    }
    let listed = farm.client.latest_benchmark_results().await.unwrap();
    assert!(listed.into_iter().flat_map(|one| one.measurement).eq(all));

    let page = async |token: &str| {
        let path = format!("/api/v1/benchmarks?page_token={token}");
        farm.http().get(&path).await
    };
    let first = page("").await.json(200);
    let last = page(first["next_page_token"].as_str().unwrap()).await;
    let counts = [first, last.json(200)].map(|page| page["results"].as_array().unwrap().len());
    assert_eq!(counts, [1000, 2]);
    page("stray").await.problem(400, "page_token");
}

#[tokio::test]
async fn a_label_stands_for_runs_in_the_project_that_the_token_submits_to() {
    let mut farm = Farm::start().await;
    let _worker = worker_with_figures(&farm).await;
    let member = farm.token_with_role("viewer --also vision:submitter").await;
    for token in [member.clone(), farm.token.clone()] {
        farm.variables.push(("KILN_TOKEN", token.clone()));
        measure(&farm, "a", 1.0).await;
        measure(&farm, "b", if token == member { 2.0 } else { 1.0 }).await;
    }
    let compare = "bench compare label:commit=a label:commit=b";
    assert_contains(farm.run(compare).await.ok().stdout, "unchanged");
    let own = farm.run(&format!("{compare} --token {member}")).await;
    assert_contains(own.fails(1, &["regressed"]).stdout, "+100");
}

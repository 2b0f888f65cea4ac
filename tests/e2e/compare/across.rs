//! One back end or engine against another.

use crate::rig::*;

#[tokio::test]
async fn back_ends_are_paired_only_when_asked_and_never_pooled() {
    let farm = Farm::start().await;
    let _worker = farm
        .worker(&format!("--tools mjx={}", installed("python3").display()))
        .await;
    for backend in ["portable", "onnxruntime"] {
        let line = format!(
            "bench model zoo:tiny --backend {backend} --repeats 3 --round-time 1ms --label run=x --json"
        );
        farm.write(
            &format!("{backend}.json"),
            farm.run(&line).await.ok().stdout,
        );
    }
    let compare = async |words: &str| {
        farm.run(&format!("bench compare {words} --threshold 1e9%"))
            .await
    };
    compare("portable.json onnxruntime.json")
        .await
        .fails(2, &["--across"]);
    compare("label:run=x onnxruntime.json --across")
        .await
        .fails(2, &["both on", "--engines"]);
    compare("label:run=x label:run=x --engines portable,pim")
        .await
        .fails(2, &["`pim`", "onnxruntime, portable"]);

    let by_files = compare("portable.json onnxruntime.json --across")
        .await
        .ok()
        .stdout;
    assert_contains(
        &by_files,
        "model zoo:tiny: onnxruntime threads=1 against portable threads=1  latency",
    );
    let by_label = compare("label:run=x label:run=x --engines portable,onnxruntime").await;
    assert_eq!(by_label.ok().stdout, by_files);
}

#[tokio::test]
async fn the_engines_of_one_gather_benchmark_are_compared_case_by_case() {
    let sandbox = Sandbox::new().await;
    let line = "bench gather --table-size 1MiB --row-sizes 64,512 --distributions uniform --engines pread,auto --indices 10 --batches 3 --json";
    sandbox.write("run.json", sandbox.run(line).await.ok().stdout);
    let report = sandbox
        .run("bench compare run.json run.json --engines pread,auto --threshold 100% --json")
        .await
        .ok()
        .json();
    let pairs = report["changes"].as_array().unwrap().iter();
    let engines = pairs.map(|it| serde_json::json!([it["a"]["engine"], it["b"]["engine"]]));
    assert_eq!(
        Vec::from_iter(engines),
        vec![serde_json::json!(["pread", "auto"]); 2]
    );
}

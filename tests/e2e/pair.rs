//! `kiln bench pair`. The tools here report figures of the test's own, so that the machine's load
//! cannot change a verdict.

use serde_json::json;

use crate::rig::*;

/// Its arguments are the scale of its latency, and the noise in thousandths.
const PROGRAM: &str = r#"echo "{\"latency\": {\"value\": $(($1 * (1000 + RANDOM % $2))), \"better\": \"lower\"}}" > m.json; echo $1 > made"#;

async fn pair(farm: &Farm, sides: [&str; 2], flags: &str) -> Finished {
    let mut command = farm.command(&format!("bench pair --json {flags}"));
    Process::spawn(command.args(sides)).finish().await
}

fn side(scale: u32, noise: u32) -> String {
    format!("tool bash --input run.sh --metrics m.json --output made -- run.sh {scale} {noise}")
}

#[tokio::test]
async fn turns_go_on_until_the_interval_decides_or_the_budget_ends() {
    let farm = Farm::start().await;
    let _worker = farm.worker("--tools bash=bash").await;
    farm.write("run.sh", PROGRAM);
    let run = async |scale, noise, flags| {
        pair(
            &farm,
            [&side(100, noise), &side(scale, noise)],
            &format!("--metric latency {flags}"),
        )
        .await
    };
    let steady = run(110, 1, "--out out")
        .await
        .fails(1, &["1 of 1 figures regressed by more than 5%"])
        .json();
    assert_eq!(steady["summary"]["turns"], 8);
    assert_eq!(
        [farm.read("out/a/made"), farm.read("out/b/made")],
        ["100\n", "110\n"]
    );
    assert_contains(
        farm.read("out/comparison.md"),
        "| +10.0% | +10.0% to +10.0% | regressed |",
    );

    let noisy = run(115, 300, "").await.fails(1, &["regressed"]).json();
    assert!(
        noisy["summary"]["changes"][0]["interval"][0]
            .as_f64()
            .unwrap()
            > 0.05
    );
    let copy = run(100, 100, "").await.ok().json();
    assert!(
        copy["summary"]["changes"][0]["interval"][1]
            .as_f64()
            .unwrap()
            <= 0.05
    );
    run(110, 1, "--threshold latency=11%").await.ok();

    run(200, 1, "--budget 1ms")
        .await
        .fails(2, &["after 1 turns", "--budget"]);
    run(200, 1, "--budget 1ms --allow-undecided").await.ok();
    run(100, 1, "--budget 2h")
        .await
        .fails(2, &["budget", "--timeout"]);
    let broken = pair(&farm, [&side(1, 1), "tool bash -- -c 'exit 3'"], "").await;
    broken.fails(1, &["side B", "exit status: 3"]);
    farm.write("junk.onnx", "junk");
    let refused_at_once = pair(&farm, ["model zoo:tiny", "model junk.onnx"], "").await;
    refused_at_once.fails(2, &["side B", "not an ONNX model"]);
    let silent = [&side(1, 1), "tool bash -- -c true"];
    (pair(&farm, silent, "--metric latency").await).fails(1, &["`latency`"]);
    pair(&farm, ["model zoo:tiny --bakend pim", &side(1, 1)], "")
        .await
        .fails(2, &["side A", "--bakend"]);
}

#[tokio::test]
async fn a_matrixs_row_has_the_medians_of_both_sides() {
    let farm = Farm::start().await;
    let _worker = farm.worker("--tools bash=bash --labels runner=here").await;
    farm.write("run.sh", PROGRAM);
    let side = |scale: &str| json!({ "tool": { "tool": "bash", "args": ["run.sh", scale, "1"], "inputs": ["run.sh"], "metrics": "m.json" } });
    let pair =
        json!({ "a": side("3"), "b": side("{{scale}}"), "rules": { "metric": ["latency"] } });
    let axes = json!([{ "name": "scale", "values": ["2"] }]);
    let matrix = json!({ "runner": "here", "timeout": 10, "axes": axes, "jobs": { "gate": { "pair": pair } } });
    farm.write("m.yaml", matrix.to_string());
    let job = farm.run("matrix m.yaml --submit --json").await.ok().json();
    assert_eq!(
        job["summary"]["rows"][0]["metrics"],
        json!({ "a: latency": 3000.0, "b: latency": 2000.0 })
    );
}

#[tokio::test]
async fn models_and_rollouts_are_paired_from_commands_and_from_files() {
    let farm = Farm::start().await;
    let _worker = farm
        .worker(&format!("--tools mjx={}", installed("python3").display()))
        .await;
    let sides = [
        "model zoo:tiny --round-time 1ms",
        "model zoo:tiny --backend onnxruntime --round-time 1ms",
    ];
    let job = pair(&farm, sides, "--threshold 1e9% --out out")
        .await
        .ok()
        .json();
    let latency = job["summary"]["changes"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["metric"] == "latency");
    assert_eq!(
        ["a", "b"].map(|side| latency.unwrap()[side]["engine"].clone()),
        ["portable threads=1", "onnxruntime threads=1"]
    );
    assert!(farm.path("out/b/outputs.npy").exists());

    farm.copy_example("bench/pendulum.xml");
    let rollouts = [
        "rollout --mjcf bench/pendulum.xml --batch_size 2 --nstep 10",
        "rollout --mjcf bench/pendulum.xml --keyframe missing",
    ];
    let refused_by_the_worker = pair(&farm, rollouts, "").await;
    refused_by_the_worker.fails(1, &["side B", "no keyframe"]);
    let rollout = json!({ "rollout": { "mjcf": "pendulum.xml", "batch_size": 2, "nstep": 10 } });
    let both = json!({ "pair": { "a": rollout, "b": rollout, "rules": { "threshold": "1e9%" } } });
    farm.write("bench/pair.json", both.to_string());
    assert_contains(
        farm.run("submit bench/pair.json").await.ok().stdout,
        "8 turns",
    );
    farm.write("bench/side.json", rollout.to_string());
    pair(&farm, ["bench/side.json"; 2], "--threshold 1e9%")
        .await
        .ok();
    farm.write(
        "bench/side.json",
        json!({ "queue": "other", "rollout": rollout["rollout"] }).to_string(),
    );
    pair(&farm, ["bench/side.json"; 2], "")
        .await
        .fails(2, &["side A", "one job"]);
}

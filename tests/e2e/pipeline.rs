//! The main job through the queue: files up, a verified program down, and one message for each
//! kind of bad input.

use std::fs;

use kiln_client::Inputs;
use kiln_pim_machine::target::{NOC_FILE, Target};
use kiln_pim_model::builder::Builder;
use kiln_pim_model::zoo;
use kiln_proto::v1::pipeline_spec::{self, Model};
use kiln_proto::v1::*;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::rig::*;

mod answers;
mod evaluation;
#[cfg(feature = "real-networks")]
mod real_networks;

const SMALL_SEARCH: &str = "--evaluation-budget 8";

/// Writes `nets/tiny.onnx`, and a changed mesh64 as `chips/chip.json` with its NoC file.
fn write_inputs(sandbox: &Sandbox, change: impl FnOnce(&mut Value)) {
    sandbox.write("nets/tiny.onnx", zoo::model("tiny").unwrap().bytes());
    let target = Target::builtin("mesh64").unwrap();
    let mut config = target.config_json();
    change(&mut config["chip_config"]);
    sandbox.write("chips/chip.json", config.to_string());
    let noc = fs::File::create(sandbox.path("chips").join(NOC_FILE));
    target
        .write_noc(std::io::BufWriter::new(noc.unwrap()))
        .unwrap();
}

async fn compile(sandbox: &Sandbox, flags: &str) -> Finished {
    let finished = sandbox
        .run(&format!(
            "pipeline nets/tiny.onnx --target chips/chip.json --out out {flags}"
        ))
        .await;
    assert!(!finished.stderr.contains("scratch"), "{finished:#?}");
    finished
}

fn report(sandbox: &Sandbox) -> Value {
    serde_json::from_str(&sandbox.read("out/pipeline_selection.json")).unwrap()
}

/// An .npy file of float32 samples, each of `shape`.
fn npy(samples: usize, shape: &[usize]) -> Vec<u8> {
    let dims: String = shape.iter().map(|dim| format!("{dim}, ")).collect();
    let header =
        format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({samples}, {dims})}}");
    let mut bytes = [
        b"\x93NUMPY\x01\x00\x76\x00",
        format!("{header:117}\n").as_bytes(),
    ]
    .concat();
    let count = samples * shape.iter().product::<usize>();
    bytes.extend((0..count).flat_map(|n| (n as f32 * 0.37).sin().to_le_bytes()));
    bytes
}

#[tokio::test]
async fn a_model_comes_back_verified_and_the_same_submit_is_a_cache_hit() {
    let farm = Farm::start().await;
    let _worker = farm.worker("").await;
    write_inputs(&farm, |chip| chip["core_config"]["author"] = "me".into());
    let graph = zoo::model("tiny")
        .unwrap()
        .import(&Default::default())
        .unwrap();
    farm.write("x.npy", npy(3, &graph.inputs[0].dims[1..]));
    let flags = format!("--calibration x.npy --verify x.npy {SMALL_SEARCH}");

    let first = compile(&farm, &flags).await.ok();
    assert_contains(&first.stdout, "bit-exact on 3 samples");
    assert_contains(&first.stdout, "out/report.html");
    assert_eq!(
        (&report(&farm)["status"], &report(&farm)["model"]),
        (&"selected".into(), &"tiny.onnx".into())
    );
    let simulated = farm
        .run("simulate out/program.json.gz --target out/chip.json --json")
        .await
        .ok();
    assert_eq!(
        simulated.json()["interval_ns"],
        report(&farm)["simulated_interval_ns"]
    );
    let outputs = fs::read(farm.path("out/outputs.npy")).unwrap();

    fs::remove_dir_all(farm.path("out")).unwrap();
    let second = compile(&farm, &flags).await.ok();
    assert_contains(&second.stdout, "cache hit");
    assert!(first.stderr.contains("uploaded") && !second.stderr.contains("uploaded"));
    assert_eq!(fs::read(farm.path("out/outputs.npy")).unwrap(), outputs);
    for run in [first, second] {
        let warnings: Vec<_> = run
            .stderr
            .lines()
            .filter(|line| line.contains("author"))
            .collect();
        assert_eq!(warnings.len(), 1, "{run:#?}");
        assert!(
            warnings[0].starts_with("warning: chip.json") && warnings[0].contains("no effect"),
            "{run:#?}"
        );
    }

    farm.write("x.npy", npy(2, &graph.inputs[0].dims[1..]));
    assert_contains(compile(&farm, &flags).await.ok().stdout, "succeeded in");
}

#[tokio::test]
async fn a_worker_with_a_changed_engine_is_given_the_job_again() {
    let farm = Farm::start().await;
    let worker = farm.worker("").await;
    let line = format!("pipeline zoo:tiny --target mesh64 {SMALL_SEARCH}");
    farm.run(&format!("{line} --out out")).await.ok();
    worker.signal(Signal::TERM);
    worker.finish().await.ok();

    let changed = ScriptedWorker::with_engine(&farm.client, "pipeline", "changed").await;
    farm.run(&format!("{line} --detach")).await.ok();
    assert_eq!(changed.claim(1).await.len(), 1);
}

#[tokio::test]
async fn after_kill_9_of_its_worker_another_finishes_it_and_one_result_is_committed() {
    let farm = Farm::with_flags("--lease 10s").await;
    let killed = farm.worker("--worker-name killed").await;
    let command = farm.spawn(&format!(
        "pipeline zoo:squeezenet1_1 --target mesh64 --out out --json {SMALL_SEARCH}"
    ));
    until("the compiler runs", async || {
        !farm.processes("run-attempt").is_empty()
    })
    .await;
    killed.signal(Signal::KILL);
    let _successor = farm.worker("--worker-name successor").await;

    let job = command.finish().await.ok().json();
    let attempts = job["attempts"].as_array().unwrap().iter();
    let history: Value = attempts
        .map(|attempt| json!([attempt["worker_name"], attempt["outcome"]]))
        .collect();
    assert_eq!(
        history,
        json!([["killed", "failed"], ["successor", "succeeded"]])
    );
    assert_eq!(report(&farm)["interval_ns"], job["summary"]["interval_ns"]);
}

#[tokio::test]
async fn options_reach_the_compiler() {
    let farm = Farm::start().await;
    let _worker = farm.worker("").await;
    write_inputs(&farm, |_| {});
    let names = |job: &Value| job["files"].as_array().unwrap().len();
    let plain = compile(&farm, &format!("--json {SMALL_SEARCH}"))
        .await
        .ok()
        .json();
    for extra in ["--dump-ir", "--dataflow", "--critical-cycle"] {
        assert!(
            names(
                &compile(&farm, &format!("--json {extra} {SMALL_SEARCH}"))
                    .await
                    .ok()
                    .json()
            ) > names(&plain),
            "{extra}"
        );
    }

    let flags = "--json --stages 2 --beam-width 3 --evaluation-budget 9 --selection-margin 0.05 \
                 --transfers global --lowering-times --sync-ablation";
    for _ in 0..2 {
        let job = compile(&farm, flags).await.ok().json();
        assert_eq!(
            (&job["summary"]["resources"]["stages"], &job["cached"]),
            (&2.into(), &false.into())
        );
    }
    let report = report(&farm);
    let chosen = [
        "beam_width",
        "queue_evaluation_budget",
        "selection_margin",
        "synchronization_ablation",
    ];
    assert_eq!(
        json!(chosen.map(|key| &report[key])),
        json!([3, 9, 0.05, true])
    );
    assert!(report["backend_attempts"][0]["lowering_phases_seconds"].is_object());
}

#[tokio::test]
async fn when_selection_fails_the_report_is_still_delivered() {
    let farm = Farm::start().await;
    let _worker = farm.worker("").await;
    write_inputs(&farm, |chip| {
        chip["core_config"]["local_memory_config"]["memory_size"] = 128.into()
    });

    let failed = compile(&farm, &format!("--json {SMALL_SEARCH}"))
        .await
        .fails(2, &["candidate 0", "local memory"]);
    assert_eq!(failed.json()["attempts"].as_array().unwrap().len(), 1);
    assert_eq!(report(&farm)["status"], "backend-failure");
    assert_contains(farm.read("out/report.html"), "local memory");
    assert!(!farm.path("out/program.json.gz").exists());
}

#[tokio::test]
async fn bad_input_that_a_worker_finds_gets_one_message_and_no_retry() {
    let farm = Farm::start().await;
    let _worker = farm.worker("").await;
    let refused = async |flags: &str, parts: &[&str]| {
        let job = compile(&farm, &format!("--json {flags}"))
            .await
            .fails(2, parts)
            .json();
        assert_eq!(job["attempts"].as_array().unwrap().len(), 1);
    };
    write_inputs(&farm, |_| {});
    farm.write("data/wrong.npy", npy(2, &[7]));
    refused("--verify data/wrong.npy", &["wrong.npy"]).await;
    refused("--calibration data/wrong.npy", &["wrong.npy"]).await;
    refused("--stages 65", &["65 stages"]).await;
    farm.write(&format!("chips/{NOC_FILE}"), "{");
    refused("", &[NOC_FILE, "not valid JSON"]).await;

    write_inputs(&farm, |chip| {
        chip["core_config"]["matrix_config"]["xbar_array_count"] = 1.into()
    });
    farm.write(
        "nets/tiny.onnx",
        zoo::model("squeezenet1_1").unwrap().bytes(),
    );
    refused("", &["crossbars", "the target has 64"]).await;

    let mut model = Builder::new("odd", 13);
    let input = model.input("x", &[1, 4, 8, 8]);
    let output = model.node("Det", &[&input]).named("norm1").output();
    model.output(&output);
    farm.write("nets/tiny.onnx", model.finish().bytes());
    refused("", &["tiny.onnx", "norm1", "Det"]).await;
}

#[tokio::test]
async fn bad_input_that_the_client_can_see_is_refused_before_anything_starts() {
    let sandbox = Sandbox::new().await;
    for (value, problem) in [(json!(0), "is 0"), (json!("many"), "is \"many\"")] {
        write_inputs(&sandbox, |chip| chip["core_cnt"] = value);
        compile(&sandbox, "")
            .await
            .fails(2, &["chips/chip.json", "core_cnt", problem]);
    }
    write_inputs(&sandbox, |chip| {
        chip["network_config"]["net_config_file_path"] = "gone.json".into()
    });
    compile(&sandbox, "")
        .await
        .fails(2, &["chips/gone.json", "does not exist"]);

    write_inputs(&sandbox, |_| {});
    for (flags, message) in [
        ("--verify absent.npy", "absent.npy: there is no such file"),
        ("--verify seeded:0", "at least 1 sample"),
        ("--stages 0", "auto, or a number"),
        ("--selection-margin 5", "0.01 is 1%"),
        ("--limits model_bytes=1KiB", "raise `model_bytes`"),
        ("--limits bytes=1", "choose from model_bytes"),
    ] {
        compile(&sandbox, flags).await.fails(2, &[message]);
    }
    sandbox
        .run("pipeline zoo:resnet --target mesh64 --out out")
        .await
        .fails(2, &["resnet18"]);
    sandbox
        .run("pipeline zoo:tiny --target mesh46 --out out")
        .await
        .fails(2, &["mesh46", "mesh64"]);

    let whole = zoo::model("tiny").unwrap().bytes().to_vec();
    for (content, problem) in [
        (&whole[..whole.len() / 2], "truncated"),
        (b"hello, world\n", "not an ONNX"),
    ] {
        sandbox.write("nets/tiny.onnx", content);
        compile(&sandbox, "")
            .await
            .fails(2, &["nets/tiny.onnx", problem]);
    }
    assert!(!sandbox.path("home").exists() && !sandbox.path("out").exists());
}

#[tokio::test]
async fn the_service_checks_what_other_clients_send() {
    let farm = Farm::start().await;
    let _worker = farm.worker("").await;
    let mut inputs = Inputs::default();
    let file = inputs
        .add(&farm.write("notes.onnx", "hello, world\n"))
        .unwrap();
    let request = |file| {
        JobRequest::new(PipelineSpec {
            model: Some(Model::Onnx(OnnxModel {
                file: Some(file),
                external_data: Vec::new(),
            })),
            target: Some(pipeline_spec::Target::BuiltinTarget("mesh64".into())),
            ..PipelineSpec::default()
        })
    };
    assert_contains(
        farm.client.submit(request(file.clone())).await.unwrap_err(),
        "upload it first",
    );
    farm.client.upload(inputs.files()).await.unwrap();
    let misnamed = File {
        name: "../notes.onnx".into(),
        ..file.clone()
    };
    assert_contains(
        farm.client.submit(request(misnamed)).await.unwrap_err(),
        "must be a relative path",
    );

    let job = farm.run_job(request(file)).await;
    let failure = job.failure.unwrap();
    assert_eq!(
        (failure.class(), job.attempts.len()),
        (FailureClass::BadInput, 1)
    );
    assert!(
        failure.message.starts_with("notes.onnx: "),
        "{}",
        failure.message
    );
}

#[tokio::test]
async fn a_job_file_s_paths_start_at_its_own_folder() {
    let sandbox = Sandbox::new().await;
    write_inputs(&sandbox, |_| {});
    let job =
        "pipeline: {model: tiny.onnx, target: ../chips/chip.json, stages: 1, limits: {nodes: 500}}";
    sandbox.write("nets/job.yaml", job);
    let job = sandbox.run("submit nets/job.yaml --json").await.ok().json();
    assert_eq!(
        (&job["name"], &job["summary"]["resources"]["stages"]),
        (&"tiny.onnx on chip.json".into(), &1.into())
    );
}

#[tokio::test]
async fn the_demo_needs_nothing_but_the_binary_and_postgres() {
    let sandbox = Sandbox::new().await;
    let printed = sandbox.run("demo").await.ok().stdout;
    assert_contains(&printed, "bit-exact on 4 samples");
    assert!(!printed.contains("not judged"), "{printed}");
    assert_contains(&printed, "kiln-demo/report.html");
    assert_contains(sandbox.read("kiln-demo/report.html"), "resnet18");
}

#[tokio::test]
async fn a_config_without_its_noc_file_compiles_for_latency_on_a_mesh_that_is_asked_for() {
    let farm = Farm::start().await;
    let _worker = farm.worker("").await;
    write_inputs(&farm, |chip| chip["core_config"]["rob_size"] = 4.into());
    fs::remove_file(farm.path("chips").join(NOC_FILE)).unwrap();
    let refused = compile(&farm, SMALL_SEARCH).await;
    assert!(
        refused.stderr.contains("--mesh for a generated mesh"),
        "{refused:#?}"
    );

    let flags =
        format!("{SMALL_SEARCH} --mesh --objective latency --max-latency 1.5ms --pim-files");
    let compiled = compile(&farm, &flags).await;
    assert!(compiled.stdout.contains("on the latency"), "{compiled:#?}");
    let report = report(&farm);
    assert_eq!(
        (&report["noc"], &report["max_latency_ns"]),
        (&json!("mesh"), &json!(1.5e6))
    );
    let simulate = async |program: &str| {
        let line =
            format!("simulate {program} --target chips/chip.json --mesh --mode one-pass --json");
        serde_json::from_str::<Value>(&farm.run(&line).await.stdout).unwrap()
    };
    let timed = simulate("out/program.json.gz").await;
    assert_eq!(timed["latency_ns"], report["pimsim_latency_ns"]);
    assert_eq!(timed["true_latency_ns"], report["simulated_latency_ns"]);
    assert_eq!(
        simulate("out/pim").await["true_latency_ns"],
        timed["true_latency_ns"]
    );
}

#[tokio::test]
async fn children_compile_the_segments_and_the_chain_runs_as_one() {
    let farm = Farm::start().await;
    let _worker = farm.worker("").await;
    write_inputs(&farm, |chip| {
        chip["core_cnt"] = 2.into();
        chip["core_config"]["matrix_config"]["xbar_array_count"] = 2.into();
    });
    farm.write("x.npy", npy(4, &[3, 16, 16]));
    let refused = compile(&farm, SMALL_SEARCH).await;
    assert!(
        refused.stderr.contains("segments with --chips"),
        "{refused:#?}"
    );
    let ignored = compile(&farm, "--chips auto --batch 4").await;
    assert!(ignored.stderr.contains("goes with reload"), "{ignored:#?}");

    let flags = format!("{SMALL_SEARCH} --chips auto --verify x.npy --max-error 9 --pim-files");
    let compiled = compile(&farm, &flags).await;
    assert!(
        compiled.stdout.contains("on a chip each") && compiled.stdout.contains("bit-exact"),
        "{compiled:#?}"
    );
    assert!(
        farm.path("out/segment-1/pim/core_0.pim").exists()
            && !farm.path("out/network.bin").exists()
    );
    assert_contains(&compiled.stdout, " out/report.html");
    let ran = farm.run("run out --inputs x.npy --out y.npy").await;
    assert_eq!(
        fs::read(farm.path("y.npy")).ok(),
        fs::read(farm.path("out/outputs.npy")).ok(),
        "{ran:#?}"
    );
    assert!(farm.path("y.npy").exists());
}

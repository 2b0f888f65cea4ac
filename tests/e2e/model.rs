//! `kiln bench model`, against ONNX Runtime's own Python bindings.

use crate::rig::Sandbox;

const QUICK: &str = "bench model --repeats 3 --round-time 10ms --json";
const BACKENDS: [&str; 3] = ["portable", "onnxruntime", "pim"];

async fn with_models() -> Sandbox {
    let sandbox = Sandbox::with_engines().await;
    sandbox.python(include_str!("rig/make_models.py"));
    sandbox
}

#[tokio::test]
async fn every_back_end_runs_float_and_int8_models_and_reports_what_it_measured() {
    let sandbox = with_models().await;
    let pairs = BACKENDS
        .into_iter()
        .flat_map(|backend| ["float", "static", "dynamic"].map(|model| (backend, model)));
    for (backend, model) in pairs {
        let line = format!("{QUICK} {model}.onnx --backend {backend} --inputs x.npy --out out");
        let job = sandbox.run(&line).await.ok().json();
        let summary = &job["summary"];
        let exact = model == "float" && backend != "pim";
        assert_eq!(summary["precision"], if exact { "float32" } else { "int8" });
        assert_eq!(summary["simulated"], backend == "pim");
        assert_eq!(
            summary["reference"],
            if backend == "portable" {
                "onnxruntime"
            } else {
                "tract"
            }
        );
        assert!(summary["peak_memory_bytes"].as_u64().unwrap() > 1 << 20);
        let limit = if exact { 1e-5 } else { 0.1 };
        let (latency, rate) = (&summary["latency_ms"], &summary["inferences_per_second"]);
        sandbox.python(&format!(
            "
import numpy as np
found, right = np.load('out/outputs.npy'), np.load('{model}.npy')
assert np.linalg.norm(found - right) < {limit} * np.linalg.norm(right)
if '{backend}' != 'pim':
    times, latency = np.load('out/latencies_ms.npy'), {latency}
    np.testing.assert_allclose(np.percentile(times, [50, 90, 99]), [latency[p] for p in ('p50', 'p90', 'p99')])
    np.testing.assert_allclose(1000 / times.mean(), {rate})"
        ));
    }
}

#[tokio::test]
async fn back_ends_take_old_opsets_integer_samples_and_external_data_in_branches() {
    let sandbox = Sandbox::with_engines().await;
    sandbox.python(include_str!("model/make_unusual.py"));
    let everywhere = BACKENDS.map(|backend| ("tokens", backend));
    for (model, backend) in everywhere.into_iter().chain([("branch", "onnxruntime")]) {
        let line = format!(
            "{QUICK} {model}.onnx --backend {backend} --inputs {model}.x.npy --reference {model}.y.npy"
        );
        sandbox.run(&line).await.ok();
    }
}

#[tokio::test]
async fn a_wrong_answer_fails_the_job_and_leaves_no_history() {
    let sandbox = with_models().await;
    for backend in BACKENDS {
        let line = format!(
            "{QUICK} float.onnx --backend {backend} --inputs x.npy --label run=wrong --reference wrong.npy"
        );
        sandbox
            .run(&line)
            .await
            .fails(1, &["the answer is wrong", "sample 2", "wrong.npy"]);
    }
    let compared = sandbox
        .run("bench compare label:run=wrong label:run=wrong")
        .await;
    compared.fails(2, &["no measurements"]);
    sandbox
        .run(&format!(
            "{QUICK} float.onnx --inputs x.npy --reference float.npy"
        ))
        .await
        .ok();
}

#[tokio::test]
async fn on_pim_a_quantised_model_saturates_at_both_ends_and_inputs_set_the_scales() {
    let sandbox = Sandbox::with_engines().await;
    sandbox.python(include_str!("model/make_saturating.py"));
    for (model, flag) in [
        ("relu6", "--inputs"),
        ("signed", "--inputs"),
        ("trained", "--inputs"),
        ("relu6", "--calibration"),
    ] {
        let line = format!("bench model {model}.onnx --backend pim {flag} x.npy --out out");
        sandbox.run(&line).await.ok();
        sandbox.python(&format!(
            "
import numpy as np
found, right = np.load('out/outputs.npy'), np.load('{model}.npy')
assert np.linalg.norm(found - right) < 0.05 * np.linalg.norm(right)"
        ));
    }
}

#[tokio::test]
async fn an_output_near_0_is_no_wrong_answer_but_one_wrong_sample_in_many_is() {
    let sandbox = Sandbox::with_engines().await;
    sandbox.python(include_str!("model/make_scalar.py"));
    let run = async |flags: &str| sandbox.run(&format!("{QUICK} scalar.onnx {flags}")).await;
    for flags in [
        "--inputs x.npy --reference near.npy",
        "--backend pim --inputs x.npy",
        "--backend pim --inputs small.npy --calibration x.npy",
    ] {
        run(flags).await.ok();
    }
    run("--backend pim --inputs x.npy --reference wrong.npy")
        .await
        .fails(1, &["the answer is wrong", "sample 7"]);
}

#[tokio::test]
async fn on_pim_no_samples_make_a_timing_study_and_too_few_verify_nothing() {
    let sandbox = Sandbox::with_engines().await;
    sandbox.python(include_str!("model/make_scalar.py"));
    let line = "bench model scalar.onnx --backend pim";
    let run = async |flags: &str| sandbox.run(&format!("{line} {flags}")).await;
    let study = run("--json").await.ok().json();
    assert!(study["summary"]["agreement"].is_null(), "{study}");
    assert!(study["summary"]["inferences_per_second"].as_f64() > Some(0.0));
    let seeded = run("--calibration seeded --json").await.ok().json();
    assert_eq!(seeded["summary"]["agreement"]["samples"], 4);
    run("--tolerance 0.1").await.fails(2, &["no samples"]);

    let line =
        "pipeline scalar.onnx --target mesh64 --calibration x.npy --verify small.npy --out out";
    let said = sandbox.run(line).await.ok().stdout;
    assert!(
        said.contains("too few") && !said.contains("verified"),
        "{said}"
    );
}

#[tokio::test]
async fn open_dimensions_integer_inputs_and_bad_files_are_handled() {
    let sandbox = with_models().await;
    let run = async |flags: &str| sandbox.run(&format!("{QUICK} {flags}")).await;
    let job = run("tokens.onnx --dim length=7").await.ok().json();
    assert_eq!(job["summary"]["agreement"]["relative_error"], 0.0);
    for (flags, parts) in [
        ("tokens.onnx", ["`length`", "--dim length=N"]),
        ("x.npy", ["x.npy", "ONNX"]),
        ("float.onnx --inputs float.npy", ["float.npy", "shape"]),
        (
            "float.onnx --inputs x.npy --reference x.npy",
            ["x.npy", "output `y`"],
        ),
        ("float.onnx --reference float.npy", ["reference", "inputs"]),
        ("float.onnx --target mesh64", ["target", "pim back end"]),
    ] {
        run(flags).await.fails(2, &parts);
    }
}

#[cfg(feature = "real-networks")]
mod real_networks {
    use super::*;
    use crate::rig::test_data;

    #[tokio::test]
    async fn a_clip_that_a_quantiser_folded_into_its_range_is_kept_on_pim() {
        let sandbox = Sandbox::new().await;
        std::os::unix::fs::symlink(test_data().join("cases"), sandbox.path("c")).unwrap();
        let files = "c/qdq_clip.onnx --inputs c/qdq_clip.x.npy --reference c/qdq_clip.y.npy";
        let line = format!("bench model {files} --backend pim --tolerance 0.05");
        sandbox.run(&line).await.ok();
    }

    #[tokio::test]
    async fn exported_networks_give_their_recorded_logits() {
        let sandbox = Sandbox::with_engines().await;
        std::os::unix::fs::symlink(test_data().join("models"), sandbox.path("m")).unwrap();
        let run = async |model: &str, logits: &str| {
            let files =
                format!("m/{model}.onnx --inputs m/photos.npy --reference m/{logits}.logits.npy");
            sandbox
                .run(&format!("{QUICK} {files} --backend onnxruntime"))
                .await
        };
        // This one has external data.
        run("mobilenet_v2", "mobilenet_v2").await.ok();
        run("squeezenet1_1", "googlenet")
            .await
            .fails(1, &["the answer is wrong"]);
    }
}

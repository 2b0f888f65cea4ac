//! Trained networks through the queue, with nothing started by hand.

use serde_json::Value;

use crate::rig::*;

async fn with_data() -> Sandbox {
    let sandbox = Sandbox::new().await;
    std::os::unix::fs::symlink(test_data(), sandbox.path("data")).unwrap();
    sandbox
}

async fn compile(sandbox: &Sandbox, flags: &str) -> Value {
    let line = format!("pipeline --target data/chip64/chip.json --out out --json {flags}");
    let job = sandbox
        .spawn(&line)
        .finish_within(std::time::Duration::from_mins(15))
        .await;
    let summary = job.ok().json()["summary"].take();
    let verified = &summary["verification"];
    assert!(
        verified["bit_exact"] == true && verified["held_out"] == true,
        "{verified}"
    );
    summary
}

/// MobileNet keeps its weights in a second file, and its seeded logits barely follow the input.
#[tokio::test]
async fn exported_networks_verify_on_photographs_that_calibration_did_not_see() {
    let sandbox = with_data().await;
    sandbox.python("import numpy as np; x = np.load('data/models/photos.npy'); np.save('a', x[:6]); np.save('b', x[6:])");
    for (network, flags) in [("resnet18", ""), ("mobilenet_v2", "--max-error 1")] {
        let summary = compile(
            &sandbox,
            &format!("data/models/{network}.onnx --calibration a.npy --verify b.npy {flags}"),
        )
        .await;
        assert!(
            summary["verification"]["cosine"].as_f64() >= Some(0.99),
            "{summary}"
        );
    }
}

#[tokio::test]
async fn a_downloaded_transformer_keeps_its_embeddings_as_a_float_and_as_a_quantised_file() {
    let sandbox = with_data().await;
    let script = in_repository("examples/minilm/prepare.py");
    sandbox.python(&format!(
        "import runpy, pathlib; runpy.run_path({script:?})['main'](pathlib.Path())"
    ));
    for model in ["model.onnx", "model_quantized.onnx"] {
        let summary = compile(
            &sandbox,
            &format!(
                "{model} --calibration calibration.npz --verify verify.npz --evaluation-budget 8 --device ideal"
            ),
        )
        .await;
        assert!(
            summary["simulated_interval_ns"].as_f64() < Some(4.5e6),
            "{summary}"
        );
        sandbox.python(
            "
import numpy as np, onnxruntime
inputs = dict(np.load('verify.npz'))
right = onnxruntime.InferenceSession('model.onnx').run(None, inputs)[0]
a, b = ((states * inputs['attention_mask'][..., None]).sum(axis=1) for states in (np.load('out/outputs.npy'), right))
cosines = (a * b).sum(axis=1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
assert cosines.mean() > 0.98, cosines",
        );
    }
}

//! `--evaluate` over the fleet, open sizes, and `kiln run`.

use std::fs;

use super::{SMALL_SEARCH, report};
use crate::rig::*;

const PIPELINE: &str = "pipeline m.onnx --target mesh64 --out out";

async fn with_classifier() -> Farm {
    let farm = Farm::start().await;
    farm.python(include_str!("make_classifier.py"));
    farm
}

#[tokio::test]
async fn a_large_set_fans_out_from_a_folder_or_a_dataset_and_numpy_agrees_with_its_figures() {
    let farm = with_classifier().await;
    let _worker = farm.worker("--datasets d=data").await;
    for (samples, device) in [("data/shards", "ideal"), ("dataset:d/shards/", "sram")] {
        let is_ideal = u8::from(device == "ideal");
        let flags = format!(
            "--calibration calibration.npy --verify few.npy --evaluate {samples} --labels labels.npy --device {device}"
        );
        let job = farm
            .run(&format!("{PIPELINE} {SMALL_SEARCH} {flags} --json"))
            .await
            .ok()
            .json();
        let job = farm.job(job["id"].as_str().unwrap().parse().unwrap()).await;
        assert_eq!(job.attempts.len(), 2, "one fans out, and one continues");
        let figures = report(&farm)["evaluation"].take();
        assert_eq!(summary(&job)["evaluation"], figures);
        farm.python(&format!(
            "
import json
import numpy as np
found, floats, labels = (np.load(name) for name in ['out/evaluation.npy', 'floats.npy', 'labels.npy'])
assert found.dtype == np.float32 and np.array_equal(found[:20], np.load('out/outputs.npy')) == {is_ideal}
top = lambda scores, k: (np.argsort(-scores, kind='stable')[:, :k] == labels[:, None]).any(axis=1).mean()
cosines = (found * floats).sum(axis=1) / np.linalg.norm(found, axis=1) / np.linalg.norm(floats, axis=1)
right = dict(samples=9000, calibration_samples=0, cosine_mean=cosines.mean(), cosine_min=cosines.min(),
    agreement=(found.argmax(axis=1) == floats.argmax(axis=1)).mean(),
    top1=top(found, 1), top5=top(found, 5), float_top1=top(floats, 1), float_top5=top(floats, 5))
figures = json.loads('{figures}')
assert all(abs(value - figures[key]) < 1e-5 for key, value in right.items()) and right['agreement'] > 0.8, right
assert {is_ideal} or figures['ideal']['cosine_mean'] > right['cosine_mean'] and figures['ideal']['agreement'] > 0.95"
        ));
    }
}

#[tokio::test]
async fn children_compile_the_segments_and_others_then_evaluate_the_chain() {
    let farm = with_classifier().await;
    let _worker = farm.worker("").await;
    for device in ["ideal", "sram"] {
        let flags = format!(
            "--calibration calibration.npy --verify few.npy --evaluate data/shards --chips 2 --device {device}"
        );
        let line = format!("{PIPELINE} {SMALL_SEARCH} {flags} --json");
        let job = farm.run(&line).await.ok().json();
        let job = farm.job(job["id"].as_str().unwrap().parse().unwrap()).await;
        assert_eq!(job.attempts.len(), 3, "two fan out, and one joins");
        assert!(farm.path("out/segment-1/report.html").exists());
        assert_eq!(report(&farm)["evaluation"]["samples"], 9000);
        farm.python(&format!(
            "
import numpy as np
found, floats, exact = (np.load(name) for name in ['out/evaluation.npy', 'floats.npy', 'out/outputs.npy'])
assert np.array_equal(found[:20], exact) == ('{device}' == 'ideal')
assert (found.argmax(axis=1) == floats.argmax(axis=1)).mean() > 0.8"
        ));
    }
}

#[tokio::test]
async fn the_summary_leads_with_accuracy_and_bad_samples_or_labels_are_named() {
    let farm = with_classifier().await;
    let _worker = farm.worker("").await;
    let run = async |flags: &str| {
        farm.run(&format!(
            "{PIPELINE} {SMALL_SEARCH} --calibration calibration.npy {flags}"
        ))
        .await
    };
    let said = run("--evaluate few.npy").await.ok().stdout;
    let lines = Vec::from_iter(
        said.lines()
            .map(str::trim)
            .skip_while(|line| !line.starts_with("interval")),
    );
    assert!(
        lines[1].starts_with("accuracy") && lines[1].ends_with("on 20 unseen samples"),
        "{said}"
    );
    assert!(
        said.contains("loses most") && said.contains("quantise and lay out input `x`"),
        "{said}"
    );

    run("--evaluate few.npy --labels labels.npy")
        .await
        .fails(2, &["labels.npy: there are 9000 labels for 20 samples"]);
    run("--labels labels.npy").await.fails(2, &["--evaluate"]);
    run("--evaluate data")
        .await
        .fails(2, &["the folder has 0 .npy"]);
    farm.python("import numpy as np; x = np.load('data/shards/part-9.npy'); x[5] = np.nan; np.save('data/shards/part-9.npy', x)");
    run("--evaluate data/shards")
        .await
        .fails(2, &["part-9.npy", "sample 5 is NaN"]);
}

#[tokio::test]
async fn an_open_size_comes_from_the_flag_and_a_delivered_folder_runs_on_new_inputs() {
    let farm = with_classifier().await;
    let _worker = farm.worker("").await;
    let compile = async |flags: &str| {
        farm.run(&format!("{PIPELINE} {SMALL_SEARCH} {flags}"))
            .await
    };
    let run = async |flags: &str| farm.run(&format!("run out {flags}")).await;
    compile("").await.fails(2, &["--dim length=N"]);
    compile("--dim lenght=3")
        .await
        .fails(2, &["no input has a dimension `lenght`"]);
    compile("--dim length=3").await.ok();
    run("--inputs few.npy --out y.npy")
        .await
        .fails(2, &["timing study"]);

    compile("--verify few.npy").await.ok();
    farm.python("import numpy as np; np.save('loud', 1e4 * np.load('few.npy'))");
    run("--inputs loud.npy --out y.npy")
        .await
        .fails(2, &["loud.npy", "calibrated range"]);
    run("--inputs loud.npy --out y.npy --allow-saturation")
        .await
        .ok();
    run("--inputs few.npy --out y.npy").await.ok();
    assert_eq!(
        fs::read(farm.path("y.npy")).unwrap(),
        fs::read(farm.path("out/outputs.npy")).unwrap()
    );
    run("--inputs few.npy --out few.npy")
        .await
        .fails(2, &["one of the inputs"]);
    run("--inputs floats.npy --out z.npy")
        .await
        .fails(2, &["floats.npy", "shape"]);
    assert!(!farm.path("z.npy").exists());
}

//! What `kiln pipeline` says and delivers is right, or it fails.

use kiln_pim_model::builder::Builder;
use serde_json::{Value, json};

use super::{SMALL_SEARCH, compile, npy, report, write_inputs};
use crate::rig::*;

#[tokio::test]
async fn weights_are_delivered_only_for_samples_or_when_seeded_ones_are_asked_for() {
    let farm = Farm::start().await;
    let _worker = farm.worker("").await;
    write_inputs(&farm, |_| {});
    farm.write("x.npy", npy(3, &[3, 16, 16]));
    let study = compile(&farm, SMALL_SEARCH).await.ok();
    assert_contains(&study.stdout, "timing study");
    assert!(farm.path("out/program.json.gz").exists());
    for name in ["weights.bin", "layout.json", "memory.bin"] {
        assert!(!farm.path("out").join(name).exists(), "{name}");
    }
    for (flags, source, judged) in [
        ("--calibration seeded", "seeded", Value::Null),
        ("--calibration x.npy", "file", json!(3)),
        ("--verify x.npy", "file", json!(3)),
    ] {
        compile(&farm, &format!("{flags} {SMALL_SEARCH}"))
            .await
            .ok();
        assert!(farm.path("out/weights.bin").exists(), "{flags}");
        assert_eq!(report(&farm)["calibration"]["source"], source);
        assert_eq!(report(&farm)["verification"]["samples"], judged);
    }
}

#[tokio::test]
async fn an_inaccurate_program_fails_every_command_until_the_limit_is_raised() {
    let farm = Farm::start().await;
    let _worker = farm.worker("").await;
    // Two products that cancel, but for what their weights lose in 8 bits.
    let mut net = Builder::new("cancelling", 13);
    let input = net.input("x", &[1, 4]);
    let [a, b] = [1.0, 0.0].map(|small| {
        let weights = net.floats(&[4, 1], &[1000.0, 0.0, 0.0, small]);
        net.apply("MatMul", &[&input, &weights])
    });
    let output = net.apply("Sub", &[&a, &b]);
    net.output(&output);
    farm.write("m.onnx", net.finish().bytes());
    farm.write("x.npy", npy(32, &[4]));
    let cause = ["times its spread", "--max-error"];

    let pipeline = "pipeline m.onnx --target mesh64 --calibration x.npy --out out";
    farm.run(pipeline).await.fails(1, &cause);
    assert_eq!(report(&farm)["verification"]["passed"], false);
    for (line, more) in [
        (pipeline, ""),
        (
            "bench model m.onnx --backend pim --inputs x.npy",
            " --tolerance 9",
        ),
    ] {
        farm.run(line).await.fails(1, &cause);
        farm.run(&format!("{line} --max-error 9{more}")).await.ok();
    }
    let sweep = "models = 'm.onnx'\ntarget = 'mesh64'\ncalibration = 'x.npy'\n";
    farm.write("s.toml", sweep);
    farm.run("sweep s.toml --out swept").await.fails(1, &cause);
    farm.write("s.toml", format!("{sweep}max_error = 9"));
    farm.run("sweep s.toml --out swept").await.ok();
}

#[tokio::test]
async fn every_command_gives_the_simulators_figures() {
    let farm = Farm::start().await;
    let _worker = farm.worker("").await;
    write_inputs(&farm, |chip| chip["core_config"]["rob_size"] = 8.into());
    let printed = compile(&farm, "").await.ok().stdout;
    let number = |value: &Value| value.as_f64().unwrap();
    let simulate = async |mode: &str, key: &str| {
        let line =
            format!("simulate out/program.json.gz --target out/chip.json --json --mode {mode}");
        number(&farm.run(&line).await.ok().json()[key])
    };
    let rate = 1e9 / simulate("repeat", "true_interval_ns").await;
    let latency_ms = simulate("one-pass", "true_latency_ns").await / 1e6;
    assert!((1e9 / number(&report(&farm)["interval_ns"]) - rate).abs() > 1.0);
    for text in [&printed, &farm.read("out/report.html")] {
        assert_contains(text, &format!("{rate:.0} samples/s"));
        assert_contains(text, "without control logic");
    }
    assert!(!printed.contains("predicted"), "{printed}");

    let line = "bench model nets/tiny.onnx --backend pim --target chips/chip.json --json";
    let job = farm.run(line).await.ok().json();
    let measurements = job["measurements"].as_array().unwrap();
    for (metric, right) in [("latency", latency_ms), ("throughput", rate)] {
        let stored = measurements
            .iter()
            .find(|it| it["metric"] == metric)
            .unwrap();
        assert_eq!(stored["samples"].as_array().unwrap().len(), 1);
        assert!(
            (number(&stored["samples"][0]) / right - 1.0).abs() < 1e-9,
            "{stored}"
        );
    }
}

#[tokio::test]
async fn a_misspelt_key_or_an_impossible_chip_is_refused_by_every_command() {
    let sandbox = Sandbox::new().await;
    sandbox.write("p.json", "");
    for (key, advice) in [
        ("adc_cnt", "write `adc_count`"),
        ("adc_count", "128 crossbar columns"),
    ] {
        write_inputs(&sandbox, |chip| {
            chip["core_config"]["matrix_config"][key] = 256.into()
        });
        for command in [
            "pipeline zoo:tiny --out out",
            "bench model zoo:tiny --backend pim",
            "simulate p.json",
        ] {
            let line = format!("{command} --target chips/chip.json");
            sandbox
                .run(&line)
                .await
                .fails(2, &["chips/chip.json", key, advice]);
        }
    }
}

#[tokio::test]
async fn escape_codes_in_a_models_names_never_reach_a_terminal() {
    let farm = Farm::start().await;
    let worker = farm.worker("").await;
    let mut net = Builder::new("m", 13);
    let input = net.input("x", &[1, 4]);
    let output = net.apply("No\u{1b}[2JSuch\u{9b}Op", &[&input]);
    net.output(&output);
    farm.write("m.onnx", net.finish().bytes());
    let refused = farm
        .run("pipeline m.onnx --target mesh64 --out out --json")
        .await;
    let refused = refused.fails(2, &[r"No\u001b[2JSuch\u009bOp"]);
    let coordinator = farm.server.as_ref().unwrap().printed();
    for printed in [
        refused.stdout,
        refused.stderr,
        worker.printed(),
        coordinator,
    ] {
        assert!(!printed.contains(['\u{1b}', '\u{9b}']), "{printed:?}");
    }
}

//! Exported networks on pimsim-nn's example chip, against ONNX Runtime's outputs.

use std::path::PathBuf;

use kiln_pim::{Model, Options, Request, Samples, Target};
use kiln_pim_machine::samples::{self, DEFAULT_MAX_BYTES, Port};

use crate::harness::{Outcome, run};

fn data(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("KILN_TEST_DATA").expect("KILN_TEST_DATA names the data folder"))
        .join(path)
}

fn request(network: &str) -> Request {
    Request {
        model: Model::File(data(&format!("models/{network}.onnx"))),
        target: Target::load(&data("chip64/chip.json"))
            .expect("the chip loads")
            .target,
        calibration: Some(data("models/photos.npy")),
        verify: Some(Samples::File(data("models/photos.npy"))),
        options: Options::default(),
    }
}

fn logits(path: PathBuf, centred: bool) -> Vec<Vec<f32>> {
    let rows = samples::read(
        &path,
        &[Port {
            name: "logits",
            shape: &[1, 1000],
        }],
        DEFAULT_MAX_BYTES,
    )
    .expect("the logits load")
    .concat();
    assert_eq!(rows.len(), 8);
    let mean = |class: usize| {
        if centred {
            rows.iter().map(|row| row[class]).sum::<f32>() / 8.0
        } else {
            0.0
        }
    };
    rows.iter()
        .map(|row| {
            row.iter()
                .enumerate()
                .map(|(class, value)| value - mean(class))
                .collect()
        })
        .collect()
}

fn worst_cosine(outcome: &Outcome, network: &str, centred: bool) -> f32 {
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
    let (found, expected) = (
        logits(outcome.folder.path().join("outputs.npy"), centred),
        logits(data(&format!("models/{network}.logits.npy")), centred),
    );
    let cosines = found
        .iter()
        .zip(&expected)
        .map(|(a, b)| dot(a, b) / (dot(a, a) * dot(b, b)).sqrt().max(f32::MIN_POSITIVE));
    cosines.fold(1.0, f32::min)
}

/// The interval is the program's, in simulated time, and does not depend on the machine.
fn check(request: &Request, network: &str, most_ms: f64) {
    let outcome = run(request);
    assert!(
        outcome.verified().interval_ns <= most_ms * 1e6,
        "{:?}",
        outcome.result
    );
    assert!(worst_cosine(&outcome, network, false) >= 0.99);
    assert!(worst_cosine(&outcome, network, true) >= 0.9);
}

#[test]
fn resnet18() {
    check(&request("resnet18"), "resnet18", 1.805);
}

#[test]
fn every_model_whose_channels_differ_in_range_fails_with_its_cause() {
    for (model, tensor, cause) in [
        ("boxes_and_scores", "y", "other channels reach"),
        ("offset_input", "x", "its offset of"),
        ("offset_output", "y", "its offset of"),
        ("raw_features", "x", "other channels reach"),
        ("uneven_channels", "r", "other channels reach"),
    ] {
        let samples = data(&format!("ranges/{model}.x.npy"));
        let message = run(&Request {
            model: Model::File(data(&format!("ranges/{model}.onnx"))),
            calibration: None,
            verify: Some(Samples::File(samples)),
            ..request(model)
        })
        .inaccuracy();
        let place = format!("`{tensor}` varies by");
        assert!(
            message.contains(&place) && message.contains(cause),
            "{message}"
        );
        assert!(!message.contains("calibrat"), "{message}");
    }
}

#[test]
fn the_example_chips_load_without_a_warning() {
    for chip in ["chip64", "chip136"] {
        let loaded = Target::load(&data(&format!("{chip}/chip.json"))).unwrap();
        assert_eq!(loaded.warnings, [""; 0]);
    }
}

#[test]
fn squeezenet() {
    check(&request("squeezenet1_1"), "squeezenet1_1", 1.4);
}

#[test]
fn googlenet() {
    check(&request("googlenet"), "googlenet", 2.6);
}

#[test]
fn resnet18_in_128_kib_of_local_memory() {
    let mut request = request("resnet18");
    request
        .target
        .chip
        .core_config
        .local_memory_config
        .memory_size = Some(128 << 10);
    check(&request, "resnet18", 3.3);
}

/// Its seeded weights leave the logits almost independent of the input, so layers are judged.
#[test]
fn mobilenet() {
    let mut request = request("mobilenet_v2");
    assert!(
        run(&request)
            .inaccuracy()
            .contains("adds up over the layers")
    );
    request.options.max_error = Some(1.0);
    let outcome = run(&request);
    outcome.verified();
    assert!(worst_cosine(&outcome, "mobilenet_v2", false) >= 0.99);
    let report = outcome.report();
    let layers = report["verification"]["layers"].as_array().unwrap();
    assert!(layers.len() > 50);
    layers
        .iter()
        .for_each(|layer| assert!(layer["isolated_cosine"].as_f64() >= Some(0.99), "{layer}"));
}

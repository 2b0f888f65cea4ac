//! Exported networks on pimsim-nn's example chip, against ONNX Runtime's outputs.

use std::path::PathBuf;

use kiln_pim::{Model, Objective, Options, Request, Samples, Summary, Target};
use kiln_pim_machine::samples::{self, Port};
use tempfile::NamedTempFile;

use crate::harness::{Outcome, count, rows, run};

fn data(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("KILN_TEST_DATA").expect("KILN_TEST_DATA names the data folder"))
        .join(path)
}

/// Of the eight photographs, these calibrate and the others verify.
const CALIBRATION: usize = 6;
const PHOTO: &[usize] = &[1, 3, 224, 224];

fn request(model: &str) -> Request {
    Request {
        model: Model::File(data(&format!("{model}.onnx"))),
        target: Target::load(&data("chip64/chip.json"))
            .expect("the chip loads")
            .target,
        calibration: None,
        verify: None,
        options: Options::default(),
    }
}

fn on_photographs(network: &str, change: impl FnOnce(&mut Request)) -> Outcome {
    let photos = Vec::from_iter(
        rows(&data("models/photos.npy"), PHOTO)
            .into_iter()
            .map(|it| vec![it]),
    );
    let [seen, unseen] = <[_; 2]>::from(photos.split_at(CALIBRATION)).map(|some| {
        let file = NamedTempFile::new().expect("a temporary file");
        samples::write(file.path(), &[Port::floats("x", PHOTO)], some).expect("they are written");
        file
    });
    let mut request = Request {
        calibration: Some(seen.path().to_owned()),
        verify: Some(Samples::File(unseen.path().to_owned())),
        ..request(&format!("models/{network}"))
    };
    change(&mut request);
    run(&request)
}

fn logits(path: PathBuf, centred: bool) -> Vec<Vec<f32>> {
    let mut rows = rows(&path, &[1, 1000]);
    let rows = rows.split_off(rows.len() - (8 - CALIBRATION));
    let mean = |class: usize| {
        if centred {
            rows.iter().map(|row| row[class]).sum::<f32>() / rows.len() as f32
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
fn check(network: &str, most_ms: f64, change: impl FnOnce(&mut Request)) {
    let outcome = on_photographs(network, change);
    assert!(
        outcome
            .verified()
            .verification
            .as_ref()
            .is_some_and(|it| it.held_out)
    );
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
    check("resnet18", 1.80 * 1.02, |_| {});
}

/// Compiles each model in the folder, and gives `check` its outputs and ONNX Runtime's.
fn each_model(folder: &str, at_least: usize, check: impl Fn(&str, &[usize], [Vec<f32>; 2])) {
    let files = data(folder)
        .read_dir()
        .expect("a folder")
        .map(|it| it.expect("a file").file_name());
    let names = Vec::from_iter(
        files.filter_map(|it| Some(format!("{folder}/{}", it.to_str()?.strip_suffix(".onnx")?))),
    );
    assert!(names.len() >= at_least);
    for name in names {
        let mut request = request(&name);
        request.verify = Some(Samples::File(data(&format!("{name}.x.npy"))));
        request.options.evaluation_budget = count(10);
        let (outcome, truth) = (run(&request), data(&format!("{name}.y.npy")));
        outcome.verified();
        let whole = |path: PathBuf| {
            let shape = samples::shapes(&path, &["y"]).expect("an array").remove(0);
            (rows(&path, &[&[1], &*shape].concat()).concat(), shape)
        };
        let ((found, _), (truth, shape)) = (
            whole(outcome.folder.path().join("outputs.npy")),
            whole(truth),
        );
        assert_eq!(found.len(), truth.len(), "{name}");
        check(&name, &shape, [found, truth]);
    }
}

fn length(values: impl Iterator<Item = f32>) -> f32 {
    values.map(|it| it * it).sum::<f32>().sqrt()
}

#[test]
fn transformers_quantised_files_and_other_forms_follow_onnx_runtime() {
    each_model("cases", 17, |name, _, [found, truth]| {
        let error =
            length(found.iter().zip(&truth).map(|(a, b)| a - b)) / length(truth.into_iter());
        assert!(error < 0.06, "{name}: {error}");
    });
}

#[test]
fn every_channel_is_accurate_whatever_its_unit_and_offset() {
    each_model("ranges", 5, |name, shape, [found, truth]| {
        let inner: usize = shape[2..].iter().product();
        for channel in 0..shape[1] {
            let own = (0..truth.len()).filter(|at| at / inner % shape[1] == channel);
            let mean = own.clone().map(|at| f64::from(truth[at])).sum::<f64>()
                / own.clone().count() as f64;
            let error = length(own.clone().map(|at| found[at] - truth[at]))
                / length(own.map(|at| truth[at] - mean as f32));
            assert!(error < 0.1, "{name}, channel {channel}: {error}");
        }
    });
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
    check("squeezenet1_1", 1.29 * 1.02, |_| {});
}

#[test]
fn the_built_in_squeezenet_is_as_fast() {
    let request = Request {
        model: Model::Zoo("squeezenet1_1".into()),
        verify: Some(Samples::Seeded(4)),
        ..request("")
    };
    assert!(run(&request).verified().interval_ns <= 1.29e6 * 1.02);
}

#[test]
fn googlenet() {
    check("googlenet", 2.44 * 1.02, |_| {});
}

#[test]
fn resnet18_in_64_kib_of_local_memory() {
    check("resnet18", 2.7, |request| {
        request
            .target
            .chip
            .core_config
            .local_memory_config
            .memory_size = Some(64 << 10);
    });
}

/// Its seeded weights leave the logits almost independent of the input, so layers are judged.
#[test]
fn mobilenet() {
    let outcome = on_photographs("mobilenet_v2", |request| {
        request.options.max_error = Some(1.0)
    });
    outcome.verified();
    assert!(worst_cosine(&outcome, "mobilenet_v2", false) >= 0.99);
    let report = outcome.report();
    let layers = report["verification"]["layers"].as_array().unwrap();
    assert!(layers.len() > 50);
    layers
        .iter()
        .for_each(|layer| assert!(layer["isolated_cosine"].as_f64() >= Some(0.99), "{layer}"));
}

fn on_chip136(network: &str, objective: Objective, budget: usize) -> Summary {
    let outcome = on_photographs(network, |request| {
        request.target = Target::load(&data("chip136/chip.json"))
            .expect("it loads")
            .target;
        (request.options.objective, request.options.evaluation_budget) = (objective, count(budget));
    });
    outcome.verified_within(0.05).clone()
}

#[test]
fn slow_global_memory_is_kept_out_of_the_way() {
    assert!(
        on_chip136("squeezenet1_1", Objective::Throughput, 40)
            .simulated
            .interval_ns
            <= Some(2e6)
    );
    assert!(
        on_chip136("resnet18", Objective::Latency, 3)
            .simulated
            .latency_ns
            <= Some(7e6)
    );
}

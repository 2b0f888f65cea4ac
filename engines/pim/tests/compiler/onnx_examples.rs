//! ONNX's own tests of single nodes. Most must compile, and none may then be wrong.

use std::path::Path;
use std::process::Command;

use kiln_pim::{Model, Options, Request, Samples, Target};
use kiln_pim_machine::bundle::Bundle;
use kiln_pim_machine::samples::{self, DEFAULT_MAX_BYTES};
use kiln_pim_model::supported_operators;
use rayon::prelude::*;

use crate::harness::{count, run};

/// The length of an output's error, over that of the right output.
const TOLERANCE: f32 = 0.06;
const LEAST_SHARE: f64 = 0.85;

fn save_examples(folder: &Path) -> Vec<String> {
    let script = r#". ../../scripts/path.sh && exec python3 tests/compiler/onnx_examples.py "$@""#;
    let mut command = Command::new("bash");
    command.args(["-c", script, "bash"]).arg(folder);
    assert!(
        command
            .args(supported_operators())
            .status()
            .expect("bash runs")
            .success()
    );
    let files = folder
        .read_dir()
        .expect("a folder")
        .map(|it| it.expect("a file").file_name());
    files
        .filter_map(|it| Some(it.to_str()?.strip_suffix(".onnx")?.to_owned()))
        .collect()
}

/// The worst output's error, or why the job failed.
fn error_of(folder: &Path, name: &str) -> Result<f32, String> {
    let file = |extension| folder.join(format!("{name}.{extension}"));
    let outcome = run(&Request {
        model: Model::File(file("onnx")),
        target: Target::builtin("mesh64").expect("it is built in"),
        calibration: None,
        verify: Some(Samples::File(file("x.npy"))),
        options: Options {
            evaluation_budget: count(1),
            ..Options::default()
        },
    });
    outcome.result.map_err(|error| error.to_string())?;
    let bundle = Bundle::read(outcome.folder.path()).expect("a bundle");
    let ports = bundle.interface.output_ports();
    let outputs = outcome.folder.path().join("outputs");
    let [found, right] = [
        outputs.with_extension(samples::extension(ports.len())),
        file("y.npz"),
    ]
    .map(|path| {
        samples::read(&path, &ports, DEFAULT_MAX_BYTES)
            .unwrap_or_else(|error| panic!("{name}: {error}"))
            .remove(0)
    });
    let error = |(found, right): (&Vec<f32>, &Vec<f32>)| {
        let off: f32 = found.iter().zip(right).map(|(a, b)| (a - b).powi(2)).sum();
        let size: f32 = right.iter().map(|it| it.powi(2)).sum();
        (off / size.max(1e-6)).sqrt()
    };
    Ok(found.iter().zip(&right).map(error).fold(0.0, f32::max))
}

#[test]
fn most_compile_and_none_of_those_is_wrong() {
    let folder = tempfile::tempdir().unwrap();
    let names = save_examples(folder.path());
    assert!(names.len() > 500);
    let errors: Vec<_> = (names.par_iter())
        .map(|name| (name, error_of(folder.path(), name)))
        .collect();
    let (mut compiled, mut wrong) = (0, Vec::new());
    for (name, error) in errors {
        match error {
            Ok(error) if error > TOLERANCE => wrong.push((name, error)),
            Ok(_) => compiled += 1,
            Err(reason) => println!("{name}: {reason}"),
        }
    }
    println!("{compiled} of {} compile and are right", names.len());
    assert_eq!(wrong, []);
    assert!(f64::from(compiled) >= LEAST_SHARE * names.len() as f64);
}

//! The files that people write, of any content.

use std::path::Path;

use kiln_fuzz::{Folder, check, for_reader, reader_of};

use crate::draft::JobFileContext;
use crate::kinds::matrix::{check as check_matrix, file::MatrixFile, plan, submit};
use crate::kinds::rollout;
use crate::limits::LimitFlags;
use crate::{config_file, corpus, job_file};
use kiln_client::{Inputs, Result};

const NAMES: [&str; 3] = ["f.toml", "f.yaml", "f.json"];

macro_rules! example {
    ($path:literal) => {{
        let lines = include_str!(concat!("../../examples/", $path)).lines();
        Vec::from_iter(lines.flat_map(|line| line.split('#').next())).join("\n")
    }};
}

fn with_files() -> Folder {
    let folder = Folder::default();
    for name in ["a", "chip.json", "pendulum.xml", "m.bc", "m.cmd"] {
        folder.write(name, "{}");
    }
    folder
}

/// A spoiled path could name all that this machine has.
fn stays_inside(text: &[u8]) -> bool {
    !text.contains(&b'/') && !text.contains(&b'\\') && !text.windows(2).any(|pair| pair == b"..")
}

fn accepted<T>(outcome: Result<T>) -> bool {
    let refusal = outcome.err();
    assert!(
        refusal.iter().all(|error| error.exit_status() == 2),
        "{refusal:?}"
    );
    refusal.is_none()
}

#[test]
fn job_and_sweep_files() {
    let sweep = format!("[sweep]\n{}", example!("sweep/sweep.toml"));
    let samples = [
        for_reader(0, example!("noop.toml").replace("\\n", "")),
        for_reader(0, sweep),
        for_reader(
            0,
            "[pipeline]\nmodel = 'zoo:tiny'\ntarget = 'mesh64'\nstages = 2\nlimits = { nodes = 9 }",
        ),
        for_reader(
            0,
            "timeout = '2m'\n[tool]\ntool = 't'\nargs = ['x']\ninputs = ['a']",
        ),
        for_reader(1, example!("fan-out.yaml")),
        for_reader(
            1,
            "requirements: {memory: 1GiB}\nrollout:\n  mjcf: a\n  nstep: &n 5\n  unroll: *n",
        ),
        for_reader(1, "model: {model: 'zoo:tiny', backend: PIM, repeats: '3'}"),
        for_reader(2, example!("retry.json")),
    ];
    let folder = with_files();
    check(&samples, |input| {
        let (format, text) = reader_of(input, 3);
        let path = folder.write(NAMES[usize::from(format)], text);
        stays_inside(text)
            && accepted(job_file::read(&JobFileContext {
                path: &path,
                out: None,
                limits: &LimitFlags::default(),
            }))
    });
}

fn plans(path: &Path, with_jobs: bool) -> Result<(), Box<dyn std::error::Error>> {
    let file: MatrixFile = config_file::read(path, config_file::Format::Toml)?;
    check_matrix::file(&file, 500)?;
    let event = file.events.0.first().map(String::as_str);
    let trigger = plan::Trigger::new(&file, None, event, &[])?;
    let mut rows = plan::rows(&file, &trigger)?;
    assert!(rows.iter().all(|row| row.values.len() == file.axes.len()));
    rows.retain(|row| row.included);
    if with_jobs {
        let context = JobFileContext {
            path,
            out: None,
            limits: &LimitFlags::default(),
        };
        accepted(submit::draft(&file, &context, &trigger, &rows));
    }
    Ok(())
}

#[test]
fn matrix_files() {
    let samples = [
        example!("bench/matrix.toml"),
        example!("executorch-matrix.toml"),
    ];
    let folder = with_files();
    check(&samples.map(Vec::from), |text| {
        plans(&folder.write(NAMES[0], text), stays_inside(text)).is_ok()
    });
}

#[test]
fn corpus_indexes_and_mujoco_models() {
    let samples = [
        for_reader(0, "m\r\n\r\n"),
        for_reader(
            1,
            r#"{"modules": ["./m"], "has_thinlto": false, "global_command_override": ["-Oz"]}"#,
        ),
        for_reader(
            2,
            r#"<m><compiler meshdir="."/><include file="a"/><mesh file="m&#46;bc"/><model file="f"/></m>"#,
        ),
    ];
    let readers = ["module_paths", "corpus_description.json", "f"].map(|name| (with_files(), name));
    check(&samples, |input| {
        let (reader, text) = reader_of(input, 3);
        let (folder, name) = &readers[usize::from(reader)];
        let path = folder.write(name, text);
        if reader == 2 {
            let inside = !text.windows(2).any(|pair| pair == b"..");
            return inside && accepted(rollout::assets::gather(&path, &mut Inputs::default()));
        }
        accepted(corpus::index::read(folder.path(), None).and_then(|index| {
            let modules = index.locate()?;
            assert!(
                modules
                    .iter()
                    .all(|module| module.bitcode.starts_with(&index.root))
            );
            Ok(())
        }))
    });
}

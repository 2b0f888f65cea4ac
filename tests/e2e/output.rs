//! What commands do to the user's files: they replace only their own, as a set, and leave no part behind.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use kiln_pim_machine::target::Target;
use rustix::process::Signal;

use crate::rig::*;

const COMPILE: &str = "pipeline zoo:tiny --target mesh64 --evaluation-budget 4";

/// Every file under a folder, hidden ones too.
fn snapshot(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let walk = walkdir::WalkDir::new(folder)
        .into_iter()
        .map(Result::unwrap);
    let files = walk.filter(|entry| entry.file_type().is_file());
    let read = |path: &Path| {
        (
            path.strip_prefix(folder).unwrap().into(),
            fs::read(path).unwrap(),
        )
    };
    files.map(|entry| read(entry.path())).collect()
}

fn write_chip(sandbox: &Sandbox, folder: &str) {
    fs::create_dir_all(sandbox.path(folder)).unwrap();
    let chip = Target::builtin("mesh64").unwrap();
    chip.write(&sandbox.path(folder)).unwrap();
}

#[tokio::test]
async fn a_destination_that_is_an_input_or_the_users_is_refused_before_any_work() {
    let sandbox = Sandbox::new().await;
    write_chip(&sandbox, "chip");
    sandbox.python(
        "import numpy, onnx, os; from onnx import helper as h, numpy_helper as n; os.mkdir('model'); \
         port = lambda name: h.make_tensor_value_info(name, 1, [1, 32]); \
         w = n.from_array(numpy.eye(32, dtype='f'), 'w'); \
         graph = h.make_graph([h.make_node('MatMul', ['x', 'w'], ['y'])], 'g', [port('x')], [port('y')], [w]); \
         onnx.save(h.make_model(graph), 'model/m.onnx', save_as_external_data=True, location='weights.bin')",
    );
    sandbox.write("samples/outputs.npy", "samples");
    sandbox.write("site/report.html", "mine");
    sandbox.write(
        "sweep/sweep.json",
        r#"{"models": ["zoo:tiny"], "target": "mesh64"}"#,
    );
    sandbox.write("program.json", "{}");
    sandbox.write("corpus/corpus_description.json", r#"{"modules": ["a"]}"#);
    sandbox.write("corpus/a.bc", "bitcode");
    sandbox.write("corpus/a.cmd", "-Oz");
    sandbox.write("tuned/objects/mine.o", "mine");
    let before = snapshot(&sandbox.path(""));

    let (input, foreign) = ("one of the inputs", "no record of writing");
    let simulate = "simulate program.json --target chip/chip.json --timeline";
    let trace = "trace --data_path corpus --output_path";
    for (line, path, cause) in [
        (
            "pipeline model/m.onnx --target mesh64 --out model".into(),
            "model/weights.bin",
            input,
        ),
        (
            "pipeline zoo:tiny --target chip/chip.json --out chip".into(),
            "chip/chip.json",
            input,
        ),
        (
            format!("{COMPILE} --verify samples/outputs.npy --out samples"),
            "outputs.npy",
            input,
        ),
        (format!("{COMPILE} --out site"), "site/report.html", foreign),
        (
            "sweep sweep/sweep.json --out sweep".into(),
            "sweep/sweep.json",
            input,
        ),
        (
            "tune --data_path corpus --out tuned".into(),
            "objects/mine.o",
            foreign,
        ),
        (
            "tool sh --input site --output site --out .".into(),
            "site/report.html",
            input,
        ),
        (
            "tool sh --output report.html --out site".into(),
            "site/report.html",
            foreign,
        ),
        (
            "corpus extract tuned --out corpus".into(),
            "corpus_description.json",
            foreign,
        ),
        (
            format!("{simulate} chip/chip.json"),
            "chip/chip.json",
            input,
        ),
        (format!("{simulate} chip/noc.json"), "chip/noc.json", input),
        (format!("{simulate} ./program.json"), "program.json", input),
        (format!("{trace} corpus/a.bc"), "corpus/a.bc", input),
        (
            format!("{trace} corpus/corpus_description.json"),
            "corpus_description.json",
            input,
        ),
    ] {
        sandbox.run(&line).await.fails(2, &[path, cause]);
    }
    // No stack was started either.
    assert!(snapshot(&sandbox.path("")) == before);
}

#[tokio::test]
async fn a_rerun_replaces_the_earlier_result_whole_and_a_failed_one_leaves_it_alone() {
    let farm = Farm::start().await;
    let _worker = farm.worker("").await;
    let extras = "--verify seeded:2 --dump-ir --dataflow --critical-cycle";
    let first = farm
        .run(&format!("{COMPILE} {extras} --out out --json"))
        .await;
    let first = farm
        .job(first.ok().json()["id"].as_str().unwrap().parse().unwrap())
        .await;
    let spec = first.request.as_ref().unwrap().spec.as_ref().unwrap();
    for file in &first.result.as_ref().unwrap().files {
        assert!(
            spec.outputs().contains(&&*file.name),
            "{} is not declared",
            file.name
        );
    }
    assert!(farm.path("out/outputs.npy").exists() && farm.path("out/ir-tile.txt").exists());
    let bench = farm.run("bench model zoo:tiny --out out").await;
    bench.fails(2, &["out/outputs.npy", "a run of `pipeline`"]);

    farm.write("out/notes.txt", "mine");
    farm.write("fresh/notes.txt", "mine");
    for folder in ["out", "fresh"] {
        farm.run(&format!("{COMPILE} --out {folder}")).await.ok();
    }
    let good = snapshot(&farm.path("fresh"));
    assert!(snapshot(&farm.path("out")) == good);

    let failing = format!("{COMPILE} --limits instructions=1 --out out");
    assert_contains(
        farm.run(&failing).await.fails(2, &[]).stderr,
        "out/failed-run",
    );
    let mut after = snapshot(&farm.path("out"));
    assert_contains(
        farm.read("out/failed-run/pipeline_selection.json"),
        "backend-failure",
    );
    after.retain(|name, _| !name.starts_with("failed-run"));
    assert!(after == good);

    // The library and `kiln get` keep the same rules.
    farm.client
        .download_result(&first, &farm.path("out"))
        .await
        .unwrap();
    assert!(farm.path("out/outputs.npy").exists() && !farm.path("out/failed-run").exists());
    farm.write("out/chip.json", "edited");
    let get = farm.run(&format!("get {} --out out", first.id)).await;
    get.fails(2, &["out/chip.json", "has changed"]);
    assert_eq!(farm.read("out/chip.json"), "edited");
}

#[tokio::test]
async fn an_interrupted_download_leaves_nothing_and_a_killed_ones_part_goes_with_the_next() {
    let farm = Farm::start().await;
    let _worker = farm.worker("").await;
    let job = farm
        .run_job(noop(|spec| spec.output = "result".into()))
        .await;
    let blob = job.result.as_ref().unwrap().blobs().unwrap()[0];
    let get = format!("get {} --out out", job.id);
    let blob_get = format!(
        "blob get {}/{} --out out/output.txt",
        blob.digest, blob.size
    );
    let names = || {
        Vec::from_iter(
            farm.path("out")
                .read_dir()
                .unwrap()
                .map(|it| it.unwrap().file_name()),
        )
    };
    fs::create_dir(farm.path("out")).unwrap();

    // Each download waits for this lock.
    let mut session = farm.database_session().await;
    let mut sql =
        async |text: &'static str| sqlx::raw_sql(text).execute(&mut session).await.unwrap();
    sql("BEGIN; LOCK TABLE blobs").await;
    for (line, signal) in [
        (&get, Signal::INT),
        (&blob_get, Signal::INT),
        (&get, Signal::TERM),
        (&get, Signal::KILL),
    ] {
        let download = farm.spawn(line);
        let has_begun = |name| farm.path("out").join(name).join("files").exists();
        until("the download begins", async || {
            names().into_iter().any(has_begun)
        })
        .await;
        download.signal(signal);
        let ended = download.finish().await;
        if signal != Signal::KILL {
            ended.fails(1, &["interrupted"]);
            assert_eq!(names(), [""; 0]);
        }
    }
    sql("ROLLBACK").await;
    assert_eq!(names().len(), 1);
    farm.run(&blob_get).await.ok();
    assert_eq!(names(), ["output.txt"]);
}

#[tokio::test]
async fn a_worker_deletes_nothing_that_was_in_its_work_dir() {
    let farm = Farm::start().await;
    let mine = [
        "inputs/data.csv",
        "scratch/worker-config/notes",
        "scratch/worker-1.log",
    ];
    for name in mine {
        farm.write(&format!("dir/{name}"), "mine".repeat(100));
    }
    let _worker = farm
        .worker("--work-dir dir --cache-size 100B --tools bash=bash")
        .await;
    farm.write("job.sh", "true");
    farm.run("tool bash --input job.sh -- job.sh").await.ok();
    for name in mine {
        assert_eq!(farm.read(&format!("dir/{name}")), "mine".repeat(100));
    }
}

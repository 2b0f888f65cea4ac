//! `kiln gather` and `kiln bench gather` through the queue, checked by NumPy.

use std::fs;
use std::os::unix::fs::symlink;

use kiln_client::Inputs;
use kiln_proto::v1::feature_table::Source;
use kiln_proto::v1::*;
use serde_json::{Value, json};

use crate::rig::*;

fn numpy(sandbox: &Sandbox, code: &str) {
    sandbox.python(&format!("import numpy as np\n{code}"));
}

/// Writes `data/sub/t.npy` and `i.npy`.
fn write_inputs(sandbox: &Sandbox) {
    fs::create_dir_all(sandbox.path("data/sub")).unwrap();
    let code = "np.save('data/sub/t.npy', np.arange(500_000, dtype='>f4').reshape(5000, 25, 4))
np.save('i.npy', np.array([[7, -1, 7], [4999, 0, 2500]], 'int16'))";
    numpy(sandbox, code);
}

fn assert_gathered(sandbox: &Sandbox, out: &str) {
    numpy(
        sandbox,
        &format!(
            "found, expected = np.load('{out}'), np.load('data/sub/t.npy')[np.load('i.npy')]
assert found.dtype == expected.dtype and np.array_equal(found, expected)"
        ),
    );
}

#[tokio::test]
async fn an_uploaded_table_gives_numpys_rows_and_is_sent_once() {
    let farm = Farm::start().await;
    let _worker = farm.worker("").await;
    write_inputs(&farm);
    let line = "gather data/sub/t.npy i.npy --out new/rows.npy";
    let first = farm.run(line).await.ok();
    assert_contains(&first.stdout, "[2, 3, 25, 4] of >f4");
    assert_gathered(&farm, "new/rows.npy");
    assert_contains(farm.run(line).await.ok().stdout, "cache hit");

    let table = fs::metadata(farm.path("data/sub/t.npy")).unwrap().len();
    let cached = fs::read_dir(farm.path("home/work/inputs")).unwrap();
    assert!(
        cached
            .flatten()
            .any(|entry| entry.metadata().unwrap().len() == table)
    );
    let again = format!("{line} --mode direct --pread --json");
    let again = farm.run(&again).await.ok();
    assert!(!again.stderr.contains("uploaded"), "{again:#?}");
    let summary = &again.json()["summary"];
    assert_eq!(
        (&summary["engine"], &summary["requests"]),
        (&json!("pread"), &json!(3))
    );

    farm.write(
        "data/job.toml",
        "[gather]\nfeatures = 'sub/t.npy'\nindex = '../i.npy'\nmode = 'cached'",
    );
    farm.run("submit data/job.toml --out from-file").await.ok();
    assert_gathered(&farm, "from-file/rows.npy");
}

#[tokio::test]
async fn a_dataset_job_waits_for_a_worker_that_has_it_and_sees_it_change() {
    let farm = Farm::start().await;
    write_inputs(&farm);
    let _without = farm.worker("--worker-name without").await;
    let submitted = farm.run("gather dataset:d/sub/t.npy i.npy --detach").await;
    let id = submitted.ok().stdout.trim().parse().unwrap();
    assert_contains(farm.job(id).await.waiting_reason, "dataset/d");

    let _with = farm.worker("--worker-name with --datasets d=data").await;
    let job = farm.ended(id).await;
    let workers: Vec<_> = job.attempts.iter().map(|run| &run.worker_name).collect();
    assert_eq!(job.state(), JobState::Succeeded);
    assert_eq!(workers, ["with"]);

    numpy(&farm, "np.save('data/sub/t.npy', np.arange(5000))");
    farm.run("gather dataset:d/sub/t.npy i.npy --out o.npy")
        .await
        .ok();
    assert_gathered(&farm, "o.npy");

    let absent = farm.run("worker --datasets d=nowhere").await;
    absent.fails(2, &["nowhere", "cannot be dataset d"]);
}

#[tokio::test]
async fn no_path_or_link_leaves_a_datasets_root() {
    let farm = Farm::start().await;
    write_inputs(&farm);
    // This folder's name starts with the root's.
    farm.write(
        "data2/t.npy",
        fs::read(farm.path("data/sub/t.npy")).unwrap(),
    );
    for (link, target) in [
        ("root", farm.path("data")),
        ("data/inside.npy", farm.path("data/sub/t.npy")),
        ("data/absolute.npy", farm.path("data2/t.npy")),
        ("data/relative.npy", "../data2/t.npy".into()),
        ("data/folder", "../data2".into()),
        ("data/loop.npy", "loop.npy".into()),
    ] {
        symlink(target, farm.path(link)).unwrap();
    }
    let _worker = farm.worker("--datasets d=root").await;
    let gather = async |path: &str| {
        let line = format!("gather dataset:{path} i.npy --out o.npy");
        farm.run(&line).await
    };
    for path in [
        "absolute.npy",
        "relative.npy",
        "folder/t.npy",
        "loop.npy",
        "absent.npy",
    ] {
        let refused = gather(&format!("d/{path}")).await;
        let refused = refused.fails(2, &[&format!("dataset:d/{path}: the dataset has no such")]);
        assert!(!refused.stderr.contains("data2"), "{refused:#?}");
    }
    gather("d/../data2/t.npy")
        .await
        .fails(2, &["without . or .."]);
    gather("d/sub")
        .await
        .fails(2, &["dataset:d/sub: this is a folder"]);
    gather("d").await.fails(2, &["dataset:NAME/PATH"]);
    assert!(!farm.path("o.npy").exists());
    gather("d/inside.npy").await.ok();
    assert_gathered(&farm, "o.npy");

    // The coordinator holds other clients to the same rule.
    let dataset = DatasetFile {
        name: "d".into(),
        path: farm.path("data2/t.npy").display().to_string(),
    };
    let spec = GatherSpec {
        table: Some(FeatureTable {
            source: Some(Source::Dataset(dataset)),
        }),
        index: Some(Inputs::default().add(&farm.path("i.npy")).unwrap()),
        ..GatherSpec::default()
    };
    let refusal = farm.client.submit(JobRequest::new(spec)).await.unwrap_err();
    assert_contains(refusal, "must be a relative path");
}

#[tokio::test]
async fn bad_input_gets_one_message_and_harms_no_file() {
    let farm = Farm::start().await;
    write_inputs(&farm);
    let _worker = farm.worker("--datasets d=data").await;
    let code = "np.save('far.npy', [1, 2, -5001])
np.save('data/objects.npy', np.array([{}, None]))
open('data/cut.npy', 'wb').write(open('data/sub/t.npy', 'rb').read(9000))";
    numpy(&farm, code);
    farm.write("o.npy", "earlier");
    for place in ["data", "dataset:d"] {
        for (rest, cause) in [
            (
                "sub/t.npy far.npy",
                "far.npy: the index -5001 at position 2 is out of range",
            ),
            ("objects.npy i.npy", "objects.npy: it holds Python objects"),
            ("cut.npy i.npy", "cut.npy: it is truncated"),
            ("sub/t.npy i.npy --max-indices 5", "raise max_indices"),
            ("sub/t.npy i.npy --max-output 1KiB", "raise max_output"),
        ] {
            let run = farm
                .run(&format!("gather {place}/{rest} --out o.npy"))
                .await;
            let run = run.fails(2, &[cause]);
            assert!(
                place != "data" || !run.stderr.contains("uploaded"),
                "{run:#?}"
            );
        }
    }
    for (out, cause) in [("./i.npy", "one of the inputs"), ("data", "a folder")] {
        let run = farm
            .run(&format!("gather data/sub/t.npy i.npy --out {out}"))
            .await;
        run.fails(2, &[cause]);
    }
    assert_eq!(farm.read("o.npy"), "earlier");
}

#[tokio::test]
async fn an_output_larger_than_the_jobs_memory_is_streamed() {
    let farm = Farm::start().await;
    write_inputs(&farm);
    let _worker = farm.worker("--datasets d=data").await;
    numpy(
        &farm,
        "np.save('i.npy', np.random.default_rng(0).integers(-5000, 5000, 400_000))",
    );
    let line = "gather dataset:d/sub/t.npy i.npy --out o.npy --mode direct --json \
        --require-memory 64MiB --max-attempts 1";
    let job = farm.run(line).await.ok().json();
    assert_eq!(job["summary"]["bytes"], 160_000_000);
    assert_eq!(job["attempts"].as_array().unwrap().len(), 1);
    assert_gathered(&farm, "o.npy");
}

#[tokio::test]
async fn the_benchmark_reports_every_case_and_is_never_cached() {
    let farm = Farm::start().await;
    write_inputs(&farm);
    let _worker = farm.worker("--datasets d=data").await;
    let line = "bench gather --table-size 8MiB --row-sizes 400,4KiB --indices 300 --batches 2";
    let job = farm.run(&format!("{line} --json")).await.ok().json();
    let cases = job["summary"]["cases"].as_array().unwrap();
    assert_eq!(cases.len(), 2 * 2 * 3, "{job:#}");
    assert_eq!(job["rows_per_second"], cases[0]["rows_per_second"]);
    let figure = |case: &Value, key: &str| case[key].as_f64().unwrap();
    for (index, case) in cases.iter().enumerate() {
        let fastest = job["measurements"][index]["samples"][0].as_f64().unwrap();
        // Of two batches, each percentile lies that far from the faster time to the slower.
        let [p50, p90] = ["p50_ms", "p90_ms"].map(|key| figure(case, key) / 1e3);
        assert!((fastest * (p50 - (p90 - p50) * 50.0 / 40.0) - 300.0).abs() < 0.01);
        assert_eq!(
            case["requests"] == 600,
            case["engine"] == "baseline",
            "{case}"
        );
        assert!(
            (figure(case, "rows_per_second") * 2.0 * p50 - 600.0).abs() < 0.01,
            "{case}"
        );
    }
    let last = cases.last().unwrap();
    assert!(
        (1.9..=2.0).contains(&figure(last, "read_amplification")),
        "{last}"
    );

    for _ in 0..2 {
        let warm = farm
            .run("bench gather dataset:d/sub/t.npy --warm --batches 1")
            .await
            .ok();
        assert_contains(&warm.stdout, "succeeded in");
        assert_contains(&warm.stdout, "auto (mmap)");
    }
    let refused = farm.run("bench gather --table-size 1KiB").await;
    refused.fails(2, &["row_sizes", "the table's size"]);
}

#[tokio::test]
async fn the_embedded_stack_reads_in_place_a_table_that_is_too_large_to_upload() {
    let sandbox = Sandbox::new().await;
    let hollow = "np.lib.format.open_memmap('t.npy', 'w+', 'u1', (2**30, 1024))";
    numpy(
        &sandbox,
        &format!("{hollow}[-1] = 7\nnp.save('i.npy', [0, -1])"),
    );
    fs::create_dir(sandbox.path("links")).unwrap();
    symlink("../t.npy", sandbox.path("links/table")).unwrap();
    sandbox
        .run("gather links/table i.npy --out rows.npy")
        .await
        .ok();
    numpy(
        &sandbox,
        "assert np.load('rows.npy').tolist() == [[0] * 1024, [7] * 1024]",
    );
    let replacing = sandbox.run("gather links/table i.npy --out t.npy").await;
    replacing.fails(2, &["one of the inputs"]);

    let refused = sandbox.run("gather t.npy i.npy --detach").await;
    refused.fails(2, &["t.npy: the file is 1.0 TiB", "max_blob", "--datasets"]);
}

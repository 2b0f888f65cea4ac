//! Traces: the same objects as plain clang's, records that others can read, and upstream's flags.

mod corpora;
mod failures;
mod fleet;
mod policies;
mod untrusted;

use std::fs;

use kiln_proto::Digest;
use serde_json::{Value, json};

use crate::rig::corpus::*;
use crate::rig::*;

const TRACE: &str = "trace --data_path corpus --output_path out";

async fn farm_with_worker(flags: &str) -> (Farm, Process) {
    let farm = Farm::start().await;
    let worker = farm
        .worker(&format!("{} {flags}", clang_flag("clang-22")))
        .await;
    (farm, worker)
}

async fn trace(sandbox: &Sandbox, flags: &str) -> Finished {
    sandbox.run(&format!("{TRACE} {flags}")).await
}

fn report(sandbox: &Sandbox) -> Value {
    sandbox.read_json("out.report.json")
}

async fn agrees_with_plain_compiles(clang: &str) {
    let sandbox = Sandbox::new().await;
    sandbox.extract_real_corpus().await;
    let flags = format!(
        "--clang_path {} --output_performance_path sizes.csv",
        installed(clang).display()
    );
    let run = trace(&sandbox, &flags).await.ok();
    assert!(
        run.stdout.ends_with("\n35 of 35 modules succeeded.\n"),
        "{run:#?}"
    );

    let (report, records) = (report(&sandbox), sandbox.read_records("out"));
    assert_contains(&report["clang"], &clang.replace("clang-", "version "));
    let mut rows = String::new();
    for module in report["modules"].as_array().unwrap() {
        let name = module["name"].as_str().unwrap();
        let plain = sandbox.compile_plainly(clang, name, &[""; 0]);
        let digest = Digest::of(fs::read(&plain).unwrap()).to_string();
        let size = llvm_size(&plain);
        assert_eq!(
            (&module["object_sha256"], &module["size"]),
            (&json!(digest), &json!(size)),
            "{name}"
        );
        let Some(record) = module["record"]
            .as_u64()
            .map(|place| &records[place as usize])
        else {
            assert_eq!(module["decisions"], 0, "{name}");
            continue;
        };
        assert_eq!(record.len(), 41);
        assert!(
            record
                .values()
                .all(|steps| module["decisions"] == steps.len())
        );
        assert_eq!(record["inlining_decision"], record["inlining_default"]);
        assert!(
            record["callee_basic_block_count"]
                .iter()
                .all(|count| count != 0)
        );
        assert!(record["reward"].iter().all(|reward| *reward == json!(0.0)));
        rows += &format!("{name},default,{size},{size}\n");
    }
    assert_eq!(sandbox.read("sizes.csv"), rows);
    assert_eq!(records.len(), rows.lines().count());
    let costs = records.iter().flat_map(|record| &record["cost_estimate"]);
    assert!(costs.filter_map(Value::as_i64).any(|cost| cost < 0));
}

#[tokio::test]
async fn a_real_corpus_agrees_with_plain_compiles_on_clang_19() {
    agrees_with_plain_compiles("clang-19").await;
}

#[tokio::test]
async fn a_real_corpus_agrees_with_plain_compiles_on_clang_22() {
    agrees_with_plain_compiles("clang-22").await;
}

#[tokio::test]
async fn each_clang_gives_true_features_or_says_that_it_cannot() {
    let sandbox = Sandbox::new().await;
    sandbox.write_corpus(&[("a", &calling(1), "")]);
    let mut up = sandbox.spawn("up --listen 127.0.0.1:0");
    up.says("listening on ").await;
    let flag = |clang| format!("--clang-path={}", installed(clang).display());
    for (clang, compiles) in [("clang-19", 2), ("clang-22", 1)] {
        trace(&sandbox, &flag(clang)).await.ok();
        let record = &sandbox.read_records("out")[0];
        assert_eq!(record["callee_basic_block_count"][..2], [3, 1], "{clang}");
        assert_eq!(record["inlining_default"][..2], [1, 0], "{clang}");
        assert_eq!(report(&sandbox)["totals"]["compiles"], compiles);
    }
    let old = ["clang-16", "no interactive inliner channel", "19 or later"];
    trace(&sandbox, &flag("clang-16")).await.fails(2, &old);
    let failed = sandbox.run("jobs list --state failed --json").await.ok();
    let retry = format!("jobs retry {}", failed.json()[0]["id"].as_str().unwrap());
    sandbox.run(&retry).await.fails(2, &["run that command"]);
    trace(&sandbox, &(flag("clang-22") + " --require-label a=b"))
        .await
        .fails(2, &["lacks label a=b"]);
    trace(&sandbox, "--clang_path nowhere")
        .await
        .fails(2, &["nowhere", "no such program"]);
    let detached = format!("{} --detach", flag("clang-22"));
    trace(&sandbox, &detached)
        .await
        .fails(2, &["kiln up --tools clang=PATH"]);
    let doctor = sandbox
        .run(&format!("doctor {}", clang_flag("clang-16")))
        .await;
    assert_contains(doctor.fails(3, &[]).stdout, old[1]);

    let size = report(&sandbox)["totals"]["size"].take();
    sandbox.write_script("size", "printf 'text data\\n 77 1\\n'");
    for (program, size) in [
        (installed("llvm-size-22"), size),
        (sandbox.path("size"), json!(77)),
    ] {
        trace(&sandbox, &format!("--llvm_size_path {}", program.display()))
            .await
            .ok();
        let totals = &report(&sandbox)["totals"];
        assert_eq!((&totals["size"], &totals["cached"]), (&size, &json!(0)));
    }
}

#[tokio::test]
async fn upstream_s_flags_work_in_both_spellings() {
    let (farm, _worker) = farm_with_worker("").await;
    let codes: Vec<_> = (0..8)
        .map(|n| (format!("{}/{n}.o", ["a", "b"][n % 2]), calling(n)))
        .collect();
    let modules: Vec<_> = codes
        .iter()
        .map(|(name, code)| (&**name, &**code, ""))
        .collect();
    farm.write_corpus(&modules);
    let line = "trace --data_path=corpus --output_path=out --compile_task=inlining --num_workers=2 \
        --sampling_rate=0.6 --seed=3 --module_filter=a/ --key_filter=def --compilation_timeout=200 \
        --output_performance_path=sizes.csv";
    let mut samples = Vec::new();
    for line in [line.to_owned(), line.replace('_', "-")] {
        assert_contains(
            farm.run(&line).await.ok().stdout,
            "2 of 2 modules succeeded.",
        );
        samples.push(farm.read("sizes.csv"));
        fs::remove_file(farm.path("sizes.csv")).unwrap();
    }
    assert_eq!(samples[0], samples[1]);
    assert!(samples[0].lines().all(|row| row.starts_with("a/")));

    farm.write(
        "jobs/job.yaml",
        "trace: {data_path: ../corpus, module_filter: b, compilation_timeout: 200}",
    );
    farm.run("submit jobs/job.yaml --out files").await.ok();
    assert_eq!(farm.read_records("files/trace.tfrecord").len(), 4);

    for (flags, parts) in [
        (
            "--clang_path clang",
            ["--clang_path", "the operator sets it"],
        ),
        (
            "--llvm-size-path x",
            ["--llvm_size_path", "--tools llvm-size=PATH"],
        ),
        (
            "--launcher_path x",
            ["--launcher_path", "--tools launcher=PATH"],
        ),
        ("--key_filter other", ["key_filter", "no records"]),
        ("--compile_task regalloc", ["regalloc", "inlining"]),
        ("--sampling_rate 1.5", ["sampling_rate", "at most 1"]),
        ("--sampling_rate nan", ["sampling_rate", "above 0"]),
        ("--sampling_rate 0.01", ["none of the 8", "raise it"]),
        ("--module_filter 0.o", ["matches no module", "a/0.o"]),
        (
            "--module_filter (",
            ["--module_filter", "regular expression"],
        ),
        (
            "--compilation_timeout 0",
            ["compilation_timeout", "above 0"],
        ),
        ("--report_path out", ["out", "two outputs"]),
        ("--report_path corpus", ["corpus", "name a file"]),
    ] {
        let run = trace(&farm, flags).await.fails(2, &parts);
        assert!(!run.stderr.contains("job 0"), "{run:#?}");
    }
}

//! Modules that fail, each in its own way, and a clang that must not be left behind.

use rustix::process::{Signal, kill_process};

use super::*;

#[tokio::test]
async fn a_module_that_fails_is_listed_with_its_cause_and_the_rest_go_on() {
    let farm = Farm::start().await;
    farm.write_script(
        "launch",
        "grep -qs CRASH module.bc && kill -SEGV $$\nexec \"$@\"",
    );
    let tools = format!("{},launcher=./launch", clang_flag("clang-22"));
    let _worker = farm.worker(&tools).await;
    farm.write_corpus(&[
        ("first", &calling(1), ""),
        ("garbage", "no IR at all", ""),
        ("crash", "; CRASH", ""),
        ("endless", ENDLESS, ""),
        ("unknown", &calling(2), "-fno-such-flag"),
        ("last", &calling(3), ""),
    ]);
    let run = trace(&farm, "--compilation_timeout 8").await.ok();
    assert!(
        run.stdout.ends_with("\n2 of 6 modules succeeded.\n"),
        "{run:#?}"
    );
    assert_contains(&run.stderr, "tracing: ");
    assert_contains(
        &run.stderr,
        "warning: garbage: module.bc:1:1: error: expected top-level entity",
    );
    let failures = &report(&farm)["failures"];
    assert_eq!(
        column(failures, "name"),
        json!(["garbage", "crash", "endless", "unknown"])
    );
    assert_eq!(
        column(failures, "cause"),
        json!(["error", "crash", "timeout", "error"])
    );
    for (place, part) in [
        (1, "SIGSEGV"),
        (2, "--compilation_timeout"),
        (3, "'-fno-such-flag'"),
    ] {
        assert_contains(&failures[place]["message"], part);
    }
    assert_eq!(farm.read_records("out").len(), 2);
    assert_eq!(farm.processes("module.bc"), []);

    let records = fs::read(farm.path("out")).unwrap();
    let run = trace(&farm, "--module_filter garbage|unknown").await;
    let run = run.fails(1, &["no module succeeded", "garbage"]);
    assert_contains(run.stdout, "0 of 2 modules succeeded.");
    assert_eq!(report(&farm)["totals"]["failed"], 2);
    assert_eq!(fs::read(farm.path("out")).unwrap(), records);
}

#[tokio::test]
async fn a_module_that_outgrows_the_memory_limit_fails_alone() {
    let (farm, _worker) = farm_with_worker("").await;
    let greedy = r#"module asm ".rept 2000000000\0A.set x, 1\0A.endr""#;
    farm.write_corpus(&[("greedy", greedy, ""), ("modest", &calling(1), "")]);
    let run = trace(&farm, "--require-memory 256MiB --compilation_timeout 250")
        .await
        .ok();
    assert_contains(run.stdout, "1 of 2 modules succeeded.");
    assert_eq!(
        column(&report(&farm)["failures"], "cause"),
        json!(["out_of_memory"])
    );
}

#[tokio::test]
async fn progress_counts_modules_and_clang_never_outlives_its_worker() {
    let farm = Farm::with_flags("--lease 2s").await;
    let padding = " ".repeat(2000);
    farm.write_corpus(&[
        ("good", &(calling(1) + &padding), ""),
        ("bad", &format!("bad{padding}"), ""),
        ("endless", ENDLESS, ""),
    ]);
    let mut command = farm.spawn(&format!(
        "{TRACE} --compilation_timeout 1h --max-attempts 9"
    ));
    // The second time, the job's process has no chance to clean up either.
    for with_job_process in [false, true] {
        let worker = farm.worker(&clang_flag("clang-22")).await;
        if !with_job_process {
            assert_eq!(
                command.says("tracing: 1 succeeded, 1 failed").await,
                ", 2/3"
            );
        }
        let is_endless = |pid: &_| {
            let module = fs::read_to_string(format!("/proc/{pid}/cwd/module.bc"));
            module.is_ok_and(|module| module == ENDLESS)
        };
        until("clang is busy", async || {
            farm.processes("-cc1").iter().any(is_endless)
        })
        .await;
        if with_job_process {
            worker.pause();
            for process in farm.processes("run-attempt") {
                kill_process(process, Signal::KILL).unwrap();
            }
        }
        drop(worker);
        until("clang is gone", async || farm.processes("-cc1").is_empty()).await;
    }
    command.says("no worker is connected").await;
}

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
    let failed_run = farm.read_json("failed-run/out.report.json");
    assert_eq!(failed_run["totals"]["failed"], 2);
    assert_eq!(report(&farm)["totals"]["failed"], 4);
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

#[tokio::test]
async fn a_corpus_without_a_call_site_fails_and_leaves_the_good_records() {
    let (farm, _worker) = farm_with_worker("").await;
    farm.write_corpus(&[("a", &calling(1), "")]);
    let flags = "--output_performance_path sizes.csv --json";
    trace(&farm, flags).await.ok();
    let files = || ["out", "sizes.csv"].map(|name| fs::read(farm.path(name)).unwrap());
    let good = files();
    for (code, level) in [(&*calling(1), "-O0"), ("define void @f() { ret void }", "")] {
        farm.write_corpus(&[("a", code, level)]);
        let run = trace(&farm, flags).await.fails(1, &["no call site", "-O0"]);
        assert_eq!(run.json()["state"], "failed");
        assert_eq!(files(), good);
    }
    let tuned = farm.run("tune --data_path corpus --out tuned").await;
    tuned.fails(1, &["no call site"]);
}

#[tokio::test]
async fn modules_that_are_lost_with_their_child_job_fail_a_trace_and_a_tuning() {
    let (farm, _worker) = farm_with_worker("--slots 2").await;
    let large = format!("{ENDLESS}{}", "\n".repeat(400_000));
    let codes = [1, 2].map(calling);
    farm.write_corpus(&[
        ("a", &codes[0], ""),
        ("b", &codes[1], ""),
        ("large", &large, ""),
    ]);
    for line in [TRACE, "tune --data_path corpus --out tuned"] {
        let mut command = farm.spawn(&format!("{line} --compilation_timeout 1h"));
        let filter = kiln_proto::v1::ListJobsRequest {
            parent_id: command.says("job ").await,
            ..Default::default()
        };
        let child = eventually("the large module has its job", async || {
            let mut children = farm
                .client
                .jobs(filter.clone(), 9)
                .await
                .unwrap()
                .into_iter();
            children.find(|child| child.request.as_ref().unwrap().name == "large")
        });
        let child = child.await.id;
        farm.client.cancel(child.parse().unwrap()).await.unwrap();
        let run = command.finish().await;
        run.fails(1, &["1 of 3 modules were lost", &child, "cancelled"]);
    }
}

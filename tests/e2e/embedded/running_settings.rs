//! A command whose settings differ from those of the stack that is already running.

use rustix::process::Signal;

use super::ENDLESS;
use crate::rig::*;

const GATHER: &str = "gather dataset:d/t.npy i.npy --out rows.npy";

/// The folders `a` and `b` each have a table `t.npy` and a program `build`, which tell them apart.
async fn with_two_builds() -> Sandbox {
    let sandbox = Sandbox::new().await;
    for side in ["a", "b"] {
        sandbox.write_script(&format!("{side}/build"), &format!("echo built by {side}"));
    }
    sandbox.python(
        "import numpy as np
np.save('a/t.npy', [1, 1]); np.save('b/t.npy', [2, 2]); np.save('i.npy', [0])",
    );
    sandbox.write("noop.toml", "[noop]");
    sandbox.write("endless.toml", ENDLESS);
    sandbox
}

/// `variables` is as a shell would have it before the command.
fn spawn(sandbox: &Sandbox, variables: &str, line: &str) -> Process {
    let pairs = variables.split_whitespace();
    let pairs = pairs.map(|pair| pair.split_once('=').unwrap());
    Process::spawn(sandbox.command(line).envs(pairs))
}

fn assert_row_is(sandbox: &Sandbox, value: u8) {
    sandbox.python(&format!(
        "import numpy; assert numpy.load('rows.npy').tolist() == [{value}]"
    ));
}

#[tokio::test]
async fn a_command_never_gets_the_datasets_or_tools_of_another() {
    let sandbox = with_two_builds().await;
    let run = async |variables, line| spawn(&sandbox, variables, line).finish().await;
    let side_a = "KILN_DATASETS=d=a KILN_TOOLS=build=a/build";
    let holder = spawn(
        &sandbox,
        &format!("{side_a} KILN_SLOTS=2"),
        "submit endless.toml",
    );
    sandbox.until_sleeping(1).await;

    for (variables, line, setting) in [
        ("KILN_DATASETS=d=b", GATHER, "KILN_DATASETS"),
        ("", GATHER, "datasets"),
        ("KILN_TOOLS=build=b/build", "tool build", "KILN_TOOLS"),
        ("", "tool build", "tools"),
        ("KILN_SLOTS=3", "submit noop.toml", "KILN_SLOTS"),
        ("KILN_MAX_BLOB=1KiB", "submit noop.toml", "KILN_MAX_BLOB"),
        ("KILN_KEEP_FILES=1year", "gc", "KILN_KEEP_FILES"),
    ] {
        let refused = run(variables, line).await;
        refused.fails(2, &[setting, "already running", "KILN_HOME"]);
    }
    assert!(!sandbox.path("rows.npy").exists());
    // The same words mean another program in another folder.
    let mut elsewhere = sandbox.command("tool build");
    sandbox.write_script("b/a/build", "echo built by b");
    elsewhere
        .current_dir(sandbox.path("b"))
        .env("KILN_TOOLS", "build=a/build");
    let refused = Process::spawn(&mut elsewhere).finish().await;
    refused.fails(2, &["b/a/build", "already running"]);

    run("", "submit noop.toml").await.ok();
    run("KILN_DATASETS=d=b", "jobs list").await.ok();
    run("KILN_DATASETS=d=b/../a/", GATHER).await.ok();
    assert_row_is(&sandbox, 1);
    assert_contains(run(side_a, "tool build").await.ok().stderr, "built by a");

    holder.signal(Signal::INT);
    holder.finish().await.fails(1, &["cancelled"]);
    run("KILN_DATASETS=d=b", GATHER).await.ok();
    assert_row_is(&sandbox, 2);
    // The job would run later, with the datasets of whichever command came next.
    let detached = format!("{GATHER} --detach");
    let refused = spawn(&sandbox, "KILN_DATASETS=d=b", &detached)
        .finish()
        .await;
    refused.fails(2, &["KILN_DATASETS", "--detach", "kiln up"]);
}

#[tokio::test]
async fn no_job_is_left_for_later_with_a_setting_that_ends_with_its_command() {
    let sandbox = with_two_builds().await;
    sandbox.write("b.toml", "datasets = { d = 'b' }");
    sandbox.write("none.toml", "");
    let usual = ".config/kiln/config.toml";
    sandbox.write(usual, "datasets = { d = '../../a' }");
    for file in ["b.toml", "none.toml"] {
        let refused = sandbox
            .run(&format!("--config {file} {GATHER} --detach"))
            .await;
        refused.fails(2, &[file, "--detach", "kiln up"]);
    }
    sandbox
        .run("--config b.toml submit noop.toml --detach")
        .await
        .ok();

    let absent = "gather dataset:d/absent.npy i.npy --detach";
    let id = sandbox
        .run(&format!("--config {usual} {absent}"))
        .await
        .ok()
        .stdout;
    sandbox
        .run(&format!("jobs watch {id}"))
        .await
        .fails(2, &["absent.npy"]);
    for (variables, flags, source) in [
        ("KILN_DATASETS=d=b", "", "KILN_DATASETS"),
        ("", "--config b.toml", "b.toml"),
    ] {
        let retry = spawn(&sandbox, variables, &format!("{flags} jobs retry {id}"));
        retry
            .finish()
            .await
            .fails(2, &[source, "jobs retry", "kiln up"]);
    }
    sandbox.run(&format!("jobs retry {id}")).await.ok();
}

#[tokio::test]
async fn kiln_up_never_stands_in_with_its_own_clang_or_python() {
    let sandbox = with_two_builds().await;
    sandbox.write_corpus(&[("a", &corpus::calling(1), "")]);
    for program in ["a/clang-99", "a/python3", "b/clang-99", "b/python3"] {
        sandbox.write_script(program, "exit 1");
    }
    let path = |side| format!("PATH={}:/usr/bin:/bin", sandbox.path(side).display());
    let postgres = format!("KILN_POSTGRES_BIN={}", sandbox.programs.folder.display());
    let run = async |side, line: &str| spawn(&sandbox, &path(side), line).finish().await;
    let trace = "trace --data_path corpus --detach";
    let named = corpus::clang_flag("clang-22");
    for flags in ["", &named] {
        let line = format!("up --listen 127.0.0.1:0 {flags}");
        let mut up = spawn(&sandbox, &format!("{} {postgres}", path("a")), &line);
        up.says("listening on ").await;
        run("a", trace).await.ok();
        run("b", "submit noop.toml").await.ok();
        let other = run("b", trace).await;
        match flags {
            "" => other.fails(2, &["a/clang-99", "b/clang-99", "restart `kiln up`"]),
            _ => other.ok(),
        };
        let model = run("b", "bench model zoo:tiny --backend onnxruntime").await;
        model.fails(2, &["a/python3", "b/python3", "restart `kiln up`"]);
        up.signal(Signal::TERM);
        up.finish().await.ok();
    }
}

#[tokio::test]
async fn kiln_up_serves_every_command_that_asks_for_nothing_else() {
    let sandbox = with_two_builds().await;
    let run = async |variables, line| spawn(&sandbox, variables, line).finish().await;
    sandbox.write(".config/kiln/config.toml", "slots = 1\nwork_dir = 'work'");
    let flags = "--slots 2 --datasets d=a,e=b --memory 1GiB";
    let mut up = sandbox.spawn(&format!("up --listen 127.0.0.1:0 {flags}"));
    up.says("listening on ").await;
    assert!(sandbox.path(".config/kiln/work").is_dir());

    for variables in ["", "KILN_DATASETS=d=a KILN_MEMORY=1024MiB"] {
        run(variables, GATHER).await.ok();
        assert_row_is(&sandbox, 1);
    }
    let refused = run("KILN_DATASETS=d=b", GATHER).await;
    refused.fails(2, &["KILN_DATASETS", "restart `kiln up`"]);
    sandbox.write(".config/kiln/config.toml", "slots = 3");
    run("", GATHER)
        .await
        .fails(2, &["slots", "restart `kiln up`"]);
    up.signal(Signal::TERM);
    up.finish().await.ok();
}

#[tokio::test]
async fn a_gather_never_replaces_the_datasets_table_that_it_reads() {
    let sandbox = with_two_builds().await;
    let table = || std::fs::read(sandbox.path("a/t.npy")).unwrap();
    let (before, line) = (table(), GATHER.replace("rows.npy", "a/t.npy"));
    let gather = spawn(&sandbox, "KILN_DATASETS=d=a", &line).finish().await;
    gather.fails(2, &["a/t.npy", "one of the inputs"]);
    assert_eq!(table(), before);
}

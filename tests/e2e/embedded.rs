//! The embedded stack.

mod database;
mod messages;
mod running_settings;
mod unconfined;
mod waits;

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;

use futures::future::join_all;
use rustix::process::{Signal, geteuid, kill_process};

use crate::rig::*;

const ENDLESS: &str = "noop = { sleep = '3000s', sleep_in_subprocess = true }";

async fn with_example() -> Sandbox {
    let sandbox = Sandbox::new().await;
    sandbox.copy_example("noop.toml");
    sandbox
}

async fn job_count(sandbox: &Sandbox) -> usize {
    sandbox
        .run("jobs list --json")
        .await
        .ok()
        .json()
        .as_array()
        .unwrap()
        .len()
}

async fn until_nothing_runs(sandbox: &Sandbox) {
    until("no process is left", async || {
        sandbox.processes("").is_empty()
    })
    .await;
}

#[tokio::test]
async fn a_command_starts_and_stops_it_below_a_private_folder_with_a_long_name() {
    let mut sandbox = with_example().await;
    fs::set_permissions(sandbox.path(""), Permissions::from_mode(0o700)).unwrap();
    let home = format!("a home, with ünïcode/{}", "deep".repeat(40));
    sandbox.variables = vec![
        ("KILN_HOME", home.clone()),
        ("PGPORT", "1".into()),
        ("PGUSER", "other".into()),
        ("PGPASSWORD", "other".into()),
        ("PGOPTIONS", "-c role=analyst".into()),
    ];
    sandbox.run("submit noop.toml --out out").await.ok();
    assert_eq!(sandbox.read("out/output.txt"), "Hello from a worker.\n");
    assert_eq!(sandbox.processes("postgres"), []);
    until_nothing_runs(&sandbox).await;

    let token = sandbox.path(&home).join("stack/admin.token");
    assert_eq!(
        token.metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );
    fs::remove_file(token).unwrap();
    assert_eq!(job_count(&sandbox).await, 1);
}

#[tokio::test]
async fn it_works_for_a_plain_user() {
    let sandbox = with_example().await;
    let program = sandbox.path("kiln");
    // Another process makes the copy: a descriptor open for writing here could leak into a fork.
    assert!(
        std::process::Command::new("cp")
            .arg(env!("CARGO_BIN_EXE_kiln"))
            .arg(&program)
            .status()
            .unwrap()
            .success()
    );
    let mut command = sandbox.command_of(&program, "submit noop.toml --out out");
    if geteuid().is_root() {
        chown(sandbox.path(""), Some(65534), Some(65534)).unwrap();
        command.uid(65534).gid(65534);
    }
    Process::spawn(&mut command).finish().await.ok();
    assert_eq!(sandbox.read("out/output.txt"), "Hello from a worker.\n");
}

#[tokio::test]
async fn commands_that_start_together_or_back_to_back_all_succeed() {
    let sandbox = with_example().await;
    let thrice = async |_| {
        for _ in 0..3 {
            sandbox.run("submit noop.toml").await.ok();
        }
    };
    join_all((0..4).map(thrice)).await;
    assert_eq!(job_count(&sandbox).await, 12);
    until_nothing_runs(&sandbox).await;
}

#[tokio::test]
async fn it_outlives_the_command_that_started_it_and_not_its_last_user() {
    let mut sandbox = Sandbox::new().await;
    sandbox.variables = vec![("KILN_SLOTS", "2".into())];
    sandbox.write("endless.toml", ENDLESS);
    let starter = sandbox.spawn("submit endless.toml");
    sandbox.until_sleeping(1).await;
    let mut joiner = sandbox.spawn("submit endless.toml");
    sandbox.until_sleeping(2).await;
    let id = joiner.says("job ").await;

    starter.signal(Signal::INT);
    starter.finish().await.fails(1, &["cancelled"]);
    sandbox.until_sleeping(1).await;
    joiner.signal(Signal::KILL);
    until_nothing_runs(&sandbox).await;

    let job = sandbox
        .run(&format!("jobs cancel {id} --json"))
        .await
        .ok()
        .json();
    assert_eq!(job["attempts"][0]["outcome"], "released");
}

#[tokio::test]
async fn it_recovers_from_kill_9_of_itself_or_of_everything() {
    let sandbox = with_example().await;
    sandbox.write("endless.toml", ENDLESS);
    for victims in ["--on-demand", ""] {
        let mut command = sandbox.spawn("submit endless.toml");
        let id = command.says("job ").await;
        sandbox.until_sleeping(1).await;
        for pid in sandbox.processes(victims) {
            // Some go by themselves when their parent does.
            let _ = kill_process(pid, Signal::KILL);
        }
        assert_ne!(command.finish().await.status, Some(0));
        until_nothing_runs(&sandbox).await;
        sandbox.run(&format!("jobs cancel {id}")).await.ok();
        sandbox.run("submit noop.toml").await.ok();
    }
    assert_eq!(job_count(&sandbox).await, 4);
}

#[tokio::test]
async fn commands_use_a_running_kiln_up() {
    let sandbox = with_example().await;
    let detached = sandbox.run("submit noop.toml --detach").await.ok();
    assert_contains(&detached.stderr, "run `kiln up`");

    let mut up = sandbox.spawn("up --listen 127.0.0.1:0 --worker-name resident");
    let url = up.says("listening on ").await;
    sandbox
        .run(&format!("jobs watch {}", detached.stdout))
        .await
        .ok();
    let job = sandbox.run("submit noop.toml --json").await.ok().json();
    assert_eq!(job["attempts"][0]["worker_name"], "resident");
    assert_contains(sandbox.run("doctor").await.ok().stdout, &url);
    sandbox
        .run("up --listen 127.0.0.1:0")
        .await
        .fails(2, &["already running", &url]);
    sandbox
        .run(&format!("workers --server {url}"))
        .await
        .fails(2, &["KILN_TOKEN"]);

    up.signal(Signal::TERM);
    up.finish().await.ok();
    assert_eq!(sandbox.processes(""), []);
}

#[tokio::test]
async fn a_missing_or_mismatched_postgres_is_explained() {
    let sandbox = with_example().await;
    sandbox
        .run("submit noop.toml --postgres-bin nowhere")
        .await
        .fails(3, &["nowhere", "KILN_POSTGRES_BIN"]);
    assert_contains(
        sandbox
            .run("doctor --postgres-bin nowhere")
            .await
            .fails(3, &[])
            .stdout,
        "PROBLEM  postgres",
    );
    sandbox.write("home/stack/postgres/data/PG_VERSION", "99\n");
    sandbox
        .run("workers")
        .await
        .fails(3, &["Postgres 99, which wrote its data"]);
}

#[tokio::test]
async fn the_embedded_stack_refuses_a_job_that_would_wait_for_ever() {
    let sandbox = Sandbox::new().await;
    sandbox.write("job.toml", "[noop]");
    let line = "submit job.toml --queue other --require-label a=b --require-memory 100TiB";
    let lacks = ["queue other", "label a=b", "100.0 TiB of memory", "kiln up"];
    sandbox.run(line).await.fails(2, &lacks);
    sandbox.run(&format!("{line} --detach")).await.ok();
}

#[tokio::test]
async fn a_drained_embedded_worker_refuses_jobs_until_it_is_resumed() {
    let mut sandbox = with_example().await;
    sandbox.variables = vec![("KILN_WORKER_NAME", "laptop".into())];
    sandbox.run("workers drain laptop").await.ok();
    let refused = sandbox.run("submit noop.toml").await;
    refused.fails(2, &["drained", "`kiln workers resume laptop`"]);
    sandbox.run("workers resume laptop").await.ok();
    sandbox.run("submit noop.toml").await.ok();
}

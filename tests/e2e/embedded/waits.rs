//! Whatever keeps the embedded stack from starting, a command says what it waits for and gives up.

use std::fs::{self, File};

use rustix::process::Signal;

use super::{ENDLESS, until_nothing_runs, with_example};
use crate::rig::*;

const IMPATIENT: &str = "--stack-timeout 1s";

#[tokio::test]
async fn a_lock_that_is_never_released_is_named() {
    let sandbox = with_example().await;
    fs::create_dir_all(sandbox.path("home/stack/postgres")).unwrap();
    for (lock, what) in [
        ("gate.lock", "gate.lock"),
        ("users.lock", "the last embedded stack to stop"),
        ("owner.lock", "the embedded stack to start"),
        ("postgres", "the embedded Postgres to start"),
    ] {
        let path = sandbox.path("home/stack").join(lock);
        let held = File::open(&path).or_else(|_| File::create(&path)).unwrap();
        held.lock().unwrap();
        let stuck = sandbox.run(&format!("jobs list {IMPATIENT}")).await;
        let stuck = stuck.fails(3, &["gave up waiting", what, "KILN_STACK_TIMEOUT"]);
        if lock.ends_with(".lock") {
            assert!(stuck.stderr.starts_with("waiting for "), "{stuck:#?}");
        }
        held.unlock().unwrap();
    }
    sandbox.run("submit noop.toml").await.ok();
}

#[tokio::test]
async fn a_postgres_that_hangs_holds_up_no_later_command() {
    let sandbox = with_example().await;
    let hangs = "[ \"$1\" = --version ] && echo 'postgres 15.0' || exec sleep 3000";
    for program in ["hung/initdb", "hung/postgres"] {
        sandbox.write_script(program, hangs);
    }
    let line = format!("submit noop.toml --postgres-bin hung {IMPATIENT}");
    let stuck = sandbox.run(&line).await;
    stuck.fails(3, &["the embedded Postgres to start", "postgres/log"]);
    sandbox.run("submit noop.toml").await.ok();
    until_nothing_runs(&sandbox).await;
}

#[tokio::test]
async fn kiln_up_waits_only_so_long_for_other_commands() {
    let sandbox = Sandbox::new().await;
    sandbox.write("endless.toml", ENDLESS);
    let user = sandbox.spawn("submit endless.toml");
    sandbox.until_sleeping(1).await;
    let up = format!("up --listen 127.0.0.1:0 {IMPATIENT}");
    let stuck = sandbox.run(&up).await;
    stuck.fails(3, &["the commands that are using the stack"]);
    user.signal(Signal::INT);
    user.finish().await.fails(1, &["cancelled"]);
}

//! When the stack or an input fails, the message names the cause and a fix that works.

use std::fs;

use rustix::process::{Signal, kill_process};

use super::{ENDLESS, until_nothing_runs};
use crate::rig::*;

/// Hashing this much would outlast any test.
const TEBIBYTES_8: u64 = 8 << 40;

/// What Postgres logs depends on how far it has come.
async fn first_start_names_the_full_disk(disk: SmallDisk) {
    let sandbox = Sandbox::new().await;
    disk.back(&sandbox.path("home"));
    let folder = sandbox.path("home/stack").display().to_string();
    for line in ["workers", "up --listen 127.0.0.1:0"] {
        let parts = [&format!("the disk of {folder}"), "is full; make room"];
        let refused = sandbox.run(line).await.fails(3, &parts);
        assert!(!refused.stderr.contains("PANIC"), "{}", refused.stderr);
    }
}

#[tokio::test]
async fn a_disk_that_fills_at_once_in_the_first_start_is_named() {
    SmallDisk::of(4, first_start_names_the_full_disk).await;
}

#[tokio::test]
async fn a_disk_that_fills_midway_through_the_first_start_is_named() {
    SmallDisk::of(17, first_start_names_the_full_disk).await;
}

#[tokio::test]
async fn a_deleted_store_advises_a_restart_which_mends_it() {
    let sandbox = Sandbox::new().await;
    sandbox.write("file", "content");
    let mut up = sandbox.spawn("up --listen 127.0.0.1:0");
    up.says("listening on ").await;
    fs::remove_dir_all(sandbox.path("home/stack/store")).unwrap();
    let refused = sandbox.run("blob put file").await;
    let refused = refused.fails(3, &["restart `kiln up`"]);
    assert!(!refused.stderr.contains("--adopt-store"));

    up.signal(Signal::TERM);
    up.finish().await.ok();
    let mut up = sandbox.spawn("up --listen 127.0.0.1:0");
    up.says("listening on ").await;
    sandbox.run("blob put file").await.ok();
    up.signal(Signal::TERM);
    up.finish().await.ok();
}

#[tokio::test]
async fn a_killed_stack_is_said_to_have_stopped() {
    let sandbox = Sandbox::new().await;
    sandbox.write("endless.toml", ENDLESS);
    let mut command = sandbox.spawn("submit endless.toml");
    let id = command.says("job ").await;
    sandbox.until_sleeping(1).await;
    kill_process(sandbox.processes("--on-demand")[0], Signal::KILL).unwrap();
    let parts = [
        "the embedded stack has stopped",
        "the next command starts it",
    ];
    let ended = command.finish().await.fails(3, &parts);
    assert!(!ended.stderr.contains("check the address"));
    until_nothing_runs(&sandbox).await;
    sandbox.run(&format!("jobs cancel {id}")).await.ok();
}

/// It takes up no space.
fn sparse(sandbox: &Sandbox, name: &str, bytes: u64) {
    let file = fs::File::create(sandbox.write(name, "")).unwrap();
    file.set_len(bytes).unwrap();
}

#[tokio::test]
async fn an_input_over_max_blob_is_refused_unread() {
    let sandbox = Sandbox::new().await;
    sparse(&sandbox, "huge", TEBIBYTES_8);
    sparse(&sandbox, "corpus/huge.bc", TEBIBYTES_8);
    sandbox.write("corpus/huge.cmd", "-cc1");
    sandbox.write("corpus/module_paths", "huge\n");
    for line in [
        "tool bash --input huge",
        "pipeline huge --target mesh64 --out out",
        "pipeline zoo:tiny --target mesh64 --calibration huge --out out",
    ] {
        let parts = ["huge", "the file is 8.0 TiB", "max_blob of 64.0 GiB"];
        sandbox.run(line).await.fails(2, &parts);
    }
    let trace = sandbox.run("trace --data_path corpus --output_path out");
    trace
        .await
        .fails(2, &["huge.bc", "over the limit of 1 GiB"]);
    assert!(!sandbox.path("home/stack/postgres").exists());

    let mut up = sandbox.spawn("up --listen 127.0.0.1:0 --max-blob 1TiB");
    let url = up.says("listening on ").await;
    let token = sandbox.read("home/stack/admin.token");
    for farm in [String::new(), format!("--server {url} --token {token}")] {
        let refused = sandbox.run(&format!("tool bash --input huge {farm}")).await;
        refused.fails(2, &["huge: the file is 8.0 TiB", "max_blob of 1.0 TiB"]);
    }
    up.signal(Signal::TERM);
    up.finish().await.ok();
}

#[tokio::test]
async fn a_model_over_its_limit_is_refused_unread() {
    let mut sandbox = Sandbox::new().await;
    sandbox.variables = vec![("KILN_MAX_BLOB", "16TiB".into())];
    sparse(&sandbox, "huge.onnx", TEBIBYTES_8);
    let line = "pipeline huge.onnx --target mesh64 --out out";
    let parts = ["huge.onnx", "raise `model_bytes`"];
    sandbox.run(line).await.fails(2, &parts);
}

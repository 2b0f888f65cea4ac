//! The command line's conventions: streams, JSON, exit statuses and Ctrl-C.

use std::net::TcpListener;

use kiln::stack::Postgres;
use kiln_proto::JobId;
use kiln_proto::v1::JobState;
use rustix::process::Signal;

use crate::rig::*;

#[tokio::test]
async fn results_go_to_stdout_and_progress_to_stderr() {
    let farm = Farm::start().await;
    let _worker = farm.worker("--worker-name ada").await;
    farm.copy_example("noop.toml");
    let text = farm.run("submit noop.toml --out out").await.ok();
    assert_contains(&text.stdout, "out/output.txt");
    assert!(text.stderr.contains("warming up") && !text.stdout.contains("warming up"));
    assert!(!text.stderr.contains('\x1b'));

    let job = farm
        .run("submit noop.toml --json --priority -2 --label team=pim")
        .await
        .ok()
        .json();
    assert_eq!(
        (&job["state"], &job["priority"]),
        (&"succeeded".into(), &(-2).into())
    );
    let id = job["id"].as_str().unwrap();
    assert_eq!(
        farm.run("jobs list --label team=pim --json")
            .await
            .ok()
            .json()
            .as_array()
            .unwrap()
            .len(),
        1
    );
    assert_contains(farm.run("jobs list").await.ok().stdout, id);
    assert_contains(
        farm.run(&format!("jobs show {id}")).await.ok().stdout,
        "ada",
    );
    assert_eq!(
        farm.run(&format!("jobs logs {id}")).await.ok().stdout,
        "warming up\n"
    );
    assert_eq!(
        farm.run(&format!("get {id} --out again")).await.ok().stdout,
        "again/output.txt\n"
    );
    assert_eq!(farm.read("again/output.txt"), "Hello from a worker.\n");
    assert_contains(farm.run("workers").await.ok().stdout, "ada");
}

#[tokio::test]
async fn the_exit_status_tells_a_failed_job_from_bad_input() {
    let farm = Farm::start().await;
    let _worker = farm.worker("").await;
    farm.write("fails.toml", "noop.fail = 'deterministic'");
    farm.write("bad.toml", "noop.fail = 'bad_input'");
    let failed = farm
        .run("submit fails.toml --json")
        .await
        .fails(1, &["deterministic"]);
    assert_eq!(failed.json()["failure"]["class"], "deterministic");
    farm.run("submit bad.toml").await.fails(2, &["bad_input"]);
    farm.run("submit fails.toml --out bad.toml/out")
        .await
        .fails(2, &["bad.toml", "give --out a folder"]);
    farm.run("submit fails.toml --timeout 0s")
        .await
        .fails(2, &["timeout"]);
    farm.run("jobs show 42").await.fails(2, &["not a UUID"]);
    for command in [
        "jobs show",
        "jobs logs",
        "jobs watch",
        "jobs cancel",
        "jobs retry",
        "get --out out",
    ] {
        farm.run(&format!("{command} {}", JobId::generate()))
            .await
            .fails(2, &["there is no job"]);
    }
}

#[tokio::test]
async fn a_detached_job_can_be_cancelled_retried_and_watched() {
    let farm = Farm::start().await;
    farm.copy_example("retry.json");
    let first = farm
        .run("submit retry.json --detach --idempotency-key k")
        .await
        .ok()
        .stdout;
    assert_eq!(
        farm.run("submit retry.json --detach --idempotency-key k")
            .await
            .ok()
            .stdout,
        first
    );
    farm.run(&format!("get {first} --out out"))
        .await
        .fails(2, &["still queued"]);
    farm.run(&format!("jobs retry {first}"))
        .await
        .fails(2, &["only a failed or cancelled job"]);
    farm.run(&format!("jobs cancel {first}")).await.ok();
    farm.run(&format!("jobs watch {first}"))
        .await
        .fails(1, &["was cancelled"]);

    let second = farm.run(&format!("jobs retry {first}")).await.ok().stdout;
    let _worker = farm.worker("").await;
    assert_contains(
        farm.run(&format!("jobs watch {second}")).await.ok().stderr,
        "attempt 1 failed",
    );
}

#[tokio::test]
async fn ctrl_c_cancels_the_job() {
    let farm = Farm::start().await;
    farm.copy_example("noop.toml");
    let mut command = farm.spawn("submit noop.toml");
    let id = command.says("job ").await.parse().unwrap();
    command.says("no worker is connected").await;
    command.signal(Signal::INT);
    command.finish().await.fails(1, &["cancelled"]);
    assert_eq!(farm.job(id).await.state(), JobState::Cancelled);
}

#[tokio::test]
async fn a_server_that_does_not_answer_is_status_3() {
    let sandbox = Sandbox::new().await;
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    sandbox
        .run(&format!("jobs list --server {address}"))
        .await
        .fails(3, &["cannot reach", &address]);
    let doctor = sandbox
        .run(&format!("doctor --json --server {address}"))
        .await
        .fails(3, &[]);
    assert_eq!(doctor.json()["ok"], false);
}

#[tokio::test]
async fn a_farm_s_parts_say_what_they_lack() {
    let sandbox = Sandbox::new().await;
    sandbox.run("worker").await.fails(2, &["KILN_SERVER"]);
    sandbox
        .run("migrate")
        .await
        .fails(2, &["KILN_DATABASE_URL"]);
    let wrong = sandbox
        .run("migrate --database-url mysql://me:hunter2@")
        .await
        .fails(2, &["postgres://"]);
    assert!(!wrong.stderr.contains("hunter2"));

    let database = Farm::database_flag(&sandbox);
    sandbox
        .run(&format!("migrate {database}"))
        .await
        .fails(3, &["cannot connect with database_url"]);
    let _postgres = Postgres::start(&sandbox.programs, &sandbox.path("postgres"))
        .await
        .unwrap();
    sandbox
        .run(&format!("server --listen 127.0.0.1:0 {database}"))
        .await
        .fails(3, &["kiln migrate"]);
    let migrate = async || {
        sandbox
            .run(&format!("migrate --json {database}"))
            .await
            .ok()
            .json()["applied"]
            .clone()
    };
    assert_ne!(migrate().await, 0);
    assert_eq!(migrate().await, 0);
}

#[tokio::test]
async fn a_missing_database_is_named_with_the_fix() {
    let sandbox = Sandbox::new().await;
    let _postgres = sandbox.start_postgres().await;
    let flag = Farm::database_flag(&sandbox).replace("/postgres?", "/absent?");
    let refused = sandbox.run(&format!("migrate {flag}")).await;
    refused.fails(3, &["\"absent\" does not exist; create it"]);
}

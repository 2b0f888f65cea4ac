//! `tool` jobs, and jobs that have a worker to themselves.

mod environment;
mod files;

use kiln_proto::v1::{JobRequest, JobState, Requirements};

use crate::rig::{Farm, assert_contains, empty, endless, until};

#[tokio::test]
async fn a_registered_program_gets_its_inputs_and_delivers_outputs_and_metrics() {
    let farm = Farm::start().await;
    let _plain = farm.worker("--worker-name plain").await;
    let _equipped = farm
        .worker("--worker-name equipped --tools bash=bash")
        .await;
    for name in ["tool.toml", "compress.sh", "pendulum.xml"] {
        farm.copy_example(&format!("bench/{name}"));
    }
    let job = farm
        .run("submit bench/tool.toml --out out --json")
        .await
        .ok()
        .json();
    assert_eq!(job["attempts"][0]["worker_name"], "equipped");
    let size = farm.path("out/packed.gz").metadata().unwrap().len() as f64;
    assert_eq!(
        job["measurements"][1]["samples"],
        serde_json::json!(vec![size; 5])
    );
    assert_eq!(job["summary"]["metrics"]["input"], "pendulum.xml");
    farm.python("import gzip; assert gzip.open('out/packed.gz').read() == open('bench/pendulum.xml', 'rb').read()");

    // Each run starts from the submitted files, whatever the last did to its copy.
    farm.write("data/deep/count", "x");
    farm.write("grow.sh", "printf x >> data/deep/count");
    let line =
        "tool bash --input grow.sh --input ./data/ --output data --repeats 3 --out out -- grow.sh";
    farm.run(line).await.ok();
    assert_eq!(farm.read("out/data/deep/count"), "xx");
}

#[tokio::test]
async fn a_program_is_confined_and_each_way_that_it_fails_is_named() {
    let farm = Farm::start().await;
    let _worker = farm.worker("--tools bash=bash,launcher=env").await;
    let private = farm.write("private", "not for jobs").display().to_string();
    let run = async |script: &str, flags: &str| {
        farm.write("job.sh", script);
        farm.run(&format!(
            "tool bash --input job.sh --out out {flags} -- job.sh"
        ))
        .await
    };
    run(&format!("cat {private}"), "")
        .await
        .fails(1, &["Permission denied"]);
    run(&format!("ln -s {private} link"), "--output link")
        .await
        .fails(1, &["did not leave link"]);
    let broken = run(
        "echo half > log; echo 'no such pass' >&2; exit 7",
        "--output log",
    )
    .await;
    broken.fails(1, &["exit status: 7", "no such pass"]);
    assert_eq!(farm.read("out/log"), "half\n");
    run("echo '[1' > m.json", "--metrics m.json")
        .await
        .fails(1, &["m.json", "JSON object"]);
    run("true", "--metrics m.json")
        .await
        .fails(1, &["m.json", "did not write"]);
    run("true", "--output ../up")
        .await
        .fails(2, &["relative path"]);
    let unregistered = farm.run("tool launcher -- true").await;
    assert_contains(unregistered.fails(2, &[]).stderr, "registered");
}

#[tokio::test]
async fn what_a_program_starts_in_another_session_ends_with_its_job() {
    let farm = Farm::start().await;
    let _worker = farm.worker("--tools bash=bash").await;
    let start = "setsid sleep 600 & echo started $!; sleep 1";
    for (script, flags, status) in [
        (start.to_owned(), "", 0),
        (format!("({start}); sleep 600"), "--timeout 8s", 1),
    ] {
        farm.write("job.sh", &script);
        let line = format!("tool bash --input job.sh {flags} -- job.sh");
        let ran = farm.run(&line).await;
        let said = match status {
            0 => ran.ok().stderr,
            _ => ran.fails(status, &["timeout"]).stderr,
        };
        let stray = said.lines().find_map(|line| line.strip_prefix("started "));
        let command = format!("/proc/{}/cmdline", stray.expect(&said));
        until("the process is gone", async || {
            std::fs::read(&command).unwrap_or_default().is_empty()
        })
        .await;
    }
}

#[tokio::test]
async fn a_job_over_the_coordinators_limits_is_refused_early_and_runs_at_most_once() {
    let farm = Farm::with_flags("--max-blob 1KiB --max-spec 1KiB").await;
    let _worker = farm.worker("--tools bash=bash").await;
    farm.write("job.sh", "head -c 2000 /dev/zero > large");
    let line = "tool bash --input job.sh --output large --out out --json -- job.sh";
    let job = farm.run(line).await.fails(2, &["large", "max_blob"]).json();
    assert_eq!(job["attempts"].as_array().unwrap().len(), 1);

    farm.write("bulky", "x".repeat(2000));
    let bulky = farm.run("tool bash --input bulky").await;
    bulky.fails(2, &["bulky", "max_blob"]);

    for number in 0..20 {
        farm.write(&format!("many/{number}"), number.to_string());
    }
    let many = farm.run("tool bash --input many").await;
    assert!(!many.fails(2, &["max_spec"]).stderr.contains("uploaded"));
}

#[tokio::test]
async fn an_exclusive_job_waits_for_an_idle_worker_and_then_keeps_others_off_it() {
    let farm = Farm::start().await;
    let _worker = farm.worker("--slots 4").await;
    let first = farm.submit(endless()).await;
    farm.until_state(first, JobState::Running).await;
    let requirements = Some(Requirements {
        exclusive: Some(true),
        ..Requirements::default()
    });
    let alone = farm
        .submit(JobRequest {
            requirements,
            ..endless()
        })
        .await;
    let later = farm.submit(empty()).await;
    until("room is kept", async || {
        farm.job(alone).await.waiting_reason.contains("making room")
    })
    .await;
    farm.client.cancel(first).await.unwrap();
    farm.until_state(alone, JobState::Running).await;
    farm.until_sleeping(1).await;
    assert_eq!(farm.client.workers().await.unwrap()[0].busy_slots, 4);
    let ended = farm.client.cancel(alone).await.unwrap().ended_at.unwrap();
    let started = farm.ended(later).await.attempts[0].started_at.unwrap();
    assert!((started.seconds, started.nanos) > (ended.seconds, ended.nanos));
}

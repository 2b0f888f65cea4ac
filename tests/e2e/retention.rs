//! Removing old jobs and files. Time is made to pass by moving timestamps back.

mod races;
mod uploads;

use kiln_proto::v1::*;
use kiln_proto::{BlobRef, JobId};
use tonic::Code;

use crate::rig::*;

/// Jobs, cache entries, files and leftovers. A dry run must foretell them, and change nothing.
async fn gc(farm: &Farm, flags: &str) -> [u64; 4] {
    let count = async |mode| {
        let found = farm
            .run(&format!("gc --json {mode} {flags}"))
            .await
            .ok()
            .json();
        ["jobs", "cache_entries", "files", "leftovers"].map(|key| found[key].as_u64().unwrap())
    };
    let foretold = count("--dry-run").await;
    assert_eq!(count("").await, foretold);
    foretold
}

async fn let_files_age(farm: &Farm) {
    farm.execute_sql(
        "UPDATE blobs SET touched_at = touched_at - interval '2 days' \
         WHERE digest = ANY(ARRAY(SELECT digest FROM blobs ORDER BY digest FOR UPDATE))",
    )
    .await;
}

fn output_of(job: &Job) -> BlobRef {
    job.result.as_ref().unwrap().blobs().unwrap()[0]
}

fn cacheable(output: &str) -> JobRequest {
    noop(|spec| (spec.cacheable, spec.output) = (true, output.into()))
}

/// A job that reads `file`, in a queue that nobody serves.
async fn submit_reading(farm: &Farm, file: &str) -> JobId {
    let line =
        format!("pipeline zoo:tiny --target mesh64 --calibration {file} --queue idle --detach");
    farm.run(&line).await.ok().stdout.trim().parse().unwrap()
}

#[tokio::test]
async fn an_old_tree_goes_whole_and_one_that_is_young_or_running_stays_whole() {
    let farm = Farm::start().await;
    let _worker = farm.worker("--slots 64").await;
    // Wider than a batch, and three deep.
    let wide = JobRequest {
        idempotency_key: "wide".into(),
        ..noop(|spec| {
            spec.log = vec!["a line".into()];
            spec.children = vec![
                children(1100, |_| {}),
                children(2, |spec| spec.children = vec![children(3, |_| {})]),
            ];
        })
    };
    let old = farm.submit(wide.clone()).await;
    assert_eq!(farm.ended(old).await.state(), JobState::Succeeded);
    let running = farm
        .submit(noop(|spec| {
            spec.children = vec![children(2, |_| {}), children(1, never_end)]
        }))
        .await;
    let ended_children = format!("SELECT FROM ended_jobs WHERE parent_id = '{running}'");
    until("two children end", async || {
        farm.execute_sql(&ended_children).await == 2
    })
    .await;

    assert_eq!(gc(&farm, "").await, [0; 4]);
    assert_eq!(gc(&farm, "--keep-jobs 1h").await, [0; 4]);
    assert_eq!(gc(&farm, "--keep-jobs 9999999years").await, [0; 4]);
    assert_eq!(
        gc(&farm, "--keep-jobs 0s").await,
        [1 + 1100 + 2 + 6, 0, 0, 0]
    );
    assert_eq!(
        farm.client.job(old).await.unwrap_err().code(),
        Some(Code::NotFound)
    );
    assert_eq!(farm.execute_sql("SELECT FROM jobs").await, 4);
    for table in ["idempotency_keys", "earlier_attempts", "log_lines"] {
        let orphans = format!("SELECT FROM {table} WHERE job_id NOT IN (SELECT id FROM jobs)");
        assert_eq!(farm.execute_sql(&orphans).await, 0, "{table}");
    }
    assert_ne!(farm.submit(wide).await, old);
}

#[tokio::test]
async fn a_file_stays_while_anything_needs_it_and_for_a_grace_after() {
    let farm = Farm::with_flags("--keep-cache 1year").await;
    let _worker = farm.worker("").await;
    let (unused, input) = (farm.sample("unused", 10), farm.sample("input", 10));
    farm.client
        .upload(std::slice::from_ref(&unused))
        .await
        .unwrap();
    let waiting = submit_reading(&farm, "input").await;
    let cached = output_of(&farm.run_job(cacheable("cached")).await);
    let plain = output_of(
        &farm
            .run_job(noop(|spec| spec.output = "plain".into()))
            .await,
    );
    let stored =
        || [unused.blob, plain, cached, input.blob].map(|blob| farm.stored_files(blob).len());

    assert_eq!(gc(&farm, "").await, [0; 4]);
    let_files_age(&farm).await;
    assert_eq!(gc(&farm, "--keep-jobs 0s").await, [2, 0, 1, 0]);
    assert_eq!(stored(), [0, 1, 1, 1]);
    let_files_age(&farm).await;
    assert_eq!(gc(&farm, "--keep-cache 0s").await, [0, 1, 1, 0]);
    assert_eq!(stored(), [0, 0, 1, 1]);
    farm.client.cancel(waiting).await.unwrap();
    let_files_age(&farm).await;
    assert_eq!(gc(&farm, "").await, [0, 0, 1, 0]);
    assert_eq!(stored(), [0, 0, 0, 1]);

    assert!(!farm.run_job(cacheable("cached")).await.cached);
    round_trip(&farm.client, &unused).await;
    farm.run("gc --keep-files 59s")
        .await
        .fails(2, &["at least 1m"]);
    let keep_jobs = Some(prost_types::Duration {
        seconds: -1,
        nanos: 0,
    });
    let negative = farm.client.collect_garbage(CollectGarbageRequest {
        keep_jobs,
        ..Default::default()
    });
    assert_eq!(
        negative.await.unwrap_err().code(),
        Some(Code::InvalidArgument)
    );
}

#[tokio::test]
async fn a_coordinator_applies_its_settings_periodically() {
    let farm = Farm::with_flags("--keep-jobs 0s --gc-every 100ms").await;
    let _worker = farm.worker("").await;
    let id = farm.submit(empty()).await;
    until("the job has run and gone", async || {
        farm.client
            .job(id)
            .await
            .is_err_and(|error| error.code() == Some(Code::NotFound))
    })
    .await;
}

#[tokio::test]
async fn a_file_that_was_put_stays_until_it_is_released() {
    let farm = Farm::start().await;
    let (file, loose) = (farm.sample("weights.bin", 1000), farm.sample("loose", 999));
    let name = farm.run("blob put weights.bin").await.ok().stdout;
    farm.client.upload(&[loose]).await.unwrap();
    let_files_age(&farm).await;
    assert_eq!(gc(&farm, "--keep-jobs 1s").await, [0, 0, 1, 0]);
    farm.run(&format!("blob get {name} --out back")).await.ok();
    let listed = farm.run("blob list --json").await.ok().json();
    assert_eq!(listed[0]["name"], "weights.bin");
    let over_rest = farm.http().get("/api/v1/kept-blobs").await.json(200);
    assert_eq!(
        over_rest["blobs"][0]["blob"]["sha256"],
        file.blob.digest.to_string()
    );

    let worker = farm.client_with_role("worker").await;
    let refusal = worker.release_blob(file.blob.digest).await.unwrap_err();
    assert_eq!(refusal.code(), Some(Code::PermissionDenied));
    farm.run(&format!("blob release {name}")).await.ok();
    assert_eq!(gc(&farm, "").await, [0; 4]);
    let_files_age(&farm).await;
    assert_eq!(gc(&farm, "").await, [0, 0, 1, 0]);
    farm.run(&format!("blob release {name}"))
        .await
        .fails(2, &["no kept blob"]);
}

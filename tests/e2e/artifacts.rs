//! The blob store.

use std::fs;
use std::time::Duration;

use kiln_client::LocalBlob;
use kiln_proto::v1::*;
use tonic::Code;

use crate::rig::*;

#[tokio::test]
async fn files_come_back_whole_and_are_sent_once() {
    let farm = Farm::start().await;
    // Larger than a gRPC message and than two parts of an upload.
    let large: Vec<u8> = (0..3_000_000_u32).flat_map(u32::to_le_bytes).collect();
    for content in [large, Vec::new()] {
        let file = LocalBlob::read(&farm.write("in", &content)).unwrap();
        let twice = [file.clone(), file.clone()];
        assert_eq!(
            farm.client.upload(&twice).await.unwrap(),
            content.len() as u64
        );
        assert_eq!(farm.client.upload(&twice).await.unwrap(), 0);
        farm.client
            .download(file.blob, &farm.path("back"))
            .await
            .unwrap();
        assert!(fs::read(farm.path("back")).unwrap() == content);
    }
}

#[tokio::test]
async fn an_upload_that_is_too_large_or_not_what_it_claims_is_refused() {
    let farm = Farm::with_flags("--max-blob 1KiB").await;
    let large = LocalBlob::read(&farm.write("large", [0; 1025])).unwrap();
    assert_contains(
        farm.client.upload(&[large]).await.unwrap_err(),
        "max_blob of 1.0 KiB",
    );

    // Reading this would take hours.
    let hollow = fs::File::create(farm.path("hollow")).unwrap();
    hollow.set_len(1 << 43).unwrap();
    let put = farm.run("blob put hollow").await;
    put.fails(2, &["hollow: the file is 8.0 TiB", "max_blob"]);

    let file = [LocalBlob::read(&farm.write("in", "before")).unwrap()];
    for changed in ["BEFORE", "bef", "before and after"] {
        farm.write("in", changed);
        assert_contains(
            farm.client.upload(&file).await.unwrap_err(),
            "does not match its digest",
        );
    }
    let error = farm
        .client
        .download(file[0].blob, &farm.path("back"))
        .await
        .unwrap_err();
    assert_eq!(error.code(), Some(Code::NotFound));
    assert!(farm.stored_files(file[0].blob).is_empty());
}

#[tokio::test]
async fn a_damaged_blob_is_never_delivered_and_the_next_run_replaces_it() {
    let farm = Farm::start().await;
    let _worker = farm.worker("").await;
    let request = noop(|spec| (spec.cacheable, spec.output) = (true, "precious".into()));
    let job = farm.run_job(request.clone()).await;
    let blob = job.result.as_ref().unwrap().blobs().unwrap()[0];
    fs::write(&farm.stored_files(blob)[0], "pernicio").unwrap();

    let error = farm
        .client
        .download_result(&job, &farm.path("out"))
        .await
        .unwrap_err();
    assert_eq!(error.code(), Some(Code::DataLoss));
    assert!(!farm.path("out").exists());

    assert!(!farm.run_job(request).await.cached);
    farm.client
        .download_result(&job, &farm.path("out"))
        .await
        .unwrap();
    assert_eq!(farm.read("out/output.txt"), "precious");
}

#[tokio::test]
async fn a_result_is_not_committed_before_its_files_are_stored() {
    let farm = Farm::with_flags("--lease 1h").await;
    let (id, worker) = (
        farm.submit(empty()).await,
        ScriptedWorker::join(&farm.client).await,
    );
    let local = LocalBlob::read(&farm.write("late", "content")).unwrap();
    let files = vec![File::new("late", local.blob)];
    let outcome = Outcome::from(JobResult {
        files,
        ..JobResult::default()
    });

    worker
        .complete(&worker.claim_one().await, outcome.clone())
        .await;
    let job = farm.job(id).await;
    assert_eq!((job.state(), job.result), (JobState::Queued, None));

    farm.client.upload(&[local]).await.unwrap();
    worker.complete(&worker.claim_one().await, outcome).await;
    assert_eq!(farm.job(id).await.state(), JobState::Succeeded);
}

#[tokio::test]
async fn uploads_of_one_file_at_once_leave_one_copy() {
    let farm = Farm::start().await;
    let file = [farm.sample("in", 3 << 20)];
    let uploads = (0..6).map(|_| farm.client.upload(&file));
    futures::future::try_join_all(uploads).await.unwrap();
    assert_eq!(farm.stored_files(file[0].blob).len(), 1);
    round_trip(&farm.client, &file[0]).await;
}

#[tokio::test]
async fn a_folder_that_is_not_mounted_takes_nothing_and_loses_nothing() {
    let farm = Farm::start().await;
    let file = farm.sample("in", 100);
    round_trip(&farm.client, &file).await;
    let (store, away) = (farm.path("home/store"), farm.path("away"));
    fs::rename(&store, &away).unwrap();

    let hasty = farm.client.clone().with_retry_timeout(Duration::ZERO);
    for error in [
        hasty
            .download(file.blob, &farm.path("back"))
            .await
            .unwrap_err(),
        hasty.upload(std::slice::from_ref(&file)).await.unwrap_err(),
        hasty.upload(&[farm.sample("new", 100)]).await.unwrap_err(),
    ] {
        assert_eq!(error.exit_status(), 3);
        assert_contains(error, "not mounted");
    }
    farm.spawn_server("")
        .finish()
        .await
        .fails(3, &["not mounted", "--adopt-store"]);
    assert!(!store.exists());

    fs::rename(&away, &store).unwrap();
    farm.client
        .download(file.blob, &farm.path("back"))
        .await
        .unwrap();
}

#[tokio::test]
async fn a_worker_fetches_a_damaged_input_again() {
    let farm = Farm::start().await;
    let _worker = farm.worker("").await;
    let model = kiln_pim_model::zoo::model("tiny").unwrap();
    let blob = LocalBlob::read(&farm.write("tiny.onnx", model.bytes()))
        .unwrap()
        .blob;
    let entry = farm.path(&format!("home/work/inputs/{}.default", blob.digest));
    for _ in 0..2 {
        farm.run("pipeline tiny.onnx --target mesh64 --out out --evaluation-budget 1 --no-cache")
            .await
            .ok();
        assert_eq!(LocalBlob::read(&entry).unwrap().blob, blob);
        fs::write(&entry, vec![0; model.bytes().len()]).unwrap();
    }
}

#[tokio::test]
async fn a_damaged_cache_entry_is_a_miss_and_is_replaced() {
    let farm = Farm::start().await;
    let _worker = farm.worker("").await;
    let request = noop(|spec| (spec.cacheable, spec.output) = (true, "precious".into()));
    let first = farm.run_job(request.clone()).await;
    // Still a well-formed result, with another name for its file.
    let damage = "UPDATE cached_results \
                  SET result = overlay(result PLACING 'X' FROM position('output.txt' IN result))";
    assert_eq!(farm.execute_sql(damage).await, 1);
    for cached in [false, true] {
        let again = farm.run_job(request.clone()).await;
        assert_eq!((again.cached, &again.result), (cached, &first.result));
    }
}

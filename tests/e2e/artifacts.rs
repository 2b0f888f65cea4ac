//! The blob store.

use std::fs;

use kiln_client::LocalBlob;
use kiln_proto::BlobRef;
use kiln_proto::v1::*;
use tonic::Code;

use crate::rig::*;

fn stored_name(blob: BlobRef) -> String {
    let hex = blob.digest.to_string();
    format!("home/store/sha256/{}/{hex}", &hex[..2])
}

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
}

#[tokio::test]
async fn a_damaged_blob_is_never_delivered_and_the_next_run_replaces_it() {
    let farm = Farm::start().await;
    let _worker = farm.worker("").await;
    let request = noop(|spec| (spec.cacheable, spec.output) = (true, "precious".into()));
    let job = farm.run_job(request.clone()).await;
    farm.write(
        &stored_name(job.result.as_ref().unwrap().blobs().unwrap()[0]),
        "pernicio",
    );

    let error = farm
        .client
        .download_result(&job, &farm.path("out"))
        .await
        .unwrap_err();
    assert_eq!(error.code(), Some(Code::DataLoss));
    assert_eq!(fs::read_dir(farm.path("out")).unwrap().count(), 0);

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
    let files = vec![File {
        name: "late".into(),
        blob: Some(local.blob.into()),
    }];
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

//! Knowing a digest is not enough to read a blob, or to have a job read it.

use std::slice;

use kiln_client::LocalBlob;

use super::*;

fn reading(file: &LocalBlob) -> JobRequest {
    JobRequest::new(ToolSpec {
        tool: "cat".into(),
        inputs: vec![File::new("model", file.blob)],
        ..ToolSpec::default()
    })
}

async fn a_digest_opens_nothing(farm: &Farm, size: usize) {
    let (vision, speech) = (
        member(farm, "submitter", "vision").await,
        member(farm, "admin", "speech").await,
    );
    let model = farm.sample("model", size);
    round_trip(&vision, &model).await;
    vision.keep_blob(model.blob, "model").await.unwrap();
    let shared_worker = farm.client_with_role("worker").await;
    let for_speech = shared_worker.in_project("speech".parse().ok());
    for outsider in [
        &speech,
        &member(farm, "worker", "speech").await,
        &shared_worker,
        &for_speech,
    ] {
        assert_eq!(
            code(outsider.download(model.blob, &farm.path("copy")).await),
            Code::NotFound
        );
    }
    assert_eq!(
        code(speech.submit(reading(&model)).await),
        Code::FailedPrecondition
    );
    assert_eq!(
        code(speech.keep_blob(model.blob, "mine").await),
        Code::NotFound
    );
    assert_eq!(
        code(speech.release_blob(model.blob.digest).await),
        Code::NotFound
    );
    let forged = LocalBlob {
        blob: model.blob,
        ..farm.sample("other", size)
    };
    speech.upload(&[forged]).await.unwrap_err();
    assert_eq!(
        code(speech.download(model.blob, &farm.path("copy")).await),
        Code::NotFound
    );

    // With the content it is theirs too, and they cannot tell that it was there before.
    assert_eq!(
        speech.upload(slice::from_ref(&model)).await.unwrap(),
        size as u64
    );
    assert_eq!(speech.upload(slice::from_ref(&model)).await.unwrap(), 0);
    speech.submit(reading(&model)).await.unwrap();
    for (number, reader) in [&speech, &vision, &for_speech, &farm.client]
        .iter()
        .enumerate()
    {
        reader
            .download(model.blob, &farm.path(&number.to_string()))
            .await
            .unwrap();
    }
}

#[tokio::test]
async fn in_a_folder_a_digest_opens_nothing_and_content_is_stored_once() {
    let farm = Farm::start().await;
    a_digest_opens_nothing(&farm, 100).await;
    assert_eq!(farm.stored_files(farm.sample("model", 100).blob).len(), 1);
}

#[tokio::test]
async fn with_presigned_requests_a_digest_opens_nothing() {
    let minio = Minio::start().await;
    a_digest_opens_nothing(&Farm::with_flags(&minio.flags()).await, 6 << 20).await;
}

#[tokio::test]
async fn a_result_cannot_name_another_projects_blob() {
    let farm = Farm::start().await;
    let model = farm.sample("model", 100);
    round_trip(&member(&farm, "submitter", "vision").await, &model).await;
    let speech = member(&farm, "admin", "speech").await;
    let (id, worker) = (
        speech.submit(once(empty())).await.unwrap(),
        ScriptedWorker::join(&speech).await,
    );
    let result = JobResult {
        files: vec![File::new("model", model.blob)],
        ..JobResult::default()
    };
    worker
        .complete(&worker.claim_one().await, result.into())
        .await;
    assert_contains(
        farm.ended(id).await.failure.unwrap().message,
        "never stored",
    );
}

/// A job's input may itself name blobs, which the coordinator has not seen at the submit.
#[tokio::test]
async fn a_shared_worker_reuses_nothing_of_one_project_for_another() {
    let farm = Farm::start().await;
    let _members = (
        member(&farm, "viewer", "vision").await,
        member(&farm, "viewer", "speech").await,
    );
    let _worker = farm.worker(&corpus::clang_flag("clang-22")).await;
    farm.write_corpus(&[("m", &corpus::calling(1), "")]);
    let trace = async |flags: &str| {
        let line = format!("trace --data_path corpus --output_path out --json {flags}");
        farm.run(&line).await.ok().json()
    };
    trace("--project vision").await;

    farm.client.pause_queue("default").await.unwrap();
    let unchecked = farm
        .run("trace --data_path corpus --project speech --max-attempts 1 --detach")
        .await
        .ok();
    farm.execute_sql("UPDATE blobs SET projects = '{vision}'")
        .await;
    farm.client.resume_queue("default").await.unwrap();
    let job = farm.ended(unchecked.stdout.trim().parse().unwrap()).await;
    assert_contains(job.failure.unwrap().message, "never stored in this project");

    // Modules are cached one by one, and only those that are not make children.
    assert!(trace("--project speech").await["children"].is_object());
    assert!(trace("--project speech").await["children"].is_null());
}

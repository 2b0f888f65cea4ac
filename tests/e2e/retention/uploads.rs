//! What uploads leave behind.

use std::fs;

use futures::{StreamExt, stream};
use kiln_client::LocalBlob;
use kiln_proto::v1::*;

use super::{gc, let_files_age};
use crate::rig::*;

/// Starts an upload that sends all but its last byte, and never ends.
fn stall_upload(farm: &Farm, file: &LocalBlob) {
    let data = fs::read(&file.path).unwrap();
    let first = UploadBlobRequest {
        blob: Some(file.blob.into()),
        data: data[1..].to_vec().into(),
    };
    let mut service = farm.client.artifact_service();
    tokio::spawn(async move {
        service
            .upload_blob(stream::iter([first]).chain(stream::pending()))
            .await
    });
}

async fn let_uploads_age(farm: &Farm) {
    farm.execute_sql("UPDATE loose_objects SET active_at = now() - interval '2 hours'")
        .await;
}

#[tokio::test]
async fn what_a_killed_coordinator_was_writing_is_removed_from_a_folder() {
    let mut farm = Farm::start().await;
    let file = farm.sample("in", 2 << 20);
    stall_upload(&farm, &file);
    until("it is being written", async || {
        !farm.stored_files(file.blob).is_empty()
    })
    .await;
    farm.replace_coordinator().await;

    assert_eq!(gc(&farm, "").await, [0; 4]);
    let_uploads_age(&farm).await;
    assert_eq!(gc(&farm, "").await, [0, 0, 0, 1]);
    assert!(farm.stored_files(file.blob).is_empty());
}

#[tokio::test]
async fn a_bucket_is_cleared_of_abandoned_parts_and_unused_files_once_it_is_back() {
    let mut minio = Minio::start().await;
    let farm = Farm::with_flags(&format!("{} --s3-part-size 5MiB", minio.flags())).await;
    round_trip(&farm.client, &farm.sample("unused", 10)).await;
    let file = farm.sample("in", 6 << 20);
    stall_upload(&farm, &file);
    let begin = BeginUploadRequest {
        blob: Some(file.blob.into()),
    };
    farm.client
        .artifact_service()
        .begin_upload(begin)
        .await
        .unwrap();
    let noted = "SELECT FROM loose_objects WHERE multipart_id IS NOT NULL";
    until("both have begun", async || {
        farm.execute_sql(noted).await == 2
    })
    .await;
    assert_eq!(gc(&farm, "").await, [0; 4]);
    assert_eq!(minio.open_uploads().await, 2);
    let_uploads_age(&farm).await;
    assert_eq!(gc(&farm, "").await, [0, 0, 0, 2]);
    assert_eq!(minio.open_uploads().await, 0);

    let_files_age(&farm).await;
    minio.process = None;
    farm.run("gc")
        .await
        .fails(3, &["the object store cannot be reached"]);
    minio.restart().await;
    assert_eq!(gc(&farm, "").await, [0, 0, 0, 1]);
    assert_eq!(minio.objects().await, []);
}

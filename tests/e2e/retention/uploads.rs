//! What uploads leave behind.

use std::fs;
use std::time::{Duration, SystemTime};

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

#[tokio::test]
async fn files_that_a_restored_database_does_not_know_go_unless_the_store_is_shared() {
    let farm = Farm::start().await;
    let [known, lost, recent] = ["known", "lost", "recent"].map(|name| farm.sample(name, 10));
    farm.run("blob put known").await.ok();
    farm.http()
        .post("/api/v1/blobs", "of no stated digest")
        .await
        .json(201);
    farm.execute_sql("CREATE TABLE dump AS TABLE blobs").await;
    round_trip(&farm.client, &lost).await;
    let marker = fs::read_dir(farm.path("home/store"))
        .unwrap()
        .map(|it| it.unwrap().file_name());
    let id = marker.filter_map(|name| Some(name.to_str()?.strip_prefix("farm-")?.to_owned()));
    let probe = farm.write(&format!("home/store/probe-{}", String::from_iter(id)), "");
    let foreign = farm.write("home/store/sha256/ab/notes.txt", "");
    let long_ago = SystemTime::now() - Duration::from_secs(2 * 24 * 60 * 60);
    for file in walkdir::WalkDir::new(farm.path("home/store"))
        .into_iter()
        .flatten()
    {
        let _ = fs::File::open(file.path()).and_then(|it| it.set_modified(long_ago));
    }
    round_trip(&farm.client, &recent).await;
    farm.execute_sql("DELETE FROM blobs; INSERT INTO blobs TABLE dump")
        .await;

    let other = farm.write("home/store/farm-other", "");
    assert_eq!(gc(&farm, "").await, [0; 4]);
    fs::remove_file(other).unwrap();
    assert_eq!(gc(&farm, "").await, [0, 0, 1, 0]);
    let copies = [known, lost, recent].map(|file| farm.stored_files(file.blob).len());
    assert_eq!(
        (copies, probe.exists(), foreign.exists()),
        ([1, 0, 1], false, true)
    );
}

#[tokio::test]
async fn such_files_go_from_a_bucket_too() {
    let minio = Minio::start().await;
    let farm = Farm::with_flags(&minio.flags()).await;
    for (name, size) in [("known", 6), ("lost", 5)] {
        farm.sample(name, size);
        farm.run(&format!("blob put {name}")).await.ok();
    }
    farm.execute_sql("DELETE FROM blobs WHERE size = 5").await;
    until("it is a minute old", async || {
        tokio::time::sleep(Duration::from_secs(2)).await;
        farm.run("gc --keep-files 1m").await.ok();
        minio.objects().await.len() < 2
    })
    .await;
    assert_eq!(minio.objects().await.len(), 1);
    let known = farm.sample("known", 6).blob;
    farm.client
        .download(known, &farm.path("back"))
        .await
        .unwrap();
}

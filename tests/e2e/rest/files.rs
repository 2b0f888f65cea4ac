//! Files through REST: uploads, ranges and damage.

use std::fs;

use kiln_proto::Digest;
use reqwest::Method;
use serde_json::json;

use crate::rig::*;

const BLOBS: &str = "/api/v1/blobs";

async fn check_uploads_and_ranges(farm: &Farm) {
    let (http, digits) = (farm.http(), "0123456789".repeat(700_000));
    let digest = Digest::of(&digits).to_string();
    let blob = json!({ "sha256": digest, "size": digits.len() });
    assert_eq!(http.post(BLOBS, &digits).await.json(201), blob);
    assert_eq!(
        http.post(&format!("{BLOBS}?sha256={digest}"), &digits)
            .await
            .json(201),
        blob
    );
    http.post(&format!("{BLOBS}?sha256={digest}"), "other")
        .await
        .problem(400, "does not match");

    let path = format!("{BLOBS}/{digest}");
    for (range, expected, told) in [
        ("bytes=3-5", "345", "3-5"),
        ("bytes=-2", "89", "6999998-6999999"),
        ("bytes=6999997-", "789", "6999997-6999999"),
        ("bytes=6999999-99999999", "9", "6999999-6999999"),
    ] {
        let part = http.with("range", range).get(&path).await;
        assert_eq!((part.status, part.text.as_str()), (206, expected));
        assert_eq!(
            part.header("content-range"),
            format!("bytes {told}/7000000")
        );
    }
    let beyond = http.with("range", "bytes=7000000-").get(&path).await;
    beyond.problem(416, "7000000 bytes");
    assert_eq!(beyond.header("content-range"), "bytes */7000000");
    let stale = http
        .with("range", "bytes=0-0")
        .with("if-range", "\"another\"");
    for whole in [
        http.with("range", "bytes=0-0,5-6"),
        http.with("range", "bytes=5-2"),
        stale,
    ] {
        assert!(whole.get(&path).await.text == digits);
    }
}

#[tokio::test]
async fn uploads_and_ranges_work_on_a_folder_and_a_bucket() {
    check_uploads_and_ranges(&Farm::start().await).await;
    let minio = Minio::start().await;
    check_uploads_and_ranges(&crate::s3::farm_on(&minio, "").await).await;
}

#[tokio::test]
async fn a_damaged_file_never_arrives_whole() {
    let farm = Farm::start().await;
    let file = farm.sample("weights", 1 << 20);
    farm.client
        .upload(std::slice::from_ref(&file))
        .await
        .unwrap();
    fs::write(&farm.stored_files(file.blob)[0], vec![0; 1 << 20]).unwrap();
    let path = format!("{BLOBS}/{}", file.blob.digest);
    let download = async {
        farm.http()
            .request(Method::GET, &path)
            .send()
            .await?
            .bytes()
            .await
    };
    assert!(download.await.is_err());
    farm.http().get(&path).await.problem(404, "lost");
}

#[tokio::test]
async fn a_jobs_file_is_only_ever_an_attachment() {
    let farm = Farm::with_flags("--max-blob 1KiB").await;
    let _worker = farm.worker("").await;
    let job = farm
        .run_job(noop(|spec| {
            spec.output = "<script>alert(1)</script>".into()
        }))
        .await;
    let files = format!("/api/v1/jobs/{}/files", job.id);
    let file = farm.http().get(&format!("{files}/output.txt")).await;
    assert_eq!(file.text, "<script>alert(1)</script>");
    assert_eq!(file.header("content-type"), "application/octet-stream");
    assert_eq!(file.header("x-content-type-options"), "nosniff");
    assert_contains(
        file.header("content-disposition"),
        "attachment; filename=\"output.txt\"",
    );
    farm.http()
        .get(&format!("{files}/other.txt"))
        .await
        .problem(404, "other.txt");
    farm.http()
        .post(BLOBS, "x".repeat(2000))
        .await
        .problem(400, "max_blob");
}

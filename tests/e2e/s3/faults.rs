//! A bucket that is damaged, full, away or wrongly set up.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::http::Uri;
use kiln_proto::v1::SignDownloadRequest;
use object_store::ObjectStoreExt;
use serde_json::json;
use tonic::Code;

use super::{MIB, farm_on};
use crate::rig::*;

#[tokio::test]
async fn a_damaged_or_deleted_object_is_never_delivered_and_can_be_replaced() {
    let minio = Minio::start().await;
    let farm = farm_on(&minio, "").await;
    let file = farm.sample("in", MIB);
    for damage in [
        Some(vec![0; MIB]),
        Some(vec![0; 2 * MIB]),
        Some(vec![]),
        None,
    ] {
        round_trip(&farm.client, &file).await;
        let object = minio.objects().await.pop().unwrap();
        match damage {
            Some(content) => drop(minio.bucket().put(&object, content.into()).await.unwrap()),
            None => minio.bucket().delete(&object).await.unwrap(),
        }
        let download = farm.client.download(file.blob, &farm.path("back")).await;
        assert_eq!(download.unwrap_err().code(), Some(Code::DataLoss));
        assert!(!farm.path("back").exists());
    }
}

#[tokio::test]
async fn a_store_that_is_away_is_named_and_nothing_is_forgotten() {
    let mut minio = Minio::start().await;
    let farm = farm_on(&minio, "").await;
    let file = farm.sample("in", MIB);
    round_trip(&farm.client, &file).await;

    minio.process = None;
    let hasty = farm.client.clone().with_retry_timeout(Duration::ZERO);
    let download = hasty.download(file.blob, &farm.path("back")).await;
    let upload = hasty.upload(&[farm.sample("new", 10)]).await;
    for error in [download.unwrap_err(), upload.unwrap_err()] {
        assert_eq!(error.exit_status(), 3);
        assert_contains(
            error,
            "the object store cannot be reached: Connection refused",
        );
    }
    until("it is not ready", async || {
        farm.http_get("/readyz").contains("the object store")
    })
    .await;

    minio.restart().await;
    farm.client
        .download(file.blob, &farm.path("back"))
        .await
        .unwrap();
    until("it is ready", async || {
        farm.http_get("/readyz").contains("200 OK")
    })
    .await;
}

#[tokio::test]
async fn a_full_bucket_is_named() {
    let minio = Minio::start().await;
    let farm = farm_on(&minio, "").await;
    let quota = json!({ "size": 1000, "quota": 1000, "quotatype": "hard" }).to_string();
    let set = minio
        .call(
            "PUT",
            "/minio/admin/v3/set-bucket-quota?bucket=kiln",
            &quota,
        )
        .await;
    assert_eq!(set.unwrap().0, 200);
    for size in [2000, MIB, 6 * MIB] {
        farm.sample("in", size);
        farm.run("blob put in")
            .await
            .fails(3, &["the object store is full", "quota"]);
    }
    assert_eq!(minio.open_uploads().await, 0);
}

#[tokio::test]
async fn a_wrong_setting_stops_the_coordinator_with_its_cause() {
    let minio = Minio::start().await;
    let farm = farm_on(&minio, "").await;
    let nowhere = format!("127.0.0.1:{}", free_port());
    for (right, wrong, status, cause) in [
        (Minio::SECRET_KEY, "hush-hush", 3, "check its credentials"),
        ("s3://kiln", "s3://absent", 3, "no such bucket"),
        ("a/farm", "another/farm", 3, "not the farm's store"),
        (minio.address(), &nowhere, 3, "cannot be reached"),
        ("s3://", "gs://", 2, "use s3://BUCKET/PREFIX"),
        ("a/farm", "a/../farm", 2, "must look like s3://"),
        ("s3://kiln/a/farm", "folder", 2, "store is a folder"),
        ("http://", "", 2, "s3_endpoint must look like"),
        (
            "http://",
            "http://me:hush-hush@",
            2,
            "s3_endpoint must look like",
        ),
        (
            "--s3-secret-key",
            "--s3-session-token",
            2,
            "needs credentials",
        ),
    ] {
        let server = farm.spawn_server(&minio.flags().replace(right, wrong));
        let finished = server.finish().await.fails(status, &[cause]);
        assert!(!finished.stderr.contains("hush-hush"), "{finished:#?}");
    }
}

#[tokio::test]
async fn instance_credentials_are_fetched_only_when_asked_for() {
    let minio = Minio::start().await;
    let mut farm = farm_on(&minio, "").await;
    let calls = Arc::<AtomicUsize>::default();
    let count = calls.clone();
    let metadata = axum::Router::new().fallback(async move |uri: Uri| {
        count.fetch_add(1, Ordering::SeqCst);
        if !uri.path().ends_with("/role") {
            return "role".to_owned();
        }
        let (key, secret, until) = (Minio::ACCESS_KEY, Minio::SECRET_KEY, "2200-01-01T00:00:00Z");
        json!({ "AccessKeyId": key, "SecretAccessKey": secret, "Token": "", "Expiration": until })
            .to_string()
    });
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mock = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, metadata).into_future());
    // As the proxy too, so that even a faulty coordinator's request stays on this machine.
    farm.variables.extend([
        ("AWS_METADATA_ENDPOINT", mock.clone()),
        ("HTTP_PROXY", mock),
        ("NO_PROXY", "127.0.0.1".into()),
    ]);

    let keyless = format!("--store s3://kiln/a/farm --s3-endpoint {}", minio.endpoint);
    farm.spawn_server(&keyless)
        .finish()
        .await
        .fails(2, &["--s3-instance-credentials"]);
    farm.spawn_server(&minio.flags())
        .says("listening on ")
        .await;
    assert_eq!(calls.load(Ordering::SeqCst), 0);

    farm.spawn_server(&format!("{keyless} --s3-instance-credentials"))
        .says("listening on ")
        .await;
    assert!(calls.load(Ordering::SeqCst) > 0);
}

#[tokio::test]
async fn kiln_s_endpoints_hold_against_aws_s_variable() {
    let (minio, mut sandbox) = (Minio::start().await, Sandbox::new().await);
    let [nowhere, public] = [(); 2].map(|()| format!("http://127.0.0.1:{}", free_port()));
    // With keys among the variables, instance credentials are those. The last keeps even a faulty
    // coordinator's request on this machine.
    sandbox.variables = vec![
        ("AWS_ACCESS_KEY_ID", Minio::ACCESS_KEY.into()),
        ("AWS_SECRET_ACCESS_KEY", Minio::SECRET_KEY.into()),
        ("AWS_ENDPOINT_URL_S3", nowhere.clone()),
        ("AWS_METADATA_ENDPOINT", nowhere),
    ];
    let flags = format!(
        "--store s3://kiln/a/farm --s3-instance-credentials --s3-endpoint {} --s3-public-endpoint {public}",
        minio.endpoint
    );
    let farm = Farm::inside(sandbox, &flags).await;
    let file = farm.sample("in", 10);
    round_trip(&farm.client, &file).await;
    let request = SignDownloadRequest {
        blob: Some(file.blob.into()),
    };
    let signed = farm.client.artifact_service().sign_download(request).await;
    assert!(
        signed
            .unwrap()
            .into_inner()
            .get
            .unwrap()
            .url
            .starts_with(&public)
    );
}

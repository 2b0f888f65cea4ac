//! What the holder of a presigned request can and cannot do.

use std::fs;
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use kiln_client::{Client, LocalBlob};
use kiln_proto::v1::*;
use tonic::Code;

use super::{MIB, farm_on};
use crate::rig::*;

const CHECKSUM: &str = "x-amz-checksum-sha256";

/// A direct upload, driven call by call.
struct ManualUpload {
    client: Client,
    upload_id: String,
    parts: Vec<(SignedRequest, Vec<u8>)>,
}

fn http() -> reqwest::Client {
    let builder = reqwest::Client::builder().no_proxy().tls_certs_only([]);
    builder.build().unwrap()
}

/// The receipt, if the store took the content.
async fn put(signed: &SignedRequest, content: &[u8]) -> Option<String> {
    let mut request = http().put(&signed.url);
    for (name, value) in &signed.headers {
        request = request.header(name, value);
    }
    let response = request.body(content.to_vec()).send().await.ok()?;
    let etag = response.headers().get("etag")?.to_str().unwrap().to_owned();
    response.status().is_success().then_some(etag)
}

fn forged(content: &[u8]) -> Vec<u8> {
    [b"!", &content[1..]].concat()
}

impl ManualUpload {
    async fn begin(client: &Client, file: &LocalBlob) -> Self {
        let mut service = client.artifact_service();
        let begun = service
            .begin_upload(BeginUploadRequest {
                blob: Some(file.blob.into()),
            })
            .await;
        let upload = begun.unwrap().into_inner().upload.unwrap();
        let (content, mut parts) = (fs::read(&file.path).unwrap(), Vec::new());
        for (part, content) in (0..).zip(content.chunks(upload.part_size as usize)) {
            let upload_id = upload.id.clone();
            let signed = service
                .sign_upload(SignUploadRequest { upload_id, part })
                .await;
            parts.push((signed.unwrap().into_inner().put.unwrap(), content.to_vec()));
        }
        Self {
            client: client.clone(),
            upload_id: upload.id,
            parts,
        }
    }

    async fn send(&self, change: fn(&[u8]) -> Vec<u8>) -> Vec<String> {
        let mut etags = Vec::new();
        for (signed, content) in &self.parts {
            etags.extend(put(signed, &change(content)).await);
        }
        etags
    }

    async fn finish(&self, etags: Vec<String>) -> Code {
        let request = FinishUploadRequest {
            upload_id: self.upload_id.clone(),
            etags,
            wait: None,
        };
        let reply = self.client.artifact_service().finish_upload(request).await;
        reply.map_or_else(|status| status.code(), |_| Code::Ok)
    }
}

#[tokio::test]
async fn content_that_is_not_what_it_claims_is_never_recorded() {
    let minio = Minio::start().await;
    let farm = farm_on(&minio, "").await;
    // The store itself refuses a forged whole. Forged parts are found when they are read back.
    for (size, taken) in [(MIB, 0), (6 * MIB, 2)] {
        let file = farm.sample("in", size);
        let upload = ManualUpload::begin(&farm.client, &file).await;
        let etags = upload.send(forged).await;
        assert_eq!(etags.len(), taken);
        assert_eq!(upload.finish(etags).await, Code::InvalidArgument);
        let download = farm.client.download(file.blob, &farm.path("back")).await;
        assert_eq!(download.unwrap_err().code(), Some(Code::NotFound));
    }
    let upload = ManualUpload::begin(&farm.client, &farm.sample("unsent", 6 * MIB)).await;
    assert_eq!(
        upload.finish(vec!["made up".into(); 2]).await,
        Code::InvalidArgument
    );

    let changed = farm.sample("changed", 6 * MIB);
    farm.write("changed", vec![0; 6 * MIB]);
    assert_contains(
        farm.client.upload(&[changed]).await.unwrap_err(),
        "does not match its digest",
    );
    assert_eq!(
        (minio.objects().await, minio.open_uploads().await),
        (vec![], 0)
    );
}

#[tokio::test]
async fn no_signed_request_can_change_a_recorded_blob() {
    let minio = Minio::start().await;
    let farm = farm_on(&minio, "").await;
    for size in [MIB, 6 * MIB] {
        let file = farm.sample("in", size);
        let mut first = ManualUpload::begin(&farm.client, &file).await;
        let [forger, latecomer] = [
            ManualUpload::begin(&farm.client, &file).await,
            ManualUpload::begin(&farm.client, &file).await,
        ];
        assert_eq!(
            first.finish(first.send(<[u8]>::to_vec).await).await,
            Code::Ok
        );

        assert!(first.send(forged).await.is_empty());
        first.parts[0].0.headers.clear();
        assert!(first.send(forged).await.is_empty());
        assert_eq!(
            forger.finish(forger.send(forged).await).await,
            Code::InvalidArgument
        );
        assert_eq!(
            latecomer.finish(latecomer.send(<[u8]>::to_vec).await).await,
            Code::Ok
        );
        assert_eq!(first.finish(Vec::new()).await, Code::NotFound);
        farm.client
            .download(file.blob, &farm.path("back"))
            .await
            .unwrap();
    }
    assert_eq!(minio.objects().await.len(), 2);
}

#[tokio::test]
async fn an_upload_belongs_to_its_token_and_any_coordinator_can_finish_it() {
    let minio = Minio::start().await;
    let farm = farm_on(&minio, "").await;
    let mut upload = ManualUpload::begin(&farm.client, &farm.sample("in", 6 * MIB)).await;
    let etags = upload.send(<[u8]>::to_vec).await;
    upload.client = farm.client_with_role("submitter").await;
    assert_eq!(upload.finish(etags.clone()).await, Code::NotFound);

    let mut other = farm.spawn_server(&minio.flags());
    upload.client = Client::lazy(&other.says("listening on ").await, &farm.token).unwrap();
    assert_eq!(upload.finish(etags).await, Code::Ok);
}

/// A farm on MinIO, but for the requests that `instead` has an answer to.
async fn farm_behind(
    minio: &Minio,
    instead: impl Fn(&Method, &Uri, &HeaderMap) -> Option<StatusCode> + Clone + Send + Sync + 'static,
) -> Farm {
    let (inside, http) = (minio.endpoint.clone(), http());
    let front = axum::Router::new().fallback(
        async move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
            if let Some(status) = instead(&method, &uri, &headers) {
                return (status, HeaderMap::new(), Bytes::new());
            }
            let request = http.request(method, format!("{inside}{uri}"));
            let answer = request.headers(headers).body(body).send().await.unwrap();
            (
                answer.status(),
                answer.headers().clone(),
                answer.bytes().await.unwrap(),
            )
        },
    );
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let flags = minio
        .flags()
        .replace(minio.address(), &listener.local_addr().unwrap().to_string());
    tokio::spawn(axum::serve(listener, front).into_future());
    Farm::with_flags(&flags).await
}

#[tokio::test]
async fn a_store_that_is_busy_for_a_moment_is_asked_again_and_no_name_is_written_twice() {
    let minio = Minio::start().await;
    let seen = Arc::new(Mutex::new((true, Vec::new())));
    let record = seen.clone();
    let farm = farm_behind(&minio, move |method, uri, headers| {
        let (is_busy, written) = &mut *record.lock().unwrap();
        let has_checksum = headers.contains_key(CHECKSUM);
        written.extend((method == Method::PUT && !has_checksum).then(|| uri.path().to_owned()));
        (has_checksum && std::mem::take(is_busy)).then_some(StatusCode::TOO_MANY_REQUESTS)
    })
    .await;
    for relied_on in [false, true] {
        let upload = ManualUpload::begin(&farm.client, &farm.sample("in", MIB)).await;
        assert_eq!(upload.parts[0].0.headers.contains_key(CHECKSUM), relied_on);
    }
    let probes = || {
        let mut written = seen.lock().unwrap().1.clone();
        written.retain(|path| path.contains("probe"));
        written
    };
    until("it has probed twice", async || probes().len() >= 2).await;
    assert_ne!(probes()[0], probes()[1]);
    let (_, listing) = minio.call("GET", "/kiln?list-type=2", "").await.unwrap();
    assert!(listing.matches("probe-").count() <= 1, "{listing}");
}

#[tokio::test]
async fn a_store_that_ignores_signed_checksums_is_not_relied_on() {
    let minio = Minio::start().await;
    let farm = farm_behind(&minio, |_, _, headers| {
        headers.contains_key(CHECKSUM).then_some(StatusCode::OK)
    })
    .await;
    let file = farm.sample("in", MIB);
    let upload = ManualUpload::begin(&farm.client, &file).await;
    let etags = upload.send(forged).await;
    assert_eq!(etags.len(), 1);
    assert_eq!(upload.finish(etags).await, Code::InvalidArgument);
    let upload = ManualUpload::begin(&farm.client, &file).await;
    assert_eq!(
        upload.finish(upload.send(<[u8]>::to_vec).await).await,
        Code::Ok
    );
}

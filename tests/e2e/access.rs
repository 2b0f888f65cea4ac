//! Tokens, roles, and the routes that need none.

use std::io::{Read, Write};
use std::net::TcpStream;

use futures::stream;
use kiln_client::Client;
use kiln_proto::v1::*;
use prost::Message;
use tonic::{Code, Request};
use tonic_reflection::pb::v1::ServerReflectionRequest;
use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;

use crate::rig::*;

async fn client_with_role(farm: &Farm, role: &str) -> Client {
    let token = farm
        .run(&format!("token create --role {role}"))
        .await
        .ok()
        .stdout;
    Client::lazy(farm.client.address(), &token).unwrap()
}

/// Every method in the API's own descriptors, so that a new one cannot be forgotten.
fn methods() -> Vec<(String, String)> {
    let files = prost_types::FileDescriptorSet::decode(kiln_proto::DESCRIPTORS)
        .unwrap()
        .file;
    let services = files.iter().flat_map(|file| &file.service);
    let names = services.flat_map(|service| {
        service
            .method
            .iter()
            .map(|method| (service.name(), method.name()))
    });
    names
        .map(|(service, method)| (format!("/kiln.v1.{service}/{method}"), method.to_owned()))
        .collect()
}

/// The methods that an empty request is not turned away from, by name.
async fn admitted(client: &Client, refusal: Code) -> String {
    let mut admitted = Vec::new();
    for (path, method) in methods() {
        let mut grpc = tonic::client::Grpc::new(client.transport());
        grpc.ready().await.unwrap();
        let codec = tonic_prost::ProstCodec::<(), ()>::default();
        let reply = grpc
            .unary(Request::new(()), path.parse().unwrap(), codec)
            .await;
        if !reply.is_err_and(|status| status.code() == refusal) {
            admitted.push(method);
        }
    }
    admitted.sort();
    admitted.join(" ")
}

fn http_get(farm: &Farm, path: &str) -> String {
    let mut socket =
        TcpStream::connect(farm.client.address().trim_start_matches("http://")).unwrap();
    write!(
        socket,
        "GET {path} HTTP/1.1\r\nHost: kiln\r\nConnection: close\r\n\r\n"
    )
    .unwrap();
    let mut response = String::new();
    socket.read_to_string(&mut response).unwrap();
    response
}

#[tokio::test]
async fn every_method_admits_just_its_roles() {
    let farm = Farm::start().await;
    for token in ["", "kiln_wrong"] {
        let client = Client::lazy(farm.client.address(), token).unwrap();
        assert_eq!(admitted(&client, Code::Unauthenticated).await, "");
    }
    for (role, expected) in [
        (
            "viewer",
            "DownloadBlob GetJob ListJobs ListQueues ListWorkers ReadLog WatchJob",
        ),
        (
            "submitter",
            "CancelJob DownloadBlob FindMissingBlobs GetJob ListJobs ListQueues ListWorkers ReadLog RetryJob \
             SubmitJobs UploadBlob WatchJob",
        ),
        (
            "worker",
            "Claim Complete Deregister DownloadBlob FindMissingBlobs Heartbeat ReadChildren \
             Register Report UploadBlob",
        ),
    ] {
        let client = client_with_role(&farm, role).await;
        assert_eq!(admitted(&client, Code::PermissionDenied).await, expected);
    }
    let for_admins = admitted(&farm.client, Code::PermissionDenied).await;
    assert_eq!(for_admins.split(' ').count(), methods().len());
}

#[tokio::test]
async fn a_worker_cannot_speak_for_one_with_another_token() {
    let farm = Farm::start().await;
    let worker = ScriptedWorker::join(&client_with_role(&farm, "worker").await).await;
    let mut other = client_with_role(&farm, "worker").await.worker_service();
    let refusal = other
        .deregister(DeregisterRequest {
            worker_id: worker.id,
        })
        .await
        .unwrap_err();
    assert_eq!(refusal.code(), Code::PermissionDenied);
}

#[tokio::test]
async fn tokens_are_listed_without_secrets_and_end_when_revoked_or_expired() {
    let farm = Farm::start().await;
    let created = farm
        .run("token create --role worker --name rack --json")
        .await
        .ok()
        .json();
    let [id, secret] = ["id", "token"].map(|key| created[key].as_str().unwrap());
    let worker = farm.worker(&format!("--token {secret}")).await;
    let list = farm.run("token list").await.ok().stdout;
    assert!(
        list.contains(id) && list.contains("rack") && !list.contains(secret),
        "{list}"
    );

    farm.run(&format!("token revoke {id}")).await.ok();
    farm.submit(empty()).await;
    let ended = worker.finish().await.fails(2, &["revoked"]);
    assert!(!ended.stderr.contains(secret));

    let expired = farm
        .run("token create --role viewer --expires-in 0s")
        .await
        .ok()
        .stdout;
    farm.run(&format!("jobs list --token {expired}"))
        .await
        .fails(2, &["expired"]);
}

#[tokio::test]
async fn probes_need_no_token_and_readiness_follows_the_database() {
    let mut farm = Farm::start().await;
    assert_contains(http_get(&farm, "/readyz"), "200 OK");
    assert_contains(http_get(&farm, "/"), "401 Unauthorized");
    let anonymous = Client::lazy(farm.client.address(), "").unwrap();
    let mut health = tonic_health::pb::health_client::HealthClient::new(anonymous.transport());
    let mut serving = async || {
        let reply = health
            .check(tonic_health::pb::HealthCheckRequest::default())
            .await
            .unwrap();
        reply.into_inner().status()
            == tonic_health::pb::health_check_response::ServingStatus::Serving
    };
    assert!(serving().await);

    farm.postgres = None;
    assert_contains(http_get(&farm, "/readyz"), "503");
    assert_contains(http_get(&farm, "/healthz"), "200 OK");
    until("gRPC health says so too", async || !serving().await).await;
}

#[tokio::test]
async fn reflection_describes_the_api_to_those_with_a_token() {
    let farm = Farm::start().await;
    let ask = async |client: &Client| {
        let message_request = Some(MessageRequest::ListServices(String::new()));
        let request = stream::iter([ServerReflectionRequest {
            host: String::new(),
            message_request,
        }]);
        let mut reflection = ServerReflectionClient::new(client.transport());
        reflection
            .server_reflection_info(request)
            .await?
            .into_inner()
            .message()
            .await
    };
    assert_contains(
        format!("{:?}", ask(&farm.client).await.unwrap()),
        "kiln.v1.JobService",
    );
    let anonymous = Client::lazy(farm.client.address(), "").unwrap();
    assert_eq!(
        ask(&anonymous).await.unwrap_err().code(),
        Code::Unauthenticated
    );
}

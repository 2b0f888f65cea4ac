//! Tokens, roles, and the routes that need none.

mod local_users;
mod sign_in_links;

use futures::{StreamExt, stream};
use kiln_client::Client;
use kiln_proto::v1::*;
use prost::Message;
use tonic::{Code, Request};
use tonic_reflection::pb::v1::ServerReflectionRequest;
use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;

use crate::rig::*;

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

/// Who may call each method, besides admins: `v`iewers, `s`ubmitters and `w`orkers. With `F`, only
/// a role for the whole farm counts, and with `*`, no token is needed.
const ROLES: &[(&str, &str)] = &[
    ("*", "GetLoginUrl"),
    (
        "vsw",
        "DownloadBlob SignDownload GetStatus GetCaller Logout",
    ),
    (
        "vs",
        "GetJob ListJobs ListQueues ListWorkers ListPools ReadLog WatchJob GetStatistics ListBenchmarks ReadBenchmark CompareBenchmarks CreateSignInLink ListKeptBlobs ListProjects",
    ),
    (
        "sw",
        "FindMissingBlobs UploadBlob BeginUpload SignUpload FinishUpload AbortUpload",
    ),
    ("s", "CancelJob RetryJob SubmitJobs KeepBlob ReleaseBlob"),
    (
        "w",
        "Claim Complete Deregister FindParts Heartbeat KeepParts ReadChildren Register Report",
    ),
    ("wF", "DeclarePool"),
    ("", "CreateToken ListTokens RevokeToken ListAuditEvents"),
    (
        "F",
        "CollectGarbage CreateProject SetProjectLimits PauseQueue ResumeQueue DrainWorker ResumeWorker RemovePool",
    ),
];

/// How an empty request ends.
async fn answer(client: &Client, path: &str) -> Code {
    let mut grpc = tonic::client::Grpc::new(client.transport());
    grpc.ready().await.unwrap();
    let codec = tonic_prost::ProstCodec::<(), ()>::default();
    let reply = grpc
        .unary(Request::new(()), path.parse().unwrap(), codec)
        .await;
    reply.map_or_else(|status| status.code(), |_| Code::Ok)
}

#[tokio::test]
async fn every_method_admits_just_its_roles() {
    let farm = Farm::start().await;
    let strangers =
        ["", "kiln_wrong"].map(|token| Client::lazy(farm.client.address(), token).unwrap());
    let mut members = Vec::new();
    for role in ["viewer", "submitter", "worker", "admin"] {
        let whole = farm.client_with_role(role).await;
        let own = farm
            .client_with_role(&format!("{role} --project own"))
            .await;
        let naming = |client: &Client, name: &str| client.in_project(name.parse().ok());
        members.extend([
            (role, "farm", naming(&whole, "own")),
            (role, "farm", whole),
            (role, "elsewhere", naming(&own, "default")),
            (role, "elsewhere", naming(&own, "absent")),
            (role, "project", naming(&own, "own")),
            (role, "project", own),
        ]);
    }
    for (path, method) in methods() {
        let row = ROLES
            .iter()
            .find(|(_, names)| names.split(' ').any(|name| name == method));
        let (allowed, _) = row.unwrap_or_else(|| panic!("say in ROLES who may call {method}"));
        if *allowed == "*" {
            assert_eq!(answer(&strangers[0], &path).await, Code::InvalidArgument);
            continue;
        }
        for stranger in &strangers {
            assert_eq!(
                answer(stranger, &path).await,
                Code::Unauthenticated,
                "{path}"
            );
        }
        for (role, place, client) in &members {
            let code = answer(client, &path).await;
            let counts = *place == "farm" || *place == "project" && !allowed.contains('F');
            match counts && (*role == "admin" || allowed.contains(&role[..1])) {
                true if method == "Logout" => assert_eq!(code, Code::FailedPrecondition),
                true => assert!(
                    matches!(code, Code::Ok | Code::InvalidArgument | Code::NotFound),
                    "{role} {place} {path}: {code:?}"
                ),
                false => assert_eq!(code, Code::PermissionDenied, "{role} {place} {path}"),
            }
        }
    }
    assert_contains(farm.http_get("/"), "401 Unauthorized");
}

#[tokio::test]
async fn a_worker_can_touch_only_its_own_attempts() {
    let farm = Farm::with_flags("--lease 1h").await;
    let (own, foreign) = (
        farm.client_with_role("worker").await,
        farm.client_with_role("worker").await,
    );
    let (id, holder) = (farm.submit(empty()).await, ScriptedWorker::join(&own).await);
    let job = holder.claim_one().await;

    for client in [&own, &foreign] {
        let other = ScriptedWorker::join(client).await;
        assert!(!other.heartbeat(&job).await);
        assert!(!other.log(&job, 1, "not mine").await);
        assert!(!other.succeed(&job, "stolen").await);
        other.leave().await;
    }
    // Nor does it help to know the holder's id, even for an admin.
    for client in [&foreign, &farm.client] {
        let (mut service, worker_id) = (client.worker_service(), || holder.id.clone());
        let completion = Completion {
            attempt: job.attempt.clone(),
            outcome: Some(Outcome::default()),
            released: false,
        };
        let complete = CompleteRequest {
            worker_id: worker_id(),
            completions: vec![completion],
        };
        let children = ReadChildrenRequest {
            worker_id: worker_id(),
            attempt: job.attempt.clone(),
            ..Default::default()
        };
        let refusals = [
            service.complete(complete).await.unwrap_err(),
            service.read_children(children).await.unwrap_err(),
            service
                .deregister(DeregisterRequest {
                    worker_id: worker_id(),
                })
                .await
                .unwrap_err(),
        ];
        assert_eq!(
            refusals.map(|status| status.code()),
            [Code::PermissionDenied; 3]
        );
    }
    assert_eq!(farm.job(id).await.state(), JobState::Running);
    assert!(holder.succeed(&job, "mine").await);
    assert_eq!(summary(&farm.job(id).await), "mine");
}

#[tokio::test]
async fn open_calls_end_when_their_token_is_revoked_elsewhere_or_expires() {
    let farm = Farm::start().await;
    let id = farm.submit(empty()).await;
    let watch = async |client: &Client| {
        let request = WatchJobRequest {
            job_id: id.to_string(),
            after: None,
        };
        let mut stream = client
            .job_service()
            .watch_job(request)
            .await
            .unwrap()
            .into_inner();
        stream.message().await.unwrap().unwrap();
        stream
    };
    let mut unaffected = watch(&farm.client).await;
    for column in ["revoked_at", "expires_at"] {
        let client = farm.client_with_role("submitter").await;
        let mut stream = watch(&client).await;
        let file = farm.sample(column, 10);
        let header = UploadBlobRequest {
            blob: Some(file.blob.into()),
            ..Default::default()
        };
        let mut artifacts = client.artifact_service();
        let upload = artifacts.upload_blob(stream::iter([header]).chain(stream::pending()));
        let withdraw = async {
            until("the upload has begun", async || {
                !farm.stored_files(file.blob).is_empty()
            })
            .await;
            farm.execute_sql(&format!(
                "UPDATE tokens SET {column} = now() WHERE role = 'submitter'"
            ))
            .await;
        };
        assert_eq!(
            tokio::join!(upload, withdraw).0.unwrap_err().code(),
            Code::Unauthenticated
        );
        assert_eq!(
            stream.message().await.unwrap_err().code(),
            Code::Unauthenticated
        );
    }
    farm.client.cancel(id).await.unwrap();
    assert!(unaffected.message().await.unwrap().is_some());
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
    let tokens = farm.run("token list --json").await.ok().json();
    assert_eq!(
        [0, 1, 2].map(|n| &tokens[n]["state"]),
        ["active", "revoked", "expired"]
    );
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

#[tokio::test]
async fn the_server_flag_outranks_a_database_in_the_environment() {
    let (named, mut other) = (Farm::start().await, Farm::start().await);
    let database = Farm::database_flag(&other);
    let url = database.split_once(' ').unwrap().1.to_owned();
    other.variables.push(("KILN_DATABASE_URL", url));
    let (server, token) = (named.client.address(), &named.token);
    let create = format!("token create --role viewer --server {server} --token {token}");
    other.run(&create).await.ok();
    assert_eq!(named.client.tokens().await.unwrap().len(), 2);
    assert_eq!(other.client.tokens().await.unwrap().len(), 1);
    let both = other.run(&format!("{create} {database}")).await;
    both.fails(2, &["--server or --database-url"]);
}

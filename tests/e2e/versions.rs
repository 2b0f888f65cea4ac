//! Clients, workers and coordinators of different versions.

mod engines;

use axum::http::HeaderValue;
use axum::middleware::map_response;
use axum::response::Response;
use kiln_proto::v1::job_service_client::JobServiceClient;
use kiln_proto::v1::*;
use kiln_proto::version::{self, Version};
use tonic::service::Routes;
use tonic::transport::Endpoint;
use tonic::{Code, Request};

use crate::rig::*;

#[tokio::test]
async fn a_coordinator_refuses_only_the_clients_and_calls_that_it_cannot_serve_correctly() {
    let farm = Farm::start().await;
    let channel = Endpoint::from_shared(farm.client.address().to_owned())
        .unwrap()
        .connect_lazy();
    let Version {
        major,
        minor,
        patch,
        ..
    } = version::current();
    for (version, may_read, may_submit) in [
        (None, true, true),
        (Some(version::OLDEST_CLIENT.to_string()), true, true),
        (
            Some(format!("{major}.{minor}.{}-rc.1", patch + 1)),
            true,
            true,
        ),
        (Some(format!("{major}.{}.0", minor + 1)), true, false),
        (Some("0.0.9".into()), false, false),
    ] {
        let introduce = |mut request: Request<()>| {
            let headers = request.metadata_mut();
            headers.insert(
                "authorization",
                format!("Bearer {}", farm.token).parse().unwrap(),
            );
            if let Some(version) = &version {
                headers.insert(version::HEADER, version.parse().unwrap());
            }
            Ok(request)
        };
        let mut jobs = JobServiceClient::with_interceptor(channel.clone(), introduce);
        let read = jobs.list_jobs(ListJobsRequest::default()).await.err();
        let submit = jobs
            .submit_jobs(SubmitJobsRequest {
                jobs: vec![empty()],
            })
            .await
            .err();
        assert_eq!(
            (read.is_none(), submit.is_none()),
            (may_read, may_submit),
            "{version:?}"
        );
        for refusal in read.iter().chain(&submit) {
            assert_eq!(refusal.code(), Code::FailedPrecondition);
            let (client, server) = (version.as_ref().unwrap(), version::current());
            assert_contains(
                refusal.message(),
                &format!("Kiln {client} and the coordinator is Kiln {server}"),
            );
        }
    }
    assert_contains(
        farm.http_get("/healthz"),
        &format!("kiln-version: {}", version::current()),
    );
    assert_eq!(
        farm.run("jobs list")
            .await
            .ok()
            .stderr
            .matches("warning")
            .count(),
        0
    );
}

#[tokio::test]
async fn a_client_warns_of_another_version_and_names_it_when_a_call_is_lacking() {
    let sandbox = Sandbox::new().await;
    for (version, advice) in [
        ("0.0.1", "upgrade the coordinator"),
        ("99.0.0", "upgrade this program"),
    ] {
        let label = async move |mut response: Response| {
            response
                .headers_mut()
                .insert(version::HEADER, HeaderValue::from_static(version));
            response
        };
        let health_only = Routes::new(tonic_health::server::health_reporter().1);
        let router = health_only.into_axum_router().layer(map_response(label));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let line = format!("workers --server {}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, router).into_future());

        let finished = sandbox
            .run(&line)
            .await
            .fails(3, &[version, "lacks this call"]);
        let warning = format!(
            "warning: this is Kiln {} and the coordinator is Kiln {version}; {advice}\n",
            version::current()
        );
        assert_eq!(
            finished.stderr.matches(&warning).count(),
            1,
            "{finished:#?}"
        );
    }
}

#[tokio::test]
async fn a_job_or_a_step_with_a_new_option_waits_for_a_worker_that_knows_it() {
    let farm = Farm::start().await;
    let join = async |version: &str| {
        let offer = Capabilities {
            engines: [("tool".into(), "1".into())].into(),
            tools: [("env".into(), "1".into())].into(),
            version: version.into(),
            ..Capabilities::default()
        };
        ScriptedWorker::with_offer(&farm.client, offer).await
    };
    let tool = |variables: &[(&str, &str)]| {
        let spec = ToolSpec {
            tool: "env".into(),
            env: (variables.iter().map(|&(k, v)| (k.into(), v.into()))).collect(),
            ..ToolSpec::default()
        };
        JobRequest {
            spec: Some(spec.into()),
            ..JobRequest::default()
        }
    };
    let (plain, with_env) = (tool(&[]), tool(&[("MODE", "fast")]));
    let id_of = |job: &Assignment| job.attempt.as_ref().unwrap().job_id.clone();
    let old = join("").await;
    let newer = farm.submit(with_env.clone()).await;
    let parent = farm.submit(plain).await;
    let claimed = old.claim(10).await;
    assert_eq!(
        Vec::from_iter(claimed.iter().map(id_of)),
        [parent.to_string()]
    );

    let outcome = Outcome {
        fan_out: Some(FanOut {
            continuation: with_env.spec,
            ..FanOut::default()
        }),
        ..Outcome::default()
    };
    assert!(old.complete(&claimed[0], outcome).await);
    assert_eq!(old.claim(10).await, []);
    for id in [newer, parent] {
        let reason = farm.job(id).await.waiting_reason;
        assert_contains(reason, "lacks Kiln 0.2.0 or later");
    }

    let mut claimed = Vec::from_iter(join("0.2.1").await.claim(10).await.iter().map(id_of));
    claimed.sort();
    assert_eq!(claimed, [newer.to_string(), parent.to_string()]);
}

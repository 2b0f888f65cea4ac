//! One trace from the client, through the coordinator, to a worker's passes and a job's children.

use std::collections::{BTreeSet, HashMap};

use kiln_proto::v1::JobState;
use serde_json::Value;

use crate::rig::*;

async fn exporting_farm(endpoint: &str, protocol: &str) -> Farm {
    let mut farm = Farm::start().await;
    farm.variables.extend([
        ("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint.to_owned()),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol.to_owned()),
        ("OTEL_BSP_SCHEDULE_DELAY", "50".to_owned()),
    ]);
    farm.replace_coordinator().await;
    farm
}

/// Each span as the path of `service/name` from the root, once all their parents have come.
fn paths(spans: &[Received]) -> Option<Vec<String>> {
    let by_id: HashMap<_, _> = spans.iter().map(|span| (span.id.as_str(), span)).collect();
    let path = |leaf: &Received| {
        let (mut names, mut span) = (Vec::new(), leaf);
        loop {
            names.insert(
                0,
                format!("{}/{}", span.service.trim_start_matches("kiln-"), span.name),
            );
            if span.parent.is_empty() {
                return Some(names.join(" > "));
            }
            span = by_id.get(span.parent.as_str())?;
        }
    };
    spans.iter().map(path).collect()
}

#[tokio::test]
async fn one_trace_spans_the_three_processes_and_the_children() {
    for protocol in ["grpc", "http/protobuf"] {
        let collector = Collector::start().await;
        let farm = exporting_farm(&collector.url, protocol).await;
        let worker = farm.worker("--log-format json").await;
        let sweep =
            "models = ['zoo:tiny']\ntarget = 'mesh64'\ncores = [4, 9]\nevaluation_budget = 2";
        farm.write("sweep.toml", sweep);
        let job = farm
            .run("sweep sweep.toml --out out --json")
            .await
            .ok()
            .json();

        let submit = "client/kiln sweep > coordinator/submit";
        let child = format!("{submit} > worker/attempt > worker/attempt");
        let expected = [
            ("client/kiln sweep > client/download".to_owned(), 1),
            // Once for the fan-out, and once for the continuation.
            (format!("{submit} > coordinator/queued"), 2),
            (format!("{submit} > worker/attempt"), 2),
            (format!("{submit} > worker/attempt > coordinator/queued"), 2),
            (format!("{child} > worker/quantise"), 2),
            (format!("{child} > worker/lower"), 2),
            (format!("{child} > worker/store the result"), 2),
        ];
        until("the whole trace has come", async || {
            let paths = paths(&collector.spans()).unwrap_or_default();
            let count = |wanted| paths.iter().filter(|path| *path == wanted).count();
            expected.iter().all(|(path, times)| count(path) == *times)
        })
        .await;
        let traces = BTreeSet::from_iter(collector.spans().into_iter().map(|span| span.trace));
        assert_eq!(Vec::from_iter(traces), [job["trace_id"].as_str().unwrap()]);

        let printed = worker.printed();
        let lines = printed
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap());
        let line = lines
            .into_iter()
            .find(|line| line["message"] == "fanned out")
            .unwrap();
        assert_eq!(
            [&line["span"]["job"], &line["span"]["trace_id"]],
            [&job["id"], &job["trace_id"]]
        );
    }
}

#[tokio::test]
async fn a_callers_trace_passes_through_a_coordinator_that_exports_nothing() {
    let (collector, mut farm) = (Collector::start().await, Farm::start().await);
    farm.variables.extend([
        (
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
            format!("{}/v1/traces", collector.url),
        ),
        ("OTEL_SERVICE_NAME", "rack-4".into()),
        ("OTEL_BSP_SCHEDULE_DELAY", "50".into()),
    ]);
    let _worker = farm.worker("").await;
    let (trace, parent) = ("ab".repeat(16), "cd".repeat(8));
    let caller = farm
        .http()
        .with("traceparent", format!("00-{trace}-{parent}-01"));
    let submitted = caller
        .post(
            "/api/v1/jobs",
            r#"{"spec": {"noop": {"fail": "bad_input"}}}"#,
        )
        .await;
    let job = farm
        .ended(
            submitted.json(201)["job_id"]
                .as_str()
                .unwrap()
                .parse()
                .unwrap(),
        )
        .await;

    let attempt = async || {
        collector
            .spans()
            .into_iter()
            .find(|span| span.name == "attempt")
    };
    let span = eventually("the attempt's span comes", attempt).await;
    assert_eq!(
        [span.service, span.trace, span.parent],
        ["rack-4".into(), trace.clone(), parent]
    );
    assert_eq!(
        (job.trace_id, span.error),
        (trace, job.failure.unwrap().message)
    );
}

#[tokio::test]
async fn a_collector_that_never_answers_holds_up_no_job() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut farm =
        exporting_farm(&format!("http://{}", silent.local_addr().unwrap()), "grpc").await;
    // Anything that waited for an export would outlast the test's patience.
    farm.variables
        .push(("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000".into()));
    farm.replace_coordinator().await;
    let _worker = farm.worker("").await;
    farm.write("tree.toml", "[[noop.children]]\ncount = 3000\nspec = {}");
    let said = farm.run("submit tree.toml").await.ok().stderr;
    assert!(!said.contains("warning"), "{said}");
    assert_eq!(
        farm.run_job(noop(|spec| spec.log = vec!["x".into()]))
            .await
            .state(),
        JobState::Succeeded
    );
}

#[tokio::test]
async fn a_collector_with_tls_is_trusted_by_either_variable_and_a_failure_is_logged() {
    let (authority, mut farm) = (Authority::named("ours"), Farm::start().await);
    let ours = farm
        .write("ours.pem", authority.pem())
        .display()
        .to_string();
    let other = farm
        .write("other.pem", Authority::named("other").pem())
        .display()
        .to_string();
    let usual = farm.variables.clone();
    for protocol in ["grpc", "http/protobuf"] {
        for (variable, file) in [
            ("SSL_CERT_FILE", &ours),
            ("OTEL_EXPORTER_OTLP_CERTIFICATE", &ours),
            ("OTEL_EXPORTER_OTLP_CERTIFICATE", &other),
        ] {
            let collector = Collector::start().await;
            let settings = [
                (
                    "OTEL_EXPORTER_OTLP_ENDPOINT",
                    authority.front(&collector.url).await,
                ),
                ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol.to_owned()),
                ("OTEL_BSP_SCHEDULE_DELAY", "50".to_owned()),
                (variable, file.clone()),
            ];
            farm.variables = [&usual[..], &settings].concat();
            farm.replace_coordinator().await;
            farm.submit(empty()).await;
            if file == &ours {
                until("a span comes", async || !collector.spans().is_empty()).await;
            } else {
                farm.server
                    .as_mut()
                    .unwrap()
                    .says("no traces are exported")
                    .await;
                assert!(collector.spans().is_empty());
            }
        }
    }
}

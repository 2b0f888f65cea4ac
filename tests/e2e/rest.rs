//! The REST API, as a program sees it.

mod files;
mod searching;

use kiln_proto::v1::*;
use reqwest::Method;
use serde_json::{Value, json};

use crate::rig::*;

const JOBS: &str = "/api/v1/jobs";

#[tokio::test]
async fn a_job_is_submitted_read_cancelled_and_retried() {
    let (farm, name) = (Farm::start().await, "first try");
    let http = farm.http();
    let request = json!({ "name": name, "idempotency_key": "k", "timeout": "90s", "priority": 2.0, "spec": { "noop": {} } });
    let submitted = http.post(JOBS, &request).await;
    let (id, link) = (
        submitted.json(201)["job_id"].clone(),
        submitted.header("location"),
    );
    assert_eq!(
        http.post(JOBS, &request).await.json(200),
        json!({ "job_id": id, "existing": true })
    );
    let other = json!({ "idempotency_key": "k", "spec": { "noop": {} } });
    http.post(JOBS, other).await.problem(409, "a different job");

    let job = http.get(link).await.json(200);
    assert_eq!(
        [
            &job["state"],
            &job["request"]["name"],
            &job["request"]["timeout"]
        ],
        ["queued", name, "90s"]
    );
    assert_contains(&job["waiting_reason"], "no worker");
    http.post(&format!("{link}/retry"), "")
        .await
        .problem(409, "only a failed or cancelled job");
    assert_eq!(
        http.post(&format!("{link}/cancel"), "").await.json(200)["state"],
        "cancelled"
    );
    let again = http.post(&format!("{link}/retry"), "").await.json(201);
    assert_eq!(
        http.get(JOBS).await.json(200)["jobs"][0]["id"],
        again["job_id"]
    );

    // What it gives, it takes.
    let mut echo = job["request"].clone();
    echo["idempotency_key"] = "".into();
    let batch = http
        .post("/api/v1/batches", json!({ "jobs": [echo, echo] }))
        .await;
    assert_eq!(batch.json(200)["submissions"].as_array().unwrap().len(), 2);
}

#[tokio::test]
async fn every_error_is_a_problem_that_names_its_cause() {
    let farm = Farm::start().await;
    let http = farm.http();
    for (body, cause) in [
        ("{", "line 1 column 1"),
        ("[]", "the body must be an object"),
        ("{}", "spec is missing"),
        (
            r#"{"prority": 1}"#,
            r#"prority is not a field; did you mean "priority"?"#,
        ),
        (r#"{"timeout": 90}"#, "timeout must be seconds with an s"),
        (
            r#"{"spec": {"noop": {"children": [{"count": -1}]}}}"#,
            "spec.noop.children[0].count must be a whole number",
        ),
        (
            r#"{"spec": {"noop": {"fail": "boom"}}}"#,
            "one of bad_input, deterministic",
        ),
        (
            r#"{"spec": {"noop": {}, "pipeline": {}}}"#,
            "cannot be given together with",
        ),
    ] {
        http.post(JOBS, body).await.problem(400, cause);
    }
    let unknown = kiln_proto::JobId::generate();
    for (path, status, cause) in [
        ("?stat=failed".to_owned(), 400, r#"did you mean "state"?"#),
        ("?state=done".into(), 400, "choose from waiting"),
        ("?page_size=1001".into(), 400, "the most is 1000"),
        ("?page_token=x".into(), 400, "next_page_token"),
        ("/17".into(), 400, "not a UUID"),
        ("/%ff".into(), 400, "UTF-8"),
        (format!("/{unknown}/events"), 404, "there is no job"),
        (format!("/{unknown}/nothing"), 404, "there is nothing at"),
    ] {
        http.get(&format!("{JOBS}{path}"))
            .await
            .problem(status, cause);
    }
    let refused = http.send(Method::DELETE, JOBS, "").await;
    refused.problem(405, "allow");
    assert_contains(refused.header("allow"), "POST");
}

#[tokio::test]
async fn events_follow_a_job_to_its_end_and_resume() {
    let farm = Farm::start().await;
    let (worker, id) = (
        ScriptedWorker::join(&farm.client).await,
        farm.submit(empty()).await,
    );
    let path = format!("{JOBS}/{id}/events");
    let stream = farm
        .http()
        .request(Method::GET, &path)
        .send()
        .await
        .unwrap();
    let job = worker.claim_one().await;
    for (line, text) in [(1, "one"), (2, "two\r\nevent: job")] {
        worker.log(&job, line, text).await;
    }
    worker.succeed(&job, "done").await;

    let told = |stream: &str| {
        let data = stream
            .lines()
            .filter_map(|line| line.strip_prefix("data: "));
        let values = data.map(|data| serde_json::from_str::<Value>(data).unwrap());
        let words = values.map(|value| {
            value["text"]
                .as_str()
                .or(value["state"].as_str())
                .unwrap()
                .to_owned()
        });
        Vec::from_iter(words.filter(|word| word != "running"))
    };
    assert_eq!(
        told(&stream.text().await.unwrap()),
        ["queued", "one", "two\r\nevent: job", "succeeded"]
    );
    let resumed = farm.http().with("last-event-id", "1.1").get(&path).await;
    assert_eq!(told(&resumed.text), ["two\r\nevent: job", "succeeded"]);
    let page = farm
        .http()
        .get(&format!("{JOBS}/{id}/logs?after=1.1"))
        .await
        .json(200);
    assert_eq!(
        page["lines"][0]["position"],
        json!({ "attempt": 1, "line": 2 })
    );
}

#[tokio::test]
async fn every_operation_admits_just_its_roles() {
    let farm = Farm::start().await;
    let document = farm.http().get("/api/v1/openapi.json").await.json(200);
    let mut members = Vec::new();
    for role in ["viewer", "submitter", "worker", "admin"] {
        let own = farm.http_with_role(&format!("{role} --project own")).await;
        members.push((role, "farm", farm.http_with_role(role).await));
        members.push((role, "elsewhere", own.with("kiln-project", "default")));
        members.push((role, "project", own));
    }
    for (path, methods) in document["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            let allowed = match operation["operationId"].as_str().unwrap() {
                "downloadBlob" => "viewer or submitter or worker or admin",
                "uploadBlob" => "submitter or worker or admin",
                "submitJob" | "submitJobs" | "cancelJob" | "retryJob" => "submitter or admin",
                "keepBlob" | "releaseBlob" => "submitter or admin",
                "listAuditEvents" => "admin",
                _ if method == "get" => "viewer or submitter or admin",
                _ => "admin, for the whole farm",
            };
            assert_eq!(operation["description"], format!("Roles: {allowed}."));
            let method: Method = method.to_uppercase().parse().unwrap();
            farm.stranger()
                .send(method.clone(), path, "")
                .await
                .problem(401, "token");
            for (role, place, http) in &members {
                let counts = *place == "farm" || *place == "project" && !allowed.contains("farm");
                let status = http.send(method.clone(), path, "").await.status;
                assert_eq!(
                    status == 403,
                    !(counts && allowed.contains(role)),
                    "{role} {place} {method} {path}"
                );
            }
        }
    }
}

#[tokio::test]
async fn schemathesis_finds_no_server_error_and_no_mismatch() {
    let farm = Farm::start().await;
    let worker = farm.worker("--pool some").await;
    let tree = noop(|spec| {
        (spec.log, spec.output) = (vec!["a line".into()], "text".into());
        spec.children = vec![children(1, |child| {
            child.fail = FailureClass::BadInput.into()
        })];
    });
    let known = farm.run_job(tree).await.id;
    // Made-up jobs must not run.
    drop(worker);
    farm.client.pause_queue("default").await.unwrap();
    farm.write("schemathesis.toml", format!("[[operations]]\ninclude-operation-id = ['getJob', 'listChildren', 'readLog', 'watchJob']\nparameters = {{ id = '{known}' }}\n"));
    // A request can fit its schema and still be refused, as a job with no spec is.
    let flags = format!(
        "run {}/api/v1/openapi.json --checks all --exclude-checks positive_data_acceptance \
         --phases examples,coverage,fuzzing --max-examples 5 --seed 1 --generation-database none \
         --suppress-health-check all --request-timeout 120",
        farm.client.address()
    );
    let mut command = farm.launch(&installed("schemathesis"), &flags);
    command
        .arg("--header")
        .arg(format!("Authorization: Bearer {}", farm.token));
    // It takes three minutes on a busy machine.
    let limit = std::time::Duration::from_secs(600);
    let finished = Process::spawn(&mut command).finish_within(limit).await;
    assert_eq!(
        finished.status,
        Some(0),
        "{}{}",
        finished.stdout,
        finished.stderr
    );
}

//! What each release stored, in `tests/stored`, must open whole in this build.

use std::fs;
use std::path::Path;

use kiln_proto::Digest;
use kiln_proto::v1::JobState;
use serde_json::Value;

use crate::rig::*;

/// A later release may add fields, and nothing else may differ.
#[track_caller]
fn assert_holds(now: &Value, then: &Value, place: &str) {
    match (now, then) {
        (Value::Object(_), Value::Object(fields)) => {
            fields
                .iter()
                .for_each(|(key, then)| assert_holds(&now[key], then, &format!("{place}.{key}")));
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            now.iter()
                .zip(then)
                .for_each(|(now, then)| assert_holds(now, then, place));
        }
        // The recorder writes 0.0 as 0.
        (Value::Number(now), Value::Number(then)) => {
            assert_eq!(now.as_f64(), then.as_f64(), "{place}")
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}

async fn open(release: &Path) {
    let sandbox = Sandbox::new().await;
    let postgres = sandbox.start_postgres().await;
    let dump = sqlx::AssertSqlSafe(fs::read_to_string(release.join("database.sql")).unwrap());
    sqlx::raw_sql(dump).execute(&sandbox.sql()).await.unwrap();
    fs::create_dir_all(sandbox.path("home")).unwrap();
    let mut copy = sandbox.launch(&installed("cp"), "-r");
    Process::spawn(copy.arg(release.join("store")).arg("home"))
        .finish()
        .await
        .ok();
    drop(postgres);
    let farm = Farm::inside(sandbox, "--gc-every 0s").await;

    let read = |name| fs::read_to_string(release.join(name)).unwrap();
    let http = farm
        .stranger()
        .with("authorization", format!("Bearer {}", read("token").trim()));
    let answers: serde_json::Map<_, _> = serde_json::from_str(&read("answers.json")).unwrap();
    let mut files = 0;
    for (path, then) in &answers {
        assert_holds(&http.get(path).await.json(200), then, path);
        for file in then["result"]["files"].as_array().into_iter().flatten() {
            let path = format!("{path}/files/{}", file["name"].as_str().unwrap());
            let content = http
                .request(reqwest::Method::GET, &path)
                .send()
                .await
                .unwrap()
                .bytes()
                .await;
            assert_eq!(
                file["blob"]["sha256"],
                Digest::of(content.unwrap()).to_string()
            );
            files += 1;
        }
    }
    assert!(files > 5);

    let repeat = r#"{"idempotency_key": "kept", "queue": "paused", "spec": {"noop": {"children": [{"count": 2, "spec": {}}]}}}"#;
    let unfinished = http.post("/api/v1/jobs", repeat).await.json(200)["job_id"].take();
    farm.client.resume_queue("paused").await.unwrap();
    let _worker = farm.worker("--queues paused").await;
    let job = farm
        .ended(unfinished.as_str().unwrap().parse().unwrap())
        .await;
    assert_eq!(job.state(), JobState::Succeeded);
}

#[tokio::test]
async fn every_releases_database_and_files_open_whole() {
    let releases = Vec::from_iter(fs::read_dir(in_repository("tests/stored")).unwrap());
    assert!(!releases.is_empty());
    for release in releases {
        open(&release.unwrap().path()).await;
    }
}

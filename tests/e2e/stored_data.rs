//! What each release stored, in `tests/stored`, must open whole in this build.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use kiln::stack::Postgres;
use kiln_proto::Digest;
use kiln_proto::v1::JobState;
use rustix::process::{Signal, geteuid};
use serde_json::Value;
use sqlx::ConnectOptions;
use sqlx::postgres::PgConnectOptions;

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

async fn restore(sandbox: &Sandbox, release: &Path) {
    let dump = sqlx::AssertSqlSafe(fs::read_to_string(release.join("database.sql")).unwrap());
    sqlx::raw_sql(dump).execute(&sandbox.sql()).await.unwrap();
}

async fn open(release: &Path) {
    let sandbox = Sandbox::new().await;
    let postgres = sandbox.start_postgres().await;
    restore(&sandbox, release).await;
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
    let failed = answers
        .values()
        .find(|job| job["state"] == "failed" && job["parent_id"] == "");
    let found = http
        .get("/api/v1/jobs?search=children+did+not")
        .await
        .json(200);
    assert_eq!(found["jobs"][0]["id"], failed.unwrap()["id"]);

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

/// The expected outputs are what that release's own executor computes.
#[tokio::test]
async fn a_bundle_of_the_first_release_gives_the_outputs_that_it_gave() {
    let sandbox = Sandbox::new().await;
    let release = in_repository("tests/stored/0.1.0");
    sandbox.python(&format!(
        "
import json, pathlib, shutil, numpy as np
release = pathlib.Path({release:?})
job = json.loads((release / 'answers.json').read_bytes())['/api/v1/jobs/01a2aeff-8193-712b-ac31-0aa450412d1a']
pathlib.Path('old').mkdir()
for file in job['result']['files']:
    shutil.copy(next(release.rglob(file['blob']['sha256'] + '.*')), 'old/' + file['name'])
np.save('x', (np.float32(np.arange(2 * 768) * 37 % 101) / 25 - 2).reshape(2, 3, 16, 16))"
    ));
    sandbox.run("run old --inputs x.npy --out y.npy").await.ok();
    sandbox.python(
        "
import numpy as np
np.testing.assert_array_equal(np.load('y.npy'), np.float32([
    [0.5010317, -0.2972139, 0.49633235, -0.6446582, 0.29410723, 0.9680708, 1.950467, -0.027041357, -1.3065165, 0.58446145],
    [0.5010317, -0.20804973, 0.5273531, -0.75677264, 0.3267858, 1.0717927, 2.2164397, -0.08112407, -1.4309466, 0.7219818],
]))",
    );
}

/// Lays out a `KILN_HOME` as 0.1.0 left one: a Postgres that trusts all and, under root, is
/// `nobody`'s; a session that `kiln up` printed; and a drained worker.
async fn write_first_home(sandbox: &Sandbox, socket: &PgConnectOptions, session: &str) {
    let release = in_repository("tests/stored/0.1.0");
    let folder = sandbox.path("home/stack/postgres");
    let postgres = Postgres::start(&sandbox.programs, &folder).await.unwrap();
    let password = sandbox.read("home/stack/postgres.password");
    let mut database = socket
        .clone()
        .password(password.trim())
        .connect()
        .await
        .unwrap();
    let statements = format!(
        "{}
        INSERT INTO public.sessions SELECT sha256('{session}'), id, 'infinity' FROM public.tokens;
        INSERT INTO public.workers (id, token_id, name, capabilities, expires_at, draining)
            SELECT id, id, 'laptop', '', now(), true FROM public.tokens;
        ALTER ROLE kiln PASSWORD NULL",
        fs::read_to_string(release.join("database.sql")).unwrap()
    );
    let load = sqlx::raw_sql(sqlx::AssertSqlSafe(statements));
    load.execute(&mut database).await.unwrap();
    drop((database, postgres));

    fs::remove_file(sandbox.path("home/stack/postgres.password")).unwrap();
    sandbox.write(
        "home/stack/postgres/data/pg_hba.conf",
        "local all all trust\n",
    );
    sandbox.write(
        "home/stack/admin.token",
        fs::read(release.join("token")).unwrap(),
    );
    let mut copy = sandbox.launch(&installed("cp"), "-r");
    copy.arg(release.join("store")).arg("home/stack");
    Process::spawn(&mut copy).finish().await.ok();
    if geteuid().is_root() {
        let mut give = sandbox.launch(&installed("chown"), "-R 65534:65534 home/stack/postgres");
        Process::spawn(&mut give).finish().await.ok();
    }
}

#[tokio::test]
async fn the_first_releases_home_opens_whole_and_becomes_safe() {
    let (sandbox, session) = (Sandbox::new().await, "kiln_session_printed");
    let socket = PgConnectOptions::new_without_pgpass()
        .socket(sandbox.path("home/stack/postgres"))
        .port(5432)
        .username("kiln")
        .database("postgres");
    write_first_home(&sandbox, &socket, session).await;
    let mut up = sandbox.spawn("up --listen 127.0.0.1:0 --gc-every 0s --worker-name laptop");
    let url = up.says("listening on ").await;

    let jobs = sandbox
        .run("jobs list --search naïve --json")
        .await
        .ok()
        .json();
    let get = format!("get {} --out got", jobs[0]["id"].as_str().unwrap());
    sandbox.run(&get).await.ok();
    assert_eq!(sandbox.read("got/output.txt"), "text");
    let workers = sandbox.run("workers --json").await.ok().json();
    assert_eq!(workers[0]["draining"], true);

    assert_contains(socket.connect().await.unwrap_err(), "password");
    for folder in ["home/stack", "home/stack/store"] {
        let mode = sandbox
            .path(folder)
            .metadata()
            .unwrap()
            .permissions()
            .mode();
        assert_eq!(mode & 0o777, 0o700, "{folder}");
    }
    install_crypto();
    let cookie = format!("kiln_{}={session}", url.rsplit_once(':').unwrap().1);
    let browser = reqwest::Client::builder().no_proxy().build().unwrap();
    let page = browser.get(&url).header("cookie", cookie).send().await;
    assert_eq!(page.unwrap().status(), 401);
    up.signal(Signal::TERM);
    up.finish().await.ok();
}

/// Postgres would break a deadlock by failing the reader, which has waited longer.
#[tokio::test]
async fn a_migration_locks_jobs_in_the_order_that_their_readers_do() {
    let sandbox = Sandbox::new().await;
    let _postgres = sandbox.start_postgres().await;
    restore(&sandbox, &in_repository("tests/stored/0.1.0")).await;

    let sql = sandbox.sql();
    let mut writer = sql.begin().await.unwrap();
    let write = sqlx::raw_sql("LOCK live_jobs IN ROW EXCLUSIVE MODE");
    write.execute(&mut *writer).await.unwrap();
    let migration = sandbox.spawn(&format!("migrate {}", Farm::database_flag(&sandbox)));
    let waits = "SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted AND relation = 'live_jobs'::regclass)";
    until("the migration waits for the writer", async || {
        sqlx::query_scalar(waits).fetch_one(&sql).await.unwrap()
    })
    .await;

    let reads = sandbox.sql();
    let reader = tokio::spawn(async move { sqlx::query("SELECT FROM jobs").execute(&reads).await });
    let blocked = "SELECT count(*) > 1 FROM pg_locks WHERE NOT granted";
    until("the reader waits, or the migration gave way", async || {
        reader.is_finished() || sqlx::query_scalar(blocked).fetch_one(&sql).await.unwrap()
    })
    .await;
    writer.commit().await.unwrap();
    assert!(reader.await.unwrap().unwrap().rows_affected() > 0);
    migration.finish().await.ok();
}

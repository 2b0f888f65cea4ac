//! What one project can and cannot learn of another.

mod blobs;
mod dashboard;
mod shares;
mod upgrade;

use kiln_client::Client;
use kiln_proto::v1::*;
use serde_json::json;
use tonic::Code;

use crate::rig::*;

async fn member(farm: &Farm, role: &str, project: &str) -> Client {
    (farm.client_with_role(&format!(
        "{role} --project {project} --name {role}-of-{project}"
    )))
    .await
}

fn code<T: std::fmt::Debug>(outcome: kiln_client::Result<T>) -> Code {
    outcome.unwrap_err().code().unwrap()
}

/// Leaves a mark in a job's name, label, queue, log, file and measurement.
async fn leave_marks(farm: &Farm, owner: &Client) -> [kiln_proto::JobId; 2] {
    let marked = |queue: &str| JobRequest {
        name: "xyzzy".into(),
        queue: queue.into(),
        labels: [("plan".into(), "xyzzy".into())].into(),
        ..empty()
    };
    let ids = [
        owner.submit(marked("default")).await.unwrap(),
        owner.submit(marked("xyzzy")).await.unwrap(),
    ];
    let worker = ScriptedWorker::join(&farm.client).await;
    let (job, file) = (worker.claim_one().await, farm.sample("xyzzy", 10));
    owner.upload(std::slice::from_ref(&file)).await.unwrap();
    owner.keep_blob(file.blob, "xyzzy").await.unwrap();
    assert!(worker.log(&job, 1, "xyzzy").await);
    let measurement = Measurement {
        benchmark: "xyzzy".into(),
        machine_class: "m".into(),
        metric: "time".into(),
        unit: "s".into(),
        samples: vec![1.0],
        ..Measurement::default()
    };
    let result = JobResult {
        files: vec![File::new("report.html", file.blob)],
        measurements: vec![measurement],
        ..JobResult::default()
    };
    assert!(worker.complete(&job, result.into()).await);
    ids
}

#[tokio::test]
async fn no_route_shows_another_projects_jobs_logs_files_or_benchmarks() {
    let farm = Farm::start().await;
    let [ended, live] = leave_marks(&farm, &member(&farm, "submitter", "vision").await).await;
    let series = "?benchmark=xyzzy&machine_class=m&metric=time";
    let digest = farm.sample("xyzzy", 10).blob.digest;
    let lists = format!(
        "/jobs /jobs?state=succeeded /jobs?state=queued /jobs?search=xyz /jobs?label=plan%3Dxyzzy \
         /jobs?search={ended} /jobs?search={live} /benchmarks"
    );
    let lists = lists
        .split(' ')
        .flat_map(|path| [path.to_owned(), format!("/api/v1{path}")]);
    let others = format!(
        "/ /jobs.csv /jobs/{ended} /jobs/{ended}/log.txt /jobs/{ended}/report /compare?job={ended} \
         /benchmarks/history{series} /api/v1/benchmarks/history{series} /api/v1/queues \
         /api/v1/statistics /api/v1/kept-blobs /api/v1/blobs/{digest} /api/v1/jobs/{live} \
         /api/v1/jobs/{ended}/logs /api/v1/jobs/{ended}/events /api/v1/jobs/{ended}/files/report.html"
    );
    let own = farm.http_with_role("viewer --project vision").await;
    let whole = farm.http().with("kiln-project", "vision");
    let outsiders = [
        farm.http_with_role("admin --project speech").await,
        farm.http_with_role("admin --project default").await,
        farm.http().with("kiln-project", "speech"),
    ];
    // A page repeats its query in its links, so the mark must stand as text or as a value.
    let shows = |text: &str| {
        text.starts_with("xyzzy")
            || [">xyzzy", "\"xyzzy\"", ",xyzzy"]
                .iter()
                .any(|it| text.contains(it))
    };
    for path in lists.chain(others.split(' ').map(String::from)) {
        for insider in [&own, &whole] {
            until(&format!("{path} shows the mark"), async || {
                shows(&insider.get(&path).await.text)
            })
            .await;
        }
        for outsider in &outsiders {
            let reply = outsider.get(&path).await;
            assert!(
                !shows(&reply.text) && reply.status < 500,
                "{path}: {reply:#?}"
            );
        }
    }
    // It is as if there were no such job.
    for path in [
        "/jobs/ID/files.zip",
        "/new?from=ID",
        "/jobs?parent=ID",
        "/api/v1/jobs/ID/children",
        "/api/v1/jobs/ID",
    ] {
        let path = path.replace("ID", &ended.to_string());
        assert_eq!(own.get(&path).await.status, 200, "{path}");
        assert_eq!(outsiders[0].get(&path).await.status, 404, "{path}");
    }
    assert_eq!(outsiders[0].get("/metrics").await.status, 403);
    let projects = outsiders[0].get("/api/v1/projects").await.json(200);
    assert_eq!(
        corpus::column(&projects["projects"], "name"),
        json!(["speech"])
    );
}

#[tokio::test]
async fn statistics_count_only_the_callers_projects() {
    let mut farm = Farm::start().await;
    let (vision, speech) = (
        member(&farm, "submitter", "vision").await,
        member(&farm, "viewer", "speech").await,
    );
    leave_marks(&farm, &vision).await;
    farm.client
        .cancel(farm.submit(empty()).await)
        .await
        .unwrap();
    until("the counts are stored", async || {
        farm.execute_sql("SELECT FROM project_activity WHERE cancelled > 0")
            .await
            > 0
    })
    .await;
    farm.replace_coordinator().await;
    for (client, counts) in [
        (&vision, (1, 0, true)),
        (&speech, (0, 0, false)),
        (&farm.client, (1, 1, true)),
    ] {
        let total = client
            .statistics(Default::default())
            .await
            .unwrap()
            .total
            .unwrap();
        assert_eq!(
            (
                total.succeeded,
                total.cancelled,
                total.queued.unwrap() > 0.0
            ),
            counts
        );
    }
}

#[tokio::test]
async fn a_job_and_its_children_record_their_project_and_submitter() {
    let farm = Farm::start().await;
    let (token, _worker) = (
        farm.token_with_role("submitter --project vision --name ci")
            .await,
        farm.worker("").await,
    );
    farm.write(
        "tree.toml",
        "[noop]\nchildren = [{ count = 2, spec = { output = 'x' } }]",
    );
    let job = farm
        .run(&format!("submit tree.toml --json --token {token}"))
        .await
        .ok()
        .json();
    let children = format!("jobs list --json --parent {}", job["id"].as_str().unwrap());
    let children = farm.run(&children).await.ok().json();
    for job in [&job, &children[0], &children[1]] {
        assert_eq!([&job["project"], &job["submitted_by"]], ["vision", "ci"]);
    }
    assert_contains(farm.run("jobs list").await.ok().stdout, "vision   ci");

    let placed = farm
        .run("submit tree.toml --json --project vision")
        .await
        .ok()
        .json();
    assert_eq!(placed["project"], "vision");
    assert_eq!(
        farm.run("submit tree.toml --json").await.ok().json()["project"],
        "default"
    );
    let misspelt = farm.run("submit tree.toml --project visoin").await;
    misspelt.fails(2, &["no project visoin", "kiln projects create"]);
    let two = farm
        .token_with_role("submitter --project vision --also speech:submitter")
        .await;
    let unnamed = farm.run(&format!("submit tree.toml --token {two}")).await;
    unnamed.fails(2, &["choose one of speech, vision with --project"]);
}

#[tokio::test]
async fn only_a_projects_submitters_cancel_and_retry_its_jobs() {
    let farm = Farm::start().await;
    let (vision, speech) = (
        member(&farm, "submitter", "vision").await,
        member(&farm, "admin", "speech").await,
    );
    let reader = farm
        .client_with_role("submitter --project speech --also vision:viewer")
        .await;
    let id = vision.submit(empty()).await.unwrap();
    assert_eq!(code(speech.cancel(id).await), Code::NotFound);
    assert_eq!(code(reader.cancel(id).await), Code::PermissionDenied);
    assert_eq!(reader.job(id).await.unwrap().state(), JobState::Queued);
    vision.cancel(id).await.unwrap();
    assert_eq!(code(speech.retry(id).await), Code::NotFound);
    assert_eq!(code(reader.retry(id).await), Code::PermissionDenied);
    let again = farm.client.retry(id).await.unwrap();
    assert_eq!(vision.job(again).await.unwrap().project, "vision");
}

#[tokio::test]
async fn each_project_has_its_own_cache_and_idempotency_keys() {
    let farm = Farm::start().await;
    let (vision, speech) = (
        member(&farm, "submitter", "vision").await,
        member(&farm, "submitter", "speech").await,
    );
    let _worker = farm.worker("").await;
    let cacheable = noop(|spec| (spec.cacheable, spec.output) = (true, "result".into()));
    for (client, hit) in [
        (&vision, false),
        (&vision, true),
        (&speech, false),
        (&farm.client, false),
        (&speech, true),
    ] {
        let job = farm
            .ended(client.submit(cacheable.clone()).await.unwrap())
            .await;
        assert_eq!((job.state(), job.cached), (JobState::Succeeded, hit));
        client
            .download_result(&job, &farm.path(&job.id))
            .await
            .unwrap();
    }
    let keyed = JobRequest {
        idempotency_key: "nightly".into(),
        ..empty()
    };
    let mut ids = Vec::new();
    for client in [&vision, &speech, &farm.client, &vision] {
        ids.push(client.submit(keyed.clone()).await.unwrap());
    }
    assert!(ids[0] == ids[3] && ids[0] != ids[1] && ids[0] != ids[2] && ids[1] != ids[2]);
}

#[tokio::test]
async fn a_projects_own_worker_runs_and_is_seen_by_that_project_alone() {
    let farm = Farm::start().await;
    let (vision, speech) = (
        member(&farm, "submitter", "vision").await,
        member(&farm, "submitter", "speech").await,
    );
    let foreign = speech.submit(empty()).await.unwrap();
    let token = farm.token_with_role("worker --project vision").await;
    let _own = farm.worker(&format!("--token {token}")).await;
    let _lent = farm.worker("--project default --pool spare").await;
    let with_file = noop(|spec| spec.output = "result".into());
    let job = farm.ended(vision.submit(with_file).await.unwrap()).await;
    assert_eq!(job.state(), JobState::Succeeded);
    assert_contains(
        farm.job(foreign).await.waiting_reason,
        "no worker is connected",
    );
    assert_eq!(
        (
            vision.workers().await.unwrap().len(),
            speech.workers().await.unwrap().len()
        ),
        (1, 0)
    );
    assert_eq!(farm.client.pools().await.unwrap()[0].queued_jobs, 0);
    for (flag, cause) in [
        ("--project speech", "in the project speech"),
        ("--pool spare", "whole farm"),
    ] {
        farm.run(&format!("worker --token {token} {flag}"))
            .await
            .fails(2, &[cause]);
    }
}

#[tokio::test]
async fn a_projects_admin_manages_that_projects_tokens_and_no_others() {
    let farm = Farm::start().await;
    let lead = farm
        .token_with_role("admin --project vision --name lead")
        .await;
    let run = async |line: &str| {
        farm.run(&format!("token {line} --token {lead} --json"))
            .await
    };
    let made = run("create --role submitter --project vision --name ci")
        .await
        .ok()
        .json();
    assert_eq!(
        (&made["role"], &made["project_roles"]),
        (&json!(null), &json!({ "vision": "submitter" }))
    );
    for wider in [
        "",
        "--project speech",
        "--project vision --also default:viewer",
    ] {
        run(&format!("create --role viewer {wider}"))
            .await
            .fails(2, &["only in vision"]);
    }
    farm.token_with_role("viewer --project vision --also speech:viewer")
        .await;
    assert_eq!(
        corpus::column(&run("list").await.ok().json(), "name"),
        json!(["lead", "ci"])
    );
    for other in farm
        .client
        .tokens()
        .await
        .unwrap()
        .iter()
        .filter(|it| it.name.is_empty())
    {
        run(&format!("revoke {}", other.id))
            .await
            .fails(2, &["there is no token"]);
    }
    run(&format!("revoke {}", made["id"].as_str().unwrap()))
        .await
        .ok();
}

#[tokio::test]
async fn what_acts_on_the_whole_farm_is_refused_for_one_project() {
    let mut farm = Farm::start().await;
    farm.run("projects create vision").await.ok();
    let id = farm.submit(empty()).await;
    farm.client.cancel(id).await.unwrap();
    farm.variables.push(("KILN_PROJECT", "vision".into()));
    for line in ["gc --keep-jobs 0s", "queues pause default"] {
        farm.run(line).await.fails(2, &["concerns the whole farm"]);
    }
    assert_eq!(farm.job(id).await.state(), JobState::Cancelled);
    farm.run("queues pause default --project=").await.ok();
}

#[tokio::test]
async fn the_embedded_stack_says_nothing_of_projects() {
    let sandbox = Sandbox::new().await;
    sandbox.write("job.toml", "[noop]");
    let job = sandbox.run("submit job.toml --json").await.ok().json();
    for line in [
        "jobs list",
        "workers",
        &format!("jobs show {}", job["id"].as_str().unwrap()),
    ] {
        let text = sandbox.run(line).await.ok().stdout.to_lowercase();
        assert!(
            text.contains("noop") && !text.contains("project") && !text.contains("embedded"),
            "{text}"
        );
    }
}

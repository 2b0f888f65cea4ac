//! Lists against a plain filter of the same jobs, live and ended alike.

use kiln_proto::v1::*;

use crate::rig::*;

async fn all_pages(http: &Http, path: &str, query: &str) -> Vec<String> {
    let (mut ids, mut token) = (Vec::new(), String::new());
    loop {
        let page = http
            .get(&format!("{path}?{query}&page_size=7&page_token={token}"))
            .await
            .json(200);
        let jobs = page["jobs"].as_array().unwrap();
        ids.extend(
            jobs.iter()
                .map(|job| job["id"].as_str().unwrap().to_owned()),
        );
        token = page["next_page_token"].as_str().unwrap().into();
        if token.is_empty() {
            return ids;
        }
    }
}

#[tokio::test]
async fn filters_and_pages_give_just_the_matching_jobs_newest_first() {
    let farm = Farm::start().await;
    let mut random = fastrand::Rng::with_seed(1);
    let request = |_| JobRequest {
        name: ["ResNet18.onnx on mesh64", "Ünï's net", ""][random.usize(..3)].into(),
        queue: ["default", "idle"][random.usize(..2)].into(),
        labels: [("team".into(), ["red", "blue-sky"][random.usize(..2)].into())].into(),
        ..empty()
    };
    let submitted = farm
        .client
        .submit_all((0..90).map(request).collect())
        .await
        .unwrap();
    let worker = ScriptedWorker::join(&farm.client).await;
    for (number, job) in worker.claim(30).await.iter().enumerate() {
        match number % 3 {
            0 => assert!(worker.succeed(job, "").await),
            1 => assert!(
                worker
                    .complete(job, Failure::new(FailureClass::BadInput, "no").into())
                    .await
            ),
            _ => drop(
                farm.client
                    .cancel(job.attempt.as_ref().unwrap().job_id.parse().unwrap())
                    .await,
            ),
        }
    }
    let mut jobs = Vec::new();
    for submission in submitted.iter().rev() {
        jobs.push(farm.job(submission.job_id.parse().unwrap()).await);
    }

    type Filter = (&'static str, fn(JobState, &JobRequest) -> bool);
    let filters: [Filter; 10] = [
        ("", |_, _| true),
        ("state=failed", |state, _| state == JobState::Failed),
        ("state=queued&queue=default", |state, job| {
            state == JobState::Queued && job.queue == "default"
        }),
        ("kind=noop&queue=idle", |_, job| job.queue == "idle"),
        ("kind=pipeline", |_, _| false),
        ("label=team%3Dred&state=succeeded", |state, job| {
            state == JobState::Succeeded && job.labels["team"] == "red"
        }),
        ("search=MESH+resn", |_, job| job.name.starts_with("Res")),
        ("search=ünï's", |_, job| job.name.starts_with('Ü')),
        ("search=sky&state=cancelled", |state, job| {
            state == JobState::Cancelled && job.labels["team"] != "red"
        }),
        ("search=esnet", |_, _| false),
    ];
    for (query, holds) in filters {
        let expected = jobs
            .iter()
            .filter(|job| holds(job.state(), job.request.as_ref().unwrap()));
        let expected = Vec::from_iter(expected.map(|job| job.id.clone()));
        assert_eq!(
            all_pages(&farm.http(), "/api/v1/jobs", query).await,
            expected,
            "{query}"
        );
    }
    // They are still found behind a long history.
    let copies = "INSERT INTO ended_jobs (id, root_id, created_at, ended_at, children, children_succeeded, cached, \
        state, queue, kind, request, spec) SELECT ('f' || lpad(to_hex(n), 31, '0'))::uuid, root_id, created_at, ended_at, \
        0, 0, false, state, queue, kind, request, spec FROM (SELECT * FROM ended_jobs LIMIT 1) AS one, generate_series(1, 6000) AS n";
    let matches = all_pages(&farm.http(), "/api/v1/jobs", "search=mesh").await;
    farm.execute_sql(copies).await;
    assert_eq!(
        all_pages(&farm.http(), "/api/v1/jobs", "search=mesh").await,
        matches
    );
    let by_id = format!("search={}", jobs[50].id);
    assert_eq!(
        all_pages(&farm.http(), "/api/v1/jobs", &by_id).await,
        [jobs[50].id.clone()]
    );
}

#[tokio::test]
async fn the_newest_of_very_many_old_matches_come_first_in_whatever_order_they_ended() {
    let farm = Farm::start().await;
    farm.client
        .cancel(farm.submit(empty()).await)
        .await
        .unwrap();
    let history = "INSERT INTO ended_jobs (id, root_id, created_at, ended_at, children, children_succeeded, cached, \
        state, queue, kind, request, spec, words) SELECT ('f' || lpad(to_hex(n), 31, '0'))::uuid, root_id, created_at, ended_at, \
        0, 0, false, state, queue, kind, request, spec, ARRAY[CASE WHEN n <= 20000 THEN 'old' ELSE 'new' END] \
        FROM ended_jobs, generate_series(1, 26000) AS n ORDER BY md5(n::text)";
    farm.execute_sql(history).await;
    for (kind, count) in [("", 50), ("", 1050), ("noop", 50)] {
        let filter = ListJobsRequest {
            search: "old".into(),
            kind: kind.into(),
            ..ListJobsRequest::default()
        };
        let found = farm.client.jobs(filter, count).await.unwrap();
        let numbers = (found.iter()).map(|job| u32::from_str_radix(&job.id[28..], 16).unwrap());
        assert!(numbers.eq((1..=20_000).rev().take(count)), "{kind} {count}");
    }
}

#[tokio::test]
async fn children_are_listed_under_their_parent_alone() {
    let farm = Farm::start().await;
    let _worker = farm.worker("").await;
    let failing = children(2, |spec| spec.fail = FailureClass::BadInput.into());
    let parent = farm
        .run_job(noop(|spec| {
            spec.children = vec![children(20, |_| {}), failing]
        }))
        .await;
    let (http, path) = (farm.http(), format!("/api/v1/jobs/{}/children", parent.id));
    assert_eq!(all_pages(&http, &path, "").await.len(), 22);
    assert_eq!(all_pages(&http, &path, "state=failed").await.len(), 2);
    assert_eq!(all_pages(&http, "/api/v1/jobs", "").await, [parent.id]);
}

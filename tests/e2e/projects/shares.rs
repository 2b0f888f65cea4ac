//! The fair share between projects, and their limits.

use futures::future::join_all;

use super::*;

async fn queue(client: &Client, count: usize, request: JobRequest) {
    client.submit_all(vec![request; count]).await.unwrap();
}

fn taking(slots: u32) -> JobRequest {
    let requirements = Some(Requirements {
        slots,
        ..Requirements::default()
    });
    JobRequest {
        requirements,
        ..empty()
    }
}

/// The first letters of their projects, in alphabetical order.
fn projects_of(jobs: &[Assignment]) -> String {
    let mut letters = Vec::from_iter(jobs.iter().map(|job| &job.project[..1]));
    letters.sort_unstable();
    letters.concat()
}

async fn two_projects() -> (Farm, Client, Client) {
    let farm = Farm::with_flags("--lease 1h").await;
    let (a, b) = (
        member(&farm, "submitter", "a").await,
        member(&farm, "submitter", "b").await,
    );
    (farm, a, b)
}

#[tokio::test]
async fn projects_take_turns_on_one_slot_whatever_their_backlog_and_priority() {
    let (farm, a, b) = two_projects().await;
    queue(
        &a,
        500,
        JobRequest {
            priority: 9,
            ..empty()
        },
    )
    .await;
    queue(&b, 3, empty()).await;
    let (worker, mut order) = (ScriptedWorker::join(&farm.client).await, String::new());
    for _ in 0..8 {
        let job = worker.claim_one().await;
        order += &job.project;
        assert!(worker.succeed(&job, "").await);
    }
    assert_eq!(order, "abababaa");
}

#[tokio::test]
async fn free_slots_go_to_the_project_that_runs_the_fewest() {
    let (farm, a, b) = two_projects().await;
    let worker = ScriptedWorker::join(&farm.client).await;
    queue(&a, 20, taking(3)).await;
    assert_eq!(projects_of(&worker.claim(6).await), "aa");
    queue(&b, 20, empty()).await;
    assert_eq!(projects_of(&worker.claim(6).await), "bbbbbb");
    assert_eq!(projects_of(&worker.claim(12).await), "aabbbbbb");
    // A project that has no rival gets them all.
    assert_eq!(worker.claim(1000).await.len(), 24);
}

#[tokio::test]
async fn the_limit_on_running_slots_holds_across_coordinators_and_is_the_waiting_reason() {
    let (farm, a, b) = two_projects().await;
    farm.run("projects limit a --max-running-slots 5")
        .await
        .ok();
    let too_large = a.submit(taking(6)).await.unwrap();
    queue(&a, 200, empty()).await;
    let last = a.submit(empty()).await.unwrap();
    let (_second, other) = farm.second_coordinator().await;
    let workers = join_all(
        [&farm.client, &other]
            .repeat(6)
            .into_iter()
            .map(ScriptedWorker::join),
    )
    .await;
    for _ in 0..20 {
        let claimed = join_all(workers.iter().map(|worker| worker.claim(3))).await;
        assert_eq!(claimed.iter().flatten().count(), 5);
        assert_contains(
            farm.job(last).await.waiting_reason,
            "the project a is at its limit of running slots, with 5 of 5",
        );
        for (worker, jobs) in workers.iter().zip(&claimed) {
            join_all(jobs.iter().map(|job| worker.succeed(job, ""))).await;
        }
    }
    assert_contains(
        farm.job(too_large).await.waiting_reason,
        "needs 6 of the project a's running slots, and the limit is 5",
    );
    queue(&b, 7, empty()).await;
    assert_eq!(projects_of(&workers[0].claim(100).await), "aaaaabbbbbbb");
    assert_contains(farm.run("projects").await.ok().stdout, "5 of 5");
    farm.run("projects limit a --max-running-slots none")
        .await
        .ok();
    assert_eq!(workers[0].claim(1000).await.len(), 97);
}

#[tokio::test]
async fn a_job_that_takes_a_whole_worker_counts_for_its_slots() {
    let (farm, a, _) = two_projects().await;
    farm.run("projects limit a --max-running-slots 5")
        .await
        .ok();
    let mut exclusive = taking(1);
    exclusive.requirements.as_mut().unwrap().exclusive = Some(true);
    queue(&a, 2, exclusive).await;
    for claimed in [1, 0] {
        assert_eq!(
            ScriptedWorker::join(&farm.client)
                .await
                .claim(1000)
                .await
                .len(),
            claimed
        );
    }
}

#[tokio::test]
async fn a_tree_finishes_under_a_limit_of_one_slot_and_its_pool_wants_one_worker() {
    let (farm, a, _) = two_projects().await;
    farm.run("projects limit a --max-running-slots 1 --max-queued-jobs 9")
        .await
        .ok();
    farm.run("worker --pool small --slots 1 --declare-pool")
        .await
        .ok();
    queue(&a, 8, empty()).await;
    let id = a
        .submit(noop(|spec| spec.children = vec![children(30, |_| {})]))
        .await
        .unwrap();
    let pool = eventually("the backlog is counted", async || {
        farm.client
            .pools()
            .await
            .unwrap()
            .pop()
            .filter(|pool| pool.queued_jobs == 9)
    });
    assert_eq!(pool.await.wanted_workers, 1);
    let _worker = farm.worker("--slots 4").await;
    assert_eq!(farm.ended(id).await.state(), JobState::Succeeded);
}

#[tokio::test]
async fn a_submit_past_the_limit_on_queued_jobs_is_refused_whole() {
    let (farm, a, b) = two_projects().await;
    farm.run("projects limit a --max-queued-jobs 4").await.ok();
    let kept = farm
        .run("projects limit a --max-running-slots 9 --json")
        .await
        .ok()
        .json();
    assert_eq!(kept[0]["max_queued_jobs"], 4);
    let keyed = JobRequest {
        idempotency_key: "once".into(),
        ..empty()
    };
    let first = a.submit(keyed.clone()).await.unwrap();
    assert_eq!(
        code(a.submit_all(vec![empty(); 4]).await),
        Code::ResourceExhausted
    );
    let racing = join_all((0..12).map(|_| a.submit(empty()))).await;
    assert_eq!(racing.iter().flatten().count(), 3);
    assert_eq!(a.submit(keyed).await.unwrap(), first);
    let over_rest = farm
        .http()
        .post("/api/v1/jobs?project=a", r#"{"spec": {"noop": {}}}"#)
        .await;
    over_rest.problem(429, "limit of queued jobs, which is 4");
    queue(&b, 10, empty()).await;
    a.cancel(first).await.unwrap();
    a.submit(empty()).await.unwrap();
}

//! Children and continuations.

use futures::future::join_all;
use kiln_proto::JobId;
use kiln_proto::v1::AttemptOutcome::{FannedOut, Succeeded};
use kiln_proto::v1::*;
use serde_json::json;

use crate::rig::*;

async fn children_of(farm: &Farm, parent: &str) -> Vec<Job> {
    let filter = ListJobsRequest {
        parent_id: parent.into(),
        ..ListJobsRequest::default()
    };
    farm.client.jobs(filter, usize::MAX).await.unwrap()
}

async fn descendants(farm: &Farm, root: JobId) -> Vec<Job> {
    let (mut found, mut unvisited) = (Vec::new(), vec![root.to_string()]);
    while let Some(parent) = unvisited.pop() {
        let children = children_of(farm, &parent).await;
        unvisited.extend(
            children
                .iter()
                .filter(|job| job.children.is_some())
                .map(|job| job.id.clone()),
        );
        found.extend(children);
    }
    found
}

fn two_generations(parents: u32, leaves: NoopChildren) -> JobRequest {
    noop(|spec| spec.children = vec![children(parents, |spec| spec.children = vec![leaves])])
}

#[tokio::test]
async fn one_slot_runs_a_whole_tree() {
    let farm = Farm::start().await;
    let _worker = farm.worker("--slots 1").await;
    let id = farm.submit(two_generations(3, children(4, |_| {}))).await;
    let job = farm.ended(id).await;
    assert_eq!(outcomes(&job), [FannedOut, Succeeded]);
    assert_eq!(
        summary(&job),
        json!({ "succeeded": 3, "failed": 0, "cancelled": 0 })
    );
    let tree = descendants(&farm, id).await;
    assert_eq!(
        tree.iter().map(Job::state).collect::<Vec<_>>(),
        [JobState::Succeeded; 15]
    );

    let childless = farm
        .run_job(noop(|spec| spec.children = vec![children(0, |_| {})]))
        .await;
    assert_eq!(outcomes(&childless), [FannedOut, Succeeded]);
}

#[tokio::test]
async fn the_parent_shows_progress_and_its_continuation_sees_every_outcome() {
    let farm = Farm::start().await;
    let _worker = farm.worker("--slots 50").await;
    let failing = children(2, |spec| spec.fail = FailureClass::Deterministic.into());
    let id = farm
        .submit(noop(|spec| {
            spec.children = vec![children(1500, |_| {}), failing, children(1, never_end)]
        }))
        .await;
    let all_but_one = Some(ChildCounts {
        total: 1503,
        ended: 1502,
        succeeded: 1500,
    });
    until("one child is left", async || {
        farm.job(id).await.children == all_but_one
    })
    .await;
    assert_eq!(farm.job(id).await.state(), JobState::Waiting);

    let last = children_of(&farm, &id.to_string()).await.remove(0);
    farm.client.cancel(last.id.parse().unwrap()).await.unwrap();
    let job = farm.ended(id).await;
    assert_eq!(
        summary(&job),
        json!({ "succeeded": 1500, "failed": 2, "cancelled": 1 })
    );
    assert_eq!(
        job.failure.unwrap().message,
        "3 of 1503 children did not succeed"
    );
}

#[tokio::test]
async fn cancelling_a_parent_cancels_its_tree_and_no_other() {
    let farm = Farm::start().await;
    let _worker = farm.worker("--slots 5").await;
    let bystander = farm.submit(endless()).await;
    let id = farm
        .submit(two_generations(2, children(3, never_end)))
        .await;
    until("the tree is grown", async || {
        descendants(&farm, id).await.len() == 8
    })
    .await;
    farm.until_sleeping(5).await;

    farm.client.cancel(id).await.unwrap();
    let tree = descendants(&farm, id).await;
    assert_eq!(
        tree.iter().map(Job::state).collect::<Vec<_>>(),
        [JobState::Cancelled; 8]
    );
    farm.until_sleeping(1).await;
    assert_eq!(farm.job(bystander).await.state(), JobState::Running);
}

#[tokio::test]
async fn a_cancel_that_races_a_fan_out_leaves_no_child_alive() {
    let farm = Farm::with_flags("--lease 1h").await;
    let worker = ScriptedWorker::join(&farm.client).await;
    farm.client.submit_all(vec![empty(); 40]).await.unwrap();
    let parents = worker.claim(40).await;
    assert_eq!(parents.len(), 40);
    let race = async |parent: &Assignment| {
        let fan_out = Some(FanOut {
            children: vec![empty(); 50],
            continuation: empty().spec,
            ..FanOut::default()
        });
        let id = parent.attempt.as_ref().unwrap().job_id.parse().unwrap();
        let outcome = Outcome {
            fan_out,
            ..Outcome::default()
        };
        let (_, cancelled) = tokio::join!(worker.complete(parent, outcome), farm.client.cancel(id));
        assert_eq!(cancelled.unwrap().state(), JobState::Cancelled);
    };
    for few in parents.chunks(4) {
        join_all(few.iter().map(race)).await;
    }
    assert_eq!(worker.claim(1000).await, []);
}

#[tokio::test]
async fn each_continuation_runs_once_when_children_end_all_over_the_farm() {
    let farm = Farm::start().await;
    let (_second, other) = farm.second_coordinator().await;
    let _workers = (
        farm.worker("--slots 8").await,
        farm.worker(&format!("--slots 8 --server {}", other.address()))
            .await,
    );
    let id = farm.submit(two_generations(20, children(40, |_| {}))).await;
    assert_eq!(summary(&farm.ended(id).await)["succeeded"], 20);
    for child in children_of(&farm, &id.to_string()).await {
        let child = farm.job(child.id.parse().unwrap()).await;
        assert_eq!(
            (outcomes(&child), &summary(&child)["succeeded"]),
            (vec![FannedOut, Succeeded], &40.into())
        );
    }
}

#[tokio::test]
async fn too_many_children_fail_the_parent_at_once() {
    let farm = Farm::with_flags("--max-children 10").await;
    let _worker = farm.worker("").await;
    let job = farm
        .run_job(noop(|spec| spec.children = vec![children(11, |_| {})]))
        .await;
    assert_eq!((job.attempts.len(), job.children), (1, None));
    assert_contains(
        job.failure.unwrap().message,
        "11 children, over the coordinator's max_children of 10",
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_largest_fan_out_is_admitted_and_can_be_cancelled() {
    let farm = Farm::with_flags("--lease 1h").await;
    let (id, worker) = (
        farm.submit(empty()).await,
        ScriptedWorker::join(&farm.client).await,
    );
    let fan_out = Some(FanOut {
        children: vec![empty(); 100_000],
        continuation: empty().spec,
        ..FanOut::default()
    });
    assert!(
        worker
            .complete(
                &worker.claim_one().await,
                Outcome {
                    fan_out,
                    ..Outcome::default()
                }
            )
            .await
    );
    assert_eq!(worker.claim(10).await.len(), 10);

    let counts = farm.client.cancel(id).await.unwrap().children.unwrap();
    assert_eq!((counts.total, counts.ended), (100_000, 100_000));
    assert_eq!(worker.claim(10).await, []);
}

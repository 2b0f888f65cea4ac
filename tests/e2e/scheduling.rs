//! Which job runs next, and where.

use std::collections::HashSet;

use futures::future::join_all;
use kiln_proto::v1::*;

use crate::rig::*;

fn named(name: &str, priority: i32, estimated_cost: f64) -> JobRequest {
    JobRequest {
        name: name.into(),
        priority,
        estimated_cost,
        ..empty()
    }
}

fn needing(change: impl FnOnce(&mut Requirements)) -> JobRequest {
    let mut request = empty();
    change(request.requirements.insert(Requirements::default()));
    request
}

fn name(job: &Assignment) -> String {
    job.request.as_ref().unwrap().name.clone()
}

/// Runs `count` jobs one at a time, and returns their names run together.
async fn run_in_turn(worker: &ScriptedWorker, count: usize) -> String {
    let mut names = String::new();
    for _ in 0..count {
        let job = worker.claim_one().await;
        names += &name(&job);
        assert!(worker.succeed(&job, "").await);
    }
    names
}

async fn fan_out(worker: &ScriptedWorker, parent: &Assignment, children: Vec<JobRequest>) {
    let fan_out = Some(FanOut {
        children,
        continuation: empty().spec,
        ..FanOut::default()
    });
    assert!(
        worker
            .complete(
                parent,
                Outcome {
                    fan_out,
                    ..Outcome::default()
                }
            )
            .await
    );
}

#[tokio::test]
async fn priority_comes_first_and_then_the_costliest() {
    let farm = Farm::with_flags("--lease 1h").await;
    let jobs = vec![
        named("e", -1, 99.0),
        named("d", 0, 1.0),
        named("b", 0, 5.0),
        named("c", 0, 5.0),
        named("a", 3, 0.0),
    ];
    farm.client.submit_all(jobs).await.unwrap();
    assert_eq!(
        run_in_turn(&ScriptedWorker::join(&farm.client).await, 5).await,
        "abcde"
    );
}

#[tokio::test]
async fn trees_take_turns_and_a_newcomer_does_not_wait_behind_them() {
    let farm = Farm::with_flags("--lease 1h").await;
    let worker = ScriptedWorker::join(&farm.client).await;
    farm.submit(empty()).await;
    let mut brood = vec![named("a", 0, 1.0); 500];
    brood.push(named("A", 0, 2.0));
    fan_out(&worker, &worker.claim_one().await, brood).await;
    assert_eq!(
        run_in_turn(&worker, 20).await,
        format!("A{}", "a".repeat(19))
    );

    farm.submit(named("b", 0, 0.0)).await;
    let mut ahead = 0;
    let second_parent = loop {
        match worker.claim_one().await {
            job if name(&job) == "b" => break job,
            job => assert!(worker.succeed(&job, "").await),
        }
        ahead += 1;
    };
    assert!(ahead <= 2, "{ahead} jobs went first");

    fan_out(&worker, &second_parent, vec![named("b", 0, 1.0); 500]).await;
    assert_eq!(run_in_turn(&worker, 20).await, "ab".repeat(10));
}

#[tokio::test]
async fn a_claim_takes_no_more_than_fits() {
    let farm = Farm::with_flags("--lease 1h").await;
    let worker = ScriptedWorker::join(&farm.client).await;
    farm.client
        .submit_all(vec![needing(|needs| needs.slots = 2); 3])
        .await
        .unwrap();
    assert_eq!(worker.claim(1).await.len(), 0);
    assert_eq!(worker.claim(5).await.len(), 2);
    assert_eq!(worker.claim(5).await.len(), 1);
    farm.client
        .submit_all(vec![needing(|needs| needs.memory_bytes = 400); 3])
        .await
        .unwrap();
    assert_eq!(worker.claim(100).await.len(), 2);
    assert_eq!(farm.client.workers().await.unwrap()[0].busy_slots, 8);
}

#[tokio::test]
async fn a_job_says_what_is_missing_and_runs_when_a_worker_has_it() {
    let farm = Farm::start().await;
    let _small = farm
        .worker("--slots 1 --memory 1GiB --labels arch=x86")
        .await;
    let cases = [
        (needing(|needs| needs.slots = 2), "2 slots (it has 1)"),
        (
            needing(|needs| needs.memory_bytes = 2 << 30),
            "2.0 GiB of memory",
        ),
        (
            needing(|needs| needs.labels = [("arch".into(), "arm".into())].into()),
            "label arch=arm",
        ),
        (
            needing(|needs| needs.tools = vec!["shell".into()]),
            "tool shell",
        ),
        (
            JobRequest {
                queue: "night".into(),
                ..empty()
            },
            "queue night",
        ),
    ];
    let mut waiting = Vec::new();
    for (request, lack) in cases {
        waiting.push((
            farm.submit(JobRequest {
                priority: 1,
                ..request
            })
            .await,
            lack,
        ));
    }
    assert_eq!(farm.run_job(empty()).await.state(), JobState::Succeeded);
    for (id, lack) in &waiting {
        assert_contains(farm.job(*id).await.waiting_reason, lack);
    }

    let flags =
        "--slots 2 --memory 2GiB --labels arch=arm,x=y --tools shell=bash --queues default,night";
    let _large = farm.worker(&format!("--worker-name large {flags}")).await;
    for (id, _) in waiting {
        assert_eq!(farm.ended(id).await.attempts[0].worker_name, "large");
    }
    assert_contains(farm.run("workers --json").await.ok().stdout, "GNU bash");
}

#[tokio::test]
async fn claims_that_race_through_two_coordinators_never_share_a_job() {
    let farm = Farm::with_flags("--lease 1h").await;
    let (_second, other_client) = farm.second_coordinator().await;
    farm.client.submit_all(vec![empty(); 600]).await.unwrap();
    let drain = async |client| {
        let (worker, mut taken) = (ScriptedWorker::join(client).await, Vec::new());
        while let batch @ [_, ..] = worker.claim(7).await.as_slice() {
            taken.extend(batch.iter().map(|job| job.attempt.clone().unwrap().job_id));
        }
        taken
    };
    let taken = join_all(
        [&farm.client, &other_client]
            .repeat(3)
            .into_iter()
            .map(drain),
    )
    .await
    .concat();
    assert_eq!(
        (taken.len(), taken.iter().collect::<HashSet<_>>().len()),
        (600, 600)
    );
}

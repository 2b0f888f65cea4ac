//! The result cache.

use kiln_proto::v1::*;

use crate::rig::*;

fn cacheable(output: &str) -> JobRequest {
    noop(|spec| (spec.cacheable, spec.output) = (true, output.into()))
}

#[tokio::test]
async fn the_same_work_is_answered_at_once_even_when_every_worker_is_busy() {
    let farm = Farm::start().await;
    let _worker = farm.worker("--slots 1").await;
    let first = farm.run_job(cacheable("a")).await;
    let misses = [
        cacheable("b"),
        JobRequest {
            no_cache: true,
            ..cacheable("a")
        },
        noop(|spec| spec.output = "not deterministic".into()),
        noop(|spec| spec.output = "not deterministic".into()),
    ];
    for request in misses {
        assert_eq!(
            outcomes(&farm.run_job(request).await),
            [AttemptOutcome::Succeeded]
        );
    }

    farm.submit(endless()).await;
    farm.until_sleeping(1).await;
    let again = farm
        .job(
            farm.submit(JobRequest {
                priority: 4,
                ..cacheable("a")
            })
            .await,
        )
        .await;
    assert_eq!(
        (first.cached, again.cached, again.attempts.len()),
        (false, true, 0)
    );
    assert_eq!(
        (again.state(), again.result),
        (JobState::Succeeded, first.result)
    );
}

#[tokio::test]
async fn a_changed_engine_misses_and_each_engine_gets_only_its_own_results() {
    let farm = Farm::with_flags("--lease 1h").await;
    let old = ScriptedWorker::with_engine(&farm.client, "noop", "old").await;
    farm.submit(cacheable("a")).await;
    assert!(old.succeed(&old.claim_one().await, "from old").await);

    let new = ScriptedWorker::with_engine(&farm.client, "noop", "new").await;
    let id = farm.submit(cacheable("a")).await;
    assert_eq!(farm.job(id).await.state(), JobState::Queued);
    assert!(new.succeed(&new.claim_one().await, "from new").await);

    for (worker, expected) in [(&old, "from old"), (&new, "from new")] {
        let id = farm.submit(cacheable("a")).await;
        assert_eq!(worker.claim(1).await, []);
        let job = farm.job(id).await;
        assert_eq!(
            (summary(&job), outcomes(&job)),
            (expected.into(), vec![AttemptOutcome::Cached])
        );
    }
    old.leave().await;
    assert_eq!(
        summary(&farm.job(farm.submit(cacheable("a")).await).await),
        "from new"
    );
}

#[tokio::test]
async fn a_failure_is_not_cached() {
    let farm = Farm::start().await;
    let _worker = farm.worker("").await;
    let request =
        noop(|spec| (spec.cacheable, spec.fail) = (true, FailureClass::Deterministic.into()));
    for _ in 0..2 {
        assert_eq!(
            outcomes(&farm.run_job(request.clone()).await),
            [AttemptOutcome::Failed]
        );
    }
}

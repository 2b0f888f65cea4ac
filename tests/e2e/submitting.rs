//! Submitting, idempotency keys, lists, and live logs.

use futures::future::join_all;
use kiln_proto::v1::*;
use rustix::process::Signal;
use tonic::Code;

use crate::rig::*;

#[tokio::test]
async fn a_job_waits_for_a_worker_and_keeps_its_attempt_log_and_file() {
    let farm = Farm::start().await;
    let lines: Vec<_> = (0..1000).map(|n| format!("line {n}")).collect();
    let id = farm
        .submit(noop(|spec| {
            (spec.log, spec.output) = (lines.clone(), "hello".into())
        }))
        .await;
    assert_eq!(
        farm.job(id).await.waiting_reason,
        "no worker is connected and taking jobs"
    );

    let _worker = farm.worker("--worker-name ada").await;
    let job = farm.ended(id).await;
    assert_eq!(outcomes(&job), [AttemptOutcome::Succeeded]);
    assert_eq!(job.attempts[0].worker_name, "ada");
    farm.client
        .download_result(&job, &farm.path("out"))
        .await
        .unwrap();
    assert_eq!(farm.read("out/output.txt"), "hello");

    let stored = farm
        .client
        .log(id)
        .await
        .unwrap()
        .into_iter()
        .map(|line| line.text);
    assert_eq!(stored.collect::<Vec<_>>(), lines);
    let mut watched = Vec::new();
    let collect =
        |update: &WatchJobResponse| watched.extend(update.lines.iter().map(|l| l.text.clone()));
    farm.client.watch(id).until_ended(collect).await.unwrap();
    assert_eq!(watched, lines);
}

#[tokio::test]
async fn a_key_makes_one_job_however_many_race_and_is_not_reused() {
    let farm = Farm::start().await;
    let keyed = JobRequest {
        idempotency_key: "nightly".into(),
        ..empty()
    };
    let racers = (0..8).map(|_| farm.client.submit_all(vec![keyed.clone(), keyed.clone()]));
    let answers: Vec<_> = join_all(racers)
        .await
        .into_iter()
        .flat_map(Result::unwrap)
        .collect();
    assert!(
        answers
            .iter()
            .all(|answer| answer.job_id == answers[0].job_id)
    );
    assert_eq!(answers.iter().filter(|answer| !answer.existing).count(), 1);

    let different = JobRequest {
        priority: 1,
        ..keyed
    };
    let error = farm
        .client
        .submit_all(vec![empty(), different])
        .await
        .unwrap_err();
    assert_eq!(error.code(), Some(Code::AlreadyExists));
    assert_eq!(
        farm.client
            .jobs(ListJobsRequest::default(), 10)
            .await
            .unwrap()
            .len(),
        1
    );
    assert_eq!(
        ScriptedWorker::join(&farm.client)
            .await
            .claim(10)
            .await
            .len(),
        1
    );
}

#[tokio::test]
async fn one_bad_request_refuses_its_batch_by_name() {
    let farm = Farm::with_flags("--max-spec 1KiB").await;
    for (bad, message) in [
        (JobRequest::default(), "jobs[1].spec is missing"),
        (
            JobRequest {
                queue: "a b".into(),
                ..empty()
            },
            "jobs[1].queue",
        ),
        (
            noop(|spec| spec.output = "x".repeat(2000)),
            "max_spec of 1.0 KiB",
        ),
    ] {
        assert_contains(
            farm.client
                .submit_all(vec![empty(), bad])
                .await
                .unwrap_err(),
            message,
        );
    }
    assert_eq!(
        farm.client
            .jobs(ListJobsRequest::default(), 10)
            .await
            .unwrap(),
        []
    );
}

#[tokio::test]
async fn lists_page_newest_first_and_filter() {
    let farm = Farm::start().await;
    let labelled = |n: usize| JobRequest {
        labels: [("third".into(), (n % 3).to_string())].into(),
        ..empty()
    };
    let submitted = farm
        .client
        .submit_all((0..1200).map(labelled).collect())
        .await
        .unwrap();
    let ids: Vec<_> = submitted
        .into_iter()
        .map(|answer| answer.job_id)
        .rev()
        .collect();
    farm.client.cancel(ids[7].parse().unwrap()).await.unwrap();

    let list = async |filter| {
        let jobs = farm.client.jobs(filter, usize::MAX).await.unwrap();
        jobs.into_iter().map(|job| job.id).collect::<Vec<_>>()
    };
    let all = ListJobsRequest::default;
    assert_eq!(list(all()).await, ids);
    let every_third: Vec<_> = ids.iter().step_by(3).cloned().collect();
    assert_eq!(
        list(ListJobsRequest {
            labels: labelled(2).labels,
            ..all()
        })
        .await,
        every_third
    );
    assert_eq!(
        list(ListJobsRequest {
            state: JobState::Cancelled.into(),
            ..all()
        })
        .await,
        ids[7..8]
    );
    assert!(
        list(ListJobsRequest {
            queue: "other".into(),
            ..all()
        })
        .await
        .is_empty()
    );
    assert!(
        list(ListJobsRequest {
            kind: "other".into(),
            ..all()
        })
        .await
        .is_empty()
    );
}

#[tokio::test]
async fn logs_and_progress_arrive_while_the_job_runs() {
    let farm = Farm::start().await;
    let _worker = farm.worker("").await;
    let id = farm
        .submit(noop(|spec| {
            (spec.log, spec.sleep) = (vec!["early".into()], millis(3_000_000))
        }))
        .await;
    let mut watcher = farm.spawn(&format!("jobs watch {id}"));
    watcher.says("early").await;
    assert_contains(watcher.says("sleeping").await, "/3000000");

    // Not SIGINT, which the tests inherit as ignored when a shell runs them in the background.
    watcher.signal(Signal::TERM);
    watcher.finish().await;
    assert_eq!(farm.job(id).await.state(), JobState::Running);
}

#[tokio::test]
async fn a_watch_outlives_its_coordinator_and_misses_no_line() {
    let mut farm = Farm::with_flags("--lease 1h").await;
    let (id, worker) = (
        farm.submit(empty()).await,
        ScriptedWorker::join(&farm.client).await,
    );
    let job = worker.claim_one().await;
    let mut watcher = farm.spawn(&format!("jobs watch {id}"));
    assert!(worker.log(&job, 1, "> before").await);
    watcher.says("> before").await;

    farm.replace_coordinator().await;
    assert_eq!(farm.job(id).await.state(), JobState::Running);
    assert!(worker.log(&job, 1, "> before").await);
    assert!(worker.log(&job, 2, "> after").await);
    assert!(worker.succeed(&job, "done").await);
    let stderr = watcher.finish().await.ok().stderr;
    let lines: Vec<_> = stderr
        .lines()
        .filter(|line| line.starts_with('>'))
        .collect();
    assert_eq!(lines, ["> before", "> after"]);
}

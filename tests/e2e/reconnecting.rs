//! Clients and workers whose connections are cut, or go silent without closing.

use std::cell::{Cell, RefCell};

use kiln_client::Client;
use kiln_proto::v1::*;

use crate::rig::*;

async fn all_jobs(farm: &Farm) -> Vec<Job> {
    let jobs = farm.client.jobs(ListJobsRequest::default(), 100).await;
    jobs.unwrap()
}

#[tokio::test]
async fn a_submit_whose_answer_is_lost_makes_one_job() {
    let farm = Farm::start().await;
    let proxy = farm.proxy().await;
    let client = Client::connect(&proxy.url(), &farm.token).await.unwrap();
    let client = client.with_retry_timeout(PATIENCE);
    for (earlier, lose) in [Proxy::cut, Proxy::black_hole].into_iter().enumerate() {
        assert_eq!(proxy.hold_answers(), 1);
        let fault = async {
            until("it arrives", async || all_jobs(&farm).await.len() > earlier).await;
            lose(&proxy);
        };
        let (id, ()) = tokio::join!(client.submit(empty()), fault);
        let jobs = all_jobs(&farm).await;
        assert_eq!(jobs.len(), earlier + 1);
        assert_eq!(jobs[0].id, id.unwrap().to_string());
    }

    proxy.hold_answers();
    let fault = async {
        until("it arrives", async || all_jobs(&farm).await.len() == 3).await;
        proxy.cut();
    };
    let (keyless, ()) = tokio::join!(client.submit_all(vec![empty()]), fault);
    assert_contains(keyless.unwrap_err(), "may still have arrived");
    assert_eq!(all_jobs(&farm).await.len(), 3);
}

#[tokio::test]
async fn a_watch_resumes_with_nothing_lost_or_repeated() {
    let mut farm = Farm::with_flags("--lease 1h").await;
    let (proxy, worker) = (farm.proxy().await, ScriptedWorker::join(&farm.client).await);
    let client = Client::connect(&proxy.url(), &farm.token).await.unwrap();
    let id = farm.submit(empty()).await;
    let job = worker.claim_one().await;

    let (lines, states) = (RefCell::new(Vec::new()), RefCell::new(Vec::new()));
    let watch = client
        .with_retry_timeout(PATIENCE)
        .watch(id)
        .until_ended(|update| {
            let texts = update.lines.iter().map(|line| line.text.clone());
            lines.borrow_mut().extend(texts);
            states
                .borrow_mut()
                .extend(update.job.iter().map(Job::state));
        });
    let written = ["at first", "in a cut", "in a black hole", "after a restart"];
    let write = async |line: usize| assert!(worker.log(&job, line as u32 + 1, written[line]).await);
    let arrives = |line: usize| {
        let lines = &lines;
        until(written[line], async move || lines.borrow().len() > line)
    };
    let faults = async {
        write(0).await;
        arrives(0).await;
        for (line, lose) in [
            (1, Proxy::cut as fn(&Proxy) -> usize),
            (2, Proxy::black_hole),
        ] {
            assert!(proxy.hold_answers() > 0);
            write(line).await;
            lose(&proxy);
            arrives(line).await;
        }
        farm.replace_coordinator().await;
        farm.job(id).await;
        write(3).await;
        arrives(3).await;
        proxy.hold_answers();
        assert!(worker.succeed(&job, "done").await);
        proxy.cut();
    };
    let (ended, ()) = tokio::join!(watch, faults);
    assert_eq!(summary(&ended.unwrap()), "done");
    assert_eq!(lines.take(), written);
    assert_eq!(states.take(), [JobState::Running, JobState::Succeeded]);
}

#[tokio::test]
async fn a_watch_leaves_a_stream_that_is_stuck_behind_a_live_connection() {
    let mut farm = Farm::start().await;
    let database = farm.proxy_the_database("").await;
    let (_other, other) = farm.second_coordinator().await;
    let id = other.submit(empty()).await.unwrap();
    let updates = Cell::new(0);
    let watch = farm.client.clone().with_retry_timeout(PATIENCE).watch(id);
    let fault = async {
        until("the watch is open", async || updates.get() > 0).await;
        // Only the watch reads logs, so it is what waits here.
        let sql = farm.sql();
        let mut lock = sql.begin().await.unwrap();
        sqlx::raw_sql("LOCK log_lines")
            .execute(&mut *lock)
            .await
            .unwrap();
        farm.until_blocked(1).await;
        database.black_hole();
        lock.rollback().await.unwrap();
        other.cancel(id).await.unwrap();
    };
    let watch = tokio::time::timeout(PATIENCE, watch.until_ended(|_| updates.update(|n| n + 1)));
    let (ended, ()) = tokio::join!(watch, fault);
    assert_eq!(ended.unwrap().unwrap().state(), JobState::Cancelled);
}

#[tokio::test]
async fn a_command_that_gives_up_on_the_farm_says_how_to_get_back_to_its_job() {
    let mut farm = Farm::start().await;
    farm.write("job.toml", "[noop]");
    let mut command = farm.spawn("submit job.toml");
    let id = command.says("job ").await;
    farm.server = None;
    let advice = format!("`kiln jobs watch {id}`");
    command.finish().await.fails(3, &["cannot reach", &advice]);

    farm.replace_coordinator().await;
    let _worker = farm.worker("").await;
    farm.run(&format!("jobs watch {id}")).await.ok();
}

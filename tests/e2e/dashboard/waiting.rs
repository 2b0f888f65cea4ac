//! Why jobs wait, and counts that agree with the lists that they lead to.

use kiln_proto::v1::*;

use super::{fail_next, listed, named, texts};
use crate::rig::*;

#[tokio::test]
async fn a_drained_worker_is_the_reason_and_its_slots_are_not_free() {
    let farm = Farm::start().await;
    let _fits = farm
        .worker("--worker-name big --pool big --slots 8 --labels size=big")
        .await;
    let _other = farm.worker("--worker-name small --slots 2").await;
    farm.run("workers drain big").await.ok();
    let requirements = Some(Requirements {
        labels: [("size".into(), "big".into())].into(),
        ..Requirements::default()
    });
    farm.submit(JobRequest {
        requirements,
        ..named("large")
    })
    .await;
    farm.submit(JobRequest {
        queue: "nowhere".into(),
        ..named("astray")
    })
    .await;
    let browser = Browser::signed_in(&farm).await;
    browser
        .until_shown("#figures", "0 of 2 slots busy; 1 drained")
        .await;
    browser.open("/jobs").await;
    browser.click("#states a[href$=waiting]").await;
    browser.until_shown("[aria-current=true]", "waiting").await;
    assert_eq!(listed(&browser, "#jobs").await, ["astray", "large"]);
    let reasons = texts(&browser, "#jobs td.name .why").await;
    assert_contains(&reasons[0], "lacks queue nowhere");
    assert_contains(&reasons[1], "its worker is drained");
    browser.click("#jobs tr:last-child a").await;
    browser.until_shown(".alert", "Its worker is drained").await;
    // An autoscaler must start one beside the drained worker.
    until("the pool wants two", async || {
        farm.client.pools().await.unwrap()[0].wanted_workers == 2
    })
    .await;

    farm.run("workers drain small").await.ok();
    browser.open("/").await;
    browser
        .until_shown(".alert", "Every worker is drained")
        .await;
}

#[tokio::test]
async fn the_counts_of_a_fan_out_are_the_lengths_of_their_lists() {
    let farm = Farm::start().await;
    let _worker = farm.worker("--slots 4").await;
    farm.submit(noop(|spec| spec.children = vec![children(6, never_end)]))
        .await;
    farm.until_sleeping(4).await;
    let browser = Browser::signed_in(&farm).await;
    for (state, count) in [("running", 4), ("waiting", 3)] {
        for part in ["#figures", "#queues"] {
            let link = format!("{part} a[href$={state}]");
            browser.open("/").await;
            browser.until_shown(&link, &count.to_string()).await;
            browser.click(&link).await;
            browser.until_shown("[aria-current=true]", state).await;
            assert_eq!(listed(&browser, "#jobs").await.len(), count, "{link}");
        }
    }
    browser
        .until_shown("#jobs", "waiting for its children")
        .await;
    browser.until_shown("#jobs", "a child of").await;
}

#[tokio::test]
async fn the_latest_failures_are_those_that_failed_last() {
    let farm = Farm::start().await;
    let worker = ScriptedWorker::join(&farm.client).await;
    farm.submit(named("old")).await;
    let old = worker.claim_one().await;
    for number in 0..6 {
        farm.submit(named(&number.to_string())).await;
        fail_next(&worker, "no").await;
    }
    assert!(
        worker
            .complete(&old, Failure::new(FailureClass::BadInput, "at last").into())
            .await
    );
    let browser = Browser::signed_in(&farm).await;
    assert_eq!(
        listed(&browser, "#failures").await,
        ["old", "5", "4", "3", "2"]
    );
}

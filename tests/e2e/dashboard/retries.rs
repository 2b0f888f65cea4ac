//! Retrying, and the links between a job and its retries.

use kiln_proto::v1::*;

use super::named;
use crate::rig::*;

#[tokio::test]
async fn a_job_that_cannot_be_retried_is_explained_and_holds_up_no_other() {
    let farm = Farm::start().await;
    let own_clang = JobRequest {
        queue: format!("{}1", JobRequest::ONE_OFF_QUEUE),
        ..named("with its own clang")
    };
    let mut ids = Vec::new();
    for request in [named("first"), own_clang, named("last")] {
        ids.push(
            farm.client
                .cancel(farm.submit(request).await)
                .await
                .unwrap()
                .id,
        );
    }
    let browser = Browser::signed_in(&farm).await;
    browser.open("/jobs").await;
    browser.click("#all").await;
    browser.click("button[value=retry]").await;
    browser
        .until_shown("[role=status]", "Submitted again: 2")
        .await;
    let refusal = browser
        .until_shown("[role=alert]", "with its own clang")
        .await;
    assert_contains(refusal, "--clang_path");
    browser.click("[role=alert] a").await;
    browser
        .until_shown("#no-retry", "run that command again")
        .await;
    assert!(
        super::texts(&browser, "button[value=retry]")
            .await
            .is_empty()
    );

    browser.open(&format!("/jobs/{}", ids[0])).await;
    browser.click("#retries a").await;
    browser.until_shown("#state", "queued").await;
    browser.click("#retry-of a").await;
    browser.until_shown("#state", "cancelled").await;
    let original = farm.job(ids[0].parse().unwrap()).await;
    let retry = farm.job(original.retries[0].parse().unwrap()).await;
    assert_eq!((original.retries.len(), &retry.retry_of), (1, &original.id));

    farm.execute_sql(&format!(
        "DELETE FROM ended_jobs WHERE id = '{}'",
        original.id
    ))
    .await;
    browser.open(&format!("/jobs/{}", retry.id)).await;
    browser.until_shown("#retry-of", "job removed").await;
    browser.open("/audit").await;
    browser
        .until_shown("#events", &format!("{} (job removed)", original.id))
        .await;
}

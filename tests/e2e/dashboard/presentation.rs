//! Small screens, the keyboard, times and colours.

use kiln_proto::v1::*;
use serde_json::json;

use super::{named, texts};
use crate::rig::*;

const ENTER: &str = "\u{e007}";

#[tokio::test]
async fn every_control_is_on_a_screen_of_390_pixels() {
    let farm = Farm::start().await;
    let queue = "a-queue-with-a-very-long-name-that-has-no-spaces-in-it";
    let _worker = farm
        .worker(&format!(
            "--queues {queue} --worker-name {queue} --labels rack={queue}"
        ))
        .await;
    let id = farm
        .submit(JobRequest {
            queue: queue.into(),
            ..named(queue)
        })
        .await;
    farm.until_sleeping(1).await;
    let browser = Browser::signed_in(&farm).await;
    browser.emulate_width(390).await;
    let off_screen = "[document.documentElement.scrollWidth,
        [...document.querySelectorAll('button, input, select, header a, .tabs a')].filter((control) => {
          const { left, right } = control.getBoundingClientRect();
          return left < 0 || right > 390;
        }).map((control) => control.outerHTML)]";
    for page in [
        "/",
        "/jobs",
        &format!("/jobs/{id}"),
        "/workers",
        "/benchmarks",
        "/audit",
        "/new",
    ] {
        browser.open(page).await;
        assert_eq!(
            browser.value_of(off_screen).await,
            json!([390, []]),
            "{page}"
        );
    }
}

#[tokio::test]
async fn the_focus_stays_where_an_action_was_taken() {
    let farm = Farm::start().await;
    let _worker = ScriptedWorker::join(&farm.client).await;
    let id = farm.submit(named("mine")).await;
    let browser = Browser::signed_in(&farm).await;
    let press = async |control: &str, focused: &str| {
        let is_free = format!("document.querySelector({control:?}).getAnimations().length === 0");
        let has_focus = format!("document.activeElement.matches({focused:?})");
        until(&format!("the focus is on {focused}"), async || {
            browser
                .execute(
                    &format!("if ({is_free}) document.querySelector({control:?}).focus()"),
                    Vec::new(),
                )
                .await
                .ok();
            if let Ok(element) = browser
                .find(fantoccini::Locator::Css(&format!("{control}:focus")))
                .await
            {
                element.send_keys(ENTER).await.ok();
            }
            browser.value_of(&has_focus).await == true
        })
        .await;
    };
    press("[name=pause]", "[name=resume]").await;
    browser.open("/workers").await;
    press("[name=drain]", "[name=resume]").await;
    browser.open(&format!("/jobs/{id}")).await;
    press("[value=cancel]", "[value=retry]").await;
    browser.open("/jobs").await;
    press("#states a[href$=cancelled]", "[aria-current=true]").await;
    browser.click("#all").await;
    press("[value=retry]", "main [role=status]").await;
}

#[tokio::test]
async fn times_are_in_one_named_zone_and_logs_are_plain_text() {
    let mut farm = Farm::start().await;
    farm.variables.push(("TZ", "Asia/Tokyo".into()));
    let worker = ScriptedWorker::join(&farm.client).await;
    let id = farm.submit(named("mine")).await;
    let job = worker.claim_one().await;
    let coloured = "\u{1b}]0;title\u{7}\u{1b}[1;31merror\u{1b}[0m: no";
    worker.log(&job, 1, &format!("10%\r50%\r{coloured}")).await;
    assert!(
        worker
            .complete(&job, Failure::new(FailureClass::BadInput, coloured).into())
            .await
    );
    let created = farm.job(id).await.created_at.unwrap().to_string();
    let expected = format!("{} {} UTC", &created[..10], &created[11..19]);

    let browser = Browser::signed_in(&farm).await;
    assert_eq!(
        browser.value_of("new Date().getTimezoneOffset()").await,
        -540
    );
    for page in ["/jobs", &format!("/jobs/{id}")] {
        browser.open(page).await;
        assert_eq!(texts(&browser, "time").await, [expected.as_str()]);
        let all = texts(&browser, "main").await.concat();
        assert!(
            all.contains("error: no") && !all.contains('\u{1b}') && !all.contains("31m"),
            "{all}"
        );
    }
    assert_eq!(browser.until_shown("#log", "error").await, "error: no");
}

//! A page that is out of date says so, and so does one whose sign-in has ended.

use rustix::process::Signal;

use super::{listed, named};
use crate::rig::*;

async fn until_current(browser: &Browser) {
    let is_current = "document.getElementById('stale').hidden";
    until("the banner goes", async || {
        browser.value_of(is_current).await == true
    })
    .await;
}

#[tokio::test]
async fn a_frozen_coordinator_a_tick_and_a_selection_each_raise_the_banner() {
    let farm = Farm::start().await;
    farm.submit(named("first")).await;
    let browser = Browser::signed_in(&farm).await;
    browser.open("/jobs").await;
    let server = farm.server.as_ref().unwrap();
    server.pause();
    assert_contains(
        browser.until_shown("#stale", "does not answer").await,
        "UTC",
    );
    server.signal(Signal::CONT);
    until_current(&browser).await;

    browser.click("[name=job]").await;
    farm.submit(named("second")).await;
    browser.until_shown("#stale", "Jobs are ticked").await;
    browser.click("[name=job]").await;
    until_current(&browser).await;
    assert_eq!(listed(&browser, "#jobs").await, ["second", "first"]);

    browser
        .value_of("getSelection().selectAllChildren(document.querySelector('td.name'))")
        .await;
    farm.submit(named("third")).await;
    browser.until_shown("#stale", "Text is selected").await;
    browser.value_of("getSelection().empty()").await;
    until_current(&browser).await;
    assert_eq!(listed(&browser, "#jobs").await.len(), 3);
}

#[tokio::test]
async fn a_link_signs_in_at_the_form_and_an_action_after_the_end_is_said_to_be_undone() {
    let farm = Farm::start().await;
    let id = farm.submit(named("mine")).await;
    let browser = Browser::start(&farm).await;
    let follow_link = async || {
        let link = farm.run("dashboard").await.ok().stdout;
        browser.goto(link.trim()).await.unwrap();
        browser.until_shown("h1", "Overview").await;
        assert_eq!(browser.current_url().await.unwrap().fragment(), None);
    };
    browser.open("/sign-in").await;
    follow_link().await;

    browser.open("/jobs?search=mine").await;
    browser.click("[name=job]").await;
    farm.execute_sql("UPDATE sessions SET expires_at = now()")
        .await;
    browser.until_shown("#stale", "sign-in has ended").await;
    browser.click("button[value=cancel]").await;
    browser
        .until_shown("[role=alert]", "no job was cancelled")
        .await;
    assert!(!farm.job(id).await.state().has_ended());
    browser
        .type_in("[name=token]", &format!("{}\n", farm.token))
        .await;
    browser.until_shown("#jobs", "mine").await;
    assert_eq!(
        browser.current_url().await.unwrap().query(),
        Some("search=mine")
    );
}

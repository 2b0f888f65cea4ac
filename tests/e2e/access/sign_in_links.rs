//! The links that `kiln dashboard` and `kiln up` print.

use futures::future::join_all;
use rustix::process::Signal;

use crate::rig::*;

async fn new_secret(farm: &Farm, token: &str) -> String {
    let printed = farm.run(&format!("dashboard --token {token}")).await.ok();
    let (page, secret) = printed.stdout.trim().split_once('#').unwrap();
    assert_eq!(page, format!("{}/sign-in", farm.client.address()));
    secret.to_owned()
}

/// The cookie, if the secret signs in.
async fn sign_in(farm: &Farm, secret: &str) -> Option<String> {
    let reply = farm
        .stranger()
        .post("/sign-in", format!("token={secret}"))
        .await;
    let cookie = reply.header("set-cookie").split_once(';');
    assert_eq!(reply.status, if cookie.is_some() { 303 } else { 401 });
    cookie.map(|(cookie, _)| cookie.to_owned())
}

#[tokio::test]
async fn a_link_signs_one_browser_in_with_its_makers_role() {
    let farm = Farm::start().await;
    let viewer = farm.token_with_role("viewer").await;
    let secret = new_secret(&farm, &viewer).await;
    let as_token = farm
        .stranger()
        .with("authorization", format!("Bearer {secret}"));
    assert_eq!(as_token.get("/api/v1/jobs").await.status, 401);

    let tries = join_all((0..4).map(|_| sign_in(&farm, &secret))).await;
    let [first] = Vec::from_iter(tries.into_iter().flatten())
        .try_into()
        .unwrap();
    let (_, session) = first.split_once('=').unwrap();
    assert_eq!(sign_in(&farm, session).await, None);
    let second = sign_in(&farm, &new_secret(&farm, &viewer).await).await;
    let [first, second] = [first, second.unwrap()].map(|cookie| {
        let browser = farm.stranger().with("cookie", cookie);
        browser.with("sec-fetch-site", "same-origin")
    });
    assert_contains(first.post("/queues", "").await.text, "viewer token may not");
    first.post("/sign-out", "").await;
    assert_eq!(first.get("/").await.status, 401);
    assert_eq!(second.get("/").await.status, 200);

    for end in [
        "UPDATE sign_in_links SET expires_at = expires_at - interval '10 minutes'",
        "UPDATE tokens SET revoked_at = now() WHERE role = 'viewer'",
    ] {
        let secret = new_secret(&farm, &viewer).await;
        assert_eq!(farm.execute_sql(end).await, 1);
        assert_eq!(sign_in(&farm, &secret).await, None, "{end}");
    }
}

#[tokio::test]
async fn kiln_up_prints_no_secret_into_a_log_and_kiln_dashboard_gives_any_number() {
    let mut farm = Farm::start().await;
    farm.variables.clear();
    farm.run("dashboard").await.fails(3, &["start `kiln up`"]);
    let mut up = farm.spawn("up --listen 127.0.0.1:0");
    let url = up.says("dashboard at ").await;

    let browser = Browser::start(&farm).await;
    let link = async || farm.run("dashboard").await.ok().stdout.trim().to_owned();
    let first = link().await;
    assert!(first.starts_with(&url), "{first}");
    browser.goto(&first).await.unwrap();
    browser.until_shown("h1", "Overview").await;
    browser.click("form[action='/sign-out'] button").await;
    browser.until_shown("h1", "Sign in").await;
    browser.goto(&first).await.unwrap();
    browser.until_shown("[role=alert]", "has been used").await;
    browser.goto(&link().await).await.unwrap();
    browser.until_shown("h1", "Overview").await;

    up.signal(Signal::TERM);
    let log = up.finish().await.ok();
    assert!(!format!("{log:?}").contains("kiln_"), "{log:#?}");
    assert_contains(log.stdout, "`kiln dashboard`");
}

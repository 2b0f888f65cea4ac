//! Sessions, requests from other sites, and exports.

use kiln_proto::v1::*;

use crate::rig::*;

/// A browser that has signed in, and the secret in its cookie.
async fn sign_in(farm: &Farm, token: &str) -> (Http, String) {
    let reply = farm
        .stranger()
        .post("/sign-in", format!("token={token}&next=//elsewhere.test"))
        .await;
    assert_eq!((reply.status, reply.header("location")), (303, "/"));
    assert_contains(reply.header("set-cookie"), "HttpOnly; SameSite=Lax");
    let (cookie, _) = reply.header("set-cookie").split_once(';').unwrap();
    assert!(!cookie.contains(token));
    (
        farm.stranger().with("cookie", cookie),
        cookie.split_once('=').unwrap().1.to_owned(),
    )
}

#[tokio::test]
async fn a_session_changes_nothing_for_another_site() {
    let farm = Farm::start().await;
    let ((browser, _), id) = (
        sign_in(&farm, &farm.token).await,
        farm.submit(empty()).await,
    );
    let cancel = format!("action=cancel&job={id}");
    for other in [
        browser.clone(),
        browser.with("sec-fetch-site", "cross-site"),
        browser.with("sec-fetch-site", "same-site"),
        browser.with("origin", "http://127.0.0.1:1"),
        browser.with("origin", "null"),
    ] {
        assert_eq!(other.post("/jobs", &cancel).await.status, 403);
        other
            .post(&format!("/api/v1/jobs/{id}/cancel"), "")
            .await
            .problem(403, "own pages");
        assert_eq!(other.post("/sign-out", "").await.status, 403);
    }
    assert_eq!(farm.job(id).await.state(), JobState::Queued);
    assert_contains(
        browser.get("/").await.header("content-security-policy"),
        "script-src 'self';",
    );
    assert_eq!(
        browser
            .with("origin", farm.client.address())
            .post("/jobs", &cancel)
            .await
            .status,
        303
    );
    assert_eq!(farm.job(id).await.state(), JobState::Cancelled);
}

#[tokio::test]
async fn a_session_has_its_tokens_role_and_ends_with_it() {
    let farm = Farm::start().await;
    let (viewer, _) = sign_in(&farm, &farm.token_with_role("viewer").await).await;
    let viewer = viewer.with("sec-fetch-site", "same-origin");
    assert_eq!(viewer.get("/workers").await.status, 200);
    for action in ["/jobs", "/workers", "/queues"] {
        assert_contains(viewer.post(action, "").await.text, "viewer token may not");
    }
    let tokens = farm.client.tokens().await.unwrap();
    let own = tokens
        .iter()
        .find(|token| token.role() == Role::Viewer)
        .unwrap();
    farm.client
        .revoke_token(own.id.parse().unwrap())
        .await
        .unwrap();
    assert_eq!(viewer.get("/workers").await.status, 401);

    let (admin, secret) = sign_in(&farm, &farm.token).await;
    let as_token = kiln_client::Client::lazy(farm.client.address(), &secret).unwrap();
    assert_eq!(
        as_token.tokens().await.unwrap_err().code(),
        Some(tonic::Code::Unauthenticated)
    );
    assert_eq!(
        admin.get("/kiln.v1.TokenService/ListTokens").await.status,
        401
    );
    admin
        .with("sec-fetch-site", "same-origin")
        .post("/sign-out", "")
        .await;
    assert_eq!(admin.get("/").await.status, 401);
}

#[tokio::test]
async fn the_link_from_kiln_up_signs_in() {
    let farm = Farm::start().await;
    let mut on_terminal = farm.command_of(&installed("python3"), "-c");
    on_terminal.arg("import pty, sys; pty.spawn(sys.argv[1:])");
    on_terminal.args([env!("CARGO_BIN_EXE_kiln"), "up", "--listen", "127.0.0.1:0"]);
    let mut up = Process::spawn(&mut on_terminal);
    let (link, browser) = (up.says("dashboard at ").await, Browser::start(&farm).await);
    browser.goto(link.trim()).await.unwrap();
    browser.until_shown("h1", "Overview").await;
    let stack = farm.processes("kiln up").into_iter();
    let python = farm.processes("pty.spawn");
    for process in stack.filter(|process| !python.contains(process)) {
        rustix::process::kill_process(process, rustix::process::Signal::TERM).unwrap();
    }
    up.finish().await.ok();
    browser.until_shown("#stale", "does not answer").await;
}

#[tokio::test]
async fn an_export_has_every_match_and_no_formula() {
    let farm = Farm::start().await;
    let names = ["=1+1", " @SUM(A1)", "-2", "plain, \"quoted\""];
    let named = |n: usize| JobRequest {
        name: names[n % 4].into(),
        ..empty()
    };
    farm.client
        .submit_all((0..1204).map(named).collect())
        .await
        .unwrap();
    let export = farm.http().get("/jobs.csv?state=queued").await.text;
    let rows = csv::Reader::from_reader(export.as_bytes()).into_records();
    let cells: Vec<_> = rows.map(|row| row.unwrap()[1].to_owned()).collect();
    assert_eq!(cells.len(), 1204);
    assert_eq!(cells[1200..], [names[3], "'-2", "' @SUM(A1)", "'=1+1"]);
}

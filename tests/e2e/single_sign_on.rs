//! Signing in through a real OpenID Connect provider, behind a TLS proxy with two coordinators.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;

use reqwest::Url;
use serde_json::json;

use crate::rig::*;

const ROLES: &str = "ops=admin,ml=vision:submitter,ml=speech:viewer";

/// oidc-provider-mock, and its URL.
async fn provider(sandbox: &Sandbox) -> (Process, String) {
    let port = free_port();
    let mut command = sandbox.launch(
        &installed("oidc-provider-mock"),
        &format!("--port {port} --require-nonce true"),
    );
    for (subject, groups) in [
        ("ada", json!(["ml"])),
        ("ops", json!(["ops"])),
        ("eve", json!(["sales"])),
    ] {
        let claims =
            json!({ "sub": subject, "email": format!("{subject}@example.com"), "groups": groups });
        command.arg("--user-claims").arg(claims.to_string());
    }
    // A user's claims replace the provider's own, so this one's ID tokens are long expired.
    let late = json!({ "sub": "late", "groups": ["ops"], "exp": 1 });
    let mut process = Process::spawn(command.arg("--user-claims").arg(late.to_string()));
    process.says("running on").await;
    (process, format!("http://127.0.0.1:{port}"))
}

fn flags(issuer: &str, public_url: &str) -> String {
    format!(
        "--oidc-issuer {issuer} --oidc-client-id kiln --oidc-client-secret hush --oidc-roles {ROLES} --public-url {public_url}"
    )
}

/// Its commands go through the proxy, and have no token.
struct Deployment {
    url: String,
    _parts: (Nginx, Process, Process),
    farm: Farm,
}

impl Deployment {
    async fn start(more_flags: &str) -> Self {
        let (sandbox, port) = (Sandbox::new().await, free_port());
        let (provider, issuer) = provider(&sandbox).await;
        let url = format!("https://127.0.0.1:{port}");
        let flags = format!("{} {more_flags}", flags(&issuer, &url));
        let mut farm = Farm::inside(sandbox, &flags).await;
        let mut second = farm.spawn_server(&flags);
        let inside = [
            farm.client.address().to_owned(),
            second.says("listening on ").await,
        ];
        let authority = Authority::named("test");
        let proxy = Nginx::start(&farm, &authority, port, &inside).await;
        let trusted = farm.write("ca.pem", authority.pem()).display().to_string();
        farm.variables = vec![("KILN_SERVER", url.clone()), ("KILN_CA_CERT", trusted)];
        Self {
            url,
            _parts: (proxy, second, provider),
            farm,
        }
    }

    async fn sign_in(&self, browser: &Browser, page: &str, subject: &str) {
        browser.goto(&format!("{}{page}", self.url)).await.unwrap();
        browser.click("#single-sign-on").await;
        browser.click(&format!("button[value={subject}]")).await;
    }

    /// Runs `kiln login`, and returns what it printed.
    async fn log_in(&self, browser: &Browser, subject: &str) -> String {
        let mut login = self.farm.spawn("login");
        let code = login.says("type this code there: ").await;
        browser
            .goto(&format!("https://{}", login.says("  https://").await))
            .await
            .unwrap();
        browser.click(&format!("button[value={subject}]")).await;
        for (code, selector, answer) in [
            ("0000-0000", "[role=alert]", "is not the one"),
            (&code.to_lowercase(), "h1", "is signed in"),
        ] {
            browser
                .until_shown("#login", &format!("{subject}@example.com"))
                .await;
            browser.type_in("[name=code]", &format!("{code}\n")).await;
            browser.until_shown(selector, answer).await;
        }
        login.finish().await.ok().stdout
    }
}

#[tokio::test]
async fn a_person_signs_in_with_their_groups_roles_in_the_browser_and_on_the_command_line() {
    let deployment = Deployment::start("").await;
    let (farm, browser) = (&deployment.farm, Browser::start(&deployment.farm).await);
    deployment.sign_in(&browser, "/", "eve").await;
    browser
        .until_shown(".alert", "example.com has no role on this farm")
        .await;
    deployment
        .sign_in(&browser, "/jobs?state=queued", "ada")
        .await;
    browser.until_shown("#who", "ada@example.com").await;
    assert_eq!(
        browser.current_url().await.unwrap().query(),
        Some("state=queued")
    );
    let cookies = browser.get_all_cookies().await.unwrap();
    assert!(
        cookies
            .iter()
            .all(|it| it.secure() == Some(true) && it.http_only() == Some(true)),
        "{cookies:?}"
    );

    farm.write("job.toml", "name = 'first'\n[noop]");
    farm.run("jobs list").await.fails(2, &["kiln login"]);
    assert_contains(
        deployment.log_in(&browser, "ada").await,
        "ada@example.com (speech:viewer, vision:submitter)",
    );
    let kept = fs::read_dir(farm.path("home/logins"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    assert_eq!(kept.metadata().unwrap().permissions().mode() & 0o077, 0);
    let id = farm.run("submit job.toml --detach").await.ok().stdout;
    let job = farm.job(id.trim().parse().unwrap()).await;
    assert_eq!(
        [job.project, job.submitted_by],
        ["vision", "ada@example.com"]
    );
    farm.run("submit job.toml --project speech")
        .await
        .fails(2, &["in the project speech"]);
    browser
        .goto(&format!("{}/jobs/{}", deployment.url, job.id))
        .await
        .unwrap();
    browser.click("[value=cancel]").await;
    browser.until_shown("#state", "cancelled").await;
    let latest = farm
        .client
        .audit_events(Default::default(), 1)
        .await
        .unwrap()
        .remove(0);
    assert_eq!([latest.actor, latest.target], ["ada@example.com", &job.id]);

    let secret = fs::read_to_string(kept).unwrap();
    farm.run("logout").await.ok();
    until("the secret is refused", async || {
        let run = farm.run(&format!("jobs list --token {secret}")).await;
        run.status == Some(2) && run.stderr.contains("revoked")
    })
    .await;
    browser.refresh().await.unwrap();
    browser.until_shown("#who", "ada@example.com").await;
    let log = farm.read("proxy.log");
    let used = BTreeSet::from_iter(
        log.lines()
            .filter(|line| line.contains("/sign-in/"))
            .map(|line| line.split(' ').next()),
    );
    assert_eq!(used.len(), 2, "{log}");
}

#[tokio::test]
async fn a_sign_in_ends_everywhere_when_it_expires_or_an_admin_revokes_it() {
    let deployment = Deployment::start("--oidc-lifetime 2h").await;
    let (farm, browser) = (&deployment.farm, Browser::start(&deployment.farm).await);
    for revoked in [true, false] {
        deployment.log_in(&browser, "ada").await;
        browser
            .goto(&format!("{}/jobs", deployment.url))
            .await
            .unwrap();
        browser.until_shown("h1", "Jobs").await;
        farm.run("jobs list").await.ok();
        let mut tokens = farm.client.tokens().await.unwrap();
        let [command, page] = [(); 2].map(|()| tokens.pop().unwrap());
        assert_eq!(
            page.expires_at.unwrap().seconds - page.created_at.unwrap().seconds,
            7200
        );
        assert_eq!(
            (command.expires_at, &*command.subject),
            (page.expires_at, "ada")
        );
        match revoked {
            true => farm
                .client
                .revoke_token(page.id.parse().unwrap())
                .await
                .unwrap(),
            false => drop(
                farm.execute_sql("UPDATE tokens SET expires_at = expires_at - interval '2h'")
                    .await,
            ),
        }
        // The open page finds out by itself.
        browser.until_shown("h1", "Sign in").await;
        until("both coordinators refuse the command", async || {
            let both = [farm.run("jobs list").await, farm.run("jobs list").await];
            both.iter()
                .all(|run| run.status == Some(2) && run.stderr.contains("kiln login"))
        })
        .await;
    }
    browser.click("#single-sign-on").await;
    browser.click("button[value=ada]").await;
    browser.until_shown("h1", "Jobs").await;
}

/// Begins a sign-in, and answers the provider's page after `change` has edited its URL. Returns
/// the browser's cookie, and the path that the provider sends it back to.
async fn at_provider(farm: &Farm, form: &str, change: fn(String) -> String) -> (String, String) {
    let begun = farm
        .stranger()
        .get("/sign-in/oidc?next=//elsewhere.test")
        .await;
    assert_contains(begun.header("location"), "code_challenge_method=S256");
    let client = reqwest::Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none());
    let request = client
        .build()
        .unwrap()
        .post(change(begun.header("location").to_owned()));
    let request = request.header("content-type", "application/x-www-form-urlencoded");
    let answer = request.body(form.to_owned()).send().await.unwrap();
    let back = Url::parse(answer.headers()["location"].to_str().unwrap()).unwrap();
    let cookie = begun.header("set-cookie").split(';').next().unwrap();
    (
        cookie.to_owned(),
        format!("{}?{}", back.path(), back.query().unwrap()),
    )
}

#[tokio::test]
async fn a_sign_in_counts_only_once_in_its_own_browser_with_its_own_fresh_id_token() {
    let sandbox = Sandbox::new().await;
    let (_provider, issuer) = provider(&sandbox).await;
    let mut farm = Farm::inside(sandbox, &flags(&issuer, "http://127.0.0.1:1")).await;
    let refused = async |farm: &Farm, (cookie, path): &(String, String), cause: &str| {
        let reply = farm.stranger().with("cookie", cookie).get(path).await;
        assert_eq!(
            (reply.status, reply.header("set-cookie")),
            (403, ""),
            "{reply:#?}"
        );
        assert_contains(reply.text, cause);
    };
    let (own, other) = (
        at_provider(&farm, "sub=ops", |url| url).await,
        at_provider(&farm, "sub=ada", |url| url).await,
    );
    refused(&farm, &(other.0, own.1.clone()), "another browser").await;
    // The other coordinator finishes it.
    farm.replace_coordinator_with(&flags(&issuer, "http://127.0.0.1:1"))
        .await;
    let reply = farm.stranger().with("cookie", &own.0).get(&own.1).await;
    assert_eq!((reply.status, reply.header("location")), (303, "/"));
    refused(&farm, &own, "invalid_grant").await;
    let swapped = at_provider(&farm, "sub=ops", |url| url.replace("nonce=", "nonce=x")).await;
    refused(&farm, &swapped, "nonce").await;
    refused(
        &farm,
        &at_provider(&farm, "action=deny", |url| url).await,
        "provider refused",
    )
    .await;
    refused(
        &farm,
        &at_provider(&farm, "sub=new", |url| url).await,
        "no claim &quot;groups&quot;",
    )
    .await;
    refused(
        &farm,
        &at_provider(&farm, "sub=late", |url| url).await,
        "expired",
    )
    .await;
    assert_eq!(farm.client.tokens().await.unwrap().len(), 2);

    // A token cannot approve a login, which would outlive its revocation.
    let approve = farm
        .http()
        .post(&format!("/login/{}", "0".repeat(64)), "code=x")
        .await;
    assert_eq!(approve.status, 409);
}

#[tokio::test]
async fn a_wrong_set_up_is_named_and_an_absent_provider_stops_nothing_else() {
    let mut farm = Farm::start().await;
    farm.run("login").await.fails(2, &["unset KILN_TOKEN"]);
    farm.run("login --token=")
        .await
        .fails(2, &["no single sign-on"]);
    for (flags, cause) in [
        ("--oidc-client-id kiln".to_owned(), "needs all of"),
        (
            flags("http://id.example", "https://kiln.example"),
            "oidc_issuer must be an https:// URL",
        ),
        (
            flags("https://id.example", "https://example.com/kiln"),
            "nothing after its host",
        ),
    ] {
        farm.spawn_server(&flags).finish().await.fails(2, &[cause]);
    }
    let absent = format!("http://127.0.0.1:{}", free_port());
    farm.replace_coordinator_with(&flags(&absent, "http://127.0.0.1:1"))
        .await;
    let reply = farm.stranger().get("/sign-in/oidc").await;
    assert_eq!(reply.status, 503);
    assert_contains(reply.text, "check oidc_issuer");
    farm.run("jobs list").await.ok();
}

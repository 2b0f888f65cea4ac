//! TLS on the coordinator's port, and to Postgres.

mod off_loopback;

use std::net::TcpStream;

use kiln::stack::Postgres;
use sqlx::{Connection, PgConnection};

use crate::rig::*;

const TLS_FLAGS: &str = "--tls-cert cert.pem --tls-key key.pem";

/// Makes a certificate for loopback, from an authority that is written to `NAME.pem`.
fn issue(sandbox: &Sandbox, name: &str) -> Authority {
    let authority = Authority::named(name);
    authority.issue(
        "127.0.0.1",
        &["cert.pem", "key.pem"].map(|file| sandbox.path(file)),
    );
    sandbox.write(&format!("{name}.pem"), authority.pem());
    authority
}

#[tokio::test]
async fn one_port_serves_clients_workers_and_http_over_tls() {
    let farm = Farm::start().await;
    let authority = issue(&farm, "ca");
    let mut server = farm.spawn_server(TLS_FLAGS);
    let url = server.says("listening on ").await;
    let _never_speaks = TcpStream::connect(url.strip_prefix("https://").unwrap()).unwrap();

    let secure = format!("--server {url} --ca-cert ca.pem");
    let _worker = farm.worker(&secure).await;
    farm.write("job.toml", "[noop]\noutput = 'sealed'");
    farm.run(&format!("submit job.toml --out out {secure}"))
        .await
        .ok();
    assert_eq!(farm.read("out/output.txt"), "sealed");

    install_crypto();
    let trusted = reqwest::Certificate::from_pem(authority.pem().as_bytes()).unwrap();
    let http = reqwest::Client::builder()
        .no_proxy()
        .http1_only()
        .tls_certs_only([trusted]);
    let ready = http
        .build()
        .unwrap()
        .get(format!("{url}/readyz"))
        .send()
        .await;
    assert_eq!(ready.unwrap().text().await.unwrap(), "ready\n");
}

#[tokio::test]
async fn a_client_is_told_what_is_wrong_with_its_tls() {
    let farm = Farm::start().await;
    issue(&farm, "stranger");
    issue(&farm, "ca");
    let mut server = farm.spawn_server(TLS_FLAGS);
    let url = server.says("listening on ").await;
    let plain_as_tls = farm.client.address().replace("http", "https");
    for (server, ca, status, cause) in [
        (url.clone(), "stranger.pem", 3, "--ca-cert"),
        (
            url.replace("127.0.0.1", "localhost"),
            "ca.pem",
            3,
            "not valid for name",
        ),
        (url.replace("https", "http"), "ca.pem", 3, "use https://"),
        (plain_as_tls, "ca.pem", 3, "try http://"),
        (url.clone(), "key.pem", 2, "no PEM certificate"),
        (url, "absent.pem", 2, "no such file"),
    ] {
        let line = format!("workers --server {server} --ca-cert {ca}");
        farm.run(&line).await.fails(status, &[cause]);
    }
}

#[tokio::test]
async fn a_renewed_certificate_is_served_without_a_restart() {
    let farm = Farm::start().await;
    issue(&farm, "old");
    let mut server = farm.spawn_server(TLS_FLAGS);
    let url = server.says("listening on ").await;
    let trusting = async |ca| {
        farm.run(&format!("workers --server {url} --ca-cert {ca}.pem"))
            .await
    };

    farm.write("key.pem", "half written");
    server.says("keeping the old certificate").await;
    trusting("old").await.ok();
    issue(&farm, "new");
    server.says("serving a renewed certificate").await;
    trusting("new").await.ok();
}

#[tokio::test]
async fn a_coordinator_refuses_unsound_tls_settings_and_plaintext_off_loopback() {
    let sandbox = Sandbox::new().await;
    issue(&sandbox, "first");
    sandbox.write("other.pem", sandbox.read("key.pem"));
    issue(&sandbox, "ca");
    // With no database named, none of these could start to serve.
    for (flags, cause) in [
        ("--listen 0.0.0.0:0", "--allow-plaintext"),
        ("--tls-cert cert.pem", "both --tls-cert and --tls-key"),
        (
            "--tls-cert absent.pem --tls-key key.pem",
            "absent.pem cannot be read",
        ),
        (
            "--tls-cert key.pem --tls-key key.pem",
            "tls_cert holds no PEM",
        ),
        ("--tls-cert cert.pem --tls-key cert.pem", "private key"),
        (
            "--tls-cert cert.pem --tls-key other.pem",
            "is not the key of",
        ),
    ] {
        sandbox
            .run(&format!("server {flags}"))
            .await
            .fails(2, &[cause]);
    }
}

#[tokio::test]
async fn postgres_is_reached_over_verified_tls() {
    let sandbox = Sandbox::new().await;
    let authority = Authority::named("ca");
    authority.issue(
        "127.0.0.1",
        &["postgres/cert.pem", "postgres/key.pem"].map(|file| sandbox.path(file)),
    );
    sandbox.write("ca.pem", authority.pem());
    sandbox.write("stranger.pem", Authority::named("stranger").pem());
    let (folder, port) = (sandbox.path("postgres"), free_port());
    let settings = [
        "listen_addresses=127.0.0.1",
        "ssl=on",
        "ssl_cert_file=../cert.pem",
        "ssl_key_file=../key.pem",
    ];
    let password = sandbox.database_password();
    let _postgres = Postgres::start_with(&sandbox.programs, &folder, port, &settings)
        .await
        .unwrap();
    let url = |host, query| format!("postgres://kiln:{password}@{host}:{port}/postgres?{query}");
    let migrate = async |host, query| {
        sandbox
            .run(&format!("migrate --database-url {}", url(host, query)))
            .await
    };

    for (host, query, status, cause) in [
        (
            "127.0.0.1",
            "sslmode=verify-full&sslrootcert=stranger.pem",
            3,
            "certificate",
        ),
        (
            "127.0.0.1",
            "sslmode=require&sslrootcert=stranger.pem",
            3,
            "certificate",
        ),
        ("127.0.0.1", "sslrootcert=stranger.pem", 3, "certificate"),
        (
            "localhost",
            "sslmode=verify-full&sslrootcert=ca.pem",
            3,
            "not valid for name",
        ),
        (
            "127.0.0.1",
            "sslrootcert=absent.pem",
            2,
            "sslrootcert that cannot be read",
        ),
        (
            "127.0.0.1",
            "sslmode=prefer&sslrootcert=ca.pem",
            2,
            "would not check",
        ),
        ("127.0.0.1", "sslmode=verify", 2, "verify-full"),
        ("127.0.0.1", "ssl_mode=verify-full", 2, "unknown parameter"),
    ] {
        let refused = migrate(host, query).await.fails(status, &[cause]);
        assert!(!refused.stderr.contains(password), "{refused:#?}");
    }
    migrate("127.0.0.1", "sslmode=require").await.ok();
    migrate("localhost", "sslmode=verify-ca&sslrootcert=ca.pem")
        .await
        .ok();

    let verified = url("127.0.0.1", "sslmode=verify-full&sslrootcert=ca.pem");
    let mut server = sandbox.spawn(&format!(
        "server --listen 127.0.0.1:0 --database-url {verified}"
    ));
    server.says("listening on ").await;
    let mut session = PgConnection::connect(&url("127.0.0.1", "sslmode=disable"))
        .await
        .unwrap();
    let encrypted = sqlx::query_scalar::<_, Option<bool>>(
        "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) \
         WHERE application_name = 'kiln' AND client_addr IS NOT NULL",
    );
    assert_eq!(encrypted.fetch_one(&mut session).await.unwrap(), Some(true));
}

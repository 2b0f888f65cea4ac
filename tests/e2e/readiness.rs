//! A coordinator says that it is ready only when it can do its job.

use std::fs;

use kiln_client::Client;
use rustix::process::Signal;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

use crate::rig::*;

/// Waits until both `/readyz` and gRPC health, asked without a token, report this trouble or none.
async fn until_reported(farm: &Farm, trouble: Option<&str>) {
    let anonymous = Client::lazy(farm.client.address(), "").unwrap();
    let mut health = HealthClient::new(anonymous.transport());
    let (code, text, status) = match trouble {
        Some(text) => ("503", text, ServingStatus::NotServing),
        None => ("200", "ready", ServingStatus::Serving),
    };
    until(text, async || {
        let reply = health.check(HealthCheckRequest::default()).await.unwrap();
        let page = farm.http_get("/readyz");
        page.starts_with(&format!("HTTP/1.1 {code}"))
            && page.contains(text)
            && reply.into_inner().status() == status
    })
    .await;
    assert_contains(farm.http_get("/healthz"), "200 OK");
}

#[tokio::test]
async fn readiness_needs_a_database_that_takes_writes() {
    let mut farm = Farm::start().await;
    assert_contains(farm.http_get("/readyz"), "200 OK");
    let mut session = farm.database_session().await;
    for (read_only, trouble) in [("on", Some("the database")), ("off", None)] {
        let set = format!("ALTER SYSTEM SET default_transaction_read_only = {read_only}");
        for statement in [set, "SELECT pg_reload_conf()".into()] {
            sqlx::raw_sql(sqlx::AssertSqlSafe(statement))
                .execute(&mut session)
                .await
                .unwrap();
        }
        until_reported(&farm, trouble).await;
    }
    farm.postgres = None;
    until_reported(&farm, Some("the database")).await;
}

#[tokio::test]
async fn a_later_schema_is_served_unless_it_says_that_it_breaks_this_build() {
    let farm = Farm::start().await;
    farm.execute_sql("INSERT INTO _sqlx_migrations VALUES (9999, 'later', now(), true, '', 0)")
        .await;
    farm.spawn_server("").says("listening on ").await;

    farm.execute_sql("UPDATE farm SET needs_migration = 9999")
        .await;
    until_reported(&farm, Some("schema")).await;
    farm.spawn_server("").finish().await.fails(3, &["too new"]);
    farm.execute_sql("UPDATE _sqlx_migrations SET checksum = '' WHERE version = 1")
        .await;
    farm.spawn_server("")
        .finish()
        .await
        .fails(3, &["another migration 1"]);
}

#[tokio::test]
async fn readiness_needs_the_store_and_doctor_says_why() {
    let farm = Farm::start().await;
    fs::rename(farm.path("home/store"), farm.path("away")).unwrap();
    until_reported(&farm, Some("the object store")).await;
    assert_contains(farm.run("doctor").await.fails(3, &[]).stdout, "not mounted");
    fs::rename(farm.path("away"), farm.path("home/store")).unwrap();
    until_reported(&farm, None).await;
}

#[tokio::test]
async fn a_coordinator_that_is_shutting_down_is_not_ready_but_serves_out_its_delay() {
    let mut farm = Farm::with_flags("--shutdown-delay 1h").await;
    let server = farm.server.take().unwrap();
    server.signal(Signal::TERM);
    until_reported(&farm, Some("shutting down")).await;
    farm.submit(empty()).await;
    server.signal(Signal::TERM);
    server.finish().await.ok();
}

//! Who can reach the embedded Postgres, and whose variables it ignores.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};

use rustix::process::{Signal, geteuid};
use sqlx::ConnectOptions;
use sqlx::postgres::PgConnectOptions;

use super::with_example;
use crate::rig::{tools_folder, until};

#[tokio::test]
async fn kiln_up_ignores_the_variables_of_the_users_own_postgres() {
    let mut sandbox = with_example().await;
    sandbox.variables = vec![
        ("PGOPTIONS", "-c default_transaction_read_only=on".into()),
        ("PGHOSTADDR", "127.0.0.1".into()),
        ("PGDATABASE", "other".into()),
        ("PGSSLMODE", "verify-full".into()),
    ];
    let mut up = sandbox.spawn("up --listen 127.0.0.1:0");
    up.says("listening on ").await;
    sandbox.run("submit noop.toml").await.ok();
    up.signal(Signal::TERM);
    up.finish().await.ok();
}

#[tokio::test]
async fn postgres_needs_a_random_password_that_only_the_owner_can_read() {
    let sandbox = with_example().await;
    let file = "home/stack/postgres.password";
    sandbox.run("submit noop.toml").await.ok();
    let lost = sandbox.read(file);
    fs::remove_file(sandbox.path(file)).unwrap();

    let mut up = sandbox.spawn("up --listen 127.0.0.1:0");
    up.says("listening on ").await;
    let password = sandbox.read(file);
    assert_eq!(password.trim().len(), 64);
    let facts = sandbox.path(file).metadata().unwrap();
    assert_eq!(
        (facts.mode() & 0o777, facts.uid()),
        (0o600, geteuid().as_raw())
    );
    assert!(
        !sandbox
            .read("home/stack/postgres/log")
            .contains(password.trim())
    );
    for (tried, admitted) in [("", false), (lost.trim(), false), (password.trim(), true)] {
        let options = PgConnectOptions::new_without_pgpass()
            .socket(sandbox.path("home/stack/postgres"))
            .port(5432)
            .username("kiln")
            .password(tried)
            .database("postgres");
        assert_eq!(options.connect().await.is_ok(), admitted, "{tried:?}");
    }
    // A process of the same user could read the data with no password at all.
    if geteuid().is_root() {
        let data = sandbox.path("home/stack/postgres/data");
        assert_ne!(data.metadata().unwrap().uid(), 65534);
    }
    assert_eq!(super::job_count(&sandbox).await, 1);
    up.signal(Signal::TERM);
    up.finish().await.ok();

    sandbox.write(file, "wrong");
    let refused = sandbox.run("jobs list").await;
    refused.fails(3, &["password authentication failed", "delete", file]);
}

#[tokio::test]
async fn data_outlives_the_postgres_that_wrote_it() {
    let mut sandbox = with_example().await;
    let older = tools_folder().join("postgres-13");
    sandbox.variables = vec![("KILN_POSTGRES_BIN", older.join("bin").display().to_string())];
    sandbox.run("submit noop.toml").await.ok();
    let jobs = sandbox.run("jobs list --json").await.ok().json();
    let gone =
        async || sandbox.processes("postgres").is_empty() && sandbox.processes(" up ").is_empty();
    until("the stack has stopped", gone).await;

    sandbox.variables.clear();
    let advised = sandbox.path(".local/share/kiln/tools/postgres-13");
    let advice = format!("-p {} -c conda-forge postgresql=13", advised.display());
    sandbox.run("jobs list").await.fails(3, &[&advice]);
    fs::create_dir_all(advised.parent().unwrap()).unwrap();
    symlink(older, &advised).unwrap();
    let mut up = sandbox.spawn("up --listen 127.0.0.1:0");
    up.says("listening on ").await;
    assert_eq!(sandbox.run("jobs list --json").await.ok().json(), jobs);
    sandbox
        .run("upgrade-postgres")
        .await
        .fails(2, &["stop it first"]);
    up.signal(Signal::TERM);
    up.finish().await.ok();

    let moved = sandbox.run("upgrade-postgres --json").await.ok().json();
    assert_eq!(moved["to"], sandbox.programs.major_version);
    assert_eq!(
        sandbox.read("home/stack/postgres-13/data/PG_VERSION"),
        "13\n"
    );
    fs::remove_file(advised).unwrap();
    sandbox
        .run("upgrade-postgres")
        .await
        .fails(2, &["no newer one"]);
    assert_eq!(sandbox.run("jobs list --json").await.ok().json(), jobs);
    sandbox.run("submit noop.toml").await.ok();
}

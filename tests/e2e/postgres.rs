//! Postgres as teams run it: behind a pooler, with a standby, and with users who have few rights.

use std::process::Command;

use kiln_proto::v1::JobState;
use rustix::process::geteuid;
use sqlx::postgres::PgConnectOptions;
use sqlx::{ConnectOptions, Executor};

use crate::rig::*;

/// A stock PgBouncer, and the flag that sends a coordinator through it.
async fn pgbouncer(sandbox: &Sandbox, database: &Proxy, mode: &str) -> (Process, String) {
    let (port, password) = (free_port(), sandbox.database_password());
    sandbox.write("users", format!("\"kiln\" \"{password}\"\n"));
    let settings = format!(
        "[databases]\n* = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
         listen_port = {port}\nunix_socket_dir =\nauth_file = users\n{mode}\n",
        database.address.port()
    );
    let mut command = Command::new(installed("pgbouncer"));
    command
        .arg(sandbox.write("pgbouncer.ini", settings))
        .current_dir(sandbox.path(""));
    command.args(geteuid().is_root().then_some("--user=nobody"));
    let mut pooler = Process::spawn(&mut command);
    pooler.says("process up").await;
    let flag = format!("--database-url postgres://kiln:{password}@127.0.0.1:{port}/postgres");
    (pooler, flag)
}

#[tokio::test]
async fn a_farm_runs_through_pgbouncer_with_its_settings_in_either_mode() {
    for mode in [
        "pool_mode = session\ndefault_pool_size = 50",
        "pool_mode = transaction\ndefault_pool_size = 3",
        "pool_mode = transaction\nmin_pool_size = 4\nserver_round_robin = 1",
    ] {
        let mut farm = Farm::start().await;
        farm.execute_sql("CREATE DATABASE pooled").await;
        let direct = farm.database_proxy().await.0;
        let (_pooler, flag) = pgbouncer(&farm, &direct, mode).await;
        let fresh = format!("migrate --json {}", flag.replace("/postgres", "/pooled"));
        let (first, second) = tokio::join!(farm.run(&fresh), farm.run(&fresh));
        assert_ne!(
            [first, second].map(|it| it.ok().json()["applied"].take()),
            [0, 0]
        );
        assert_eq!(farm.run(&fresh).await.ok().json()["applied"], 0);

        // A job can be claimed or ended only with the planner's settings.
        farm.execute_sql(
            "CREATE FUNCTION strict() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN \
             ASSERT current_setting('enable_seqscan') = 'off'; RETURN NULL; END $$; \
             CREATE TRIGGER strict AFTER UPDATE OR DELETE ON live_jobs EXECUTE FUNCTION strict()",
        )
        .await;
        farm.serve_anew(&flag).await;
        let mut other = farm.spawn(&format!("server --listen 127.0.0.1:0 {flag}"));
        let url = other.says("listening on ").await;
        let _worker = farm.worker(&format!("--server {url} --slots 8")).await;
        let tree = noop(|spec| {
            spec.children = vec![
                children(300, |_| {}),
                children(3, |it| it.output = "x".into()),
            ]
        });
        assert_eq!(farm.run_job(tree).await.state(), JobState::Succeeded);
        let unkeyed = (0..20).map(|_| farm.client.submit_all(vec![empty()]));
        futures::future::try_join_all(unkeyed).await.unwrap();
        let endless = farm.submit(endless()).await;
        farm.until_state(endless, JobState::Running).await;
        farm.run(&format!("jobs cancel {endless}")).await.ok();
        for line in ["jobs list --search x", "workers", "gc"] {
            farm.run(line).await.ok();
        }
        for log in [other.printed(), farm.server.as_ref().unwrap().printed()] {
            assert!(
                !log.contains("ERROR") && !log.contains("prepared statement"),
                "{mode}: {log}"
            );
        }

        let (_, url) = flag.split_once(' ').unwrap();
        let options: PgConnectOptions = url.parse().unwrap();
        let mut neighbour = options.extra_float_digits(None).connect().await.unwrap();
        let unchanged = sqlx::raw_sql("SELECT 1 WHERE current_setting('enable_seqscan') = 'on'");
        assert_eq!(neighbour.fetch_all(unchanged).await.unwrap().len(), 1);
    }
}

#[tokio::test]
async fn of_several_hosts_the_primary_is_chosen_and_without_one_each_is_explained() {
    let mut farm = Farm::start().await;
    let standby = Standby::of(&mut farm).await;
    let (primary, password) = (farm.database_proxy().await.0, farm.database_password());
    let create = |last: String| {
        let hosts = format!("127.0.0.1:{},{},{last}", free_port(), standby.link.address);
        format!(
            "token create --role viewer --database-url postgres://kiln:{password}@{hosts}/postgres?connect_timeout=5"
        )
    };
    farm.run(&create(primary.address.to_string())).await.ok();
    primary.stall();
    let causes = [
        "Connection refused",
        "host 2: it is read-only",
        "connect_timeout of 5s",
    ];
    farm.run(&create(primary.address.to_string()))
        .await
        .fails(3, &causes);
    // A clean stop would wait for the standby.
    let primary = farm.postgres.take().unwrap();
    farm.crash_postgres(primary);
}

#[tokio::test]
async fn a_missing_permission_gets_the_statement_that_gives_it() {
    let farm = Farm::start().await;
    farm.execute_sql("CREATE DATABASE team").await;
    farm.execute_sql(
        r#"CREATE ROLE "Own-er" LOGIN PASSWORD 'a'; CREATE ROLE app LOGIN PASSWORD 'a'"#,
    )
    .await;
    let link = farm.database_proxy().await.0;
    let url = |user: &str| format!("postgres://{user}@{}/team", link.address);
    let admin = sqlx::PgPool::connect(&url(&format!("kiln:{}", farm.database_password())))
        .await
        .unwrap();
    admin
        .execute("REVOKE ALL ON SCHEMA public FROM PUBLIC")
        .await
        .unwrap();
    for (line, user, statement) in [
        (
            "migrate",
            "Own-er:a",
            r#"GRANT USAGE, CREATE ON SCHEMA public TO "Own-er";"#,
        ),
        (
            "token create --role admin",
            "app:a",
            "DELETE ON ALL TABLES IN SCHEMA public TO app;",
        ),
    ] {
        let line = format!("{line} --database-url {}", url(user));
        let refusal = farm.run(&line).await.stderr;
        assert_contains(&refusal, statement);
        let advice = refusal
            .split_once("in that database: ")
            .unwrap()
            .1
            .to_owned();
        admin
            .execute(sqlx::raw_sql(sqlx::AssertSqlSafe(advice)))
            .await
            .unwrap();
        farm.run(&line).await.ok();
    }
}

#[tokio::test]
async fn an_index_build_blocks_no_job_and_is_repeated_if_it_was_cut_off() {
    let farm = Farm::start().await;
    let _worker = farm.worker("").await;
    farm.execute_sql("DELETE FROM _sqlx_migrations WHERE version = 11")
        .await;
    // A concurrent build waits for every older snapshot.
    let mut dump = farm.database_session().await;
    let snapshot = "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM farm";
    dump.execute(snapshot).await.unwrap();
    let migrate = format!("migrate --json {}", Farm::database_flag(&farm));
    let first = farm.spawn(&migrate);
    farm.until_blocked(1).await;
    assert_eq!(farm.run_job(empty()).await.state(), JobState::Succeeded);
    let cut_off = "SELECT pg_terminate_backend(pid) FROM pg_stat_progress_create_index";
    assert_eq!(farm.execute_sql(cut_off).await, 1);
    first.finish().await.fails(3, &["cannot be migrated"]);
    dump.execute("COMMIT").await.unwrap();

    let unusable = "SELECT FROM pg_index WHERE NOT indisvalid";
    assert_eq!(farm.execute_sql(unusable).await, 1);
    assert_eq!(farm.run(&migrate).await.ok().json()["applied"], 1);
    assert_eq!(farm.execute_sql(unusable).await, 0);
}

#[tokio::test]
async fn a_migration_that_waits_for_a_table_lets_others_use_it() {
    let farm = Farm::start().await;
    farm.execute_sql("DROP TABLE sign_in_links; DELETE FROM _sqlx_migrations WHERE version = 8")
        .await;
    let mut holder = farm.database_session().await;
    holder
        .execute("BEGIN; LOCK tokens IN ROW EXCLUSIVE MODE")
        .await
        .unwrap();
    let migration = farm.spawn(&format!("migrate --json {}", Farm::database_flag(&farm)));
    farm.until_blocked(1).await;
    farm.execute_sql("SET lock_timeout = '1min'; UPDATE tokens SET name = name")
        .await;
    holder.execute("COMMIT").await.unwrap();
    assert_eq!(migration.finish().await.ok().json()["applied"], 1);
}

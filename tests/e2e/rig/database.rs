//! A sandbox's Postgres: starting it, crashing it, and querying it directly.

use std::env;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use kiln::stack::Postgres;
use rustix::process::{Pid, Signal, kill_process};
use sqlx::PgPool;
use sqlx::postgres::{PgConnectOptions, PgSslMode};

use super::corpus::output;
use super::fixture::{build_of, fixture};
use super::{Proxy, Sandbox, Upstream, until};

const PASSWORD: &str = "hush-hush";

impl Sandbox {
    /// The password that this sandbox's Postgres has, or will take when it first starts.
    pub(crate) fn database_password(&self) -> &'static str {
        if !self.path("postgres.password").exists() {
            self.write("postgres.password", PASSWORD);
        }
        PASSWORD
    }

    /// Its first start is on a copy of an empty database, since `initdb` costs more than most tests.
    pub(crate) async fn start_postgres(&self) -> Postgres {
        if !self.path("postgres/data").exists() {
            copy_data(&self.empty_database().await, &self.path("postgres"));
        }
        self.spawn_postgres(&[]).await
    }

    pub(super) async fn spawn_postgres(&self, settings: &[&str]) -> Postgres {
        self.database_password();
        // A busy disk would stall heartbeats. What a killed process wrote survives without fsync.
        let (folder, settings) = (self.path("postgres"), [&["fsync=off"], settings].concat());
        let started = Postgres::start_with(&self.programs, &folder, 5432, &settings).await;
        started.unwrap()
    }

    /// A folder with the data that [`Postgres`] makes at its first start.
    async fn empty_database(&self) -> PathBuf {
        let programs = [
            env::current_exe().unwrap(),
            self.programs.folder.join("postgres"),
        ];
        let inputs = programs.map(build_of).concat();
        fixture("empty-database", &inputs, async |folder| {
            let sandbox = Self::new().await;
            drop(sandbox.spawn_postgres(&[]).await);
            copy_data(&sandbox.path("postgres"), folder);
        })
        .await
    }

    /// Kills the server and all its processes with SIGKILL, so the next start must replay the log.
    pub(crate) fn crash_postgres(&self, postgres: Postgres) {
        let pid = |text: &str| Pid::from_raw(text.parse().unwrap()).unwrap();
        let pid_file = self.read("postgres/data/postmaster.pid");
        let leader = pid_file.lines().next().unwrap();
        // Stopped, it starts no more children and reaps none, so their ids stay theirs.
        super::process::pause(pid(leader));
        let children = fs::read_to_string(format!("/proc/{leader}/task/{leader}/children"));
        for process in children.unwrap().split_whitespace().chain([leader]) {
            kill_process(pid(process), Signal::KILL).unwrap();
        }
        drop(postgres);
    }

    pub(crate) fn sql(&self) -> PgPool {
        let options = PgConnectOptions::new_without_pgpass()
            .socket(self.path("postgres"))
            .port(5432)
            .username("kiln")
            .password(self.database_password())
            .database("postgres")
            .ssl_mode(PgSslMode::Disable);
        PgPool::connect_lazy_with(options)
    }

    /// Waits until at least this many statements wait for a lock.
    pub(crate) async fn until_blocked(&self, statements: i64) {
        let (sql, text) = (
            self.sql(),
            "SELECT count(*) FROM pg_locks WHERE NOT granted",
        );
        until("statements wait for a lock", async || {
            let blocked: i64 = sqlx::query_scalar(text).fetch_one(&sql).await.unwrap();
            blocked >= statements
        })
        .await;
    }

    /// A proxy in front of Postgres, and the flag that sends a coordinator through it.
    pub(crate) async fn database_proxy(&self) -> (Proxy, String) {
        let socket = Upstream::Socket(self.path("postgres/.s.PGSQL.5432"));
        let proxy = Proxy::to(vec![socket]).await;
        let (password, address) = (self.database_password(), &proxy.address);
        let flag = format!("--database-url postgres://kiln:{password}@{address}/postgres");
        (proxy, flag)
    }
}

/// The copy is the caller's, whichever user Postgres ran as.
pub(super) fn copy_data(from: &Path, to: &Path) {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(to)
        .unwrap();
    let mut copy = Command::new("cp");
    copy.args(["--recursive", "--preserve=mode"]);
    output(copy.arg(from.join("data")).arg(to));
}

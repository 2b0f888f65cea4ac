//! The connection to Postgres, and the schema's migrations.

pub(crate) mod url;

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::time::Duration;

use sqlx::migrate::Migrator;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions, PgSslMode};
use sqlx::{ConnectOptions, Connection, PgConnection, PgPool};

use crate::{Error, Result};

static MIGRATOR: Migrator = sqlx::migrate!("../migrations");

const CONNECTIONS: u32 = 16;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const PING_TIMEOUT: Duration = Duration::from_secs(2);
/// A connection that was used this recently is not pinged before its next use.
const PING_AFTER_IDLE: Duration = Duration::from_secs(1);
const PROBE_CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Database {
    pub(crate) pool: PgPool,
    /// One connection for health probes, so that a busy pool is not taken for a broken database.
    probes: PgPool,
}

impl Database {
    /// Connects to a `postgres://` URL. Errors never repeat the URL, which may hold a password.
    pub async fn connect(url: &str) -> Result<Self> {
        Self::open(url::parse(url)?).await
    }

    /// Connects to the `postgres` database through the socket in `folder`.
    pub async fn connect_socket(
        folder: &Path,
        port: u16,
        user: &str,
        password: &str,
    ) -> Result<Self> {
        let options = PgConnectOptions::new_without_pgpass()
            .socket(folder)
            .port(port)
            .username(user)
            .password(password)
            .database("postgres")
            .ssl_mode(PgSslMode::Disable);
        Self::open(options).await
    }

    async fn open(options: PgConnectOptions) -> Result<Self> {
        let options = options.application_name("kiln").disable_statement_logging();
        // A pool would retry until it timed out, and so hide the cause.
        let first = tokio::time::timeout(CONNECT_TIMEOUT, options.connect()).await;
        first
            .map_err(|_| sqlx::Error::PoolTimedOut)??
            .close()
            .await?;
        let probes = pool_options()
            .max_connections(1)
            .acquire_timeout(PROBE_CONNECT_TIMEOUT)
            .connect_lazy_with(options.clone());
        let pool = pool_options()
            .max_connections(CONNECTIONS)
            .acquire_timeout(CONNECT_TIMEOUT)
            .after_connect(|connection, _| {
                Box::pin(async move {
                    sqlx::raw_sql(sql!("session_settings"))
                        .execute(connection)
                        .await?;
                    Ok(())
                })
            })
            .connect_lazy_with(options);
        Ok(Self { pool, probes })
    }

    /// Applies the missing migrations, and returns how many there were. Safe to run concurrently.
    pub async fn migrate(&self) -> Result<usize> {
        let pending = pending_migrations(&self.pool).await?;
        let outcome = MIGRATOR.run(&self.pool).await;
        outcome.map_err(|error| Error::Schema(format!("cannot be migrated: {error}")))?;
        Ok(pending)
    }

    /// Fails unless this build can work with the database's schema.
    pub async fn check_schema(&self) -> Result<()> {
        check_schema(&self.pool).await
    }

    /// Succeeds if the schema suits this build, and a write commits.
    pub(crate) async fn probe(&self) -> Result<()> {
        check_schema(&self.probes).await?;
        sqlx::query(sql!("farm_probe"))
            .execute(&self.probes)
            .await?;
        Ok(())
    }
}

/// sqlx pings with no time limit, so a connection that the network has silently cut would keep its
/// place in the pool for ever. A connection whose hook fails is closed.
fn pool_options() -> PgPoolOptions {
    PgPoolOptions::new()
        .test_before_acquire(false)
        // A line for each call would flood the log of a busy coordinator; its metrics tell the same.
        .acquire_slow_threshold(Duration::MAX)
        .before_acquire(
            |connection, metadata| match metadata.idle_for < PING_AFTER_IDLE {
                true => Box::pin(async { Ok(true) }),
                false => Box::pin(answers(connection)),
            },
        )
        .after_release(|connection, _| Box::pin(answers(connection)))
}

async fn answers(connection: &mut PgConnection) -> sqlx::Result<bool> {
    let ping = tokio::time::timeout(PING_TIMEOUT, connection.ping()).await;
    ping.map_err(io::Error::from)?.map(|()| true)
}

/// Migrations of a later build are accepted, unless one says that it breaks earlier builds.
async fn check_schema(pool: &PgPool) -> Result<()> {
    if pending_migrations(pool).await? > 0 {
        return Err(Error::Schema(
            "is missing or out of date; run `kiln migrate`".into(),
        ));
    }
    let query = sqlx::query_scalar(sql!("farm_needs_migration"));
    if !MIGRATOR.version_exists(query.fetch_one(pool).await?) {
        return Err(Error::Schema(
            "is too new for this version of Kiln; upgrade the coordinator".into(),
        ));
    }
    Ok(())
}

async fn pending_migrations(pool: &PgPool) -> Result<usize> {
    const UNDEFINED_TABLE: &str = "42P01";
    let query = sqlx::query_as(sql!("migrations_applied"));
    let applied: HashMap<i64, Vec<u8>> = match query.fetch_all(pool).await {
        Err(sqlx::Error::Database(e)) if e.code().as_deref() == Some(UNDEFINED_TABLE) => {
            HashMap::new()
        }
        other => other?.into_iter().collect(),
    };
    let mut pending = 0;
    for migration in MIGRATOR.iter() {
        match applied.get(&migration.version) {
            None => pending += 1,
            Some(checksum) if *checksum == *migration.checksum => {}
            Some(_) => {
                return Err(Error::Schema(format!(
                    "was made by a build of Kiln with another migration {}; use that build, or a new database",
                    migration.version
                )));
            }
        }
    }
    Ok(pending)
}

//! The connection to Postgres, and the schema's migrations.

use std::path::Path;
use std::time::Duration;

use kiln_proto::Invalid;
use sqlx::migrate::Migrator;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions, PgSslMode};
use sqlx::{ConnectOptions, Connection, PgPool};

use crate::{Error, Result};

static MIGRATOR: Migrator = sqlx::migrate!("../migrations");

const CONNECTIONS: u32 = 16;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Database {
    pub(crate) pool: PgPool,
}

impl Database {
    /// Connects to a `postgres://` URL. Errors never repeat the URL, which may hold a password.
    pub async fn connect(url: &str) -> Result<Self> {
        let known_scheme = url.starts_with("postgres://") || url.starts_with("postgresql://");
        let options = url.parse().ok().filter(|_| known_scheme).ok_or_else(|| {
            Invalid::new(
                "database_url",
                "must look like postgres://USER:PASSWORD@HOST/NAME",
            )
        })?;
        Self::open(options).await
    }

    /// Connects to the `postgres` database through the socket in `folder`.
    pub async fn connect_socket(folder: &Path, port: u16, user: &str) -> Result<Self> {
        let options = PgConnectOptions::new_without_pgpass()
            .socket(folder)
            .port(port)
            .username(user)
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
        let pool = PgPoolOptions::new()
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
        Ok(Self { pool })
    }

    /// Applies the missing migrations, and returns how many there were. Safe to run concurrently.
    pub async fn migrate(&self) -> Result<usize> {
        let pending = self.pending_migrations().await?;
        let outcome = MIGRATOR.run(&self.pool).await;
        outcome.map_err(|error| Error::Schema(format!("cannot be migrated: {error}")))?;
        Ok(pending)
    }

    /// Fails unless every migration of this build has been applied.
    pub async fn check_schema(&self) -> Result<()> {
        match self.pending_migrations().await? {
            0 => Ok(()),
            _ => Err(Error::Schema(
                "is missing or out of date; run `kiln migrate`".into(),
            )),
        }
    }

    async fn pending_migrations(&self) -> Result<usize> {
        const UNDEFINED_TABLE: &str = "42P01";
        let query = sqlx::query_scalar(sql!("migrations_applied"));
        let applied: Vec<i64> = match query.fetch_all(&self.pool).await {
            Err(sqlx::Error::Database(e)) if e.code().as_deref() == Some(UNDEFINED_TABLE) => vec![],
            other => other?,
        };
        Ok(MIGRATOR
            .iter()
            .filter(|m| !applied.contains(&m.version))
            .count())
    }

    pub(crate) async fn is_reachable(&self) -> bool {
        // The pool checks a connection before it hands it out.
        let attempt = tokio::time::timeout(Duration::from_secs(2), self.pool.acquire());
        matches!(attempt.await, Ok(Ok(_)))
    }
}

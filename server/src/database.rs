//! The connection to Postgres.

mod lane;
mod pool;
mod schema;
mod servers;
pub(crate) mod url;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use sqlx::Connection;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use tokio::time::{sleep, timeout};

pub(crate) use lane::Lane;
pub(crate) use pool::{Pool, Pooling, Purpose};
use servers::Servers;

use crate::Result;

const SHARED_CONNECTIONS: u32 = 13;
const CLAIM_CONNECTIONS: u32 = 2;
const COMMIT_CONNECTIONS: u32 = 1;
/// Unless `connect_timeout` is longer.
const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(10);
/// The health probe and the watch on the primary each need one at times.
const PROBE_CONNECTIONS: u32 = 2;
const PROBE_ACQUIRE_TIMEOUT: Duration = Duration::from_secs(2);
const WATCH_PERIOD: Duration = Duration::from_secs(1);
const WATCH_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Database {
    pub(crate) pool: Pool,
    pub(crate) claim_lane: Lane,
    pub(crate) commit_lane: Lane,
    /// Apart from the others, so that a busy pool is not taken for a broken database.
    probes: Pool,
    servers: Arc<Servers>,
}

impl Database {
    /// Connects to a `postgres://` URL. Errors never repeat the URL, which may hold a password.
    pub async fn connect(url: &str) -> Result<Self> {
        let servers = url::parse(url)?;
        // A pool would retry until it timed out, and so hide the cause.
        let (host, first) = servers.choose().await?;
        let pooling = Pooling::between(first, servers.connect(host).await?);
        let pooling = servers.in_time(pooling).await?;
        Ok(Self::new(servers, host, pooling))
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
        let servers = Servers::new(vec![options], None);
        servers.connect(0).await?.close().await?;
        Ok(Self::new(servers, 0, Pooling::Session))
    }

    fn new(servers: Servers, host: usize, pooling: Pooling) -> Self {
        let pool = |size, wait| Pool::new(&servers.hosts[host], pooling, size, wait);
        let wait = ACQUIRE_TIMEOUT.max(servers.connect_timeout);
        let shared = pool(SHARED_CONNECTIONS, wait);
        Self {
            claim_lane: Lane::new(pool(CLAIM_CONNECTIONS, wait), shared.clone()),
            commit_lane: Lane::new(pool(COMMIT_CONNECTIONS, wait), shared.clone()),
            pool: shared,
            probes: pool(PROBE_CONNECTIONS, PROBE_ACQUIRE_TIMEOUT),
            servers: Arc::new(servers),
        }
    }

    pub(crate) fn working_pools(&self) -> [&Pool; 3] {
        [&self.pool, &self.claim_lane.own, &self.commit_lane.own]
    }

    /// Applies the missing migrations, and returns how many there were. Safe to run concurrently.
    pub async fn migrate(&self) -> Result<usize> {
        let outcome = schema::migrate(&self.pool).await;
        schema::with_advice(outcome, true, &self.pool).await
    }

    /// Fails unless this build can work with the database's schema.
    pub async fn check_schema(&self) -> Result<()> {
        schema::with_advice(schema::check(&self.pool).await, false, &self.pool).await
    }

    /// Succeeds if the schema suits this build, and a write commits.
    pub(crate) async fn probe(&self) -> Result<()> {
        schema::check(&self.probes).await?;
        sqlx::query(sql!("farm_probe"))
            .execute(&self.probes)
            .await?;
        Ok(())
    }

    /// Moves all connections to the host that takes writes, whenever theirs stops doing so. With one
    /// host, that gets them off a former primary after its name has been given to the new one.
    pub(crate) async fn follow_primary(self) {
        loop {
            sleep(WATCH_PERIOD).await;
            if !matches!(
                timeout(WATCH_TIMEOUT, self.is_on_primary()).await,
                Ok(Ok(true))
            ) && let Ok((host, _)) = self.servers.find_primary().await
            {
                tracing::info!("connecting anew, to host {} of database_url", host + 1);
                for pool in self.working_pools().into_iter().chain([&self.probes]) {
                    pool.move_to(&self.servers.hosts[host]);
                }
            }
        }
    }

    /// A name can lead to different hosts for a while, so the pools' idle connections are also
    /// asked, one of each at a time.
    async fn is_on_primary(&self) -> sqlx::Result<bool> {
        for pool in self.working_pools() {
            if let Some(mut idle) = pool.connections.try_acquire()
                && !servers::takes_writes(&mut *idle).await?
            {
                return Ok(false);
            }
        }
        servers::takes_writes(&self.probes.connections).await
    }
}

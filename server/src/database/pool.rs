//! A pool of connections, which gives every statement Kiln's settings, whatever lies between it and
//! Postgres.

use std::io;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use sqlx::pool::PoolConnectionMetadata;
use sqlx::postgres::{
    PgConnectOptions, PgPoolOptions, PgQueryResult, PgRow, PgStatement, PgTypeInfo,
};
use sqlx::{AssertSqlSafe, Connection, Either, Execute, Executor, PgConnection, PgPool};
use sqlx::{Describe, PgTransaction, Postgres, Row, SqlStr};
use tokio::sync::watch;

const PING_TIMEOUT: Duration = Duration::from_secs(2);
/// A connection that was used this recently is not pinged before its next use.
const PING_AFTER_IDLE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pooling {
    /// A connection has one session of Postgres, as it does without a pooler.
    Session,
    /// Each transaction may get another session, so nothing can be left in one. Each statement then
    /// runs in a transaction that makes the settings, and is prepared anew.
    Transaction,
}

/// What a transaction is for.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Plain,
    Write,
    Snapshot,
    Search,
    Scan,
}

#[derive(Clone, Debug)]
pub(crate) struct Pool {
    /// By themselves, they suit only statements that are sent as text and need no settings.
    pub connections: PgPool,
    pub pooling: Pooling,
    /// Connections from before this time are closed.
    moved_at: watch::Sender<Instant>,
}

impl Pooling {
    /// A pooler in transaction mode either gives two idle connections the same session, or gives one
    /// of them different sessions in turn.
    pub(super) async fn between(first: PgConnection, second: PgConnection) -> sqlx::Result<Self> {
        let (mut connections, mut sessions) = ([first, second], [Vec::new(), Vec::new()]);
        for which in [0, 0, 1, 1, 0, 1, 0, 0, 0, 1] {
            let row = connections[which].fetch_one(sqlx::raw_sql(sql!("backend")));
            sessions[which].push(row.await?.try_get::<i32, _>(0)?);
        }
        for connection in connections {
            connection.close().await?;
        }
        sessions.iter_mut().for_each(Vec::dedup);
        Ok(match sessions.each_ref().map(Vec::as_slice) {
            [[one], [other]] if one != other => Self::Session,
            _ => Self::Transaction,
        })
    }

    fn adapt(self, host: &PgConnectOptions) -> PgConnectOptions {
        match self {
            Self::Session => host.clone(),
            Self::Transaction => host.clone().statement_cache_capacity(0),
        }
    }
}

impl Pool {
    pub(super) fn new(
        host: &PgConnectOptions,
        pooling: Pooling,
        size: u32,
        wait: Duration,
    ) -> Self {
        let moved_at = watch::Sender::new(Instant::now());
        let [before, after] = [(); 2].map(|()| {
            let moved_at = moved_at.clone();
            move |facts: &PoolConnectionMetadata| facts.age <= moved_at.borrow().elapsed()
        });
        let connections = PgPoolOptions::new()
            .max_connections(size)
            .acquire_timeout(wait)
            // A line for each call would flood the log of a busy coordinator; its metrics tell the same.
            .acquire_slow_threshold(Duration::MAX)
            .test_before_acquire(false)
            .before_acquire(move |connection, facts| {
                keep(
                    connection,
                    before(&facts),
                    facts.idle_for >= PING_AFTER_IDLE,
                )
                .boxed()
            })
            .after_release(move |connection, facts| keep(connection, after(&facts), true).boxed())
            .after_connect(move |connection, _| {
                Box::pin(async move {
                    if pooling == Pooling::Session {
                        connection
                            .execute(sqlx::raw_sql(sql!("session_settings")))
                            .await?;
                    }
                    Ok(())
                })
            })
            .connect_lazy_with(pooling.adapt(host));
        Self {
            connections,
            pooling,
            moved_at,
        }
    }

    pub(super) fn move_to(&self, host: &PgConnectOptions) {
        (self.connections).set_connect_options(self.pooling.adapt(host));
        self.moved_at.send_replace(Instant::now());
    }

    pub(crate) async fn begin(&self, purpose: Purpose) -> sqlx::Result<PgTransaction<'static>> {
        const SNAPSHOT: &str = "ISOLATION LEVEL REPEATABLE READ READ ONLY";
        let (mode, own) = match purpose {
            Purpose::Plain => ("", ""),
            Purpose::Write => ("", sql!("settings_for_write")),
            Purpose::Snapshot => (SNAPSHOT, ""),
            Purpose::Search => (SNAPSHOT, sql!("settings_for_search")),
            Purpose::Scan => ("READ ONLY", sql!("settings_for_scan")),
        };
        let usual = match self.pooling {
            Pooling::Session => String::new(),
            Pooling::Transaction => sql!("session_settings").replace("\nSET ", "\nSET LOCAL "),
        };
        let statements = AssertSqlSafe(format!("BEGIN {mode};\n{usual}{own}"));
        self.connections.begin_with(statements).await
    }
}

/// sqlx pings with no time limit, so a connection that the network has silently cut would keep its
/// place in the pool for ever. A connection whose hook fails is closed.
async fn keep(connection: &mut PgConnection, is_current: bool, ping: bool) -> sqlx::Result<bool> {
    if is_current && ping {
        let answer = tokio::time::timeout(PING_TIMEOUT, connection.ping()).await;
        answer.map_err(io::Error::from)??;
    }
    Ok(is_current)
}

impl<'p> Executor<'p> for &'p Pool {
    type Database = Postgres;

    fn fetch_many<'e, 'q: 'e, E>(
        self,
        query: E,
    ) -> BoxStream<'e, sqlx::Result<Either<PgQueryResult, PgRow>>>
    where
        'p: 'e,
        E: 'q + Execute<'q, Postgres>,
    {
        if self.pooling == Pooling::Session {
            return self.connections.fetch_many(query);
        }
        let committed = async move {
            let mut transaction = self.begin(Purpose::Plain).await?;
            let all: Vec<_> = transaction.fetch_many(query).try_collect().await?;
            transaction.commit().await?;
            Ok(stream::iter(all).map(Ok))
        };
        committed.try_flatten_stream().boxed()
    }

    fn fetch_optional<'e, 'q: 'e, E>(self, query: E) -> BoxFuture<'e, sqlx::Result<Option<PgRow>>>
    where
        'p: 'e,
        E: 'q + Execute<'q, Postgres>,
    {
        match self.pooling {
            Pooling::Session => self.connections.fetch_optional(query),
            Pooling::Transaction => self
                .fetch_all(query)
                .map_ok(|rows| rows.into_iter().next())
                .boxed(),
        }
    }

    fn prepare_with<'e>(
        self,
        sql: SqlStr,
        parameters: &'e [PgTypeInfo],
    ) -> BoxFuture<'e, sqlx::Result<PgStatement>>
    where
        'p: 'e,
    {
        self.connections.prepare_with(sql, parameters)
    }

    fn describe<'e>(self, sql: SqlStr) -> BoxFuture<'e, sqlx::Result<Describe<Postgres>>>
    where
        'p: 'e,
    {
        self.connections.describe(sql)
    }
}

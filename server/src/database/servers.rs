//! The hosts that a URL names, of which one is the primary.

use std::io;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use sqlx::postgres::PgConnectOptions;
use sqlx::{ConnectOptions, PgConnection, PgExecutor, Row};

use crate::explain;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Servers {
    /// There is at least one.
    pub(super) hosts: Vec<PgConnectOptions>,
    pub(super) connect_timeout: Duration,
}

/// The statement is sent as plain text, which every kind of pooler passes on.
pub(super) async fn takes_writes(server: impl PgExecutor<'_>) -> sqlx::Result<bool> {
    let query = sqlx::raw_sql(sql!("takes_writes"));
    server.fetch_one(query).await?.try_get(0)
}

impl Servers {
    pub(super) fn new(hosts: Vec<PgConnectOptions>, connect_timeout: Option<Duration>) -> Self {
        let complete = |host: PgConnectOptions| {
            let name = host.get_application_name().unwrap_or("kiln").to_owned();
            // PgBouncer refuses that parameter, and Postgres 12 and later need none to be exact.
            let host = host.application_name(&name).extra_float_digits(None);
            host.disable_statement_logging()
        };
        Self {
            hosts: hosts.into_iter().map(complete).collect(),
            connect_timeout: connect_timeout.unwrap_or(CONNECT_TIMEOUT),
        }
    }

    pub(super) async fn in_time<T>(
        &self,
        step: impl Future<Output = sqlx::Result<T>>,
    ) -> sqlx::Result<T> {
        let limit = self.connect_timeout;
        let outcome = tokio::time::timeout(limit, step).await;
        outcome.unwrap_or_else(|_| {
            let problem = format!("no answer within the connect_timeout of {limit:?}");
            Err(io::Error::new(io::ErrorKind::TimedOut, problem).into())
        })
    }

    pub(super) async fn connect(&self, host: usize) -> sqlx::Result<PgConnection> {
        self.in_time(self.hosts[host].connect()).await
    }

    /// The only host, or the primary among several.
    pub(super) async fn choose(&self) -> sqlx::Result<(usize, PgConnection)> {
        match self.hosts.len() {
            1 => Ok((0, self.connect(0).await?)),
            _ => self.find_primary().await,
        }
    }

    /// Asks all hosts at once, since one that has died may never answer.
    pub(super) async fn find_primary(&self) -> sqlx::Result<(usize, PgConnection)> {
        let ask = |host: usize| async move {
            let answer = self.in_time(async {
                let mut connection = self.hosts[host].connect().await?;
                Ok(takes_writes(&mut connection).await?.then_some(connection))
            });
            (host, answer.await)
        };
        let mut answers = FuturesUnordered::from_iter((0..self.hosts.len()).map(ask));
        let mut causes = Vec::new();
        while let Some((host, answer)) = answers.next().await {
            let cause = match answer {
                Ok(Some(connection)) => return Ok((host, connection)),
                Ok(None) => "it is read-only".to_owned(),
                Err(error) => explain(&error),
            };
            // In a mistyped URL, what looks like a host may be part of the password.
            causes.push(format!("host {}: {cause}", host + 1));
        }
        causes.sort();
        let problem = format!("no host takes writes ({})", causes.join("; "));
        Err(io::Error::other(problem).into())
    }
}

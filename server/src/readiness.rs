//! Whether this coordinator can do its job. Probes run in the background, so a health check costs
//! nothing and never hangs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tonic_health::ServingStatus;
use tonic_health::server::{HealthReporter, HealthService};

use crate::store::Store;
use crate::{Database, Error, Result};

const DATABASE_PERIOD: Duration = Duration::from_secs(2);
/// Longer, since a bucket charges for each write.
const STORE_PERIOD: Duration = Duration::from_secs(5);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Check {
    Shutdown,
    Database,
    Store,
}

impl Check {
    /// All that a caller without a token is told.
    fn headline(self) -> &'static str {
        match self {
            Self::Shutdown => "the coordinator is shutting down",
            Self::Database => "the database cannot be written, or has the wrong schema",
            Self::Store => "the object store cannot be written",
        }
    }
}

#[derive(Clone)]
pub(crate) struct Readiness {
    database: Database,
    store: Arc<Store>,
    problems: watch::Sender<BTreeMap<Check, String>>,
    reporter: HealthReporter,
}

impl Readiness {
    pub(crate) async fn new(database: Database, store: Arc<Store>) -> Self {
        let this = Self {
            database,
            store,
            problems: watch::Sender::default(),
            reporter: HealthReporter::new(),
        };
        tokio::join!(this.probe_database(), this.probe_store());
        this.publish().await;
        this
    }

    pub(crate) fn problems(&self) -> Vec<String> {
        self.problems.borrow().values().cloned().collect()
    }

    /// The answer to `/readyz`.
    pub(crate) fn page(&self) -> (StatusCode, String) {
        let problems = self.problems.borrow();
        if problems.is_empty() {
            return (StatusCode::OK, "ready\n".into());
        }
        let lines = problems.keys().flat_map(|check| [check.headline(), "\n"]);
        (StatusCode::SERVICE_UNAVAILABLE, lines.collect())
    }

    pub(crate) fn grpc_health(&self) -> HealthService {
        HealthService::from_health_reporter(self.reporter.clone())
    }

    pub(crate) fn begin_shutdown(&self) {
        let problem = Error::ShuttingDown.to_string();
        self.problems
            .send_modify(|problems| drop(problems.insert(Check::Shutdown, problem)));
    }

    /// Keeps all of this up to date, until it is dropped.
    pub(crate) async fn maintain(self) {
        let mut changes = self.problems.subscribe();
        let database = async {
            loop {
                sleep(DATABASE_PERIOD).await;
                self.probe_database().await;
            }
        };
        let store = async {
            loop {
                sleep(STORE_PERIOD).await;
                self.probe_store().await;
            }
        };
        let publish = async {
            while changes.changed().await.is_ok() {
                self.publish().await;
            }
        };
        tokio::join!(database, store, publish);
    }

    async fn publish(&self) {
        let status = match self.problems.borrow().is_empty() {
            true => ServingStatus::Serving,
            false => ServingStatus::NotServing,
        };
        self.reporter.set_service_status("", status).await;
    }

    async fn probe_database(&self) {
        self.probe(Check::Database, self.database.probe()).await;
    }

    async fn probe_store(&self) {
        self.probe(Check::Store, async { Ok(self.store.probe().await?) })
            .await;
    }

    async fn probe(&self, check: Check, probe: impl Future<Output = Result<()>>) {
        let problem = match timeout(PROBE_TIMEOUT, probe).await {
            Ok(outcome) => outcome.err().map(|error| error.to_string()),
            Err(_) => Some(format!(
                "{}: no answer in {PROBE_TIMEOUT:?}",
                check.headline()
            )),
        };
        self.problems.send_if_modified(|problems| {
            if problems.get(&check) == problem.as_ref() {
                return false;
            }
            match problem {
                Some(problem) => {
                    tracing::warn!("not ready: {problem}");
                    problems.insert(check, problem)
                }
                None => {
                    tracing::info!("no longer true: {}", check.headline());
                    problems.remove(&check)
                }
            };
            true
        });
    }
}

//! Whether this worker can do its job, and the probes that tell a supervisor so.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

/// What a worker must be doing to be ready.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum HealthCheck {
    WriteScratch,
    Pull,
    Heartbeat,
}

/// Clones share one state.
#[derive(Clone)]
pub struct Health {
    /// Each with its reason.
    failing: Arc<Mutex<BTreeMap<HealthCheck, String>>>,
}

impl Default for Health {
    fn default() -> Self {
        let reason = "no coordinator has answered a request for jobs yet".into();
        Self {
            failing: Arc::new(Mutex::new([(HealthCheck::Pull, reason)].into())),
        }
    }
}

impl Health {
    /// Notes how a check last went, and logs it if that is news.
    pub(crate) fn record<T>(&self, check: HealthCheck, outcome: &Result<T, impl Display>) {
        let (failing, mended) = match check {
            HealthCheck::WriteScratch => ("taking no jobs", "the scratch folder can be written"),
            HealthCheck::Pull => ("cannot pull jobs", "pulling jobs"),
            HealthCheck::Heartbeat => ("cannot renew leases", "renewing leases"),
        };
        match outcome {
            Ok(_) if self.failing().remove(&check).is_some() => tracing::info!("{mended}"),
            Ok(_) => {}
            Err(cause) => {
                let reason = format!("{failing}: {cause}");
                if self.failing().insert(check, reason.clone()).as_ref() != Some(&reason) {
                    tracing::warn!("{reason}");
                }
            }
        }
    }

    pub(crate) fn is_failing(&self, check: HealthCheck) -> bool {
        self.failing().contains_key(&check)
    }

    /// Serves `/healthz` and `/readyz` until it is dropped.
    pub async fn serve(
        self,
        listener: TcpListener,
        drain: CancellationToken,
    ) -> std::io::Result<()> {
        let router = Router::new()
            .route("/healthz", get(async || "ok\n"))
            .route("/readyz", get(async move || self.readiness(&drain)));
        axum::serve(listener, router).await
    }

    fn readiness(&self, drain: &CancellationToken) -> (StatusCode, String) {
        if drain.is_cancelled() {
            return (StatusCode::SERVICE_UNAVAILABLE, "draining\n".into());
        }
        let failing = self.failing();
        if failing.is_empty() {
            return (StatusCode::OK, "ready\n".into());
        }
        let reasons = failing.values().map(|reason| format!("{reason}\n"));
        (StatusCode::SERVICE_UNAVAILABLE, reasons.collect())
    }

    fn failing(&self) -> MutexGuard<'_, BTreeMap<HealthCheck, String>> {
        self.failing.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

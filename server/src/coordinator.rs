//! Puts the coordinator's parts together, and serves them on one port.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::middleware::{from_fn, from_fn_with_state};
use axum::routing::get;
use axum::serve::ListenerExt;

use futures::FutureExt;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tonic_health::pb::health_server::HealthServer;

use crate::services::Services;
use crate::tls::TlsListener;
use crate::{
    Config, Database, Error, Result, access, dashboard, grpc, observe, responses, rest, retention,
    versions,
};

/// How long calls in progress get to finish at shutdown.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);
const FINAL_WRITE_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Coordinator {
    services: Services,
    shutdown: CancellationToken,
    /// Follows `shutdown` after the delay.
    closing: CancellationToken,
}

impl Coordinator {
    /// A coordinator that will serve until `shutdown` is cancelled.
    pub async fn new(
        database: Database,
        config: Config,
        shutdown: CancellationToken,
    ) -> Result<Self> {
        let closing = CancellationToken::new();
        Ok(Self {
            services: Services::open(database, config, closing.clone()).await?,
            shutdown,
            closing,
        })
    }

    pub async fn serve(self, listener: TcpListener) -> Result<()> {
        let services = &self.services;
        // Dropping the set ends these tasks.
        let mut background = JoinSet::new();
        background.spawn(services.database.clone().follow_primary());
        background.spawn(services.readiness.clone().maintain());
        background.spawn(services.tokens.clone().maintain());
        background.spawn(services.queue.clone().maintain());
        if let Some(period) = services.config.gc_every {
            let (artifacts, policy) = (services.artifacts.clone(), services.config.retention);
            background.spawn(retention::collect_every(period, artifacts, policy));
        }

        let listener = listener.tap_io(|socket| {
            if let Err(error) = socket.set_nodelay(true) {
                tracing::debug!("cannot set TCP_NODELAY: {error}");
            }
        });
        // Served as it is, a router is rebuilt for each connection.
        let router = self.router()?.into_make_service();
        let closing = self.closing.clone().cancelled_owned();
        let server = match services.config.tls.clone() {
            Some(identity) => axum::serve(TlsListener::new(listener, identity), router)
                .with_graceful_shutdown(closing)
                .into_future()
                .boxed(),
            None => axum::serve(listener, router)
                .with_graceful_shutdown(closing)
                .into_future()
                .boxed(),
        };
        let served = tokio::select! {
            result = server => {
                result.map_err(|error| Error::Internal(format!("the listener failed: {error}")))
            }
            () = self.shut_down() => Ok(()),
        };
        // Only the charts would miss these counts.
        let _ = timeout(FINAL_WRITE_TIMEOUT, services.queue.record_activity()).await;
        served
    }

    /// Layers see a request from the last to the first.
    fn router(&self) -> Result<Router> {
        let services = &self.services;
        let (shared, readiness) = (Arc::new(services.clone()), services.readiness.clone());
        let web = rest::routes()?
            .merge(dashboard::routes())
            .route("/metrics", get(observe::metrics));
        Ok(grpc::routes(services)?
            .add_service(HealthServer::new(readiness.grpc_health()))
            .into_axum_router()
            .route("/healthz", get(async || "ok\n"))
            .route("/readyz", get(async move || readiness.page()))
            .fallback(responses::no_such_route)
            .merge(web.with_state(shared.clone()))
            .layer(from_fn_with_state(shared.clone(), access::guard))
            .layer(from_fn(versions::guard))
            .layer(from_fn_with_state(shared, responses::finish))
            .layer(from_fn_with_state(
                services.queue.metrics.clone(),
                observe::time,
            )))
    }

    /// Returns when the calls in progress have had their time.
    async fn shut_down(&self) {
        self.shutdown.cancelled().await;
        self.services.readiness.begin_shutdown();
        sleep(self.services.config.shutdown_delay).await;
        self.closing.cancel();
        sleep(SHUTDOWN_GRACE).await;
    }
}

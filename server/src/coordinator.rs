//! Puts the coordinator's parts together, and serves them on one port.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::middleware::{from_fn, from_fn_with_state};
use axum::routing::get;
use axum::serve::ListenerExt;
use bytesize::ByteSize;
use futures::FutureExt;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tonic_health::pb::health_server::HealthServer;

use crate::artifacts::Artifacts;
use crate::queue::Queue;
use crate::readiness::Readiness;
use crate::retention::{self, Policy};
use crate::store::Store;
use crate::tls::TlsListener;
use crate::{
    Database, Error, Identity, Result, StoreConfig, Tokens, access, dashboard, grpc, observe, rest,
    versions, web,
};

/// How long calls in progress get to finish at shutdown.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);
const LAST_WRITE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Config {
    pub store: StoreConfig,
    /// Without it, the port is not encrypted.
    pub tls: Option<Identity>,
    /// How long a silent worker keeps its jobs. Shorter recovers sooner, and costs more heartbeats.
    pub lease: Duration,
    /// How long to go on serving, though not ready, so that a load balancer can turn away first.
    pub shutdown_delay: Duration,
    pub limits: ServerLimits,
    pub retention: Policy,
    /// How often the farm applies `retention` by itself, if at all.
    pub gc_every: Option<Duration>,
}

#[derive(Clone, Copy, Debug)]
pub struct ServerLimits {
    pub max_blob: ByteSize,
    pub max_spec: ByteSize,
    /// For one step of one job.
    pub max_children: usize,
}

#[derive(Clone)]
pub struct Coordinator {
    pub(crate) queue: Queue,
    pub(crate) artifacts: Artifacts,
    pub(crate) tokens: Tokens,
    pub(crate) readiness: Readiness,
    pub(crate) config: Config,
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
        config.retention.validate()?;
        database.check_schema().await?;
        let store = Arc::new(Store::open(&config.store, &database.pool).await?);
        let artifacts = Artifacts {
            pool: database.pool.clone(),
            store: store.clone(),
            max_blob: config.limits.max_blob,
        };
        let closing = CancellationToken::new();
        Ok(Self {
            queue: Queue::new(artifacts.clone(), &config, closing.clone())?,
            tokens: Tokens::new(&database),
            readiness: Readiness::new(database, store).await,
            artifacts,
            config,
            shutdown,
            closing,
        })
    }

    pub async fn serve(self, listener: TcpListener) -> Result<()> {
        // Dropping the set ends these tasks.
        let mut background = JoinSet::new();
        background.spawn(self.readiness.clone().maintain());
        background.spawn(self.tokens.clone().maintain());
        background.spawn(self.queue.clone().maintain());
        if let Some(period) = self.config.gc_every {
            let (artifacts, policy) = (self.artifacts.clone(), self.config.retention);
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
        let server = match self.config.tls.clone() {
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
            () = self.wind_down() => Ok(()),
        };
        // Only the charts would miss these counts.
        let _ = timeout(LAST_WRITE, self.queue.record_activity()).await;
        served
    }

    /// Layers see a request from the last to the first.
    fn router(&self) -> Result<Router> {
        let readiness = self.readiness.clone();
        let web = rest::routes()?
            .merge(dashboard::routes())
            .route("/metrics", get(observe::metrics));
        Ok(grpc::routes(self)?
            .add_service(HealthServer::new(readiness.grpc_health()))
            .into_axum_router()
            .route("/healthz", get(async || "ok\n"))
            .route("/readyz", get(async move || readiness.page()))
            .fallback(web::no_such_route)
            .merge(web.with_state(Arc::new(self.clone())))
            .layer(from_fn_with_state(self.tokens.clone(), access::guard))
            .layer(from_fn(versions::guard))
            .layer(from_fn(web::finish))
            .layer(from_fn_with_state(
                self.queue.metrics.clone(),
                observe::time,
            )))
    }

    /// Returns when the calls in progress have had their time.
    async fn wind_down(&self) {
        self.shutdown.cancelled().await;
        self.readiness.begin_shutdown();
        sleep(self.config.shutdown_delay).await;
        self.closing.cancel();
        sleep(SHUTDOWN_GRACE).await;
    }
}

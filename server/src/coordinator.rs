//! Puts the coordinator's parts together, and serves them on one port.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use axum::http::StatusCode;
use axum::routing::get;
use axum::serve::ListenerExt;
use bytesize::ByteSize;
use kiln_proto::Invalid;
use object_store::local::LocalFileSystem;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;

use crate::artifacts::Artifacts;
use crate::queue::Queue;
use crate::{Database, Error, Result, Tokens, access, grpc};

/// How long calls in progress get to finish at shutdown.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub struct Config {
    /// The folder that holds the blobs. All coordinators of a farm must share it.
    pub store: PathBuf,
    /// How long a silent worker keeps its jobs. Shorter recovers sooner, and costs more heartbeats.
    pub lease: Duration,
    pub limits: Limits,
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub max_blob: ByteSize,
    pub max_spec: ByteSize,
    /// For one step of one job.
    pub max_children: usize,
}

#[derive(Clone)]
pub struct Coordinator {
    database: Database,
    pub(crate) queue: Queue,
    pub(crate) artifacts: Artifacts,
    pub(crate) tokens: Tokens,
    shutdown: CancellationToken,
}

impl Coordinator {
    /// A coordinator that will serve until `shutdown` is cancelled.
    pub async fn new(
        database: Database,
        config: Config,
        shutdown: CancellationToken,
    ) -> Result<Self> {
        database.check_schema().await?;
        fs::create_dir_all(&config.store).map_err(|error| {
            Invalid::new(
                "store",
                format!("{} cannot be made: {error}", config.store.display()),
            )
        })?;
        let artifacts = Artifacts {
            pool: database.pool.clone(),
            store: Arc::new(LocalFileSystem::new_with_prefix(&config.store)?.with_fsync(true)),
            max_blob: config.limits.max_blob,
        };
        Ok(Self {
            queue: Queue::new(artifacts.clone(), &config, shutdown.clone()),
            tokens: Tokens::new(&database),
            artifacts,
            database,
            shutdown,
        })
    }

    pub async fn serve(self, listener: TcpListener) -> Result<()> {
        let (reporter, health) = tonic_health::server::health_reporter();
        // Dropping the set ends these tasks.
        let mut background = JoinSet::new();
        background.spawn(report_health(self.database.clone(), reporter));
        background.spawn(self.queue.clone().maintain());

        let database = self.database.clone();
        let ready = async move || match database.is_reachable().await {
            true => (StatusCode::OK, "ready\n"),
            false => (
                StatusCode::SERVICE_UNAVAILABLE,
                "the database is unreachable\n",
            ),
        };
        let router = grpc::routes(&self)?
            .add_service(health)
            .into_axum_router()
            .route("/healthz", get(async || "ok\n"))
            .route("/readyz", get(ready))
            .layer(axum::middleware::from_fn_with_state(
                self.tokens,
                access::guard,
            ));

        let listener = listener.tap_io(|socket| {
            if let Err(error) = socket.set_nodelay(true) {
                tracing::debug!("cannot set TCP_NODELAY: {error}");
            }
        });
        let server = axum::serve(listener, router)
            .with_graceful_shutdown(self.shutdown.clone().cancelled_owned());
        let out_of_time = async {
            self.shutdown.cancelled().await;
            tokio::time::sleep(SHUTDOWN_GRACE).await;
            io::Result::Ok(())
        };
        tokio::select! {
            result = server => result,
            result = out_of_time => result,
        }
        .map_err(|error| Error::Internal(format!("the listener failed: {error}")))
    }
}

async fn report_health(database: Database, reporter: HealthReporter) {
    let mut reported = ServingStatus::Serving;
    loop {
        tokio::time::sleep(Duration::from_secs(2)).await;
        let status = match database.is_reachable().await {
            true => ServingStatus::Serving,
            false => ServingStatus::NotServing,
        };
        if status != reported {
            reporter.set_service_status("", status).await;
            reported = status;
        }
    }
}

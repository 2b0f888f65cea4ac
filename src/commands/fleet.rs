//! `kiln server`, `kiln worker` and `kiln migrate`: the parts of a farm.

use std::path::PathBuf;

use kiln_client::cli::terminal::Output;
use kiln_client::{Error, Result};
use kiln_proto::v1::Role;
use kiln_server::{Config, Coordinator, Database, Identity, Tokens};
use kiln_worker::{Health, Worker};
use serde_json::json;

use super::from_server;
use super::probes::ProbeOptions;
use crate::options::{CoordinatorOptions, Globals, StoreOptions, WorkerOptions};
use crate::signals;

#[derive(Debug, clap::Args)]
pub struct DatabaseOptions {
    /// The farm's database, as postgres://USER:PASSWORD@HOST/NAME
    #[arg(
        long,
        global = true,
        env = "KILN_DATABASE_URL",
        value_name = "URL",
        hide_env_values = true
    )]
    pub database_url: Option<String>,
}

fn needed<T>(value: Option<T>, flag: &str, variable: &str) -> Result<T> {
    value.ok_or_else(|| Error::BadInput(format!("this command needs {flag} or {variable}")))
}

impl DatabaseOptions {
    pub async fn connect(&self) -> Result<Database> {
        let url = needed(
            self.database_url.as_ref(),
            "--database-url",
            "KILN_DATABASE_URL",
        )?;
        Database::connect(url).await.map_err(|error| match error {
            kiln_server::Error::Database(cause) => Error::Unreachable(format!(
                "cannot connect to the database: {cause}; check database_url"
            )),
            other => from_server(other),
        })
    }
}

#[derive(Debug, clap::Args)]
pub struct MigrateArgs {
    #[command(flatten)]
    database: DatabaseOptions,
    /// Also make this secret, of 32 or more random characters, an admin's token
    #[arg(
        long,
        env = "KILN_ADMIN_TOKEN",
        value_name = "SECRET",
        hide_env_values = true
    )]
    admin_token: Option<String>,
    /// The same, for a worker's
    #[arg(
        long,
        env = "KILN_WORKER_TOKEN",
        value_name = "SECRET",
        hide_env_values = true
    )]
    worker_token: Option<String>,
    /// The same, for a viewer's
    #[arg(
        long,
        env = "KILN_VIEWER_TOKEN",
        value_name = "SECRET",
        hide_env_values = true
    )]
    viewer_token: Option<String>,
}

impl MigrateArgs {
    pub async fn execute(self, output: Output) -> Result<()> {
        let database = self.database.connect().await?;
        let applied = database.migrate().await.map_err(from_server)?;
        let tokens = Tokens::new(&database);
        // The weakest first, so that a secret which is given twice never becomes an admin's.
        for (role, secret) in [
            (Role::Viewer, self.viewer_token),
            (Role::Worker, self.worker_token),
            (Role::Admin, self.admin_token),
        ] {
            if let Some(secret) = secret {
                tokens
                    .adopt(role, secret.trim())
                    .await
                    .map_err(from_server)?;
            }
        }
        output.print(
            || json!({ "applied": applied }),
            || format!("the schema is up to date; migrations applied: {applied}"),
        )
    }
}

#[derive(Debug, clap::Args)]
pub struct ServerArgs {
    #[command(flatten)]
    database: DatabaseOptions,
    /// The port's certificate chain, in PEM. A renewed one is picked up without a restart
    #[arg(long, env = "KILN_TLS_CERT", value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, env = "KILN_TLS_KEY", value_name = "FILE")]
    tls_key: Option<PathBuf>,
    /// How long to go on serving after SIGTERM, though not ready, while a load balancer turns away
    #[arg(
        long,
        env = "KILN_SHUTDOWN_DELAY",
        value_name = "DURATION",
        default_value = "0s"
    )]
    shutdown_delay: humantime::Duration,
    #[command(flatten)]
    coordinator: CoordinatorOptions,
    #[command(flatten)]
    store: StoreOptions,
}

impl ServerArgs {
    pub async fn execute(self, globals: &Globals) -> Result<()> {
        globals.start_logging();
        crate::open_files::allow_all();
        let tls = match (&self.tls_cert, &self.tls_key) {
            (Some(chain), Some(key)) => Some(Identity::load(chain, key)?),
            (None, None) => None,
            _ => {
                return Err(Error::BadInput(
                    "TLS needs both --tls-cert and --tls-key".into(),
                ));
            }
        };
        let config = Config {
            tls,
            shutdown_delay: self.shutdown_delay.into(),
            ..self.coordinator.config(self.store.config(globals)?)
        };
        let (listener, url) = self.coordinator.bind(config.tls.is_some())?;
        let database = self.database.connect().await?;
        let shutdown = signals::shutdown()?;
        let coordinator = Coordinator::new(database, config, shutdown.drain);
        let coordinator = coordinator.await.map_err(from_server)?;
        globals
            .output()
            .print(|| json!({ "url": url }), || format!("listening on {url}"))?;
        let served = shutdown
            .hurry
            .run_until_cancelled(coordinator.serve(listener))
            .await;
        served.unwrap_or(Ok(())).map_err(from_server)
    }
}

#[derive(Debug, clap::Args)]
pub struct WorkerArgs {
    /// The folder for scratch files and cached inputs [default: KILN_HOME/work]
    #[arg(long, env = "KILN_WORK_DIR", value_name = "DIR")]
    work_dir: Option<PathBuf>,
    /// How long running jobs get to finish after SIGTERM, before they are handed back
    #[arg(
        long,
        env = "KILN_GRACE",
        value_name = "DURATION",
        default_value = "25s"
    )]
    grace: humantime::Duration,
    /// Only declare its pool, so that the farm knows of it while it has no workers
    #[arg(long)]
    declare_pool: bool,
    #[command(flatten)]
    probes: ProbeOptions,
    #[command(flatten)]
    worker: WorkerOptions,
}

impl WorkerArgs {
    pub async fn execute(self, globals: &Globals) -> Result<()> {
        globals.start_logging();
        let client = globals.connector()?.lazy(
            needed(globals.server(), "--server", "KILN_SERVER")?,
            globals.token(),
        )?;
        let work_dir = match self.work_dir {
            Some(folder) => folder,
            None => globals.home()?.join("work"),
        };
        let config = self.worker.config(work_dir, self.grace.into());
        if self.declare_pool {
            let pool = needed(config.pool.as_ref(), "--pool", "KILN_POOL")?;
            client
                .declare_pool(pool, config.capabilities().await?)
                .await?;
            return globals.output().print(
                || json!({ "pool": pool }),
                || format!("declared the pool {pool}"),
            );
        }
        let shutdown = signals::shutdown()?;
        tracing::info!("joining {}", client.address());
        let health = Health::default();
        let _probes = self.probes.serve(&health, &shutdown).await?;
        let joining = Worker::join_reporting(client, config, health);
        match shutdown
            .drain
            .run_until_cancelled(joining)
            .await
            .transpose()?
        {
            Some(worker) => {
                tracing::info!("ready for jobs");
                worker.run(shutdown).await
            }
            None => Ok(()),
        }
    }
}

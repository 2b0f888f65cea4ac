//! `kiln server`, `kiln worker` and `kiln migrate`: the parts of a farm.

use std::path::PathBuf;

use kiln_client::cli::terminal::Output;
use kiln_client::{Client, Error, Result};
use kiln_server::{Coordinator, Database};
use kiln_worker::Worker;
use serde_json::json;

use super::from_server;
use crate::options::{CoordinatorOptions, Globals, WorkerOptions};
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
}

impl MigrateArgs {
    pub async fn execute(self, output: Output) -> Result<()> {
        let applied = self
            .database
            .connect()
            .await?
            .migrate()
            .await
            .map_err(from_server)?;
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
    /// The folder for files, which all coordinators must share [default: KILN_HOME/store]
    #[arg(long, env = "KILN_STORE", value_name = "DIR")]
    store: Option<PathBuf>,
    #[command(flatten)]
    coordinator: CoordinatorOptions,
}

impl ServerArgs {
    pub async fn execute(self, globals: &Globals) -> Result<()> {
        globals.start_logging();
        crate::open_files::allow_all();
        let store = match self.store {
            Some(url) if url.to_string_lossy().contains("://") => {
                return Err(Error::BadInput(
                    "store must be a folder's path, not a URL".into(),
                ));
            }
            Some(folder) => folder,
            None => globals.home()?.join("store"),
        };
        let (listener, url) = self.coordinator.bind().await?;
        let database = self.database.connect().await?;
        let stop = signals::shutdown()?.drain;
        let coordinator = Coordinator::new(database, self.coordinator.config(store), stop);
        let coordinator = coordinator.await.map_err(from_server)?;
        globals
            .output()
            .print(|| json!({ "url": url }), || format!("listening on {url}"))?;
        coordinator.serve(listener).await.map_err(from_server)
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
    #[command(flatten)]
    worker: WorkerOptions,
}

impl WorkerArgs {
    pub async fn execute(self, globals: &Globals) -> Result<()> {
        globals.start_logging();
        let client = Client::lazy(
            needed(globals.server(), "--server", "KILN_SERVER")?,
            globals.token(),
        )?;
        let work_dir = match self.work_dir {
            Some(folder) => folder,
            None => globals.home()?.join("work"),
        };
        let shutdown = signals::shutdown()?;
        tracing::info!("joining {}", client.address());
        let joining = Worker::join(client, self.worker.config(work_dir, self.grace.into()));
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

//! `kiln worker`: one of a farm's workers.

use kiln_client::Result;
use kiln_worker::{Health, Worker};
use serde_json::json;

use super::probes::ProbeOptions;
use crate::options::{Globals, WorkerOptions, needed};
use crate::signals;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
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

impl Args {
    pub(crate) async fn execute(self, globals: &Globals) -> Result<()> {
        globals.start_logging();
        let client = globals.connector()?.lazy(
            needed(globals.server(), "--server", "KILN_SERVER")?,
            globals.given_token(),
        )?;
        let work_dir = match &self.worker.work_dir {
            Some(folder) => folder.clone(),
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
                Ok(worker.run(shutdown).await?)
            }
            None => Ok(()),
        }
    }
}

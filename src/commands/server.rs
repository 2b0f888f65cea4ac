//! `kiln server`: one of a farm's coordinators.

use std::path::PathBuf;

use kiln_client::{Error, Result};
use kiln_server::{Config, Coordinator, Identity};
use serde_json::json;

use super::from_server;
use crate::options::{CoordinatorOptions, DatabaseOptions, Globals, OidcOptions, StoreOptions};
use crate::signals;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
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
    #[command(flatten)]
    oidc: OidcOptions,
}

impl Args {
    pub(crate) async fn execute(self, globals: &Globals) -> Result<()> {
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
            oidc: self.oidc.config()?,
            shutdown_delay: self.shutdown_delay.into(),
            ..self.coordinator.config(self.store.config(globals)?)
        };
        let (listener, url) = self.coordinator.bind(config.tls.is_some(), globals)?;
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

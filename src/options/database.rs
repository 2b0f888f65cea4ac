//! The farm's database, for the commands that go straight to it.

use kiln_client::{Error, Result};
use kiln_server::Database;

use super::needed;
use crate::commands::from_server;

#[derive(Debug, clap::Args)]
pub(crate) struct DatabaseOptions {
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

impl DatabaseOptions {
    pub(crate) async fn connect(&self) -> Result<Database> {
        let url = needed(
            self.database_url.as_ref(),
            "--database-url",
            "KILN_DATABASE_URL",
        )?;
        Database::connect(url).await.map_err(|error| match error {
            kiln_server::Error::Database(cause) => {
                let cause = kiln_server::explain(&cause);
                let advice = tls_advice(&cause);
                Error::Unreachable(format!("cannot connect with database_url: {cause}{advice}"))
            }
            other => from_server(other),
        })
    }
}

fn tls_advice(cause: &str) -> &'static str {
    if cause.contains("does not support TLS") {
        "; turn TLS on in Postgres or, if the network is trusted, add sslmode=disable to the URL"
    } else if cause.contains("certificate") {
        "; name the authority that signed it with sslrootcert=FILE in the URL, and use the host \
         name that is in it"
    } else {
        ""
    }
}

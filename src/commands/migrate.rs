//! `kiln migrate`: a farm's schema, and its first tokens.

use kiln_cli::terminal::Output;
use kiln_client::Result;
use kiln_proto::v1::Role;
use kiln_server::Tokens;
use serde_json::json;

use super::from_server;
use crate::options::DatabaseOptions;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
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

impl Args {
    pub(crate) async fn execute(self, output: Output) -> Result<()> {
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

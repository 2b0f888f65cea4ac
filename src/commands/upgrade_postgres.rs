//! `kiln upgrade-postgres`: the embedded stack's data, under a newer Postgres.

use std::path::PathBuf;

use kiln_client::{Error, Result};
use serde_json::json;

use crate::options::Globals;
use crate::stack::{self, Home, Programs};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The folder with the `initdb` of the Postgres that wrote the data [default: look for it]
    #[arg(long, value_name = "DIR")]
    from: Option<PathBuf>,
}

impl Args {
    pub(crate) async fn execute(self, globals: &Globals) -> Result<()> {
        let home = Home::open(globals)?;
        let (folder, refuse) = (home.postgres(), |problem: &str| {
            Error::BadInput(problem.into())
        });
        let ownership = home.gate()?.try_own()?;
        let _ownership =
            ownership.ok_or_else(|| refuse("the embedded stack is running; stop it first"))?;
        if !folder.join("data").exists() {
            return Err(refuse(
                "the embedded stack has no data to upgrade; check KILN_HOME",
            ));
        }
        let older = Programs::find(self.from.as_deref(), Some(&folder)).await?;
        let newer = Programs::find(globals.postgres_bin.as_deref(), None).await?;
        let (from, to) = (older.major_version, newer.major_version);
        if to <= from {
            return Err(refuse(&format!(
                "the data is that of Postgres {from}, and {} has no newer one; name its folder with --postgres-bin",
                newer.folder.display()
            )));
        }
        let backup = stack::upgrade(&folder, &older, &newer).await?;
        let backup = backup.display().to_string();
        globals.output().print(
            || json!({ "from": from, "to": to, "backup": backup }),
            || format!("moved the data from Postgres {from} to {to}; the older copy is in {backup}, which you can remove"),
        )
    }
}

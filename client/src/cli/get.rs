//! `kiln get`: a job's files.

use std::path::PathBuf;

use kiln_proto::JobId;

use super::terminal::{Output, note};
use super::{json, run};
use crate::{Client, Error, Result};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The job's id
    job: JobId,
    /// The folder to download into
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

impl Args {
    pub async fn execute(self, client: &Client, output: Output) -> Result<()> {
        super::destination::check_writable(&self.out)?;
        let (id, job) = (self.job, client.job(self.job).await?);
        if !job.state().has_ended() {
            return Err(Error::BadInput(format!(
                "job {id} is still {}; wait for it with `kiln jobs watch {id}`",
                job.state()
            )));
        }
        let paths = client.download_result(&job, &self.out).await?;
        if paths.is_empty() {
            run::verdict(&job)?;
            note("the job has no files");
        }
        let lines = || {
            paths
                .iter()
                .map(|path| format!("{}\n", path.display()))
                .collect::<String>()
        };
        output.print(|| json::delivery(&job, &paths), lines)
    }
}

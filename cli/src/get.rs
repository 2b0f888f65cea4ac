//! `kiln get`: a job's files.

use std::path::PathBuf;

use kiln_proto::JobId;

use crate::interrupts::Interrupts;
use crate::terminal::{Output, note};
use crate::{execute, json};
use kiln_client::{Client, Error, Result};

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
        let (id, job) = (self.job, client.job(self.job).await?);
        if !job.state().has_ended() {
            return Err(Error::BadInput(format!(
                "job {id} is still {}; wait for it with `kiln jobs watch {id}`",
                job.state()
            )));
        }
        let download = client.download_result(&job, &self.out);
        let paths = Interrupts::catch()?.during(download).await?;
        execute::note_if_set_aside(&job, &paths);
        match execute::verdict(&job) {
            Err(failure) if paths.is_empty() => return Err(failure),
            Err(failure) => note(format_args!("note: the job did not succeed: {failure}")),
            Ok(()) if paths.is_empty() => note("the job has no files"),
            Ok(()) => {}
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

//! `kiln bench`: the benchmarks.

mod crew;
mod queue;

use kiln_client::Result;
use kiln_client::cli::gather;

use crate::cli::{run_job, with_farm};
use crate::options::Globals;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Measure how fast a worker's storage serves scattered rows
    Gather(Box<gather::bench::Args>),
    /// Measure the service itself, with jobs that do nothing
    Queue(queue::Args),
}

impl Command {
    pub async fn execute(self, globals: &Globals) -> Result<()> {
        match self {
            Self::Gather(args) => run_job(globals, args.prepare()?).await,
            Self::Queue(args) => {
                let measure = async |client: &_| args.execute(client, globals.output()).await;
                with_farm(globals, false, measure).await
            }
        }
    }
}

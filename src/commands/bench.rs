//! `kiln bench`: the benchmarks.

mod crew;
mod queue;

use kiln_client::Result;

use crate::cli::with_farm;
use crate::options::Globals;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Measure the service itself, with jobs that do nothing
    Queue(queue::Args),
}

impl Command {
    pub async fn execute(self, globals: &Globals) -> Result<()> {
        match self {
            Self::Queue(args) => {
                let measure = async |client: &_| args.execute(client, globals.output()).await;
                with_farm(globals, false, measure).await
            }
        }
    }
}

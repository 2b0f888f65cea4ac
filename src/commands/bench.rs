//! `kiln bench`: the benchmarks.

mod bench_workers;
mod queue;

use kiln_cli::compare;
use kiln_cli::subcommands::JobCommand;
use kiln_client::Result;

use crate::farm::with_farm;
use crate::one_off_worker;
use crate::options::Globals;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    #[command(flatten)]
    Job(JobCommand<true>),
    /// Judge the change between two results, and fail on a regression
    Compare(compare::Args),
    /// Measure the service itself, with jobs that do nothing
    Queue(queue::Args),
}

impl Command {
    pub(crate) async fn execute(self, globals: &Globals) -> Result<()> {
        match self {
            Self::Job(job) => one_off_worker::run(job, globals).await,
            Self::Compare(args) if args.needs_farm() => {
                let compare = async |client: &_| args.execute(Some(client), globals.output()).await;
                with_farm(globals, false, compare).await
            }
            Self::Compare(args) => args.execute(None, globals.output()).await,
            Self::Queue(args) => {
                let measure = async |client: &_| args.execute(client, globals.output()).await;
                with_farm(globals, false, measure).await
            }
        }
    }
}

//! `kiln bench`: the benchmarks.

mod bench_workers;
mod queue;

use kiln_cli::{compare, gather, model, rollout};
use kiln_client::Result;

use crate::farm::with_farm;
use crate::formats::FORMATS;
use crate::job::run_job;
use crate::options::Globals;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Measure MuJoCo's steps per second, as MJX's testspeed does
    Rollout(Box<rollout::Args>),
    /// Measure an ONNX model on one back end, and check its outputs
    Model(Box<model::Args>),
    /// Judge the change between two results, and fail on a regression
    Compare(compare::Args),
    /// Measure how fast a worker's storage serves scattered rows
    Gather(Box<gather::bench::Args>),
    /// Measure the service itself, with jobs that do nothing
    Queue(queue::Args),
}

impl Command {
    pub async fn execute(self, globals: &Globals) -> Result<()> {
        match self {
            Self::Rollout(args) => run_job(globals, args.prepare()?).await,
            Self::Model(args) => run_job(globals, args.prepare(&FORMATS)?).await,
            Self::Compare(args) if args.needs_farm() => {
                let compare = async |client: &_| args.execute(Some(client), globals.output()).await;
                with_farm(globals, false, compare).await
            }
            Self::Compare(args) => args.execute(None, globals.output()).await,
            Self::Gather(args) => run_job(globals, args.prepare()?).await,
            Self::Queue(args) => {
                let measure = async |client: &_| args.execute(client, globals.output()).await;
                with_farm(globals, false, measure).await
            }
        }
    }
}

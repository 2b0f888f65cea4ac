//! `kiln tune`: the search for the inlining decisions that give the smallest code.

use std::path::{Path, PathBuf};

use kiln_proto::v1::TuneSpec;

use crate::corpus::{Programs, Source};
use crate::run::{Draft, Run};
use crate::scheduling::Scheduling;
use kiln_client::Result;

const DEFAULT_BUDGET: u32 = 50;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: Source,
    /// The folder for the objects, their decisions, the TFRecord and the report
    #[arg(long, value_name = "DIR", required_unless_present = "detach")]
    out: Option<PathBuf>,
    /// The most runs of clang for a module, on average
    #[arg(long, value_name = "N", default_value_t = DEFAULT_BUDGET)]
    budget: u32,
    #[command(flatten)]
    pub programs: Programs,
    #[command(flatten)]
    scheduling: Scheduling,
}

impl Args {
    pub fn prepare(self) -> Result<Run> {
        Run::new(draft(self.source, self.budget)?, self.scheduling, self.out)
    }
}

pub(crate) fn draft_of_table(table: Source, job_file: &Path) -> Result<Draft> {
    let budget = table.budget.unwrap_or(DEFAULT_BUDGET);
    draft(table.beside(job_file), budget)
}

fn draft(source: Source, budget: u32) -> Result<Draft> {
    source.into_draft(|manifest, corpus, options| {
        manifest.check_deliverable()?;
        let spec = TuneSpec {
            corpus: Some(corpus),
            options: Some(options),
            budget,
            step: None,
        };
        Ok(spec.into())
    })
}

//! `kiln tune`: the search for the inlining decisions that give the smallest code.

use std::path::{Path, PathBuf};

use kiln_proto::v1::{JobRequest, TuneSpec};

use super::corpus::{Programs, Source, Table};
use super::run::{Draft, Run, Scheduling};
use crate::Result;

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

pub(super) fn draft_of_table(table: Table, job_file: &Path) -> Result<Draft> {
    let budget = table.budget.unwrap_or(DEFAULT_BUDGET);
    draft(table.into_source(job_file), budget)
}

fn draft(source: Source, budget: u32) -> Result<Draft> {
    let loaded = source.load()?;
    loaded.manifest.check_deliverable()?;
    let spec = TuneSpec {
        corpus: Some(loaded.corpus),
        options: Some(loaded.options),
        budget,
        step: None,
    };
    let mut draft = Draft::new(JobRequest::new(spec));
    (draft.request.name, draft.inputs) = (loaded.name, loaded.inputs);
    Ok(draft)
}

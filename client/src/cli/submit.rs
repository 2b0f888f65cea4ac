//! `kiln submit`: any job, from a file.

use std::path::PathBuf;

use super::job_file;
use super::pipeline::PimFormats;
use super::run::{Run, Scheduling};
use super::sweep::PointLimit;
use crate::Result;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A job file in TOML, YAML or JSON
    file: PathBuf,
    /// The folder to download the job's files into
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    limit: PointLimit,
    #[command(flatten)]
    scheduling: Scheduling,
}

impl Args {
    pub fn prepare(self, formats: &PimFormats) -> Result<Run> {
        let draft = job_file::read(&self.file, formats)?;
        self.limit.check(&draft, &self.file)?;
        Run::new(draft, self.scheduling, self.out)
    }
}

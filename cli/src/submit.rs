//! `kiln submit`: any job, from a file.

use std::path::PathBuf;

use crate::formats::Formats;
use crate::job_file;
use crate::limits::LimitFlags;
use crate::run::Run;
use crate::scheduling::Scheduling;
use kiln_client::Result;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A job file in TOML, YAML or JSON
    file: PathBuf,
    /// The folder to download the job's files into
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    limits: LimitFlags,
    #[command(flatten)]
    scheduling: Scheduling,
}

impl Args {
    pub fn prepare(self, formats: &Formats) -> Result<Run> {
        let mut draft = job_file::read(&self.file, self.out.as_deref(), formats, &self.limits)?;
        draft.inputs.protect(&self.file);
        Run::new(draft, self.scheduling, self.out)
    }
}

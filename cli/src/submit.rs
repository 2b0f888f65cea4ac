//! `kiln submit`: any job, from a file.

use std::path::PathBuf;

use crate::draft::JobFileContext;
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
    pub fn prepare(self) -> Result<Run> {
        let mut draft = job_file::read(&self.context())?;
        draft.inputs.protect(&self.file);
        Run::new(draft, self.scheduling, self.out)
    }

    /// Takes what the file would hold. Its name then serves only in messages.
    pub fn prepare_with(self, content: serde_json::Value) -> Result<Run> {
        let draft = job_file::from_value(content, &self.context())?;
        Run::new(draft, self.scheduling, self.out)
    }

    fn context(&self) -> JobFileContext<'_> {
        JobFileContext {
            path: &self.file,
            out: self.out.as_deref(),
            limits: &self.limits,
        }
    }
}

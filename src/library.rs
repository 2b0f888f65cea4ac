//! The commands as calls, for a binding to another language. A call is parsed as a command line
//! is, over the same settings, so it has the same options and messages. None of them exits,
//! catches a signal or writes to stdout.

mod call;
mod farm;
mod result;

use std::path::Path;

use kiln_cli::run::Run;
use kiln_cli::terminal::Output;
use kiln_client::{Error, Result};
use kiln_worker::in_process::{InProcess, Watcher};
use serde_json::Value;

use crate::cli::Command;
use crate::commands::bench;
use crate::options::{Globals, WorkerOptions};
pub use call::{Call, Given};
pub use farm::Farm;
pub use kiln_worker::kinds::gather_failure;
pub use result::KeptResult;

/// The options that say how a farm is to run a job.
const SCHEDULING: &str = "Scheduling";

impl Call {
    /// `kiln simulate`, as its JSON. A timeline is kept only if `go_on` succeeds.
    pub fn simulate(&self, go_on: impl FnOnce() -> Result<()>) -> Result<Value> {
        match self.parse(&[])?.command {
            Command::Simulate(args) => Ok(args.simulate(|| Ok(go_on))?.to_json()),
            _ => Err(self.is_not("`simulate`")),
        }
    }

    /// `kiln run`. It stops when `go_on` fails.
    pub fn run_bundle(&self, go_on: &mut dyn FnMut() -> Result<()>) -> Result<usize> {
        match self.parse(&[])?.command {
            Command::Run(args) => args.run(go_on),
            _ => Err(self.is_not("`run`")),
        }
    }

    /// Runs a job in this process, and keeps its result in `folder`, which is absolute and empty.
    pub fn run_in_process(&self, folder: &Path, watcher: Box<Watcher>) -> Result<KeptResult> {
        if let Some(name) = self
            .options_under(SCHEDULING)?
            .iter()
            .find(|it| **it != "no_cache")
        {
            return Err(Error::BadInput(format!(
                "`{name}` is for a job on a farm; give `server`, or leave it out"
            )));
        }
        let (run, globals) = self.prepare(&[])?;
        let options: WorkerOptions = crate::settings::group(&globals)?;
        let scratch = tempfile::tempdir_in(folder).map_err(|error| Error::file(folder, error))?;
        let config = options.config(scratch.path().to_owned(), std::time::Duration::ZERO);
        if let Some(file) = run.request().required_spec()?.dataset()
            && !config.datasets.contains_key(&file.name)
        {
            return Err(Error::BadInput(format!(
                "{file}: this machine has no such dataset; name its folder in KILN_DATASETS, or give `server`"
            )));
        }
        let here = InProcess::new(scratch.path(), run.inputs(), &config.datasets, watcher)?;
        let job = here.run(run.request().clone());
        KeptResult::copy(job, &here, folder)?.also_in(run.destination())
    }

    /// Makes every check of a job that needs no farm. `globals` are words for the whole command.
    fn prepare(&self, globals: &[std::ffi::OsString]) -> Result<(Run, Globals)> {
        let cli = self.parse(globals)?;
        let run = match (cli.command, &self.content) {
            (Command::Job(job), _) => job.prepare(Output::Text)?,
            (Command::Bench(bench::Command::Job(job)), _) => job.prepare(Output::Text)?,
            (Command::Submit(args), None) => Some(args.prepare()?),
            (Command::Submit(args), Some(content)) => Some(args.prepare_with(content.clone())?),
            _ => None,
        };
        Ok((run.ok_or_else(|| self.is_not("a job"))?, cli.globals))
    }

    fn is_not(&self, wanted: &str) -> Error {
        Error::BadInput(format!("`{}` is not {wanted}", self.command.join(" ")))
    }
}

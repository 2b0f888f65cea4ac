//! `kiln cc`: the compiler launcher.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process;

use kiln_cli::corpus::read_policy;
use kiln_cli::terminal::note;
use kiln_client::{Error, Result};
use kiln_mlgo::launcher::{self, Launcher};
use kiln_mlgo::{Decisions, Policy};
use rustix::process::{Signal, getpid, kill_process};

pub(crate) const NAME: &str = "cc";

/// Run a build's clang command with Kiln's inlining decisions, on this machine
#[derive(Debug, clap::Parser)]
#[command(name = "kiln cc", max_term_width = 100)]
pub(crate) struct Args {
    /// A policy from `kiln train` or from MLGO, `built-in`, or `heuristic` [default: the built-in
    /// one at -Oz and -Os without LTO, else the heuristic]
    #[arg(long, value_name = "POLICY")]
    policy: Option<PathBuf>,
    /// What `kiln tune` delivered, for the modules that have not changed since
    #[arg(long, value_name = "DIR")]
    decisions: Option<PathBuf>,
    /// Add the module or the link to the corpus in this folder
    #[arg(long, value_name = "DIR")]
    capture: Option<PathBuf>,
    /// The compiler and its arguments
    #[arg(value_name = "CLANG", required = true, trailing_var_arg = true)]
    words: Vec<OsString>,
}

impl Args {
    /// Unless Kiln itself fails, the process ends as the compiler did.
    pub(crate) fn execute(self) -> Result<()> {
        let policy = self.policy.map(|path| match path.to_str() {
            Some("heuristic") if !path.exists() => Ok(Policy::HEURISTIC),
            _ => read_policy(&path),
        });
        let open =
            |path: PathBuf| Decisions::open(&path).map_err(|problem| Error::file(&path, problem));
        let launcher = Launcher {
            policy: policy.transpose()?,
            decisions: self.decisions.map(open).transpose()?,
            capture: self.capture,
            warn: |warning| note(format_args!("kiln cc: warning: {warning}")),
        };
        let status = launcher.run(&self.words).map_err(|error| match error {
            launcher::Error::Machine(error) => Error::Failed(error.to_string()),
            other => Error::BadInput(other.to_string()),
        })?;
        if let Some(signal) = status.signal().and_then(Signal::from_named_raw) {
            // If this process survives it, the status is the one that a shell would give.
            let _ = kill_process(getpid(), signal);
        }
        process::exit(status.code().unwrap_or(128 + status.signal().unwrap_or(0)))
    }
}

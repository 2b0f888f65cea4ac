//! What keeps a worker from starting or going on, and what keeps it from taking a kind of job.
//! What goes wrong in one job is that job's `Failure`.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use kiln_proto::Invalid;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A program or folder that the settings name will not do.
    #[error("{}: {problem}", path.display())]
    Unusable { path: PathBuf, problem: String },
    #[error("{}", kiln_client::Error::unreadable(path, source))]
    Unreadable { path: PathBuf, source: io::Error },
    #[error(transparent)]
    Setting(#[from] Invalid),
    /// The coordinator cannot be reached, or refuses this worker.
    #[error(transparent)]
    Coordinator(#[from] kiln_client::Error),
}

impl Error {
    pub(crate) fn unusable(path: &Path, problem: impl fmt::Display) -> Self {
        let (path, problem) = (path.to_owned(), problem.to_string());
        Self::Unusable { path, problem }
    }

    pub(crate) fn unreadable(path: &Path, source: io::Error) -> Self {
        let path = path.to_owned();
        Self::Unreadable { path, source }
    }
}

/// Gives the command that runs a worker its exit status.
impl From<Error> for kiln_client::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Coordinator(error) => error,
            other => Self::BadInput(other.to_string()),
        }
    }
}

/// Why a tool cannot be used on this worker, and what to do about it.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Unavailable {
    #[error("there is no {name}; {remedy}")]
    Missing { name: String, remedy: String },
    #[error("{file} has changed since the worker started; restart the worker, or `kiln up`")]
    Changed { file: String },
    #[error(
        "{cause}. To run them without confinement, set KILN_ALLOW_UNCONFINED=true, or give \
         --allow-unconfined to `kiln worker` or `kiln up`"
    )]
    NoConfinement { cause: String },
    #[error("cannot try clang out: {cause}")]
    Untried { cause: String },
    #[error("{path} ({version}) has no interactive inliner channel; use clang 19 or later")]
    NoInlinerChannel { path: String, version: String },
    #[error(
        "{path} ({version}) failed a trial compile: {cause}. If it needs further files, name them \
         with --tool-reads"
    )]
    TrialFailed {
        path: String,
        version: String,
        cause: String,
    },
}

//! What can go wrong for a client, and the exit status of each case.

use std::path::Path;
use std::{fmt, io};

use kiln_proto::Invalid;
use tonic::{Code, Status};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The caller must change an argument, a setting or a file.
    #[error("{0}")]
    BadInput(String),
    /// The service cannot be reached or started.
    #[error("{0}")]
    Unreachable(String),
    /// The coordinator answered with an error.
    #[error("{}", .0.message())]
    Refused(Status),
    /// The work was tried, and did not succeed.
    #[error("{0}")]
    Failed(String),
}

impl Error {
    /// A file or folder that the caller named cannot be used.
    pub fn file(path: &Path, problem: impl fmt::Display) -> Self {
        Self::BadInput(format!("{}: {problem}", path.display()))
    }

    pub fn unreadable(path: &Path, error: &io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound => Self::file(path, "there is no such file; check the path"),
            io::ErrorKind::IsADirectory => Self::file(path, "this is a folder; name a file"),
            _ => Self::file(path, format_args!("cannot be read: {error}")),
        }
    }

    /// The gRPC code, if the coordinator answered.
    pub fn code(&self) -> Option<Code> {
        match self {
            Self::Refused(status) => Some(status.code()),
            _ => None,
        }
    }

    pub fn exit_status(&self) -> u8 {
        match self {
            Self::Failed(_) => 1,
            Self::Refused(status) if matches!(status.code(), Code::Internal | Code::DataLoss) => 1,
            Self::Refused(status)
                if matches!(status.code(), Code::ResourceExhausted | Code::Unimplemented) =>
            {
                3
            }
            Self::BadInput(_) | Self::Refused(_) => 2,
            Self::Unreachable(_) => 3,
        }
    }
}

impl From<kiln_output::Error> for Error {
    fn from(error: kiln_output::Error) -> Self {
        Self::BadInput(error.to_string())
    }
}

impl From<Invalid> for Error {
    fn from(error: Invalid) -> Self {
        Self::BadInput(error.to_string())
    }
}

pub(crate) fn deepest_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    chain.last().unwrap_or(error).to_string()
}

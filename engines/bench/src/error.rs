//! Why a benchmark gave no figures.

use std::io;

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Error {
    /// The user must change a file or a setting.
    #[error("{0}")]
    BadInput(String),
    /// The engine cannot do the work.
    #[error("{0}")]
    Engine(String),
    #[error("cannot write the benchmark's files: {0}")]
    Storage(String),
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Storage(error.to_string())
    }
}

//! Why a module gave no result, apart from trouble with the machine that compiled it.

use std::io;

use serde::{Deserialize, Serialize};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The other modules can go on.
    #[error(transparent)]
    Module(Fault),
    /// Another machine, or another try, may do better.
    #[error(transparent)]
    Machine(#[from] io::Error),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub cause: Cause,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// Its command has a flag that is not allowed.
    Refused,
    Error,
    Crash,
    Timeout,
    OutOfMemory,
    /// Whatever was to compile it never answered.
    Lost,
}

impl Cause {
    pub fn fault(self, message: impl ToString) -> Fault {
        Fault {
            cause: self,
            message: message.to_string(),
        }
    }

    pub(crate) fn error(self, message: impl ToString) -> Error {
        Error::Module(self.fault(message))
    }
}

//! The commands that run or administer the service. Client commands are in `kiln-cli`.

pub(crate) mod bench;
pub(crate) mod cc;
pub(crate) mod compare;
pub(crate) mod corpus;
pub(crate) mod dashboard;
pub(crate) mod doctor;
pub(crate) mod login;
pub(crate) mod migrate;
mod probes;
pub(crate) mod run;
pub(crate) mod server;
pub(crate) mod simulate;
pub(crate) mod token;
pub(crate) mod up;
pub(crate) mod upgrade_postgres;
pub(crate) mod worker;

use kiln_client::{Error, Result};
use rustix::fs::{FileType, Mode, fchmod, fstat};

/// The exit status and message for a coordinator's error in this process.
pub(crate) fn from_server(error: kiln_server::Error) -> Error {
    match error {
        kiln_server::Error::Invalid(_)
        | kiln_server::Error::NotFound(_)
        | kiln_server::Error::Precondition(_) => Error::BadInput(error.to_string()),
        _ => Error::Unreachable(error.to_string()),
    }
}

/// For a command that prints a secret. A shell's `>` makes a file that every user can read.
fn make_stdout_private() -> Result<()> {
    let stdout = std::io::stdout();
    let is_open_file = |mode: &_| FileType::from_raw_mode(*mode).is_file() && mode & 0o077 != 0;
    let mode = fstat(&stdout).ok().map(|facts| facts.st_mode);
    let Some(mode) = mode.filter(is_open_file) else {
        return Ok(());
    };
    fchmod(&stdout, Mode::from_raw_mode(mode & 0o700)).map_err(|error| {
        Error::BadInput(format!(
            "the output goes to a file that others can read, and its mode cannot be changed: \
             {error}; use a file of your own"
        ))
    })
}

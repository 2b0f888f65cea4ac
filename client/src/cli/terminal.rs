//! Where output goes: results to stdout, as text or one JSON value, and all else to stderr.

use std::fmt::Display;
use std::io::{self, Write};

use serde_json::Value;

use crate::{Error, Result};

/// The form of a command's result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    Text,
    Json,
}

impl Output {
    pub fn print<T: Display>(
        self,
        json: impl FnOnce() -> Value,
        text: impl FnOnce() -> T,
    ) -> Result<()> {
        match self {
            Self::Json => print(format_args!("{:#}", json())),
            Self::Text => match text().to_string().trim_end() {
                "" => Ok(()),
                text => print(text),
            },
        }
    }
}

/// Writes a line to stdout. A reader that has seen enough, such as `head`, is not an error.
pub fn print(line: impl Display) -> Result<()> {
    match writeln!(io::stdout(), "{line}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::Failed(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Writes a line to stderr. If that fails there is nowhere left to say so.
pub fn note(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

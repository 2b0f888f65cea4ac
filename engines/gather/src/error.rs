//! What can go wrong. Each file goes by the name that it was opened under.

use std::io;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The file is not what it should be.
    #[error("{file}: {problem}")]
    Invalid { file: String, problem: String },
    #[error("the index {value} at position {position} is out of range: {}", range(.file, *.rows))]
    OutOfRange {
        file: String,
        /// From 0, and in C order if the index has several dimensions.
        position: u64,
        value: i128,
        rows: u64,
    },
    #[error("{file}: cannot read at byte {offset}: {source}")]
    Read {
        file: String,
        offset: u64,
        source: io::Error,
    },
    #[error("cannot write the output: {0}")]
    Write(io::Error),
    #[error("cannot allocate {0} bytes for the rows; ask for fewer at a time")]
    Memory(u128),
    #[error("cannot start the engine: {0}")]
    Start(io::Error),
    #[error("{0}; this is a bug in Kiln, please report it")]
    Bug(&'static str),
}

fn range(file: &str, rows: u64) -> String {
    match rows.checked_sub(1) {
        None => format!("{file} has no rows"),
        Some(last) => format!("{file} has {rows} rows, so use -{rows} to {last}"),
    }
}

impl Error {
    pub(crate) fn invalid(file: &str, problem: impl ToString) -> Self {
        Self::Invalid {
            file: file.to_owned(),
            problem: problem.to_string(),
        }
    }

    pub(crate) fn read(file: &str, offset: u64, source: io::Error) -> Self {
        if source.kind() == io::ErrorKind::UnexpectedEof {
            let problem = "it was truncated while it was being read; restore it and try again";
            return Self::invalid(file, problem);
        }
        Self::Read {
            file: file.to_owned(),
            offset,
            source,
        }
    }

    /// Whether the same call would fail again until a file or an index is changed.
    pub fn is_bad_input(&self) -> bool {
        matches!(self, Self::Invalid { .. } | Self::OutOfRange { .. })
    }
}

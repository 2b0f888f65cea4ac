//! What can go wrong. Each file goes by the name that it was opened under.

use std::io;

use kiln_npy::{Dtype, HeaderError};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The file is not what it should be.
    #[error("{file}: {problem}")]
    Invalid { file: String, problem: Problem },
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

/// What is wrong with a table or a file of indices.
#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("there is no such file; check the path")]
    Missing,
    #[error("it may not be read; check its permissions")]
    Forbidden,
    #[error("this is a folder, a pipe or a device; name a .npy file")]
    NotAFile,
    #[error(transparent)]
    Header(HeaderError),
    #[error("it was truncated while it was being read; restore it and try again")]
    Shrank,
    #[error("it holds a scalar, which has no rows; give it a first dimension")]
    Scalar,
    #[error("it is empty or in Fortran order; measure a table with rows in C order")]
    Unmeasurable,
    #[error("it is a boolean mask; turn it into indices with numpy.flatnonzero")]
    Mask,
    #[error("indices must be integers, not {0}; convert them with astype('int64')")]
    NotIntegers(Dtype),
    #[error("{}{error}", place(coordinates))]
    Index {
        coordinates: Vec<u64>,
        error: Box<Error>,
    },
    #[error("its {count} indices are over the limit of {most}; split it, or raise max_indices")]
    TooManyIndices { count: u64, most: u64 },
    #[error("the output would have more than NumPy's 64 dimensions; flatten it")]
    TooManyDimensions,
    #[error(
        "the output would be {bytes} bytes, over the limit of {most}; split it, or raise max_output"
    )]
    OutputTooLarge { bytes: u128, most: u64 },
}

/// In one dimension, an index's position says as much.
fn place(coordinates: &[u64]) -> String {
    match coordinates.len() {
        0 | 1 => String::new(),
        _ => format!("at {coordinates:?}, "),
    }
}

fn range(file: &str, rows: u64) -> String {
    match rows.checked_sub(1) {
        None => format!("{file} has no rows"),
        Some(last) => format!("{file} has {rows} rows, so use -{rows} to {last}"),
    }
}

impl Error {
    pub(crate) fn invalid(file: &str, problem: Problem) -> Self {
        Self::Invalid {
            file: file.to_owned(),
            problem,
        }
    }

    pub(crate) fn read(file: &str, offset: u64, source: io::Error) -> Self {
        if source.kind() == io::ErrorKind::UnexpectedEof {
            return Self::invalid(file, Problem::Shrank);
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

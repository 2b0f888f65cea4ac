//! Why a destination cannot be used.

use std::io;
use std::path::{Path, PathBuf};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct Error {
    path: PathBuf,
    problem: String,
}

impl Error {
    pub(crate) fn new(path: &Path, problem: impl Into<String>) -> Self {
        Self {
            path: path.to_owned(),
            problem: problem.into(),
        }
    }

    pub(crate) fn input(path: &Path) -> Self {
        let problem = "this is one of the inputs, and the result would replace it; send the result somewhere else";
        Self::new(path, problem)
    }
}

pub(crate) fn unwritable<E: Into<io::Error>>(path: &Path) -> impl Fn(E) -> Error {
    move |error| Error::new(path, format!("cannot be written: {}", error.into()))
}

pub(crate) fn unreadable<E: Into<io::Error>>(path: &Path) -> impl Fn(E) -> Error {
    move |error| Error::new(path, format!("cannot be read: {}", error.into()))
}

//! Why a destination cannot be used.

use std::io;
use std::path::{Path, PathBuf};

const IN_THE_WAY: &str = "and the result would replace it; move it away, or choose another folder";

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct Error {
    path: PathBuf,
    problem: Problem,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Problem {
    #[error("cannot be read: {0}")]
    Unreadable(io::Error),
    #[error("cannot be written: {0}")]
    Unwritable(io::Error),
    #[error(
        "this is one of the inputs, and the result would replace it; send the result somewhere else"
    )]
    Input,
    #[error("this has changed since Kiln wrote it, {IN_THE_WAY}")]
    Changed,
    #[error("this is from a run of `{producer}`, {IN_THE_WAY}")]
    OtherRun { producer: String },
    #[error("Kiln has no record of writing this, {IN_THE_WAY}")]
    Unrecorded,
    #[error("Kiln keeps this name for its own records; give the output another")]
    ReservedName,
    #[error("another process keeps this folder locked; choose another")]
    Locked,
    #[error(
        "this list of the files that Kiln wrote is damaged; remove it and those files, or choose another folder"
    )]
    DamagedManifest,
    #[error("two outputs go here; give each its own path")]
    SharedPath,
    #[error("this is a folder or a device; name a file")]
    NotAFile,
    #[error("this is a file, so no output can go in it; give --out a folder")]
    NotAFolder,
}

impl Error {
    pub(crate) fn new(path: &Path, problem: Problem) -> Self {
        Self {
            path: path.to_owned(),
            problem,
        }
    }
}

pub(crate) fn unwritable<E: Into<io::Error>>(path: &Path) -> impl Fn(E) -> Error {
    move |error| Error::new(path, Problem::Unwritable(error.into()))
}

pub(crate) fn unreadable<E: Into<io::Error>>(path: &Path) -> impl Fn(E) -> Error {
    move |error| Error::new(path, Problem::Unreadable(error.into()))
}

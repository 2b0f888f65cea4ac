//! Opening a `.npy` file.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

use kiln_npy::{Header, HeaderError};

use crate::{Error, Problem, Result};

/// An open file that is known to hold all the data that its header promises.
#[derive(Debug)]
pub struct NpyFile {
    pub(crate) file: File,
    pub(crate) name: String,
    pub(crate) header: Header,
    pub(crate) data_offset: u64,
}

impl NpyFile {
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_as(path, &path.display().to_string())
    }

    /// Errors call the file `name`.
    pub fn open_as(path: &Path, name: &str) -> Result<Self> {
        let unopened = |error: io::Error| match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => {
                Error::invalid(name, Problem::Missing)
            }
            io::ErrorKind::PermissionDenied => Error::invalid(name, Problem::Forbidden),
            _ => Error::read(name, 0, error),
        };
        // Opening a pipe would wait for its writer.
        if !path.metadata().map_err(unopened)?.is_file() {
            return Err(Error::invalid(name, Problem::NotAFile));
        }
        let file = File::open(path).map_err(unopened)?;
        let size = file.metadata().map_err(unopened)?.len();
        let refuse = |error| match error {
            HeaderError::Io(error) => Error::read(name, 0, error),
            error => Error::invalid(name, Problem::Header(error)),
        };
        let (header, data_offset) = Header::read(&file).map_err(refuse)?;
        let needed = data_offset + header.data_bytes().unwrap_or_default();
        if size < needed {
            return Err(refuse(HeaderError::Truncated { size, needed }));
        }
        Ok(Self {
            file,
            name: name.to_owned(),
            header,
            data_offset,
        })
    }

    /// The same file, even if its path now names another, with a position and advice of its own.
    pub fn reopen(&self) -> Result<Self> {
        let path = format!("/proc/self/fd/{}", self.file.as_raw_fd());
        Self::open_as(path.as_ref(), &self.name)
    }

    pub fn header(&self) -> &Header {
        &self.header
    }
}

//! Hashing a file on this machine.

use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use kiln_proto::{BlobRef, CHUNK_BYTES, Hasher};

use crate::{Error, Result};

/// A file on this machine, and the blob that its content is.
#[derive(Clone, Debug)]
pub struct LocalBlob {
    pub path: PathBuf,
    pub blob: BlobRef,
}

impl LocalBlob {
    /// Reads the whole file, blocking.
    pub fn read(path: &Path) -> Result<Self> {
        let unreadable = |error| Error::unreadable(path, &error);
        file_size(path)?;
        let file = std::fs::File::open(path).map_err(unreadable)?;
        let mut hasher = Hasher::default();
        io::copy(
            &mut BufReader::with_capacity(CHUNK_BYTES, file),
            &mut hasher,
        )
        .map_err(unreadable)?;
        Ok(Self {
            path: path.to_owned(),
            blob: hasher.finish(),
        })
    }
}

/// Fails unless `path` is a file that can be hashed now and read again for its upload.
pub(crate) fn file_size(path: &Path) -> Result<u64> {
    match path.metadata() {
        Ok(metadata) if metadata.is_file() => Ok(metadata.len()),
        Ok(metadata) if metadata.is_dir() => {
            Err(Error::unreadable(path, &io::ErrorKind::IsADirectory.into()))
        }
        Ok(_) => Err(Error::file(
            path,
            "this is a pipe or a device; save it as a file first",
        )),
        Err(error) => Err(Error::unreadable(path, &error)),
    }
}

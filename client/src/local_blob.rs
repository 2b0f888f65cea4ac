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
        let kind = path.metadata().map_err(unreadable)?.file_type();
        if !kind.is_file() && !kind.is_dir() {
            return Err(Error::file(
                path,
                "this is a pipe or a device; save it as a file first",
            ));
        }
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

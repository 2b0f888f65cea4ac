//! A download under way. It gets its name only once it is whole, verified and on disk.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use kiln_proto::{BlobRef, Hasher};
use tempfile::TempPath;
use tokio::io::AsyncWriteExt;

use crate::{Error, Result};

/// Dropping it removes what has been written.
pub(crate) struct Partial<'a> {
    pub blob: BlobRef,
    destination: &'a Path,
    file: tokio::fs::File,
    path: TempPath,
    hasher: Hasher,
}

pub(crate) fn unwritable(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::file(path, format_args!("cannot be written: {error}"))
}

/// A hidden file in the destination's folder, which is made if need be.
fn beside(destination: &Path) -> io::Result<(fs::File, TempPath)> {
    let folder = destination.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let file = tempfile::Builder::new()
        .prefix(kiln_output::STAGING_PREFIX)
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(folder)?;
    Ok(file.into_parts())
}

impl<'a> Partial<'a> {
    pub(crate) fn create(blob: BlobRef, destination: &'a Path) -> Result<Self> {
        let (file, path) = beside(destination).map_err(unwritable(destination))?;
        Ok(Self {
            blob,
            destination,
            file: file.into(),
            path,
            hasher: Hasher::default(),
        })
    }

    pub(crate) fn is_overfull(&self) -> bool {
        self.hasher.size() > self.blob.size
    }

    pub(crate) async fn append(&mut self, chunk: &[u8]) -> Result<()> {
        self.hasher.update(chunk);
        self.file
            .write_all(chunk)
            .await
            .map_err(unwritable(self.destination))
    }

    /// Returns whether the content was the blob's, and so has been kept.
    pub(crate) async fn finish(mut self) -> Result<bool> {
        if self.hasher.finish() != self.blob {
            return Ok(false);
        }
        let unwritable = unwritable(self.destination);
        self.file.flush().await.map_err(&unwritable)?;
        self.file.sync_data().await.map_err(&unwritable)?;
        self.path
            .persist(self.destination)
            .map_err(|error| unwritable(error.error))?;
        Ok(true)
    }
}

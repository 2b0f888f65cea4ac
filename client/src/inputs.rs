//! Gathering the local files that a spec refers to, for upload.

use std::path::Path;

use kiln_proto::v1::File;

use crate::{Error, LocalBlob, Result};

/// Add each file while building a spec, then pass [`Inputs::files`] to [`crate::Client::upload`].
#[derive(Debug, Default)]
pub struct Inputs {
    files: Vec<LocalBlob>,
}

impl Inputs {
    /// Adds a file under its own name. The folder is left out, so moving it keeps cache hits.
    pub fn add(&mut self, path: &Path) -> Result<File> {
        let name = path
            .file_name()
            .ok_or_else(|| Error::file(path, "this is not a file's path"))?;
        self.add_as(path, &name.to_string_lossy())
    }

    pub fn add_as(&mut self, path: &Path, name: &str) -> Result<File> {
        let local = LocalBlob::read(path)?;
        let blob = Some(local.blob.into());
        self.files.push(local);
        Ok(File {
            name: name.to_owned(),
            blob,
        })
    }

    pub fn files(&self) -> &[LocalBlob] {
        &self.files
    }
}

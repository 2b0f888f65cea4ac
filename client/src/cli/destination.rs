//! Where a command's files are to go.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use crate::blobs::partial::{self, unwritable};
use crate::{Error, Result};

/// Finds out before the work, and not after it, that its results have nowhere to go.
pub fn check_writable(folder: &Path) -> Result<()> {
    let existing = folder
        .ancestors()
        .find(|path| path.exists())
        .unwrap_or(Path::new("."));
    if !existing.is_dir() {
        return Err(Error::file(existing, "this is a file; give --out a folder"));
    }
    let probe = tempfile::tempfile_in(existing);
    probe
        .map(drop)
        .map_err(|error| Error::file(folder, format_args!("cannot be written: {}", error.kind())))
}

/// Likewise for a single file, which will take the place of whatever is there.
pub fn check_place(path: &Path) -> Result<()> {
    if path.as_os_str().as_encoded_bytes().ends_with(b"/") || path.exists() && !path.is_file() {
        return Err(Error::file(
            path,
            "this is a folder or a device; name a file",
        ));
    }
    if let Some(file) = path.ancestors().skip(1).find(|above| above.is_file()) {
        return Err(Error::file(
            file,
            "this is a file, so no output can go in it",
        ));
    }
    check_writable(path.parent().unwrap_or(path))
}

/// The file appears whole or not at all.
pub fn write_whole(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
) -> Result<()> {
    let save = || {
        let (file, draft) = partial::beside(path)?;
        let mut file = BufWriter::new(file);
        write(&mut file)?;
        file.flush()?;
        Ok(draft.persist(path)?)
    };
    save().map_err(unwritable(path))
}

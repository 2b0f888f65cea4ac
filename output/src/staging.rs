//! Where files wait until all of them are whole. It is inside the destination, so that they
//! arrive by a rename.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::error::{Error, Problem, Result, unwritable};

pub const STAGING_PREFIX: &str = ".kiln-partial-";
/// Made only once the lock is held, so a folder that has it and no lock has been abandoned.
const FILES: &str = "files";

/// Dropping it removes what is in it. One whose process was killed goes when the next is made there.
#[derive(Debug)]
pub struct Staging {
    files: PathBuf,
    _folder: TempDir,
    _lock: File,
    /// Last, so that it is dropped after the folder above.
    _made: MadeFolders,
}

/// The folders that were made on the way to a destination, innermost first. They go if nothing arrives.
#[derive(Debug)]
struct MadeFolders(Vec<PathBuf>);

impl Drop for MadeFolders {
    fn drop(&mut self) {
        let _ = self.0.iter().try_for_each(fs::remove_dir);
    }
}

impl Staging {
    /// Makes `destination` if need be.
    pub(crate) fn inside(destination: &Path) -> Result<Self> {
        let make = || {
            let absent = destination.ancestors().take_while(|path| !path.exists());
            let made = MadeFolders(absent.map(Path::to_owned).collect());
            fs::create_dir_all(destination)?;
            remove_abandoned(destination);
            let folder = TempDir::with_prefix_in(STAGING_PREFIX, destination)?;
            let lock = File::open(&folder)?;
            lock.lock()?;
            let files = folder.path().join(FILES);
            fs::create_dir(&files)?;
            Ok::<_, std::io::Error>(Self {
                files,
                _folder: folder,
                _lock: lock,
                _made: made,
            })
        };
        make().map_err(unwritable(destination))
    }

    /// An empty folder to write into.
    pub fn path(&self) -> &Path {
        &self.files
    }
}

fn remove_abandoned(destination: &Path) {
    let entries = fs::read_dir(destination).into_iter().flatten().flatten();
    for entry in entries {
        let (name, path) = (entry.file_name(), entry.path());
        if name.to_string_lossy().starts_with(STAGING_PREFIX)
            && path.join(FILES).is_dir()
            && File::open(&path).is_ok_and(|folder| folder.try_lock().is_ok())
        {
            // It may be another user's, and it is in nobody's way.
            let _ = fs::remove_dir_all(&path);
        }
    }
}

/// Finds out, without making it, whether files could be put in `folder`.
pub(crate) fn check_writable(folder: &Path) -> Result<()> {
    let existing = folder.ancestors().find(|path| path.exists());
    let existing = existing.unwrap_or(Path::new("."));
    if !existing.is_dir() {
        return Err(Error::new(existing, Problem::NotAFolder));
    }
    let probe = tempfile::tempfile_in(existing);
    probe
        .map(drop)
        .map_err(|error| unwritable(folder)(error.kind()))
}

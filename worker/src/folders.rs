//! The worker's scratch space. Each worker locks a folder of its own, so the next one to start
//! can tell which folders were left by workers that were killed, and remove them.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use tempfile::TempDir;

/// Inside an attempt's scratch folder.
pub const INPUTS: &str = "inputs";
pub const OUTPUTS: &str = "outputs";

pub struct ScratchSpace {
    folder: TempDir,
    _lock: File,
}

pub fn create_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

impl ScratchSpace {
    pub fn open(root: &Path) -> io::Result<Self> {
        create_private(root)?;
        // Held so that no other worker sweeps between our making a folder and locking it.
        let gate = File::open(root)?;
        gate.lock()?;
        for entry in fs::read_dir(root)? {
            let path = entry?.path();
            let ours = path
                .file_name()
                .is_some_and(|name| name.to_string_lossy().starts_with("worker-"));
            if ours
                && File::open(&path).is_ok_and(|folder| folder.try_lock().is_ok())
                && let Err(error) = fs::remove_dir_all(&path)
            {
                tracing::warn!("cannot remove {}: {error}", path.display());
            }
        }
        let folder = TempDir::with_prefix_in("worker-", root)?;
        let lock = File::open(&folder)?;
        lock.lock()?;
        Ok(Self {
            folder,
            _lock: lock,
        })
    }

    /// A folder for one attempt, removed when it is dropped.
    pub fn for_attempt(&self) -> io::Result<TempDir> {
        let scratch = TempDir::with_prefix_in("attempt-", &self.folder)?;
        fs::create_dir(scratch.path().join(INPUTS))?;
        fs::create_dir(scratch.path().join(OUTPUTS))?;
        Ok(scratch)
    }
}

//! The worker's scratch space. Each worker locks a folder of its own, so the others
//! can tell which folders were left by workers that were killed, and remove them.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use bytesize::ByteSize;
use tempfile::TempDir;

/// Inside an attempt's scratch folder.
pub const INPUTS: &str = "inputs";
pub const OUTPUTS: &str = "outputs";

/// With less room than this, hardly any job could finish.
const LEAST_ROOM: ByteSize = ByteSize::mib(16);

pub struct ScratchSpace {
    folder: TempDir,
    /// Unset once the folder has been removed for good.
    lock: Mutex<Option<File>>,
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
        remove_abandoned(root)?;
        let folder = TempDir::with_prefix_in("worker-", root)?;
        let lock = File::open(&folder)?;
        lock.lock()?;
        Ok(Self {
            folder,
            lock: Mutex::new(Some(lock)),
        })
    }

    /// Removes the folders of workers that have died since this one started, or were still dying.
    pub fn sweep(&self) -> io::Result<()> {
        let root = self.folder.path().parent().ok_or(io::ErrorKind::NotFound)?;
        let gate = File::open(root)?;
        gate.try_lock()?;
        remove_abandoned(root)
    }

    /// Fails unless a job could write here now.
    pub fn check(&self) -> io::Result<()> {
        self.restore()?;
        let disk = rustix::fs::statvfs(self.folder.path())?;
        // Some file systems report no size at all.
        if disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < LEAST_ROOM.0 {
            let problem = format!("its disk has less than {LEAST_ROOM} free; make room there");
            return Err(io::Error::new(io::ErrorKind::StorageFull, problem));
        }
        tempfile::tempfile_in(&self.folder)?.write_all(b"room?")
    }

    /// Makes the folder again if something, such as a cleaner of temporary files, has removed it.
    fn restore(&self) -> io::Result<()> {
        if let Some(lock) = &mut *self.lock()
            && !self.folder.path().is_dir()
        {
            create_private(self.folder.path())?;
            let folder = File::open(&self.folder)?;
            folder.try_lock()?;
            *lock = folder;
        }
        Ok(())
    }

    /// Removes the folder now, although a check on another thread may still hold this.
    pub fn close(&self) {
        if let Some(_lock) = self.lock().take() {
            // If this fails, the next worker sweeps it up.
            let _ = fs::remove_dir_all(&self.folder);
        }
    }

    fn lock(&self) -> MutexGuard<'_, Option<File>> {
        self.lock.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A folder for one attempt, removed when it is dropped.
    pub fn for_attempt(&self) -> io::Result<TempDir> {
        let scratch = TempDir::with_prefix_in("attempt-", &self.folder)?;
        fs::create_dir(scratch.path().join(INPUTS))?;
        fs::create_dir(scratch.path().join(OUTPUTS))?;
        Ok(scratch)
    }
}

/// The caller holds the lock on `root`.
fn remove_abandoned(root: &Path) -> io::Result<()> {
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
    Ok(())
}

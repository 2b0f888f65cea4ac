//! The worker's scratch space. Each worker locks a folder of its own, so the others
//! can tell which folders were left by workers that were killed, and remove them.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use bytesize::ByteSize;
use tempfile::TempDir;

/// Inside an attempt's scratch folder.
pub(crate) const INPUTS: &str = "inputs";
pub(crate) const OUTPUTS: &str = "outputs";

/// With less room than this, hardly any job could finish.
const LEAST_ROOM: ByteSize = ByteSize::mib(16);

pub(crate) struct ScratchSpace {
    folder: TempDir,
    /// Unset once the folder has been removed for good.
    lock: Mutex<Option<File>>,
}

/// A folder for one attempt, removed when it is dropped.
pub(crate) struct Scratch(PathBuf);

impl Scratch {
    pub(crate) fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // If this fails, it goes with the worker's folder.
        let _ = remove_tree(&self.0);
    }
}

/// Also where a program has left folders read-only, as Go and Bazel do.
pub(crate) fn remove_tree(root: &Path) -> io::Result<()> {
    fs::remove_dir_all(root).or_else(|_| {
        let mut closed = vec![root.to_owned()];
        while let Some(folder) = closed.pop() {
            fs::set_permissions(&folder, Permissions::from_mode(0o700))?;
            let entries = fs::read_dir(folder)?.flatten();
            let folders = entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir()));
            closed.extend(folders.map(|entry| entry.path()));
        }
        fs::remove_dir_all(root)
    })
}

pub(crate) fn create_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

impl ScratchSpace {
    pub(crate) fn open(root: &Path) -> io::Result<Self> {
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

    pub(crate) fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Removes the folders of workers that have died since this one started, or were still dying.
    pub(crate) fn sweep(&self) -> io::Result<()> {
        let root = self.folder.path().parent().ok_or(io::ErrorKind::NotFound)?;
        let gate = File::open(root)?;
        gate.try_lock()?;
        remove_abandoned(root)
    }

    /// Fails unless a job could write here now.
    pub(crate) fn check(&self) -> io::Result<()> {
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
    pub(crate) fn close(&self) {
        if let Some(_lock) = self.lock().take() {
            // If this fails, the next worker sweeps it up.
            let _ = remove_tree(self.folder.path());
        }
    }

    fn lock(&self) -> MutexGuard<'_, Option<File>> {
        self.lock.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn for_attempt(&self) -> io::Result<Scratch> {
        let scratch = Scratch(TempDir::with_prefix_in("attempt-", &self.folder)?.keep());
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
            && let Err(error) = remove_tree(&path)
        {
            tracing::warn!("cannot remove {}: {error}", path.display());
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities};

    use super::*;

    #[test]
    fn a_scratch_folder_goes_although_parts_of_it_are_read_only() {
        // On this thread, root is then held to the permissions too.
        let none = CapabilitySet::empty();
        let powerless = CapabilitySets {
            effective: none,
            permitted: none,
            inheritable: none,
        };
        set_capabilities(None, powerless).unwrap();
        let root = TempDir::new().unwrap();
        let space = ScratchSpace::open(root.path()).unwrap();
        let scratch = space.for_attempt().unwrap();
        let path = scratch.path().to_owned();
        fs::create_dir_all(path.join("cache/module")).unwrap();
        fs::set_permissions(path.join("cache"), Permissions::from_mode(0o500)).unwrap();
        assert!(fs::remove_dir(path.join("cache/module")).is_err());
        drop(scratch);
        assert!(!path.exists());
    }
}

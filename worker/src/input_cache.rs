//! A bounded cache of input files. Jobs get hard links, so eviction never pulls a file from under
//! one, and workers can share the folder without locks. Each project has entries of its own, since a
//! job that names a digest must not get what another project has fetched.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;

use bytesize::ByteSize;
use kiln_client::{Client, LocalBlob, Result};
use kiln_proto::{BlobRef, ProjectName};
use tokio::task::spawn_blocking;

#[derive(Clone)]
pub(crate) struct InputCache {
    folder: PathBuf,
    capacity: ByteSize,
    /// The bytes that may be added before the folder is listed again.
    allowance: Arc<AtomicU64>,
}

/// Running jobs have hard links to their inputs, so they lose nothing.
pub(crate) fn clear(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        // Another worker may have got there first.
        let _ = fs::remove_file(entry.path());
    }
}

/// Links a cached blob to `path`, unless it is absent or has changed on disk.
fn take(entry: &Path, blob: BlobRef, path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::hard_link(entry, path)?;
    if !LocalBlob::read(path).is_ok_and(|found| found.blob == blob) {
        fs::remove_file(entry)?;
        return Err(io::ErrorKind::InvalidData.into());
    }
    File::open(path)?.set_modified(SystemTime::now())
}

impl InputCache {
    pub(crate) fn open(folder: PathBuf, capacity: ByteSize) -> io::Result<Self> {
        crate::folders::create_private(&folder)?;
        Ok(Self {
            folder,
            capacity,
            allowance: Arc::default(),
        })
    }

    /// Puts the content of a blob of the client's project at `path`.
    pub(crate) async fn fetch(&self, client: &Client, blob: BlobRef, path: &Path) -> Result<()> {
        let entry = self.entry(&client.project().cloned().unwrap_or_default(), blob);
        let (cached, target) = (entry.clone(), path.to_owned());
        if let Ok(Ok(())) = spawn_blocking(move || take(&cached, blob, &target)).await {
            return Ok(());
        }
        client.fetch(blob, path).await?;
        let (cache, source) = (self.clone(), path.to_owned());
        if let Ok(Err(error)) = spawn_blocking(move || cache.keep(&entry, blob, &source)).await {
            tracing::debug!("cannot cache blob {}: {error}", blob.digest);
        }
        Ok(())
    }

    fn entry(&self, project: &ProjectName, blob: BlobRef) -> PathBuf {
        self.folder.join(format!("{}.{project}", blob.digest))
    }

    /// Adds a blob, and evicts the least recently used until the rest fit with room to spare.
    fn keep(&self, entry: &Path, blob: BlobRef, path: &Path) -> io::Result<()> {
        if blob.size > self.capacity.0 {
            return Ok(());
        }
        fs::hard_link(path, entry)?;
        let spend = |left: u64| left.checked_sub(blob.size.max(1));
        if self.allowance.try_update(Relaxed, Relaxed, spend).is_ok() {
            return Ok(());
        }
        let spare = (self.capacity.0 / 16).min(self.capacity.0 - blob.size);
        self.allowance.store(spare, Relaxed);
        let describe = |entry: io::Result<fs::DirEntry>| -> io::Result<_> {
            let entry = entry?;
            let facts = entry.metadata()?;
            Ok((facts.modified()?, facts.len(), entry.path()))
        };
        let mut entries: Vec<_> = fs::read_dir(&self.folder)?.flat_map(describe).collect();
        entries.sort();
        let mut total = 0;
        for (_, size, path) in entries.into_iter().rev() {
            total += size;
            if total > self.capacity.0 - spare {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn entry(cache: &InputCache, blob: BlobRef) -> PathBuf {
        cache.entry(&ProjectName::default(), blob)
    }

    fn keep(cache: &InputCache, folder: &Path, content: &str, age: u64) -> BlobRef {
        let path = folder.join(content);
        fs::write(&path, content).unwrap();
        let then = SystemTime::now() - Duration::from_secs(age);
        File::open(&path).unwrap().set_modified(then).unwrap();
        let blob = LocalBlob::read(&path).unwrap().blob;
        cache.keep(&entry(cache, blob), blob, &path).unwrap();
        blob
    }

    #[test]
    fn many_small_entries_never_pass_the_capacity() {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        let cache = InputCache::open(folder.join("cache"), ByteSize(256)).unwrap();
        let held = |number: u64| {
            keep(&cache, folder, &format!("{number:04}"), 1000 - number);
            4 * fs::read_dir(&cache.folder).unwrap().count()
        };
        assert_eq!((0..200).map(held).max(), Some(256));
    }

    #[test]
    fn evicts_the_least_recently_used_and_never_serves_a_damaged_entry() {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        let cache = InputCache::open(folder.join("cache"), ByteSize(8)).unwrap();
        let (old, newer) = (
            keep(&cache, folder, "aaaa", 30),
            keep(&cache, folder, "bbbb", 20),
        );
        take(&entry(&cache, old), old, &folder.join("used")).unwrap();
        let newest = keep(&cache, folder, "cccc", 10);
        assert_eq!(
            [old, newer, newest].map(|b| entry(&cache, b).exists()),
            [true, false, true]
        );

        fs::write(entry(&cache, newest), "cccX").unwrap();
        assert!(take(&entry(&cache, newest), newest, &folder.join("damaged")).is_err());
        assert!(!entry(&cache, newest).exists());
    }
}

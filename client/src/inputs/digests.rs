//! Remembers the digests of large files, since many rows of a matrix may name the same one.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use kiln_proto::BlobRef;

use crate::{LocalBlob, Result};

const MIN_CACHED_BYTES: u64 = 1 << 20;
/// A file's times are coarse, so one that has just changed could change again unseen.
const MIN_AGE: Duration = Duration::from_secs(3);

/// A device, an inode and the time of its last change.
type FileIdentity = (u64, u64, Duration);

static CACHE: Mutex<BTreeMap<FileIdentity, BlobRef>> = Mutex::new(BTreeMap::new());

pub(crate) fn read(path: &Path) -> Result<LocalBlob> {
    let Some(identity) = identity(path) else {
        return LocalBlob::read(path);
    };
    let known = || CACHE.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(&blob) = known().get(&identity) {
        let path = path.to_owned();
        return Ok(LocalBlob { path, blob });
    }
    let local = LocalBlob::read(path)?;
    known().insert(identity, local.blob);
    Ok(local)
}

fn identity(path: &Path) -> Option<FileIdentity> {
    let metadata = path.metadata().ok()?;
    let changed = Duration::new(
        metadata.ctime().try_into().ok()?,
        metadata.ctime_nsec() as u32,
    );
    let age = (SystemTime::UNIX_EPOCH + changed).elapsed().ok()?;
    (metadata.len() >= MIN_CACHED_BYTES && age > MIN_AGE)
        .then(|| (metadata.dev(), metadata.ino(), changed))
}

#[cfg(test)]
mod tests {
    use std::{fs, thread};

    use super::*;

    #[test]
    fn a_remembered_file_is_read_again_once_it_changes() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("large");
        for byte in [1, 2] {
            fs::write(&path, vec![byte; MIN_CACHED_BYTES as usize]).unwrap();
            let blob = LocalBlob::read(&path).unwrap().blob;
            assert_eq!(read(&path).unwrap().blob, blob);
            while identity(&path).is_none() {
                thread::sleep(Duration::from_millis(100));
            }
            assert_eq!(read(&path).unwrap().blob, blob);
            assert_eq!(CACHE.lock().unwrap()[&identity(&path).unwrap()], blob);
        }
    }
}

//! Remembers the digests of large files, since many rows of a matrix may name the same one.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use kiln_proto::BlobRef;

use crate::{LocalBlob, Result};

const WORTH_REMEMBERING: u64 = 1 << 20;
/// A file's times are coarse, so one that has just changed could change again unseen.
const SETTLED_AFTER: Duration = Duration::from_secs(3);

/// A device, an inode and the time of its last change.
type Version = (u64, u64, Duration);

static KNOWN: Mutex<BTreeMap<Version, BlobRef>> = Mutex::new(BTreeMap::new());

pub fn read(path: &Path) -> Result<LocalBlob> {
    let Some(version) = version(path) else {
        return LocalBlob::read(path);
    };
    let known = || KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(&blob) = known().get(&version) {
        let path = path.to_owned();
        return Ok(LocalBlob { path, blob });
    }
    let local = LocalBlob::read(path)?;
    known().insert(version, local.blob);
    Ok(local)
}

fn version(path: &Path) -> Option<Version> {
    let facts = path.metadata().ok()?;
    let changed = Duration::new(facts.ctime().try_into().ok()?, facts.ctime_nsec() as u32);
    let age = (SystemTime::UNIX_EPOCH + changed).elapsed().ok()?;
    (facts.len() >= WORTH_REMEMBERING && age > SETTLED_AFTER)
        .then(|| (facts.dev(), facts.ino(), changed))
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
            fs::write(&path, vec![byte; WORTH_REMEMBERING as usize]).unwrap();
            let blob = LocalBlob::read(&path).unwrap().blob;
            assert_eq!(read(&path).unwrap().blob, blob);
            while version(&path).is_none() {
                thread::sleep(Duration::from_millis(100));
            }
            assert_eq!(read(&path).unwrap().blob, blob);
            assert_eq!(KNOWN.lock().unwrap()[&version(&path).unwrap()], blob);
        }
    }
}

//! An earlier result is looked at before the work and again when it is replaced. As in Git's
//! index, a file is hashed the second time only if its metadata has changed.

use std::collections::HashMap;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::manifest::Content;

/// A file that changed more recently than this could change again and keep its timestamps. FAT's
/// are the coarsest, at two seconds.
const TIMESTAMP_STEP: Duration = Duration::from_secs(3);

/// Device, inode and size, and then the times of modification and of any change. No program can
/// set the last one back.
type Key = ([u64; 3], [i64; 4]);

/// Clones share their entries.
#[derive(Clone, Debug, Default)]
pub(crate) struct HashCache(Arc<Mutex<HashMap<Key, Content>>>);

impl HashCache {
    pub(crate) fn content(&self, path: &Path, now: SystemTime) -> io::Result<Content> {
        let file = path.symlink_metadata()?;
        let key = (
            [file.dev(), file.ino(), file.size()],
            [
                file.mtime(),
                file.mtime_nsec(),
                file.ctime(),
                file.ctime_nsec(),
            ],
        );
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(content) = known.get(&key) {
            return Ok(content.clone());
        }
        let content = Content::of(path)?;
        let changed = Duration::from_secs(file.ctime().unsigned_abs());
        if now
            .duration_since(UNIX_EPOCH)
            .is_ok_and(|now| now > changed + TIMESTAMP_STEP)
        {
            known.insert(key, content.clone());
        }
        Ok(content)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_file_is_hashed_again_only_if_it_is_recent_or_has_changed() {
        let (cache, file) = (
            HashCache::default(),
            tempfile::NamedTempFile::new().unwrap(),
        );
        let (path, later) = (file.path(), SystemTime::now() + 100 * TIMESTAMP_STEP);
        let written = path.metadata().unwrap().modified().unwrap();
        // The mark stands in for the digests that are kept, and so shows when one is used.
        let mark = Content::Folder;
        let content_at = |now| {
            let content = cache.content(path, now).unwrap();
            (cache.0.lock().unwrap().values_mut()).for_each(|kept| *kept = mark.clone());
            content
        };
        let empty = Content::of(path).unwrap();
        let found = [written, written, later, later].map(content_at);
        assert_eq!(found.each_ref(), [&empty, &empty, &empty, &mark]);

        fs::write(path, "edited").unwrap();
        assert_eq!(content_at(later), Content::of(path).unwrap());
    }
}

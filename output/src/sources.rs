//! The files that a run reads, which its results must not replace.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

/// Files and folders by device and inode, so that no link or other spelling hides one.
#[derive(Clone, Debug, Default)]
pub struct Sources(Arc<HashSet<(u64, u64)>>);

impl Sources {
    pub(crate) fn insert(&mut self, path: &Path) {
        Arc::make_mut(&mut self.0).extend(identity(path));
    }

    pub(crate) fn contains(&self, path: &Path) -> bool {
        !self.0.is_empty() && identity(path).is_some_and(|it| self.0.contains(&it))
    }
}

impl<P: AsRef<Path>> FromIterator<P> for Sources {
    fn from_iter<I: IntoIterator<Item = P>>(paths: I) -> Self {
        let found = paths.into_iter().filter_map(|it| identity(it.as_ref()));
        Self(Arc::new(found.collect()))
    }
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata()
        .ok()
        .map(|metadata| (metadata.dev(), metadata.ino()))
}

//! Making a folder store, and keeping the machine's other users out of it.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

use kiln_proto::Invalid;
use object_store::local::LocalFileSystem;

use crate::Result;

/// The folder in the store that holds all of the farm's files.
const BLOBS: &str = "sha256";
/// How the names of the store's other entries start.
const MARKER_PREFIXES: [&str; 2] = ["farm-", "probe-"];
const GROUP_WRITES: u32 = 0o020;

pub(crate) fn open(folder: &Path) -> Result<LocalFileSystem> {
    let mut builder = DirBuilder::new();
    let made = builder.recursive(true).mode(0o700).create(folder);
    made.map_err(|error| {
        let problem = format!("{} cannot be made: {error}", folder.display());
        Invalid::new("store", problem)
    })?;
    Ok(LocalFileSystem::new_with_prefix(folder)?.with_fsync(true))
}

/// Closes the folder of the farm's files, and the store's own too if it holds nothing else.
pub(crate) fn make_private(store: &Path) -> Result<(), Invalid> {
    let blobs = store.join(BLOBS);
    let closed = fs::create_dir_all(&blobs).and_then(|()| close(&blobs));
    closed.map_err(|error| {
        let blobs = blobs.display();
        let problem = format!(
            "{blobs} cannot be closed to other users: {error}; make the coordinator's user its owner"
        );
        Invalid::new("store", problem)
    })?;
    if holds_nothing_else(store) {
        // A mount point may be another user's. The files are safe without this.
        let _ = close(store);
    }
    Ok(())
}

/// A group that may write is one that the operator shares the store with, and keeps its rights.
fn close(folder: &Path) -> io::Result<()> {
    let mode = folder.metadata()?.permissions().mode();
    let outsiders = if mode & GROUP_WRITES == 0 {
        0o077
    } else {
        0o007
    };
    match mode & outsiders {
        0 => Ok(()),
        _ => fs::set_permissions(folder, Permissions::from_mode(mode & !outsiders)),
    }
}

fn holds_nothing_else(store: &Path) -> bool {
    let is_ours = |entry: fs::DirEntry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        name == BLOBS || MARKER_PREFIXES.iter().any(|start| name.starts_with(start))
    };
    fs::read_dir(store).is_ok_and(|mut entries| entries.all(|entry| entry.is_ok_and(is_ours)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The modes of the store and of its files' folder afterwards, if both had `mode`.
    fn modes_after(mode: u32, beside: &str) -> [u32; 2] {
        let store = tempfile::tempdir().unwrap();
        let folders = [store.path().to_owned(), store.path().join(BLOBS)];
        fs::write(store.path().join(beside), "").unwrap();
        for folder in &folders {
            fs::create_dir_all(folder).unwrap();
            fs::set_permissions(folder, Permissions::from_mode(mode)).unwrap();
        }
        make_private(store.path()).unwrap();
        folders.map(|folder| folder.metadata().unwrap().permissions().mode() & 0o7777)
    }

    #[test]
    fn a_store_is_closed_to_all_but_its_owner_and_a_group_that_writes() {
        assert_eq!(modes_after(0o755, "farm-1"), [0o700; 2]);
        assert_eq!(modes_after(0o2775, "farm-1"), [0o2770; 2]);
    }

    #[test]
    fn a_folder_with_other_files_keeps_its_mode() {
        assert_eq!(modes_after(0o755, "notes.txt"), [0o755, 0o700]);
    }
}

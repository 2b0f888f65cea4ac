//! Finding programs on PATH.

use std::env;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use kiln_client::{Error, Result};

fn is_program(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|facts| facts.is_file() && facts.permissions().mode() & 0o111 != 0)
}

pub fn search_path() -> Vec<PathBuf> {
    let folders = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&folders);
    folders.filter(|folder| folder.is_absolute()).collect()
}

/// Resolves a program as a shell would.
pub fn locate(program: &Path) -> Result<PathBuf> {
    let found = match program.components().count() {
        1 => {
            (search_path().iter().map(|folder| folder.join(program))).find(|path| is_program(path))
        }
        _ => None,
    };
    let path = found.or_else(|| std::path::absolute(program).ok());
    path.filter(|path| is_program(path))
        .ok_or_else(|| Error::file(program, "there is no such program; check the path"))
}

/// The highest `NAME-NUMBER` on PATH, else plain `NAME`. Links to other programs, such as a
/// compiler cache, are passed over.
pub fn newest_on_path(name: &str) -> Option<PathBuf> {
    let number = |path: &Path| match path.file_name()?.to_str()?.strip_prefix(name)? {
        "" => Some(0),
        suffix => suffix.strip_prefix('-')?.parse::<u32>().ok(),
    };
    let folders = search_path();
    let entries = folders.iter().flat_map(std::fs::read_dir).flatten();
    let candidates = entries.flatten().filter_map(|entry| {
        let (path, claimed) = (entry.path(), number(&entry.path())?);
        let real = number(&path.canonicalize().ok()?)?;
        is_program(&path).then_some((claimed.max(real), path))
    });
    let newest = candidates.min_by_key(|(number, _)| std::cmp::Reverse(*number));
    newest.map(|(_, path)| path)
}

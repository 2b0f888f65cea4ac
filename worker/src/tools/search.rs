//! Finding programs on PATH.

use std::env;
use std::path::{Path, PathBuf};

use which::{which, which_in_global};

use crate::error::{Error, Result};

/// The folders on PATH, without the relative ones, whose meaning changes with the working folder.
pub fn search_path() -> Vec<PathBuf> {
    let folders = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&folders);
    folders.filter(|folder| folder.is_absolute()).collect()
}

/// A bare name is looked for on PATH first. Otherwise it is a path from the working folder.
pub fn locate(program: &Path) -> Result<PathBuf> {
    let on_path = which_in_global(program, env::join_paths(search_path()).ok());
    let mut on_path = on_path.into_iter().flatten();
    let found = on_path.next().filter(|_| program.components().count() == 1);
    found
        .or_else(|| which(std::path::absolute(program).ok()?).ok())
        .ok_or_else(|| Error::unusable(program, "there is no such program; check the path"))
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
        which(&path).is_ok().then_some((claimed.max(real), path))
    });
    let newest = candidates.min_by_key(|(number, _)| std::cmp::Reverse(*number));
    newest.map(|(_, path)| path)
}

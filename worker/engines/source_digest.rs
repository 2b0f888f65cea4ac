//! For the engines' build scripts. An engine's version is a digest of its sources and of its
//! dependencies' versions.

use std::path::{Path, PathBuf};
use std::{fs, io};

use sha2::{Digest, Sha256};

/// Gives the crate the digest of these files and folders, as the variable `name`.
pub fn export(name: &str, sources: &[&str]) -> io::Result<()> {
    let mut files = Vec::new();
    for source in sources
        .iter()
        .map(Path::new)
        .filter(|source| source.exists())
    {
        println!("cargo::rerun-if-changed={}", source.display());
        collect(source, &mut files)?;
    }
    files.sort();
    let mut digest = Sha256::new();
    for file in files {
        let content = fs::read(&file)?;
        digest.update(format!("{} {}\n", file.display(), content.len()));
        digest.update(content);
    }
    println!("cargo::rustc-env={name}={:x}", digest.finalize());
    Ok(())
}

fn collect(path: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    if path.is_file() {
        files.push(path.to_owned());
        return Ok(());
    }
    fs::read_dir(path)?.try_for_each(|entry| collect(&entry?.path(), files))
}

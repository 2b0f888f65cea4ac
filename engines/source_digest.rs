//! For build scripts. An engine's version is a digest of all that it is built from: its crate, the
//! workspace's crates that it depends on, and the versions and features of all the others.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use sha2::{Digest, Sha256};
use toml::{Table, Value};

const MANIFEST: &str = "Cargo.toml";
const LOCK: &str = "Cargo.lock";
/// What a crate's folder may hold that its library is not built from.
const NOT_SOURCES: [&str; 5] = ["README.md", "benches", "examples", "target", "tests"];

/// Gives the crate that is being built the digest of `roots`, as the variable `name`.
pub(crate) fn export(name: &str, roots: &[&str]) -> io::Result<()> {
    let sources = Sources::find(&env::current_dir()?, roots)?;
    for path in &sources.paths {
        let path = sources.workspace.join(path);
        println!("cargo::rerun-if-changed={}", path.display());
    }
    println!("cargo::rustc-env={name}={}", sources.digest()?);
    Ok(())
}

pub(crate) struct Sources {
    workspace: PathBuf,
    /// Files and folders, from the workspace's folder, so that its place changes no digest.
    paths: BTreeSet<PathBuf>,
}

impl Sources {
    /// Each root is a crate, a folder or a file, from the folder `base`. All must exist.
    pub(crate) fn find(base: &Path, roots: &[&str]) -> io::Result<Self> {
        let base = base.canonicalize().map_err(at(base))?;
        let workspace = base.ancestors().find(|folder| folder.join(LOCK).is_file());
        let workspace = workspace.ok_or_else(|| at(&base)("no Cargo.lock is above it"))?;
        let mut sources = Self {
            workspace: workspace.to_owned(),
            paths: [MANIFEST, LOCK].map(PathBuf::from).into(),
        };
        roots
            .iter()
            .try_for_each(|root| sources.add(&base.join(root)))?;
        Ok(sources)
    }

    fn add(&mut self, path: &Path) -> io::Result<()> {
        let path = path.canonicalize().map_err(at(path))?;
        let relative = path.strip_prefix(&self.workspace).map_err(at(&path))?;
        if !is_crate(&path) {
            self.paths.insert(relative.to_owned());
        } else if self.paths.insert(relative.join(MANIFEST)) {
            for entry in fs::read_dir(&path).map_err(at(&path))? {
                let entry = entry?;
                let is_source = NOT_SOURCES.iter().all(|&name| entry.file_name() != name);
                if is_source && !is_crate(&entry.path()) {
                    self.paths.insert(relative.join(entry.file_name()));
                }
            }
            for dependency in self.local_dependencies(&path)? {
                self.add(&dependency)?;
            }
        }
        Ok(())
    }

    fn local_dependencies(&self, folder: &Path) -> io::Result<Vec<PathBuf>> {
        let (own, workspace) = (manifest(folder)?, manifest(&self.workspace)?);
        let shared = (workspace.get("workspace")).and_then(|table| table.get("dependencies"));
        let path_in = |entry: &Value| Some(PathBuf::from(entry.get("path")?.as_str()?));
        let locate = |(name, entry): (&String, &Value)| match path_in(entry) {
            Some(path) => Some(folder.join(path)),
            None => Some(self.workspace.join(path_in(shared?.get(name)?)?)),
        };
        let dependencies = own.get("dependencies").and_then(Value::as_table);
        Ok((dependencies.into_iter().flatten().filter_map(locate)).collect())
    }

    pub(crate) fn digest(&self) -> io::Result<String> {
        let mut digest = Sha256::new();
        (self.paths.iter()).try_for_each(|path| self.feed(path, &mut digest))?;
        Ok(format!("{:x}", digest.finalize()))
    }

    fn feed(&self, relative: &Path, digest: &mut Sha256) -> io::Result<()> {
        let path = self.workspace.join(relative);
        if path.is_dir() {
            let entries = fs::read_dir(&path).map_err(at(&path))?;
            let names = entries.map(|entry| Ok(entry?.file_name()));
            let names: BTreeSet<_> = names.collect::<io::Result<_>>()?;
            return (names.iter()).try_for_each(|name| self.feed(&relative.join(name), digest));
        }
        let content = fs::read(&path).map_err(at(&path))?;
        digest.update(format!("{} {}\n", relative.display(), content.len()));
        digest.update(content);
        Ok(())
    }
}

fn is_crate(folder: &Path) -> bool {
    folder.join(MANIFEST).is_file()
}

fn manifest(folder: &Path) -> io::Result<Table> {
    let path = folder.join(MANIFEST);
    let text = fs::read_to_string(&path).map_err(at(&path))?;
    text.parse::<Table>().map_err(at(&path))
}

/// For `map_err`.
fn at<E: std::fmt::Display>(path: &Path) -> impl Fn(E) -> io::Error {
    move |cause| {
        io::Error::other(format!(
            "{} is part of an engine's version: {cause}; if it has moved, correct build.rs",
            path.display()
        ))
    }
}

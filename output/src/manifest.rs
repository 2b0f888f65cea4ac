//! The record, in an output folder, of what Kiln wrote there.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter};
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

use crate::error::{Error, Problem, Result, unreadable, unwritable};
use crate::{Outcome, Staging};

pub const MANIFEST: &str = ".kiln-files.json";

/// What one run wrote.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct FileSet {
    pub producer: String,
    pub outcome: Outcome,
    /// The files and folders that such a run may write, whether or not this one did.
    pub declared: Vec<PathBuf>,
    /// By path from the output folder. A folder sorts before what is in it.
    pub entries: BTreeMap<PathBuf, Content>,
}

/// Enough to tell whether something is still as Kiln left it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Content {
    Sha256(String),
    Link(PathBuf),
    Folder,
}

#[derive(Serialize, Deserialize)]
struct Manifest<Sets> {
    sets: Sets,
}

impl Content {
    pub(crate) fn of(path: &Path) -> io::Result<Self> {
        let kind = path.symlink_metadata()?.file_type();
        if kind.is_symlink() {
            path.read_link().map(Self::Link)
        } else if kind.is_dir() {
            Ok(Self::Folder)
        } else if kind.is_file() {
            let mut digest = Sha256::new();
            let mut file = BufReader::with_capacity(1 << 16, File::open(path)?);
            io::copy(&mut file, &mut digest)?;
            Ok(Self::Sha256(format!("{:x}", digest.finalize())))
        } else {
            Err(io::Error::other("it is a pipe or a device"))
        }
    }
}

impl FileSet {
    /// Lists all that is under `root`.
    pub(crate) fn with_files_of(self, root: &Path) -> Result<Self> {
        let mut entries = BTreeMap::new();
        for entry in WalkDir::new(root).min_depth(1) {
            let path = entry.map_err(unreadable(root))?.into_path();
            let content = Content::of(&path).map_err(unreadable(&path))?;
            entries.insert(path.strip_prefix(root).unwrap_or(&path).into(), content);
        }
        Ok(Self { entries, ..self })
    }

    /// Its files and links.
    pub(crate) fn files(&self) -> impl Iterator<Item = &Path> {
        let entries = self.entries.iter();
        let files = entries.filter(|(_, content)| **content != Content::Folder);
        files.map(|(name, _)| name.as_path())
    }

    /// The paths by which it is told from another run's set.
    pub(crate) fn names(&self) -> impl Iterator<Item = &Path> {
        let declared = self.declared.iter().map(PathBuf::as_path);
        declared.chain(self.files())
    }
}

pub(crate) fn read(folder: &Path) -> Result<Vec<FileSet>> {
    let path = folder.join(MANIFEST);
    let file = match File::open(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        file => file.map_err(unreadable(&path))?,
    };
    let stays_inside = |name: &PathBuf| {
        let mut parts = name.components();
        name.file_name().is_some() && parts.all(|part| matches!(part, Component::Normal(_)))
    };
    let manifest = serde_json::from_reader::<_, Manifest<Vec<FileSet>>>(BufReader::new(file)).ok();
    let is_valid = |sets: &Vec<FileSet>| {
        sets.iter()
            .flat_map(|set| set.entries.keys())
            .all(stays_inside)
    };
    manifest
        .map(|it| it.sets)
        .filter(is_valid)
        .ok_or_else(|| Error::new(&path, Problem::DamagedManifest))
}

/// A folder with nothing of Kiln's in it has no manifest.
pub(crate) fn write(folder: &Path, sets: &[&FileSet], staging: &Staging) -> Result<()> {
    let path = folder.join(MANIFEST);
    let sets = Vec::from_iter(sets.iter().filter(|set| !set.entries.is_empty()));
    let save = || {
        if sets.is_empty() {
            return match path.exists() {
                true => fs::remove_file(&path),
                false => Ok(()),
            };
        }
        let draft = staging.path().with_file_name(MANIFEST);
        let mut file = BufWriter::new(File::create(&draft)?);
        serde_json::to_writer(&mut file, &Manifest { sets })?;
        file.into_inner()?.sync_data()?;
        fs::rename(draft, &path)
    };
    save().map_err(unwritable(&path))
}

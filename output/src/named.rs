//! Files whose paths the user gave. Each takes the place of whatever is there, unless that is an input.

use std::fs;
use std::path::{Path, PathBuf};

use crate::error::{Error, Problem, Result, unwritable};
use crate::staging::check_writable;
use crate::{Folder, Outcome, Sources, Staging};

#[derive(Debug, Default)]
pub struct NamedFiles {
    files: Vec<NamedFile>,
}

#[derive(Debug)]
struct NamedFile {
    path: PathBuf,
    name: PathBuf,
    folder: Folder,
    staging: Option<Staging>,
}

impl NamedFiles {
    /// Refuses, before the work, a path that cannot take its result.
    pub fn new(paths: impl IntoIterator<Item = PathBuf>, sources: &Sources) -> Result<Self> {
        let mut files: Vec<NamedFile> = Vec::new();
        for path in paths {
            let file = NamedFile::new(path, sources)?;
            if files.iter().any(|other| other.place() == file.place()) {
                return Err(Error::new(&file.path, Problem::SharedPath));
            }
            files.push(file);
        }
        Ok(Self { files })
    }

    /// For an input that was not known at first.
    pub fn protect(&self, input: &Path) -> Result<()> {
        let sources = Sources::from_iter([input]);
        let replaced = self.files.iter().find(|file| sources.contains(&file.path));
        replaced.map_or(Ok(()), |file| Err(Error::new(&file.path, Problem::Input)))
    }

    pub fn path(&self, index: usize) -> &Path {
        &self.files[index].path
    }

    /// Where to write the file that is to become the `index`th path.
    pub fn stage(&mut self, index: usize) -> Result<PathBuf> {
        let file = &mut self.files[index];
        let staging = file.staging.insert(file.folder.stage()?);
        Ok(staging.path().join(&file.name))
    }

    /// Moves the staged files into place, and returns their paths. A failed run's go aside if any
    /// of the paths holds a file already.
    pub fn commit(self, outcome: Outcome) -> Result<Vec<PathBuf>> {
        let occupied = self.files.iter().any(|file| file.path.exists());
        let mut written = Vec::new();
        for file in self.files {
            let Some(staging) = &file.staging else {
                continue;
            };
            let mut failure = file.folder.no_files();
            if outcome == Outcome::Failed && occupied {
                failure = failure.with_files_of(staging.path())?;
            } else {
                let staged = staging.path().join(&file.name);
                fs::rename(staged, &file.path).map_err(unwritable(&file.path))?;
                written.push(file.path);
            }
            written.extend(file.folder.replace_failed_run(failure, staging)?);
        }
        Ok(written)
    }
}

impl NamedFile {
    fn new(path: PathBuf, sources: &Sources) -> Result<Self> {
        let ends_as_a_folder = path.as_os_str().as_encoded_bytes().ends_with(b"/");
        let is_other = ends_as_a_folder || path.exists() && !path.is_file();
        let Some(name) = path.file_name().filter(|_| !is_other) else {
            return Err(Error::new(&path, Problem::NotAFile));
        };
        if sources.contains(&path) {
            return Err(Error::new(&path, Problem::Input));
        }
        let parent = path.parent().unwrap_or(Path::new(""));
        let folder = Folder::new(parent, "named file", [name], sources.clone());
        check_writable(folder.path())?;
        Ok(Self {
            name: name.into(),
            path,
            folder,
            staging: None,
        })
    }

    /// The same for every spelling of the path.
    fn place(&self) -> PathBuf {
        let folder = self.folder.path();
        let real = folder
            .canonicalize()
            .or_else(|_| std::path::absolute(folder));
        real.unwrap_or_else(|_| folder.into()).join(&self.name)
    }
}

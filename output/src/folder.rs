//! A folder in which Kiln chooses the names. There it replaces only what it wrote itself, and each
//! earlier run's files go together or not at all.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use crate::earlier::Earlier;
use crate::error::{Error, Problem, Result, unwritable};
use crate::hash_cache::HashCache;
use crate::manifest::{self, Content, FileSet, MANIFEST};
use crate::staging::{STAGING_PREFIX, check_writable};
use crate::{Outcome, Sources, Staging};

/// The folder, beside a good result, that takes the files of a later run which failed.
pub const FAILED_RUN: &str = "failed-run";

const LOCK_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone, Debug)]
pub struct Folder {
    path: PathBuf,
    producer: String,
    declared: Vec<PathBuf>,
    sources: Sources,
    hashes: HashCache,
}

impl Folder {
    /// `producer` is the sort of run, such as `pipeline`: one run is a rerun only of its own sort.
    /// `declared` names the files and folders that it may write there.
    pub fn new(
        path: &Path,
        producer: &str,
        declared: impl IntoIterator<Item = impl Into<PathBuf>>,
        sources: Sources,
    ) -> Self {
        let is_unnamed = path.as_os_str().is_empty();
        Self {
            path: if is_unnamed { ".".into() } else { path.into() },
            producer: producer.to_owned(),
            declared: declared.into_iter().map(Into::into).collect(),
            sources,
            hashes: HashCache::default(),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Finds out before the work, and not after it, that its results have nowhere to go.
    pub fn check(&self) -> Result<()> {
        check_writable(&self.path)?;
        let earlier = Earlier::find(&self.path, &self.sources, &self.hashes, &self.no_files())?;
        (self.declared.iter()).try_for_each(|name| earlier.check_declared(name))
    }

    /// What earlier runs left under the declared names, with the folders that hold it. The paths
    /// have no link above their last part.
    pub fn earlier_results(&self) -> Result<HashSet<PathBuf>> {
        let is_declared = |name: &&Path| self.declared.iter().any(|it| name.starts_with(it));
        let mut results = HashSet::new();
        for folder in [self.path.clone(), self.path.join(FAILED_RUN)] {
            let Some(root) = folder.canonicalize().ok().filter(|root| root.is_dir()) else {
                continue;
            };
            let earlier = Earlier::find(&root, &self.sources, &self.hashes, &self.no_files())?;
            let names = earlier.replaced.iter().flat_map(|set| set.entries.keys());
            let declared = names.flat_map(|name| name.ancestors()).filter(is_declared);
            results.extend(declared.map(|name| root.join(name)));
        }
        Ok(results)
    }

    /// For an input that was not known at first.
    pub fn protect(&mut self, input: &Path) -> Result<()> {
        self.sources.insert(input);
        self.check()
    }

    pub fn stage(&self) -> Result<Staging> {
        Staging::inside(&self.path)
    }

    /// Moves the staged files into place, and returns their paths. A refusal changes nothing.
    pub fn commit(&self, staging: Staging, outcome: Outcome) -> Result<Vec<PathBuf>> {
        let new = FileSet {
            outcome,
            ..self.no_files()
        }
        .with_files_of(staging.path())?;
        self.refuse_reserved_names(&new)?;
        let _lock = self.lock()?;
        let earlier = Earlier::find(&self.path, &self.sources, &self.hashes, &new)?;
        if outcome == Outcome::Failed && earlier.has_a_good_result() {
            return self.replace_failed_run(new, &staging);
        }
        let declared = Vec::from_iter(new.names().map(Path::to_owned));
        let written = self.replace(earlier, new, &staging)?;
        let superseded = FileSet {
            declared,
            ..self.no_files()
        };
        self.replace_failed_run(superseded, &staging)?;
        Ok(written)
    }

    pub(crate) fn no_files(&self) -> FileSet {
        FileSet {
            producer: self.producer.clone(),
            outcome: Outcome::Failed,
            declared: self.declared.clone(),
            entries: BTreeMap::new(),
        }
    }

    /// With no files, this only removes those of an earlier failure.
    pub(crate) fn replace_failed_run(
        &self,
        new: FileSet,
        staging: &Staging,
    ) -> Result<Vec<PathBuf>> {
        let path = self.path.join(FAILED_RUN);
        if new.entries.is_empty() && !path.join(MANIFEST).exists() {
            return Ok(Vec::new());
        }
        fs::create_dir_all(&path).map_err(unwritable(&path))?;
        let aside = Self {
            path: path.clone(),
            ..self.clone()
        };
        let earlier = Earlier::find(&path, &self.sources, &self.hashes, &new)?;
        let written = aside.replace(earlier, new, staging)?;
        // It stays unless it is empty.
        let _ = fs::remove_dir(&path);
        Ok(written)
    }

    /// The manifest lists both sets meanwhile, and the old files go before the new ones come. So
    /// a process that is killed here leaves no mixture, and nothing that the next run cannot replace.
    fn replace(
        &self,
        mut earlier: Earlier,
        mut new: FileSet,
        staging: &Staging,
    ) -> Result<Vec<PathBuf>> {
        (new.entries.iter()).try_for_each(|(name, content)| earlier.check_entry(name, content))?;
        // A folder that was there already is not Kiln's to remove later.
        new.entries.retain(|name, content| {
            *content != Content::Folder || earlier.owns(name) || earlier.metadata(name).is_none()
        });
        earlier.keep_inputs();
        let kept = Vec::from_iter(earlier.others.iter().chain([&new]));
        let both = Vec::from_iter(earlier.replaced.iter().chain(kept.iter().copied()));
        manifest::write(&self.path, &both, staging)?;

        let old: BTreeMap<_, _> = earlier
            .replaced
            .iter()
            .flat_map(|set| &set.entries)
            .collect();
        for (name, content) in old.into_iter().rev() {
            let path = self.path.join(name);
            match content {
                // It stays if anything else is in it.
                Content::Folder => drop(fs::remove_dir(&path)),
                _ => fs::remove_file(&path).map_err(unwritable(&path))?,
            }
        }
        for (name, content) in &new.entries {
            let path = self.path.join(name);
            let placed = match content {
                Content::Folder => fs::create_dir_all(&path),
                _ => fs::rename(staging.path().join(name), &path),
            };
            placed.map_err(unwritable(&path))?;
        }
        manifest::write(&self.path, &kept, staging)?;
        Ok(new.files().map(|name| self.path.join(name)).collect())
    }

    fn refuse_reserved_names(&self, new: &FileSet) -> Result<()> {
        let is_reserved = |name: &&PathBuf| {
            name.starts_with(MANIFEST) || name.to_string_lossy().starts_with(STAGING_PREFIX)
        };
        match new.entries.keys().find(is_reserved) {
            Some(name) => Err(Error::new(&self.path.join(name), Problem::ReservedName)),
            None => Ok(()),
        }
    }

    /// Two runs that end at once take turns.
    fn lock(&self) -> Result<File> {
        let folder = File::open(&self.path).map_err(unwritable(&self.path))?;
        let since = Instant::now();
        loop {
            match folder.try_lock() {
                Ok(()) => return Ok(folder),
                Err(TryLockError::Error(error)) => return Err(unwritable(&self.path)(error)),
                Err(TryLockError::WouldBlock) if since.elapsed() > LOCK_TIMEOUT => {
                    return Err(Error::new(&self.path, Problem::Locked));
                }
                Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(20)),
            }
        }
    }
}

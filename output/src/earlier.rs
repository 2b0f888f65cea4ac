//! What a run finds in its output folder, and which of that it may replace.

use std::collections::{BTreeMap, HashSet};
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use walkdir::WalkDir;

use crate::error::{Error, Problem, Result, unreadable};
use crate::hash_cache::HashCache;
use crate::manifest::{self, Content, FileSet};
use crate::{Outcome, Sources};

pub(crate) struct Earlier<'a> {
    folder: &'a Path,
    sources: &'a Sources,
    /// The sets of the run's own sort that share a name with it, less what has changed or gone since.
    pub replaced: Vec<FileSet>,
    /// The sets of other runs, which stay.
    pub others: Vec<FileSet>,
    /// What has changed, and so is the user's now.
    changed: HashSet<PathBuf>,
}

impl<'a> Earlier<'a> {
    pub(crate) fn find(
        folder: &'a Path,
        sources: &'a Sources,
        hashes: &HashCache,
        new: &FileSet,
    ) -> Result<Self> {
        let sets = manifest::read(folder)?.into_iter();
        let (mut replaced, others): (Vec<_>, _) = sets.partition(|old| {
            old.producer == new.producer && (lies_in(old, new) || lies_in(new, old))
        });
        let (mut changed, now) = (HashSet::new(), SystemTime::now());
        for set in &mut replaced {
            set.entries.retain(|name, content| {
                let intact = !is_behind_a_link(folder, name)
                    && hashes
                        .content(&folder.join(name), now)
                        .is_ok_and(|it| it == *content);
                if !intact {
                    changed.insert(name.clone());
                }
                intact
            });
        }
        Ok(Self {
            folder,
            sources,
            replaced,
            others,
            changed,
        })
    }

    pub(crate) fn has_a_good_result(&self) -> bool {
        let good =
            |set: &FileSet| set.outcome == Outcome::Succeeded && set.files().next().is_some();
        self.replaced.iter().any(good)
    }

    pub(crate) fn owns(&self, name: &Path) -> bool {
        (self.replaced.iter()).any(|set| set.entries.contains_key(name))
    }

    pub(crate) fn metadata(&self, name: &Path) -> Option<Metadata> {
        let metadata = self.folder.join(name).symlink_metadata().ok();
        metadata.filter(|_| !is_behind_a_link(self.folder, name))
    }

    fn is_input(&self, name: &Path) -> bool {
        let mut paths = [name].into_iter().chain(parents(name));
        paths.any(|path| self.sources.contains(&self.folder.join(path)))
    }

    /// An input stays although the rest of its set goes.
    pub(crate) fn keep_inputs(&mut self) {
        for index in 0..self.replaced.len() {
            let entries = std::mem::take(&mut self.replaced[index].entries);
            let (inputs, rest): (BTreeMap<_, _>, _) =
                (entries.into_iter()).partition(|(name, _)| self.is_input(name));
            self.replaced[index].entries = rest;
            self.others.push(FileSet {
                producer: self.replaced[index].producer.clone(),
                outcome: self.replaced[index].outcome,
                declared: Vec::new(),
                entries: inputs,
            });
        }
    }

    /// For a name that the run may write, as a file or as a folder of files that are not yet known.
    /// What users have added to a folder of Kiln's is in the way only if a file takes its name.
    pub(crate) fn check_declared(&self, name: &Path) -> Result<()> {
        parents(name).try_for_each(|parent| self.check_folder(parent))?;
        let found = self.files_at(name)?;
        let is_kilns = found.iter().any(|file| self.owns(file));
        let added = |file: &Path| {
            is_kilns && !self.owns(file) && !self.changed.contains(file) && !self.is_input(file)
        };
        let mut in_the_way = found.iter().filter(|file| !added(file));
        in_the_way.try_for_each(|file| self.check_removable(file))
    }

    pub(crate) fn check_entry(&self, name: &Path, content: &Content) -> Result<()> {
        if *content == Content::Folder {
            return self.check_folder(name);
        }
        let there = self.walk(name)?;
        (there.iter()).try_for_each(|(found, _)| self.check_removable(found))
    }

    fn check_folder(&self, name: &Path) -> Result<()> {
        match self.metadata(name) {
            Some(metadata) if !metadata.is_dir() => self.check_removable(name),
            _ => Ok(()),
        }
    }

    fn check_removable(&self, name: &Path) -> Result<()> {
        let problem = if self.is_input(name) {
            Problem::Input
        } else if self.owns(name) {
            return Ok(());
        } else if self.changed.contains(name) {
            Problem::Changed
        } else if let Some(set) = self.others.iter().find(|it| it.entries.contains_key(name)) {
            Problem::OtherRun {
                producer: set.producer.clone(),
            }
        } else {
            Problem::Unrecorded
        };
        Err(Error::new(&self.folder.join(name), problem))
    }

    fn files_at(&self, name: &Path) -> Result<Vec<PathBuf>> {
        let found = self.walk(name)?.into_iter();
        let files = found.filter_map(|(name, is_folder)| (!is_folder).then_some(name));
        Ok(files.collect())
    }

    /// What is at `name` and below it, with whether each is a folder. No link is followed.
    fn walk(&self, name: &Path) -> Result<Vec<(PathBuf, bool)>> {
        let path = self.folder.join(name);
        if self.metadata(name).is_none() {
            return Ok(Vec::new());
        }
        let walk = WalkDir::new(&path).follow_root_links(false);
        let describe = |entry: walkdir::Result<walkdir::DirEntry>| {
            let entry = entry.map_err(unreadable(&path))?;
            let name = entry.path().strip_prefix(self.folder).unwrap_or(name);
            Ok((name.to_owned(), entry.file_type().is_dir()))
        };
        walk.sort_by_file_name().into_iter().map(describe).collect()
    }
}

/// The folders between the output folder and `name`.
fn parents(name: &Path) -> impl Iterator<Item = &Path> {
    let above = name.ancestors().skip(1);
    above.filter(|parent| !parent.as_os_str().is_empty())
}

/// There the same name means another file.
fn is_behind_a_link(folder: &Path, name: &Path) -> bool {
    parents(name).any(|parent| folder.join(parent).is_symlink())
}

/// Whether a name of `inner` is one of `outer`'s, or is in a folder that is.
fn lies_in(inner: &FileSet, outer: &FileSet) -> bool {
    let outer: HashSet<_> = outer.names().collect();
    let mut paths = inner.names().flat_map(Path::ancestors);
    paths.any(|path| outer.contains(path))
}

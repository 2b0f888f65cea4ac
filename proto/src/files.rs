//! What a [`File`] message stands for: a file, a link or an empty folder.

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

use bytesize::ByteSize;

use crate::v1::File;
use crate::validate::{ensure, relative_path};
use crate::{BlobRef, Invalid};

/// Linux's limit.
const MAX_LINK_BYTES: usize = 4095;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind<'a> {
    Regular { blob: BlobRef, executable: bool },
    Link(&'a Path),
    EmptyFolder,
}

impl File {
    pub fn new(name: impl Into<String>, blob: BlobRef) -> Self {
        Self {
            name: name.into(),
            blob: Some(blob.into()),
            ..Self::default()
        }
    }

    /// Checks that the name stays inside any folder that it is joined to, and parses the blob.
    pub fn checked_blob(&self) -> Result<BlobRef, Invalid> {
        match self.kind()? {
            FileKind::Regular { blob, .. } => Ok(blob),
            _ => Err(Invalid::missing("blob")),
        }
    }

    /// What a list shows beside its name.
    pub fn note(&self) -> String {
        match &self.blob {
            Some(blob) => ByteSize(blob.size).to_string(),
            None if self.empty_folder => "an empty folder".into(),
            None => format!("a link to {}", self.link_target),
        }
    }

    /// Checks the name likewise.
    pub fn kind(&self) -> Result<FileKind<'_>, Invalid> {
        relative_path("name", &self.name)?;
        let (target, executable) = (&self.link_target, self.executable);
        if target.is_empty() && !self.empty_folder {
            let blob = BlobRef::parse(self.blob.as_ref())?;
            return Ok(FileKind::Regular { blob, executable });
        }
        let alone = self.blob.is_none() && !executable && target.is_empty() == self.empty_folder;
        let problem = "must have only one of blob, link_target and empty_folder";
        ensure(alone, &format!("{:?}", self.name), problem)?;
        let passable = target.len() <= MAX_LINK_BYTES && !target.contains('\0');
        ensure(passable, "link_target", "must be under 4 KiB, without NUL")?;
        Ok(match self.empty_folder {
            true => FileKind::EmptyFolder,
            false => FileKind::Link(Path::new(target)),
        })
    }
}

/// No file may have another's path, or that of another's folder.
pub(crate) fn check_places<'a>(
    field: &str,
    mut paths: impl Iterator<Item = &'a Path> + Clone,
) -> Result<(), Invalid> {
    let folders = paths.clone().flat_map(|path| path.ancestors().skip(1));
    let mut taken: HashSet<_> = folders.collect();
    match paths.find(|path| !taken.insert(path)) {
        Some(path) => {
            let problem = format!("has {} twice; give each file its own name", path.display());
            Err(Invalid::new(field, problem))
        }
        None => Ok(()),
    }
}

/// Where a link at `name` leads, as a path from the same root, unless it may lead out of that root.
/// A `..` after a name is not followed, since the name could be another link.
pub fn link_destination(name: &Path, target: &Path) -> Option<PathBuf> {
    let (mut place, mut descended) = (name.parent()?.to_owned(), false);
    for part in target.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if !descended && place.pop() => {}
            Component::Normal(part) => {
                place.push(part);
                descended = true;
            }
            _ => return None,
        }
    }
    Some(place)
}

/// The target for a link at `name` that leads to `destination`. Both are paths from one root.
pub fn link_between(name: &Path, destination: &Path) -> PathBuf {
    let folder = name.parent().unwrap_or(name);
    let shared = folder
        .iter()
        .zip(destination)
        .take_while(|(a, b)| a == b)
        .count();
    let up = folder.iter().skip(shared).map(|_| "..".as_ref());
    let target = PathBuf::from_iter(up.chain(destination.iter().skip(shared)));
    if target.as_os_str().is_empty() {
        ".".into()
    } else {
        target
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Hasher;
    use crate::v1::JobResult;

    #[test]
    fn a_file_name_cannot_leave_its_folder() {
        let check = |name: &str| File::new(name, Hasher::default().finish()).kind().is_ok();
        for name in ["a", "ir/01 import.txt", "..a", "模型.onnx"] {
            assert!(check(name), "{name}");
        }
        for name in ["", "/a", "../a", "a/../../b", "a//b", "a/", ".", "a\0"] {
            assert!(!check(name), "{name}");
        }
    }

    #[test]
    fn a_results_links_cannot_lead_out_of_it() {
        let link = |name: &str, target: &str| File {
            name: name.into(),
            link_target: target.into(),
            ..File::default()
        };
        let check = |files| {
            JobResult {
                files,
                ..JobResult::default()
            }
            .blobs()
            .is_ok()
        };
        for target in ["b", "./b/c", "../b", "..", "."] {
            assert!(check(vec![link("d/a", target)]), "{target}");
        }
        for target in ["/etc/passwd", "../../b", "b/../.."] {
            assert!(!check(vec![link("d/a", target)]), "{target}");
        }
        assert!(!check(vec![link("d", "."), link("d/a", "..")]));
    }
}

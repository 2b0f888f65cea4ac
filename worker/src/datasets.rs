//! The folders that an operator lets jobs read, by name.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use kiln_proto::kinds::gather::dataset_label;
use kiln_proto::v1::{DatasetFile, Failure, FailureClass};
use rustix::fs::{Mode, OFlags};

use crate::error::{Error, Result};

/// Each dataset's folder as an absolute path. Links stay, so an operator can repoint one.
pub(crate) fn roots(datasets: &BTreeMap<String, PathBuf>) -> Result<BTreeMap<String, String>> {
    let root = |(name, folder): (&String, &PathBuf)| {
        let unusable = |error: io::Error| {
            let problem = format!("cannot be dataset {name}: {error}; name a readable folder");
            Error::unusable(folder, problem)
        };
        fs::read_dir(folder).map_err(unusable)?;
        let root = std::path::absolute(folder).map_err(unusable)?;
        let root = root.into_os_string().into_string();
        let root =
            root.map_err(|_| Error::unusable(folder, "a dataset's path must be in UTF-8"))?;
        Ok((name.clone(), root))
    };
    datasets.iter().map(root).collect()
}

/// The labels by which jobs find this worker's datasets.
pub(crate) fn labels(datasets: &BTreeMap<String, PathBuf>) -> Result<Vec<(String, String)>> {
    let label = |name: &String| Ok(dataset_label(name)?);
    datasets.keys().map(label).collect()
}

/// A file that is known to lie under a root.
pub(crate) struct Pinned(OwnedFd);

impl Pinned {
    /// `roots` has each dataset's folder.
    pub(crate) fn in_dataset(
        file: &DatasetFile,
        roots: &BTreeMap<String, String>,
    ) -> Result<Self, Failure> {
        let fail = |class, problem: &str| Failure::new(class, format!("{file}: {problem}"));
        let Some(root) = roots.get(&file.name) else {
            let problem = "the worker has this dataset's label, but no folder; give it --datasets";
            return Err(fail(FailureClass::Storage, problem));
        };
        let pinned = Self::beneath(root.as_ref(), &file.path).map_err(|error| {
            let problem = format!("the worker cannot read the dataset's folder: {error}");
            fail(FailureClass::Storage, &problem)
        })?;
        let problem =
            "the dataset has no such file; check the path, and that no link leads outside it";
        pinned.ok_or_else(|| fail(FailureClass::BadInput, problem))
    }

    /// Follows links, and then asks the kernel where the file that it found really is, so there is
    /// no moment at which a link could be swapped. Nothing is opened for reading before that.
    /// A file outside the root is reported like one that is missing.
    fn beneath(root: &Path, path: &str) -> io::Result<Option<Self>> {
        let root = root.canonicalize()?;
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let pinned = match rustix::fs::open(root.join(path), flags, Mode::empty()) {
            Ok(found) => Self(found),
            Err(rustix::io::Errno::IO) => return Err(rustix::io::Errno::IO.into()),
            Err(_) => return Ok(None),
        };
        let inside = fs::read_link(pinned.path())?.starts_with(root);
        Ok(inside.then_some(pinned))
    }

    /// Names this very file for as long as it is pinned.
    pub(crate) fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }
}

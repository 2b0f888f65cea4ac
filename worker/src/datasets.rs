//! The folders that an operator lets jobs read, by name.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use kiln_proto::kinds::gather::dataset_label;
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
    /// Follows links, and then asks the kernel where the file that it found really is, so there is
    /// no moment at which a link could be swapped. Nothing is opened for reading before that.
    /// A file outside the root is reported like one that is missing.
    pub(crate) fn beneath(root: &Path, path: &str) -> io::Result<Option<Self>> {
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

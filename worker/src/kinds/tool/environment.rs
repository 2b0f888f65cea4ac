//! What a tool finds around it: what it may read, its variables, and its home.

use std::ffi::OsString;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use tempfile::NamedTempFile;

use crate::benchmark::program::with_machine_facts;
use crate::confine::{Broker, Confinement};
use crate::tools::{Tool, Toolbox};

/// The one short path that even a container with a read-only root can write.
const LINK_FOLDER: &str = Broker::SHARED_MEMORY;

/// A socket's path has room for 107 bytes, which a folder in the worker's scratch space would all
/// but use up. So TMPDIR reaches the home through a short link. That leads to the home's parent,
/// since programs such as `find` do not follow a link that they are given.
pub(super) struct Home {
    pub folder: PathBuf,
    link: Option<NamedTempFile<()>>,
}

impl Home {
    const NAME: &str = "home";

    pub(super) fn make_in(parent: &Path) -> io::Result<Self> {
        let folder = parent.join(Self::NAME);
        fs::create_dir(&folder)?;
        // A job that was killed has left its link.
        for entry in fs::read_dir(LINK_FOLDER).into_iter().flatten().flatten() {
            let is_ours = entry
                .file_name()
                .to_string_lossy()
                .starts_with(Broker::LINK_PREFIX);
            if is_ours && entry.path().try_exists().is_ok_and(|exists| !exists) {
                let _ = fs::remove_file(entry.path());
            }
        }
        let mut named = tempfile::Builder::new();
        let link =
            (named.prefix(Broker::LINK_PREFIX)).make_in(LINK_FOLDER, |link| symlink(parent, link));
        Ok(Self {
            link: link.ok(),
            folder,
        })
    }

    fn short_path(&self) -> PathBuf {
        let through_link = self.link.as_ref().map(|link| link.path().join(Self::NAME));
        through_link.unwrap_or_else(|| self.folder.clone())
    }
}

pub(super) fn confinement(tool: &Tool, toolbox: &Toolbox) -> Confinement {
    let bare = with_machine_facts(Confinement::new(toolbox)).running(tool);
    let installed = (tool.installation.readable.iter()).fold(bare, Confinement::reading);
    match toolbox.gpus {
        Some(_) => installed.with_gpus(),
        None => installed,
    }
}

/// Besides the job's own, which come after these.
pub(super) fn variables(tool: &Tool, toolbox: &Toolbox, home: &Home) -> Vec<(String, OsString)> {
    let mut all = vec![
        ("HOME".to_owned(), home.folder.clone().into()),
        ("TMPDIR".to_owned(), home.short_path().into()),
    ];
    if let Some(programs) = &tool.installation.programs {
        let path = format!("{programs}:{}", env::var("PATH").unwrap_or_default());
        all.push(("PATH".into(), path.into()));
    }
    let for_gpus = toolbox.gpus.iter().flat_map(|gpus| gpus.variables.clone());
    all.extend(for_gpus.map(|(name, value)| (name, value.into())));
    all
}

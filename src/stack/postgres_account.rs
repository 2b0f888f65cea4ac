//! Whom Postgres runs as. It refuses to be root, so root needs a way around that.

use std::os::unix::fs::{MetadataExt, lchown};
use std::path::Path;
use std::process::Stdio;
use std::{fs, io};

use kiln_client::{Error, Result};
use rustix::process::geteuid;
use tokio::process::Command;

const NOBODY: u32 = 65534;
/// Debian and systemd give this id to no user.
const UNASSIGNED: u32 = 65533;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Account {
    /// The plain user who runs Kiln.
    Own,
    /// An id that no other process has, since any that had could reach the data through `/proc`.
    /// It must be able to reach Postgres's programs.
    Unassigned,
    /// `nobody`, for the moment that it takes to set the data up, which needs a user with a name.
    Nobody,
    /// Root under another name, in a user namespace. Containers often forbid this.
    Namespace,
}

impl Account {
    pub(crate) async fn choose(postgres: &Path) -> Result<Self> {
        if !geteuid().is_root() {
            return Ok(Self::Own);
        }
        for account in [Self::Unassigned, Self::Namespace] {
            let mut probe = account.command(postgres);
            if probe
                .arg("--version")
                .kill_on_drop(true)
                .output()
                .await
                .is_ok_and(|output| output.status.success())
            {
                return Ok(account);
            }
        }
        Err(Error::Unreachable(format!(
            "Postgres refuses to run as root, and {} works neither for another user nor in a \
             user namespace; run Kiln as a plain user, or install Postgres where all can read it",
            postgres.display()
        )))
    }

    pub(crate) fn for_setup(self) -> Self {
        match self {
            Self::Unassigned => Self::Nobody,
            other => other,
        }
    }

    /// The id that owns its files, unless that is the plain user's own.
    fn id(self) -> Option<u32> {
        match self {
            Self::Own => None,
            Self::Unassigned => Some(UNASSIGNED),
            Self::Nobody => Some(NOBODY),
            Self::Namespace => Some(0),
        }
    }

    /// A command with a clean environment, so that no `PG*` variable can redirect it.
    pub(crate) fn command(self, program: &Path) -> Command {
        let mut command = match self {
            Self::Own | Self::Unassigned | Self::Nobody => Command::new(program),
            Self::Namespace => {
                let mut unshare = Command::new("unshare");
                let ids = [
                    format!("--map-user={NOBODY}"),
                    format!("--map-group={NOBODY}"),
                ];
                unshare.arg("--user").args(ids).arg(program);
                unshare
            }
        };
        if let Some(id) = self.id().filter(|&id| id != 0) {
            command.uid(id).gid(id);
        }
        command
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .current_dir("/")
            .stdin(Stdio::null());
        command
    }

    /// Gives this account the folder and everything in it.
    pub(crate) fn take_over(self, folder: &Path) -> io::Result<()> {
        match self.id() {
            Some(owner) if folder.metadata()?.uid() != owner => give(folder, owner),
            _ => Ok(()),
        }
    }
}

/// The folder itself comes last, so that a run that is cut short is repeated.
fn give(path: &Path, owner: u32) -> io::Result<()> {
    if path.symlink_metadata()?.is_dir() {
        fs::read_dir(path)?.try_for_each(|entry| give(&entry?.path(), owner))?;
    }
    lchown(path, Some(owner), Some(owner))
}

//! Whom Postgres runs as. It refuses to be root, so root needs a way around that.

use std::os::unix::fs::{MetadataExt, lchown};
use std::path::Path;
use std::process::Stdio;
use std::{fs, io};

use kiln_client::{Error, Result};
use rustix::process::geteuid;
use tokio::process::Command;

const NOBODY: u32 = 65534;

#[derive(Clone, Copy, Debug)]
pub enum Account {
    /// The plain user who runs Kiln.
    Own,
    /// `nobody`, who must be able to reach Postgres's programs.
    Nobody,
    /// Root under another name, in a user namespace. Containers often forbid this.
    Namespace,
}

impl Account {
    pub async fn choose(postgres: &Path) -> Result<Self> {
        if !geteuid().is_root() {
            return Ok(Self::Own);
        }
        for account in [Self::Nobody, Self::Namespace] {
            let mut probe = account.command(postgres);
            if probe
                .arg("--version")
                .output()
                .await
                .is_ok_and(|output| output.status.success())
            {
                return Ok(account);
            }
        }
        Err(Error::Unreachable(format!(
            "Postgres refuses to run as root, and {} works neither for the user nobody nor in a \
             user namespace; run Kiln as a plain user, or install Postgres where all can read it",
            postgres.display()
        )))
    }

    /// A command with a clean environment, so that no `PG*` variable can redirect it.
    pub fn command(self, program: &Path) -> Command {
        let mut command = match self {
            Self::Own | Self::Nobody => Command::new(program),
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
        if let Self::Nobody = self {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .current_dir("/")
            .stdin(Stdio::null());
        command
    }

    /// Gives this account the folder and everything in it.
    pub fn take_over(self, folder: &Path) -> io::Result<()> {
        let owner = match self {
            Self::Own => return Ok(()),
            Self::Nobody => NOBODY,
            Self::Namespace => 0,
        };
        if folder.metadata()?.uid() == owner {
            Ok(())
        } else {
            give(folder, owner)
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

//! The stack's folder, and the three locks in it.
//!
//! - `owner.lock` is held by the stack's process for as long as it lives.
//! - `users.lock` is shared by the commands that use it. A stack that was started on demand waits
//!   to get it alone, and keeps it while it stops, so that new commands wait for a fresh one.
//! - `gate.lock` is held for a moment by whoever tries the other two, so that one process's probe
//!   is never mistaken for a holder by another.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use kiln_client::{Client, Result};
use kiln_proto::v1::Role;

use super::{Endpoint, Wait, unusable, write_private};
use crate::options::{Globals, connector};

const OWNER: &str = "owner.lock";
const USERS: &str = "users.lock";
const GATE: &str = "gate.lock";
const ENDPOINT: &str = "endpoint.json";

/// Only its owner can enter it.
#[derive(Clone)]
pub(crate) struct Home {
    folder: PathBuf,
    timeout: Duration,
}

pub(crate) struct Gate<'a> {
    home: &'a Home,
    _lock: File,
}

/// The right to run the stack. Fields drop in order, so new commands find the owner gone.
pub(crate) struct Ownership {
    home: Home,
    _owner: File,
    users: Option<File>,
}

impl Home {
    pub(crate) fn open(globals: &Globals) -> Result<Self> {
        let folder = globals.home()?.join("stack");
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&folder)
            .map_err(unusable(&folder))?;
        // One that was unpacked from a backup may have lost its mode.
        let mode = folder
            .metadata()
            .map_err(unusable(&folder))?
            .permissions()
            .mode();
        if mode & 0o077 != 0 {
            fs::set_permissions(&folder, Permissions::from_mode(0o700))
                .map_err(unusable(&folder))?;
        }
        let timeout = globals.stack_timeout;
        Ok(Self { folder, timeout })
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(crate) fn postgres(&self) -> PathBuf {
        self.folder.join("postgres")
    }

    pub(crate) fn token_file(&self, role: Role) -> PathBuf {
        self.folder.join(format!("{role}.token"))
    }

    pub(crate) fn read_token(&self, role: Role) -> Result<String> {
        let path = self.token_file(role);
        Ok(fs::read_to_string(&path)
            .map_err(unusable(&path))?
            .trim()
            .to_owned())
    }

    /// The stack is on this machine at whichever address it listens, so it needs no TLS.
    pub(crate) fn client(&self, url: &str, role: Role) -> Result<Client> {
        let advice = "the embedded stack has stopped, and the next command starts it again";
        let connector = connector().with_unreachable_advice(advice);
        connector
            .with_plaintext(true)
            .lazy(url, &self.read_token(role)?)
    }

    pub(crate) fn write_token(&self, role: Role, secret: &str) -> Result<()> {
        write_private(&self.token_file(role), &format!("{secret}\n"))
    }

    fn lock_file(&self, name: &str) -> Result<File> {
        let path = self.folder.join(name);
        File::options()
            .create(true)
            .read(true)
            .append(true)
            .open(&path)
            .map_err(unusable(&path))
    }

    fn try_lock(
        &self,
        name: &str,
        how: fn(&File) -> Result<(), TryLockError>,
    ) -> Result<Option<File>> {
        let file = self.lock_file(name)?;
        match how(&file) {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(unusable(&self.folder)(error)),
        }
    }

    /// A wait for something that only a process which is stuck would keep from happening.
    pub(crate) fn wait(&self, what: &'static str) -> Wait {
        let advice = format!("end any stuck process that uses {}", self.folder.display());
        Wait::new(what, advice, self.timeout)
    }

    pub(crate) fn gate(&self) -> Result<Gate<'_>> {
        let mut wait = self.wait("another command to let go of the embedded stack's gate.lock");
        loop {
            match self.try_lock(GATE, File::try_lock)? {
                Some(_lock) => return Ok(Gate { home: self, _lock }),
                None => wait.block()?,
            }
        }
    }

    /// Counts the caller as a user until the file is dropped. Waits while a stack is stopping.
    pub(crate) async fn join_users(&self) -> Result<File> {
        let mut wait = self.wait("the last embedded stack to stop");
        loop {
            match self.try_lock(USERS, File::try_lock_shared)? {
                Some(membership) => return Ok(membership),
                None => wait.pause().await?,
            }
        }
    }
}

impl Gate<'_> {
    pub(crate) fn is_owned(&self) -> Result<bool> {
        Ok(self.home.try_lock(OWNER, File::try_lock)?.is_none())
    }

    pub(crate) fn has_users(&self) -> Result<bool> {
        let free = self.home.try_lock(USERS, File::try_lock)?.is_some();
        Ok(!free && self.home.try_lock(USERS, File::try_lock_shared)?.is_some())
    }

    /// The stack's endpoint, if one is alive and ready.
    pub(crate) fn running(&self) -> Result<Option<Endpoint>> {
        let read = || serde_json::from_slice(&fs::read(self.home.folder.join(ENDPOINT)).ok()?).ok();
        Ok(if self.is_owned()? { read() } else { None })
    }

    pub(crate) fn try_own(&self) -> Result<Option<Ownership>> {
        let owner = self.home.try_lock(OWNER, File::try_lock)?;
        let ownership = owner.map(|owner| Ownership {
            home: self.home.clone(),
            _owner: owner,
            users: None,
        });
        // A stack that was killed has left its endpoint behind.
        Ok(ownership.inspect(Ownership::withdraw))
    }
}

impl Ownership {
    pub(crate) fn publish(&self, endpoint: &Endpoint) -> Result<()> {
        write_private(
            &self.home.folder.join(ENDPOINT),
            &serde_json::json!(endpoint).to_string(),
        )
    }

    pub(crate) fn withdraw(&self) {
        // It may never have been published.
        let _ = fs::remove_file(self.home.folder.join(ENDPOINT));
    }

    pub(crate) async fn wait_until_unused(&mut self) {
        let users = self.home.lock_file(USERS).ok();
        let alone = tokio::task::spawn_blocking(|| users.filter(|users| users.lock().is_ok()));
        self.users = alone.await.ok().flatten();
    }
}

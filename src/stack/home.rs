//! The stack's folder, and the three locks in it.
//!
//! - `owner.lock` is held by the stack's process for as long as it lives.
//! - `users.lock` is shared by the commands that use it. A stack that was started on demand waits
//!   to get it alone, and keeps it while it stops, so that newcomers wait for a fresh one.
//! - `gate.lock` is held for a moment by whoever tries the other two, so that one process's probe
//!   is never mistaken for a holder by another.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use kiln_client::Result;
use kiln_proto::v1::Role;
use serde::{Deserialize, Serialize};

use super::unusable;

const OWNER: &str = "owner.lock";
const USERS: &str = "users.lock";
const GATE: &str = "gate.lock";
const ENDPOINT: &str = "endpoint.json";

/// Only its owner can enter it.
#[derive(Clone)]
pub struct Home(PathBuf);

/// Where a stack that is ready can be reached.
#[derive(Serialize, Deserialize)]
pub struct Endpoint {
    pub url: String,
    pub on_demand: bool,
}

pub struct Gate<'a> {
    home: &'a Home,
    _lock: File,
}

/// The right to run the stack. Fields drop in order, so newcomers find the owner gone.
pub struct Ownership {
    home: Home,
    _owner: File,
    users: Option<File>,
}

impl Home {
    pub fn open(kiln_home: &Path) -> Result<Self> {
        let folder = kiln_home.join("stack");
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&folder)
            .map_err(unusable(&folder))?;
        Ok(Self(folder))
    }

    pub fn folder(&self) -> &Path {
        &self.0
    }

    pub fn postgres(&self) -> PathBuf {
        self.0.join("postgres")
    }

    pub fn token_file(&self, role: Role) -> PathBuf {
        self.0.join(format!("{role}.token"))
    }

    pub fn read_token(&self, role: Role) -> Result<String> {
        let path = self.token_file(role);
        Ok(fs::read_to_string(&path)
            .map_err(unusable(&path))?
            .trim()
            .to_owned())
    }

    pub fn write_token(&self, role: Role, secret: &str) -> Result<()> {
        self.write(&self.token_file(role), &format!("{secret}\n"))
    }

    /// The file appears whole, and readable by its owner alone.
    fn write(&self, path: &Path, content: &str) -> Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.0).map_err(unusable(path))?;
        file.write_all(content.as_bytes()).map_err(unusable(path))?;
        file.persist(path)
            .map(drop)
            .map_err(|error| unusable(path)(error.error))
    }

    fn lock_file(&self, name: &str) -> Result<File> {
        let path = self.0.join(name);
        File::options()
            .create(true)
            .read(true)
            .append(true)
            .open(&path)
            .map_err(unusable(&path))
    }

    fn lock(&self, name: &str, how: fn(&File) -> io::Result<()>) -> Result<File> {
        let file = self.lock_file(name)?;
        how(&file).map_err(unusable(&self.0))?;
        Ok(file)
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
            Err(TryLockError::Error(error)) => Err(unusable(&self.0)(error)),
        }
    }

    pub fn gate(&self) -> Result<Gate<'_>> {
        Ok(Gate {
            home: self,
            _lock: self.lock(GATE, File::lock)?,
        })
    }

    /// Counts the caller as a user until the file is dropped. Blocks while a stack is stopping.
    pub fn join_users(&self) -> Result<File> {
        self.lock(USERS, File::lock_shared)
    }
}

impl Gate<'_> {
    pub fn is_owned(&self) -> Result<bool> {
        Ok(self.home.try_lock(OWNER, File::try_lock)?.is_none())
    }

    pub fn has_users(&self) -> Result<bool> {
        let free = self.home.try_lock(USERS, File::try_lock)?.is_some();
        Ok(!free && self.home.try_lock(USERS, File::try_lock_shared)?.is_some())
    }

    /// The stack's endpoint, if one is alive and ready.
    pub fn running(&self) -> Result<Option<Endpoint>> {
        let read = || serde_json::from_slice(&fs::read(self.home.0.join(ENDPOINT)).ok()?).ok();
        Ok(if self.is_owned()? { read() } else { None })
    }

    pub fn try_own(&self) -> Result<Option<Ownership>> {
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
    pub fn publish(&self, endpoint: &Endpoint) -> Result<()> {
        self.home.write(
            &self.home.0.join(ENDPOINT),
            &serde_json::json!(endpoint).to_string(),
        )
    }

    pub fn withdraw(&self) {
        // It may never have been published.
        let _ = fs::remove_file(self.home.0.join(ENDPOINT));
    }

    pub async fn wait_until_unused(&mut self) {
        let home = self.home.clone();
        let alone = tokio::task::spawn_blocking(move || home.lock(USERS, File::lock)).await;
        self.users = alone.ok().and_then(Result::ok);
    }
}

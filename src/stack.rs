//! The embedded stack: one `kiln up` process for each `KILN_HOME`, shared by all commands.
//!
//! A command that finds none starts one on demand, which stops when its last user has gone. All
//! of this rests on file locks, which the kernel releases however a process ends.

mod endpoint;
mod full_disk;
mod home;
mod postgres;
mod postgres_account;
mod postgres_password;
mod postgres_programs;
mod postgres_upgrade;
mod session;
pub(crate) mod settings;
mod wait;

pub(crate) use endpoint::{Endpoint, Settings};
pub(crate) use home::{Home, Ownership};
pub use postgres::Postgres;
pub use postgres_programs::Programs;
pub(crate) use postgres_upgrade::upgrade;
pub(crate) use session::StackSession;
pub(crate) use wait::Wait;

use std::env;
use std::io::Write;
use std::path::Path;

use kiln_client::{Error, Result};

/// Removes the `PG*` variables, which are meant for the user's own databases. sqlx reads them for
/// every connection, and has no way to drop what `PGOPTIONS` says.
///
/// # Safety
///
/// The process must have no other thread.
#[allow(unsafe_code)]
pub(crate) unsafe fn forget_postgres_variables() {
    let names = env::vars_os().map(|(name, _)| name);
    for name in names.filter(|name| name.as_encoded_bytes().starts_with(b"PG")) {
        // SAFETY: no other thread can be reading the environment.
        unsafe { env::remove_var(name) };
    }
}

/// The file appears whole, and readable by its owner alone.
fn write_private(path: &Path, content: &str) -> Result<()> {
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(path.with_file_name(""))?;
        file.write_all(content.as_bytes())?;
        file.persist(path)?;
        Ok(())
    };
    write().map_err(unusable(path))
}

/// For `map_err`: a file or folder of the stack's cannot be used.
fn unusable(path: &Path) -> impl Fn(std::io::Error) -> Error {
    move |error| {
        let path = path.display();
        Error::Unreachable(format!(
            "the embedded stack cannot use {path}: {error}; check KILN_HOME"
        ))
    }
}

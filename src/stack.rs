//! The embedded stack: one `kiln up` process for each `KILN_HOME`, shared by all commands.
//!
//! A command that finds none starts one on demand, which stops when its last user has gone. All
//! of this rests on file locks, which the kernel releases however a process ends.

pub(crate) mod guest;
mod home;
mod postgres;
mod postgres_account;
mod postgres_programs;
mod visit;

pub(crate) use home::{Endpoint, Home, Ownership};
pub use postgres::Postgres;
pub use postgres_programs::Programs;
pub(crate) use visit::Visit;

use std::path::Path;

use kiln_client::Error;

/// For `map_err`: a file or folder of the stack's cannot be used.
fn unusable(path: &Path) -> impl Fn(std::io::Error) -> Error {
    move |error| {
        let path = path.display();
        Error::Unreachable(format!(
            "the embedded stack cannot use {path}: {error}; check KILN_HOME"
        ))
    }
}

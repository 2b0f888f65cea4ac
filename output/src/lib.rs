//! The one way in which Kiln puts results on a user's disk.
//!
//! A run checks its destination, writes into a hidden [`Staging`] folder there, and then commits.
//! The destination is a [`Folder`], in which Kiln chooses the names, or [`NamedFiles`], whose
//! paths the user chose. Neither ever replaces an input.
//!
//! ```
//! use kiln_output::{Folder, Outcome, Sources};
//!
//! let out = tempfile::tempdir()?;
//! let folder = Folder::new(out.path(), "example", ["report.txt"], Sources::default());
//! folder.check()?;
//! let staging = folder.stage()?;
//! std::fs::write(staging.path().join("report.txt"), "done")?;
//! let written = folder.commit(staging, Outcome::Succeeded)?;
//! assert_eq!(written, [out.path().join("report.txt")]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod earlier;
mod error;
mod folder;
mod hash_cache;
mod manifest;
mod named;
mod sources;
mod staging;

use serde::{Deserialize, Serialize};

pub use error::{Error, Result};
pub use folder::{FAILED_RUN, Folder};
pub use manifest::MANIFEST;
pub use named::NamedFiles;
pub use sources::Sources;
pub use staging::{STAGING_PREFIX, Staging};

/// How the run ended. The files of one that failed never replace those of one that succeeded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Succeeded,
    Failed,
}

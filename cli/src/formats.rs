//! The little that a client must know of the engines' formats. The binary supplies it, so that
//! this crate depends on no engine.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use kiln_client::Result;

pub struct Formats {
    pub zoo: &'static [&'static str],
    pub builtin_targets: &'static [&'static str],
    /// The NoC file that a target's config names.
    pub noc_file: fn(&Path) -> Result<PathBuf>,
    /// A model's external-data files, by their paths from its folder.
    pub external_data: fn(&Path, &BTreeMap<String, u64>) -> Result<Vec<PathBuf>>,
    pub check_gather: fn(GatherInputs) -> Result<()>,
}

/// What can be checked before a large table is hashed and uploaded.
pub struct GatherInputs<'a> {
    /// Unless it is in a dataset.
    pub table: Option<&'a Path>,
    pub index: &'a Path,
    pub max_indices: Option<u64>,
    pub max_output_bytes: Option<u64>,
}

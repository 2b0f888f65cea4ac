//! The machine's GPUs and TPUs, and what a confined program needs to use them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use prost::Message;

use crate::confine::Confinement;
use crate::error::{Error, Result};

/// The starts of their names in /dev.
const DEVICES: [&str; 5] = ["nvidia", "kfd", "dri", "accel", "vfio"];
/// The worker's own, which say which devices are its and where their driver is.
const VARIABLES: [&str; 4] = [
    "CUDA_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "LD_LIBRARY_PATH",
];

#[derive(Clone, Message)]
pub(crate) struct Gpus {
    #[prost(btree_map = "string, string", tag = "1")]
    pub variables: BTreeMap<String, String>,
}

impl Gpus {
    pub(super) fn for_tools() -> Result<Self> {
        if devices().is_empty() {
            let problem =
                "has no GPU for the setting tool_gpus; give the worker one, or leave it out";
            return Err(Error::unusable(Path::new("/dev"), problem));
        }
        let value = |name: &str| Some((name.to_owned(), env::var(name).ok()?));
        let variables = VARIABLES.into_iter().filter_map(value).collect();
        Ok(Self { variables })
    }
}

fn devices() -> Vec<PathBuf> {
    let is_one = |entry: &fs::DirEntry| {
        let name = entry.file_name();
        (DEVICES.iter()).any(|start| name.to_string_lossy().starts_with(start))
    };
    let entries = fs::read_dir("/dev").into_iter().flatten().flatten();
    entries.filter(is_one).map(|entry| entry.path()).collect()
}

impl Confinement {
    /// Adds the devices, if there are any, and what their drivers say of them.
    pub(crate) fn with_gpus(self) -> Self {
        let add = |so_far: Self, device| so_far.writing(device).reading("/sys");
        (devices().into_iter()).fold(self.reading("/proc/driver"), add)
    }
}

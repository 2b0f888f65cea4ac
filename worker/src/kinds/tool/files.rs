//! Moving files into a tool's folder, and out of it.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use kiln_proto::v1::{Failure, FailureClass, ToolSpec};
use walkdir::WalkDir;

use crate::kinds::storage;

const MAX_METRICS_BYTES: u64 = 1 << 20;

/// Copies a file or a folder. Links and devices in it are left out.
pub fn copy(from: &Path, to: &Path) -> io::Result<()> {
    for entry in WalkDir::new(from) {
        let entry = entry?;
        if entry.file_type().is_file() {
            let inner = entry.path().strip_prefix(from).map_err(io::Error::other)?;
            let place: std::path::PathBuf = to.iter().chain(inner).collect();
            fs::create_dir_all(place.parent().unwrap_or(to))?;
            // A new file, since the input is a link into the worker's cache.
            io::copy(&mut File::open(entry.path())?, &mut File::create(place)?)?;
        }
    }
    Ok(())
}

/// Copies every declared output that is there, and then names those that are not.
pub fn collect(spec: &ToolSpec, work: &Path, outputs: &Path) -> Result<(), Failure> {
    let root = work.canonicalize().map_err(storage)?;
    let mut missing = Vec::new();
    for name in &spec.outputs {
        let real = root.join(name).canonicalize().ok();
        match real.filter(|real| real.starts_with(&root) && (real.is_file() || real.is_dir())) {
            Some(real) => copy(&real, &outputs.join(name)).map_err(storage)?,
            None => missing.push(name.as_str()),
        }
    }
    if missing.is_empty() {
        return Ok(());
    }
    let (tool, missing) = (&spec.tool, missing.join(", "));
    let problem = format!("{tool} did not leave {missing} in its folder; check the job's outputs");
    Err(Failure::new(FailureClass::Deterministic, problem))
}

pub fn read_metrics(path: &Path) -> Result<Vec<u8>, String> {
    if !path.symlink_metadata().is_ok_and(|facts| facts.is_file()) {
        return Err("the program did not write this file of metrics".into());
    }
    let mut bytes = Vec::new();
    let read =
        File::open(path).and_then(|file| file.take(MAX_METRICS_BYTES + 1).read_to_end(&mut bytes));
    match read.map_err(|error| format!("it cannot be read: {error}"))? as u64 {
        ..=MAX_METRICS_BYTES => Ok(bytes),
        _ => Err("it is over the limit of 1 MiB; deliver large data as an output".into()),
    }
}

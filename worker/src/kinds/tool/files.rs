//! Putting a tool's inputs in its folder, and reading its metrics from there.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::Path;

use kiln_proto::FileKind;
use kiln_proto::v1::ToolSpec;

const MAX_METRICS_BYTES: u64 = 1 << 20;

/// No input lies under another, so nothing is written through a link.
pub(crate) fn lay_out(spec: &ToolSpec, fetched: &Path, work: &Path) -> io::Result<()> {
    for file in &spec.inputs {
        let place = work.join(&file.name);
        match file.kind().map_err(io::Error::other)? {
            // A copy, since the fetched file is a link into the worker's cache.
            FileKind::Regular { executable, .. } => {
                copy_file(&fetched.join(&file.name), &place, executable)?;
            }
            FileKind::Link(target) => {
                fs::create_dir_all(place.parent().unwrap_or(work))?;
                symlink(target, place)?;
            }
            FileKind::EmptyFolder => fs::create_dir_all(place)?,
        }
    }
    Ok(())
}

pub(crate) fn copy_file(from: &Path, to: &Path, executable: bool) -> io::Result<()> {
    to.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mode = if executable { 0o777 } else { 0o666 };
    let mut copy = File::options()
        .write(true)
        .create_new(true)
        .mode(mode)
        .open(to)?;
    io::copy(&mut File::open(from)?, &mut copy).map(drop)
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum MetricsFileError {
    #[error("the program did not write this file of metrics")]
    Missing,
    #[error("it cannot be read: {0}")]
    Unreadable(#[from] io::Error),
    #[error("it is over the limit of 1 MiB; deliver large data as an output")]
    TooLarge,
}

pub(crate) fn read_metrics(path: &Path) -> Result<Vec<u8>, MetricsFileError> {
    if !path.symlink_metadata().is_ok_and(|facts| facts.is_file()) {
        return Err(MetricsFileError::Missing);
    }
    let mut bytes = Vec::new();
    match File::open(path)?
        .take(MAX_METRICS_BYTES + 1)
        .read_to_end(&mut bytes)? as u64
    {
        ..=MAX_METRICS_BYTES => Ok(bytes),
        _ => Err(MetricsFileError::TooLarge),
    }
}

//! Delivering a result whose files are on this machine already.

use std::fs;
use std::path::PathBuf;

use kiln_client::{Error, Result, outcome_of};
use kiln_output::Folder;
use kiln_proto::v1::{File, Job};

/// Copies the job's files into `folder` as a download would put them there. `source` says where
/// each one is.
pub fn deliver(
    job: &Job,
    source: impl Fn(&File) -> Result<PathBuf>,
    folder: &Folder,
) -> Result<Vec<PathBuf>> {
    let staging = folder.stage()?;
    for file in job.result.iter().flat_map(|result| &result.files) {
        let (from, to) = (source(file)?, staging.path().join(&file.name));
        let copied =
            fs::create_dir_all(to.parent().unwrap_or(&to)).and_then(|()| fs::copy(from, to));
        copied.map_err(|error| {
            let path = folder.path().join(&file.name);
            Error::file(&path, format_args!("cannot be written: {error}"))
        })?;
    }
    Ok(folder.commit(staging, outcome_of(job))?)
}

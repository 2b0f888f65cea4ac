//! Compiling into a folder of the user's, by the rules that all of Kiln's output follows.

use std::path::{Path, PathBuf};

use kiln_output::{Folder, Outcome};
use kiln_pim_machine::{bundle, target};

use crate::error::Error;
use crate::job::{LAYERS_FILE, REPORT_FILE, REPORT_PAGE, Summary, run_in_scratch};
use crate::request::{Evaluate, Model, Observer, Request, Samples};

/// Writes the program and its report into `out`, in place of an earlier run's. It never replaces
/// an input, or a file that Kiln did not write. The report is written even when selection,
/// simulation or verification fails: into `failed-run`, if `out` holds a good result.
pub fn run(request: &Request, out: &Path, observer: Observer) -> Result<Summary, Error> {
    let always = [
        target::CONFIG_FILE,
        target::NOC_FILE,
        REPORT_FILE,
        REPORT_PAGE,
        LAYERS_FILE,
        bundle::SEGMENTS_FILE,
    ];
    let names = bundle::FILES.into_iter().chain(always);
    let folder = Folder::new(
        out,
        "pipeline",
        names,
        files_read(request).into_iter().collect(),
    );
    folder.check()?;
    let staging = folder.stage()?;
    let summary = run_in_scratch(request, staging.path(), observer);
    let outcome = match &summary {
        Ok(_) => Outcome::Succeeded,
        // A file may be half written.
        Err(error) if error.is_storage() => return summary,
        Err(_) => Outcome::Failed,
    };
    folder.commit(staging, outcome)?;
    summary
}

fn files_read(request: &Request) -> Vec<PathBuf> {
    let mut files = Vec::from_iter(request.calibration.clone());
    if let Some(Samples::File(path)) = &request.verify {
        files.push(path.clone());
    }
    if let Some(Evaluate::Samples(set)) = &request.options.evaluate {
        files.extend(set.shards.iter().chain(&set.labels).cloned());
    }
    if let Model::File(path) = &request.model {
        // A model that cannot be read is reported by the import.
        let external = kiln_pim_model::external_files(path, &request.options.limits.model);
        files.extend(
            external
                .into_iter()
                .flatten()
                .map(|name| path.with_file_name(name)),
        );
        files.push(path.clone());
    }
    files
}

//! The part of the check that looks at the machine: no process or scratch folder may be left.

use std::fs;
use std::path::{Path, PathBuf};

use super::checker::{Rule, Violation};
use super::cluster::{WORKERS, worker_name};
use crate::rig::Sandbox;

/// What jobs have left on a farm that is idle.
pub(crate) fn of_jobs(sandbox: &Sandbox) -> Vec<Violation> {
    let processes = ["run-attempt", "sleep "].map(|part| sandbox.processes(part));
    let folders = worker_folders(sandbox).flat_map(|folder| entries(&folder));
    report(processes.concat(), folders.collect())
}

/// What is left once the farm has been shut down.
pub(crate) fn of_the_farm(sandbox: &Sandbox) -> Vec<Violation> {
    report(sandbox.processes(""), worker_folders(sandbox).collect())
}

fn worker_folders(sandbox: &Sandbox) -> impl Iterator<Item = PathBuf> {
    let scratch = |index| {
        sandbox.path(&format!(
            "work/{}/kiln-worker-files/scratch",
            worker_name(index)
        ))
    };
    (0..WORKERS).flat_map(move |index| entries(&scratch(index)))
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

fn report(processes: Vec<rustix::process::Pid>, folders: Vec<PathBuf>) -> Vec<Violation> {
    let processes = processes.iter().map(|pid| format!("process {pid:?}"));
    let folders = folders.iter().map(|folder| folder.display().to_string());
    let all = processes.chain(folders);
    all.map(|what| (Rule::NothingLeft, what)).collect()
}

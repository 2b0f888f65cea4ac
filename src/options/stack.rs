//! The embedded stack's settings, in a form that two processes can compare.

use std::path::{Path, PathBuf};
use std::time::Duration;

use kiln_proto::benchmark::MJX;
use kiln_worker::tools::{self, CLANG};

use super::values::{Values, setting};
use super::{CoordinatorOptions, WorkerOptions};

#[derive(Debug, clap::Args)]
pub(crate) struct StackOptions {
    #[command(flatten)]
    pub coordinator: CoordinatorOptions,
    #[command(flatten)]
    pub worker: WorkerOptions,
}

impl StackOptions {
    /// These are no settings, but they choose a worker's tools as `tools` does.
    pub(crate) const CLANG_ON_PATH: &str = "the clang on PATH";
    pub(crate) const PYTHON_ON_PATH: &str = "the python3 on PATH";

    pub(crate) fn values(&self) -> Values {
        let worker = self.worker.clone().config(PathBuf::new(), Duration::ZERO);
        let (labels, programs) = (&worker.labels, &worker.tools.programs);
        let pair = |(name, value): (&String, &String)| format!("{name}={value}");
        let dataset = |(name, folder): (&String, &PathBuf)| pair((name, &resolve(folder)));
        let tool = |(name, given): (&String, &PathBuf)| {
            let found = tools::locate(given).unwrap_or_else(|_| given.clone());
            pair((name, &resolve(&found)))
        };
        let clang = tools::newest_on_path(CLANG).filter(|_| !programs.contains_key(CLANG));
        let python = tools::locate(Path::new("python3")).ok();
        let python = python.filter(|_| !programs.contains_key(MJX));
        let mut values = self.coordinator.values();
        values.extend([
            setting("worker_name", [&worker.name]),
            setting("pool", &worker.pool),
            setting("queues", &worker.queues),
            setting("slots", [worker.slots]),
            setting("memory", [worker.memory.0]),
            setting("labels", labels.iter().map(pair)),
            setting("datasets", worker.datasets.iter().map(dataset)),
            setting("work_dir", self.worker.work_dir.iter().map(resolve)),
            setting("cache_size", [worker.cache_size.0]),
            setting("work_size", worker.work_size.map(|size| size.0)),
            setting("tools", programs.iter().map(tool)),
            setting("tool_reads", worker.tools.readable.iter().map(resolve)),
            setting("tool_gpus", [worker.tools.gpus]),
            setting("allow_unconfined", [worker.tools.allow_unconfined]),
            setting(Self::CLANG_ON_PATH, clang.map(resolve)),
            setting(Self::PYTHON_ON_PATH, python.map(resolve)),
        ]);
        values
    }
}

/// The same text from any working folder. A link in the last place stays, since a program may act
/// on its name, and a dataset's link may be repointed.
fn resolve(path: impl AsRef<Path>) -> String {
    let path = path.as_ref();
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let resolved = match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) => folder.canonicalize().map(|folder| folder.join(name)),
        _ => path.canonicalize(),
    };
    resolved.unwrap_or(path).display().to_string()
}

#[cfg(test)]
mod tests {
    use clap::{Args, Command, FromArgMatches};

    use super::*;

    #[test]
    fn every_setting_but_the_address_has_a_value_to_compare() {
        let command = StackOptions::augment_args(Command::new("kiln"));
        let matches = command.clone().get_matches_from(["kiln"]);
        let values = StackOptions::from_arg_matches(&matches).unwrap().values();
        let names = command
            .get_arguments()
            .map(|option| option.get_id().as_str());
        let missing = Vec::from_iter(names.filter(|name| !values.contains_key(*name)));
        assert_eq!(missing, ["listen"]);
    }
}

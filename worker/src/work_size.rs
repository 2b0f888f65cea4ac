//! Holds a worker's files to `work_size`. That is for a limit which the file system does not show,
//! such as a pod's, and for passing which the whole worker would be ended.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use kiln_proto::Input;
use kiln_proto::v1::{Failure, FailureClass};
use tokio::sync::watch;
use walkdir::WalkDir;

use crate::input_cache;

const MEASURE_EVERY: Duration = Duration::from_millis(500);
/// With very many files, measuring takes no more than a part in this many of the time.
const REST_PER_MEASURE: u32 = 10;

#[derive(Clone)]
pub(crate) struct WorkSize {
    limit: ByteSize,
    /// It has a folder for each attempt.
    scratch: PathBuf,
    input_cache: PathBuf,
    /// The folder of the attempt that has to stop.
    culprit: watch::Sender<Option<PathBuf>>,
}

/// `seen` has the files that are counted already, under whichever name.
fn bytes_in(folder: &Path, seen: &mut HashSet<u64>) -> u64 {
    let entries = WalkDir::new(folder).into_iter().flatten();
    let files = entries.flat_map(|entry| entry.metadata());
    let new = files.filter(|file| file.nlink() == 1 || seen.insert(file.ino()));
    new.map(|file| file.blocks() * 512).sum()
}

impl WorkSize {
    pub(crate) fn new(limit: ByteSize, scratch: PathBuf, input_cache: PathBuf) -> Self {
        Self {
            limit,
            scratch,
            input_cache,
            culprit: watch::Sender::default(),
        }
    }

    /// The rest is for what jobs write between two measurements.
    fn room(&self) -> u64 {
        self.limit.0 / 10 * 9
    }

    fn failure(&self, what: &str) -> Failure {
        let limit = self.limit;
        let problem = format!(
            "the job does not fit in nine tenths of its worker's work_size of {limit}: {what}; raise that setting, or the chart's workSize"
        );
        Failure::new(FailureClass::Storage, problem)
    }

    pub(crate) fn check_inputs(&self, inputs: &[Input]) -> Result<(), Failure> {
        let blobs: HashSet<_> = inputs.iter().map(|input| input.blob).collect();
        let sizes = blobs.iter().map(|blob| blob.size);
        let bytes = sizes.fold(0, u64::saturating_add);
        match bytes > self.room() {
            true => Err(self.failure(&format!("its inputs have {}", ByteSize(bytes)))),
            false => Ok(()),
        }
    }

    /// Resolves if the attempt in this folder has to make room.
    pub(crate) async fn until_exceeded_by(&self, attempt: &Path) -> Failure {
        let mut culprit = self.culprit.subscribe();
        // This holds the sender, so the wait cannot fail.
        drop(culprit.wait_for(|it| it.as_deref() == Some(attempt)).await);
        self.failure("it had the most files when the worker ran out of room")
    }

    /// Runs until it is dropped.
    pub(crate) async fn keep_measuring(&self) {
        loop {
            let (this, since) = (self.clone(), Instant::now());
            let culprit = tokio::task::spawn_blocking(move || this.make_room()).await;
            self.culprit.send_replace(culprit.unwrap_or_default());
            tokio::time::sleep(MEASURE_EVERY.max(since.elapsed() * REST_PER_MEASURE)).await;
        }
    }

    /// Empties the cache if all is too much. Returns the largest attempt if that is not enough.
    fn make_room(&self) -> Option<PathBuf> {
        let attempts = Vec::from_iter(
            fs::read_dir(&self.scratch)
                .ok()?
                .flatten()
                .map(|it| it.path()),
        );
        let mut seen = HashSet::new();
        let of_attempts: u64 = attempts.iter().map(|it| bytes_in(it, &mut seen)).sum();
        if of_attempts + bytes_in(&self.input_cache, &mut seen) > self.room() {
            input_cache::clear(&self.input_cache);
        }
        // An input that several have counts for each.
        let size = |attempt: &PathBuf| bytes_in(attempt, &mut HashSet::new());
        (of_attempts > self.room()).then(|| attempts.into_iter().max_by_key(size))?
    }
}

//! What a runner works with: its folders, and its way to whatever runs the job.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytesize::ByteSize;
use kiln_proto::BlobRef;
use kiln_proto::kinds::pipeline::PipelineFile;
use kiln_proto::kinds::rollout::ABSOLUTE_FOLDER;
use kiln_proto::v1::{Assignment, Blob, Failure, Job, LogLevel, LogLine, Parts, Progress};
use prost::bytes::Bytes;

use crate::folders;
use crate::messages::{ChildRequest, Event, Keep, Task};
use crate::tools::Toolbox;

/// What runs a job: a worker, at the other end of a socket, or the caller's own process.
pub(crate) trait Supervisor: Send + Sync {
    fn send(&self, event: Event);
    fn ask(&self, request: ChildRequest) -> Result<Vec<Parts>, Failure>;
}

struct Quiet(Arc<dyn Supervisor>);

impl Supervisor for Quiet {
    fn send(&self, _: Event) {}

    fn ask(&self, request: ChildRequest) -> Result<Vec<Parts>, Failure> {
        self.0.ask(request)
    }
}

pub(crate) struct Context {
    pub assignment: Assignment,
    /// Each dataset's folder.
    pub datasets: BTreeMap<String, String>,
    pub memory_limit: ByteSize,
    pub children: Vec<Job>,
    pub toolbox: Toolbox,
    scratch: PathBuf,
    supervisor: Arc<dyn Supervisor>,
}

impl Context {
    pub(crate) fn new(task: Task, scratch: PathBuf, supervisor: Arc<dyn Supervisor>) -> Self {
        Self {
            assignment: task.assignment,
            datasets: task.datasets,
            memory_limit: ByteSize(task.memory_limit),
            children: task.children,
            toolbox: task.toolbox,
            scratch,
            supervisor,
        }
    }

    /// For a part of the job that has inputs and outputs of its own, in the folder `name`. What it
    /// says of itself is dropped.
    pub(crate) fn for_part(&self, name: &str) -> Self {
        Self {
            assignment: self.assignment.clone(),
            datasets: self.datasets.clone(),
            memory_limit: self.memory_limit,
            children: Vec::new(),
            toolbox: self.toolbox.clone(),
            scratch: self.scratch.join(name),
            supervisor: Arc::new(Quiet(self.supervisor.clone())),
        }
    }

    pub(crate) fn inputs(&self) -> PathBuf {
        self.scratch.join(folders::INPUTS)
    }

    /// Every file that a runner leaves here becomes part of the result.
    pub(crate) fn outputs(&self) -> PathBuf {
        self.scratch.join(folders::OUTPUTS)
    }

    /// Takes the worker's folders out of a message, which leaves the user's own file names.
    pub(crate) fn for_user(&self, message: impl ToString, inputs: &Path) -> String {
        let parts = PipelineFile::ALL.map(|part| inputs.join(part.folder()));
        let folders = parts.into_iter().chain([inputs.into(), self.outputs()]);
        let submitters_root = inputs.join(ABSOLUTE_FOLDER).display().to_string();
        folders.fold(
            message.to_string().replace(&submitters_root, ""),
            |text, folder| text.replace(&format!("{}/", folder.display()), ""),
        )
    }

    pub(crate) fn log(&self, level: LogLevel, text: String) {
        let line = Some(LogLine {
            level: level.into(),
            text,
            ..LogLine::default()
        });
        self.supervisor.send(Event {
            line,
            ..Event::default()
        });
    }

    pub(crate) fn progress(&self, stage: &str, done: u64, total: u64) {
        self.report(Progress {
            stage: stage.to_owned(),
            done,
            total,
            failed: 0,
        });
    }

    pub(crate) fn report(&self, progress: Progress) {
        let progress = Some(progress);
        self.supervisor.send(Event {
            progress,
            ..Event::default()
        });
    }

    /// Fetches blobs, and returns the path of each.
    pub(crate) fn fetch(&self, blobs: &[Blob]) -> Result<Vec<PathBuf>, Failure> {
        let path = |blob: &BlobRef| self.inputs().join(blob.digest.to_string());
        let blobs = blobs.iter().map(Some).map(BlobRef::parse);
        let blobs: Vec<_> = blobs.collect::<Result<_, _>>()?;
        let absent: BTreeSet<_> = blobs.iter().filter(|blob| !path(blob).exists()).collect();
        let child_request = ChildRequest {
            fetch: absent.into_iter().map(|&blob| blob.into()).collect(),
            ..ChildRequest::default()
        };
        self.supervisor.ask(child_request)?;
        Ok(blobs.iter().map(path).collect())
    }

    /// Stores a file among the outputs, for a later step of the job.
    pub(crate) fn pass_on(&self, name: &str) -> Result<Option<kiln_proto::v1::File>, Failure> {
        let blob = Some(self.keep_parts(name, Vec::new())?);
        Ok(Some(kiln_proto::v1::File {
            name: name.into(),
            blob,
            ..Default::default()
        }))
    }

    /// The cached results of parts of jobs. A key must cover all that its result depends on.
    pub(crate) fn find_parts(&self, find: Vec<Bytes>) -> Result<Vec<Parts>, Failure> {
        let child_request = ChildRequest {
            find,
            ..ChildRequest::default()
        };
        match self
            .assignment
            .request
            .as_ref()
            .is_some_and(|job| job.no_cache)
        {
            true => Ok(Vec::new()),
            false => self.supervisor.ask(child_request),
        }
    }

    /// Stores a file among the outputs, and caches it as the result for these keys.
    pub(crate) fn keep_parts(&self, output: &str, keys: Vec<Bytes>) -> Result<Blob, Failure> {
        let output = output.to_owned();
        let child_request = ChildRequest {
            keep: Some(Keep { output, keys }),
            ..ChildRequest::default()
        };
        let kept = self.supervisor.ask(child_request)?.pop();
        Ok(kept.and_then(|parts| parts.blob).unwrap_or_default())
    }
}

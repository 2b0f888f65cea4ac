//! What a runner works with in the job's process: its folders, and the socket to the worker.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Mutex, PoisonError};
use std::{env, thread};

use bytesize::ByteSize;
use kiln_proto::BlobRef;
use kiln_proto::kinds::pipeline::PipelineFile;
use kiln_proto::v1::{Assignment, Blob, Failure, Job, LogLevel, LogLine, Outcome, Parts, Progress};
use prost::Message;
use prost::bytes::Bytes;
use rustix::process::{Signal, getpid, kill_current_process_group};

use crate::folders;
use crate::messages::{Answer, ChildRequest, Event, Keep, Task, frame};
use crate::process_tree::kill_descendants;
use crate::tools::Toolbox;

pub(crate) struct Context {
    pub assignment: Assignment,
    /// Each dataset's folder.
    pub datasets: BTreeMap<String, String>,
    pub memory_limit: ByteSize,
    pub children: Vec<Job>,
    pub toolbox: Toolbox,
    answers: Mutex<Receiver<Answer>>,
    scratch: PathBuf,
    worker: Mutex<UnixStream>,
}

impl Context {
    /// Reads the task that the worker sends. From then on, this process dies with the worker.
    pub(crate) fn receive(mut worker: UnixStream) -> io::Result<Self> {
        let task: Task = read(&mut worker)?;
        let mut reader = worker.try_clone()?;
        let (answered, answers) = mpsc::channel();
        // These reads fail only when the worker ends, however it dies.
        thread::Builder::new().spawn(move || {
            while let Ok(answer) = read(&mut reader) {
                let _ = answered.send(answer);
            }
            die_with_descendants();
        })?;
        Ok(Self {
            assignment: task.assignment,
            datasets: task.datasets,
            memory_limit: ByteSize(task.memory_limit),
            children: task.children,
            toolbox: task.toolbox,
            answers: Mutex::new(answers),
            scratch: env::current_dir()?,
            worker: Mutex::new(worker),
        })
    }

    pub(crate) fn finish(&self, outcome: Outcome) {
        self.send(&Event {
            outcome: Some(outcome),
            ..Event::default()
        });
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
        folders.fold(message.to_string(), |text, folder| {
            text.replace(&format!("{}/", folder.display()), "")
        })
    }

    pub(crate) fn log(&self, level: LogLevel, text: String) {
        let line = Some(LogLine {
            level: level.into(),
            text,
            ..LogLine::default()
        });
        self.send(&Event {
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
        self.send(&Event {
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
        self.ask(child_request)?;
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
            false => self.ask(child_request),
        }
    }

    /// Stores a file among the outputs, and caches it as the result for these keys.
    pub(crate) fn keep_parts(&self, output: &str, keys: Vec<Bytes>) -> Result<Blob, Failure> {
        let output = output.to_owned();
        let child_request = ChildRequest {
            keep: Some(Keep { output, keys }),
            ..ChildRequest::default()
        };
        let kept = self.ask(child_request)?.pop();
        Ok(kept.and_then(|parts| parts.blob).unwrap_or_default())
    }

    fn ask(&self, child_request: ChildRequest) -> Result<Vec<Parts>, Failure> {
        let answers = self.answers.lock().unwrap_or_else(PoisonError::into_inner);
        self.send(&Event {
            child_request: Some(child_request),
            ..Event::default()
        });
        let answer = answers.recv().unwrap_or_else(|_| die_with_descendants());
        answer.failure.map_or(Ok(answer.parts), Err)
    }

    fn send(&self, event: &Event) {
        let mut worker = self.worker.lock().unwrap_or_else(PoisonError::into_inner);
        if worker.write_all(&frame(event)).is_err() {
            die_with_descendants();
        }
    }
}

fn read<T: Message + Default>(worker: &mut UnixStream) -> io::Result<T> {
    let mut length = [0; 4];
    worker.read_exact(&mut length)?;
    let mut bytes = vec![0; u32::from_be_bytes(length) as usize];
    worker.read_exact(&mut bytes)?;
    Ok(T::decode(bytes.as_slice())?)
}

/// The worker made this process the leader of a new group.
fn die_with_descendants() -> ! {
    kill_descendants(getpid());
    let _ = kill_current_process_group(Signal::KILL);
    std::process::exit(1)
}

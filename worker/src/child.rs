//! The child's side of the process boundary: it reads one task, runs it and reports back.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Mutex, PoisonError};
use std::{env, thread};

use bytesize::ByteSize;
use kiln_proto::BlobRef;
use kiln_proto::v1::{Assignment, Failure, FailureClass, Job, LogLevel, LogLine, Progress};
use kiln_proto::v1::{Blob, Parts};
use prost::Message;
use prost::bytes::Bytes;
use rustix::process::{Signal, getpid, kill_current_process_group, set_child_subreaper};

use crate::messages::{Answer, ChildRequest, Event, Keep, Task, frame};
use crate::process_tree::kill_descendants;
use crate::tools::Toolbox;
use crate::{folders, kinds};

/// The hidden subcommand with which the worker's own binary must call [`main`].
pub const SUBCOMMAND: &str = "run-attempt";
/// After that, it makes the process a benchmark's engine.
pub(crate) const ENGINE: &str = "engine";

/// What a runner works with.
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
    pub fn inputs(&self) -> PathBuf {
        self.scratch.join(folders::INPUTS)
    }

    /// Every file that a runner leaves here becomes part of the result.
    pub fn outputs(&self) -> PathBuf {
        self.scratch.join(folders::OUTPUTS)
    }

    pub fn log(&self, level: LogLevel, text: String) {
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

    pub fn progress(&self, stage: &str, done: u64, total: u64) {
        self.report(Progress {
            stage: stage.to_owned(),
            done,
            total,
            failed: 0,
        });
    }

    pub fn report(&self, progress: Progress) {
        let progress = Some(progress);
        self.send(&Event {
            progress,
            ..Event::default()
        });
    }

    /// Fetches blobs, and returns the path of each.
    pub fn fetch(&self, blobs: &[Blob]) -> Result<Vec<PathBuf>, Failure> {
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

    /// The cached results of parts of jobs. A key must cover all that its result depends on.
    pub fn find_parts(&self, find: Vec<Bytes>) -> Result<Vec<Parts>, Failure> {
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
    pub fn keep_parts(&self, output: &str, keys: Vec<Bytes>) -> Result<Blob, Failure> {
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

/// Runs the task that the worker sends on stdin, in the current folder.
pub fn main() -> io::Result<()> {
    if env::args_os().nth(2).is_some_and(|word| word == ENGINE) {
        return kiln_bench::process::serve();
    }
    set_child_subreaper(Some(getpid()))?;
    let mut worker = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let task: Task = read(&mut worker)?;
    let mut lifeline = worker.try_clone()?;
    let (answered, answers) = mpsc::channel();
    // These reads fail only when the worker ends, however it dies.
    thread::Builder::new().spawn(move || {
        while let Ok(answer) = read(&mut lifeline) {
            let _ = answered.send(answer);
        }
        die_with_descendants();
    })?;

    let context = Context {
        assignment: task.assignment,
        datasets: task.datasets,
        memory_limit: ByteSize(task.memory_limit),
        children: task.children,
        toolbox: task.toolbox,
        answers: Mutex::new(answers),
        scratch: env::current_dir()?,
        worker: Mutex::new(worker),
    };
    let outcome =
        panic::catch_unwind(AssertUnwindSafe(|| kinds::run(&context))).unwrap_or_else(|_| {
            let problem = "the engine hit a bug in Kiln; please report it, with the job's log";
            Failure::new(FailureClass::Deterministic, problem).into()
        });
    kill_descendants(getpid());
    context.send(&Event {
        outcome: Some(outcome),
        ..Event::default()
    });
    Ok(())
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

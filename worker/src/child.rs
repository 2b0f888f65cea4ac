//! The child's side of the process boundary: it reads one task, runs it and reports back.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::{env, thread};

use bytesize::ByteSize;
use kiln_proto::v1::{Assignment, Failure, FailureClass, Job, LogLevel, LogLine, Progress};
use prost::Message;
use rustix::process::{Signal, kill_current_process_group};

use crate::messages::{Event, Task, frame};
use crate::tools::Toolbox;
use crate::{folders, kinds};

/// The hidden subcommand with which the worker's own binary must call [`main`].
pub const SUBCOMMAND: &str = "run-attempt";

/// What a runner works with.
pub(crate) struct Context {
    pub assignment: Assignment,
    /// Each dataset's folder.
    pub datasets: BTreeMap<String, String>,
    pub memory_limit: ByteSize,
    pub children: Vec<Job>,
    #[expect(dead_code)]
    pub toolbox: Toolbox,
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
        let progress = Some(Progress {
            stage: stage.to_owned(),
            done,
            total,
        });
        self.send(&Event {
            progress,
            ..Event::default()
        });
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
    let mut worker = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let task = read_task(&mut worker)?;
    let mut lifeline = worker.try_clone()?;
    // The worker sends nothing more, so this read ends only when the worker does, however it dies.
    thread::Builder::new().spawn(move || {
        let _ = lifeline.read_exact(&mut [0]);
        die_with_descendants();
    })?;

    let context = Context {
        assignment: task.assignment,
        datasets: task.datasets,
        memory_limit: ByteSize(task.memory_limit),
        children: task.children,
        toolbox: task.toolbox,
        scratch: env::current_dir()?,
        worker: Mutex::new(worker),
    };
    let outcome =
        panic::catch_unwind(AssertUnwindSafe(|| kinds::run(&context))).unwrap_or_else(|_| {
            let problem = "the engine hit a bug in Kiln; please report it, with the job's log";
            Failure::new(FailureClass::Deterministic, problem).into()
        });
    context.send(&Event {
        outcome: Some(outcome),
        ..Event::default()
    });
    Ok(())
}

fn read_task(worker: &mut UnixStream) -> io::Result<Task> {
    let mut length = [0; 4];
    worker.read_exact(&mut length)?;
    let mut bytes = vec![0; u32::from_be_bytes(length) as usize];
    worker.read_exact(&mut bytes)?;
    Ok(Task::decode(bytes.as_slice())?)
}

/// The worker made this process the leader of a new group.
fn die_with_descendants() -> ! {
    let _ = kill_current_process_group(Signal::KILL);
    std::process::exit(1)
}

//! The child's side of the process boundary: it reads one task, runs it and reports back.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex, PoisonError};
use std::{env, thread};

use kiln_proto::v1::{Failure, FailureClass, Parts};
use prost::Message;
use rustix::process::{Signal, getpid, kill_current_process_group, set_child_subreaper};

use crate::context::{Context, Supervisor};
use crate::kinds;
pub use crate::messages::SUBCOMMAND;
use crate::messages::{Answer, ChildRequest, ENGINE, Event, Task, frame};
use crate::process_tree::kill_descendants;

/// Runs the task that the worker sends on stdin, in the current folder.
pub fn main() -> io::Result<()> {
    if env::args_os().nth(2).is_some_and(|word| word == ENGINE) {
        return kiln_bench::process::serve();
    }
    set_child_subreaper(Some(getpid()))?;
    let worker = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let (task, worker) = Socket::receive(worker)?;
    let context = Context::new(task, env::current_dir()?, worker.clone());
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| kinds::run(&context)));
    let outcome = outcome.unwrap_or_else(|_| {
        let problem = "the engine hit a bug in Kiln; please report it, with the job's log";
        Err(Failure::new(FailureClass::Deterministic, problem))
    });
    kill_descendants(getpid());
    worker.send(Event {
        outcome: Some(outcome.unwrap_or_else(Failure::into)),
        ..Event::default()
    });
    Ok(())
}

/// The way to the worker.
struct Socket {
    writer: Mutex<UnixStream>,
    answers: Mutex<Receiver<Answer>>,
}

impl Socket {
    /// Reads the task that the worker sends. From then on, this process dies with the worker.
    fn receive(mut worker: UnixStream) -> io::Result<(Task, Arc<Self>)> {
        let task = read(&mut worker)?;
        let mut reader = worker.try_clone()?;
        let (answered, answers) = mpsc::channel();
        // These reads fail only when the worker ends, however it dies.
        thread::Builder::new().spawn(move || {
            while let Ok(answer) = read(&mut reader) {
                let _ = answered.send(answer);
            }
            die_with_descendants();
        })?;
        let (writer, answers) = (Mutex::new(worker), Mutex::new(answers));
        Ok((task, Arc::new(Self { writer, answers })))
    }
}

impl Supervisor for Socket {
    fn send(&self, event: Event) {
        let mut writer = self.writer.lock().unwrap_or_else(PoisonError::into_inner);
        if writer.write_all(&frame(&event)).is_err() {
            die_with_descendants();
        }
    }

    fn ask(&self, request: ChildRequest) -> Result<Vec<Parts>, Failure> {
        let answers = self.answers.lock().unwrap_or_else(PoisonError::into_inner);
        self.send(Event {
            child_request: Some(request),
            ..Event::default()
        });
        let answer = answers.recv().unwrap_or_else(|_| die_with_descendants());
        answer.failure.map_or(Ok(answer.parts), Err)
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

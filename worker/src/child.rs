//! The child's side of the process boundary: it reads one task, runs it and reports back.

use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::panic::{self, AssertUnwindSafe};
use std::{env, io};

use kiln_proto::v1::{Failure, FailureClass};
use rustix::process::{getpid, set_child_subreaper};

use crate::context::Context;
use crate::kinds;
use crate::messages::ENGINE;
pub use crate::messages::SUBCOMMAND;
use crate::process_tree::kill_descendants;

/// Runs the task that the worker sends on stdin, in the current folder.
pub fn main() -> io::Result<()> {
    if env::args_os().nth(2).is_some_and(|word| word == ENGINE) {
        return kiln_bench::process::serve();
    }
    set_child_subreaper(Some(getpid()))?;
    let worker = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let context = Context::receive(worker)?;
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| kinds::run(&context)));
    let outcome = outcome.unwrap_or_else(|_| {
        let problem = "the engine hit a bug in Kiln; please report it, with the job's log";
        Err(Failure::new(FailureClass::Deterministic, problem))
    });
    kill_descendants(getpid());
    context.finish(outcome.unwrap_or_else(Failure::into));
    Ok(())
}

//! Running one program within limits, so that it outlives neither its deadline nor its host.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{self as system, Pid, PidfdFlags, Resource, Rlimit, Signal};

use crate::{Cause, Error};

const MAX_FILE_BYTES: u64 = 1 << 30;
const PRINTED: &str = "printed.txt";
const PRINTED_BYTES_READ: u64 = 1 << 20;
const MESSAGE_LINES: usize = 4;
const MESSAGE_BYTES: usize = 1000;

/// For each run of clang.
#[derive(Clone, Copy, Debug)]
pub struct ProcessLimits {
    pub time: Duration,
    pub memory_bytes: u64,
}

/// Dropping it kills the program.
pub(crate) struct Process {
    name: &'static str,
    child: Child,
    exit: OwnedFd,
    printed: PathBuf,
    limits: ProcessLimits,
    deadline: Instant,
}

impl Process {
    pub(crate) fn start(
        name: &'static str,
        mut command: Command,
        folder: &Path,
        limits: ProcessLimits,
    ) -> io::Result<Self> {
        let printed = folder.join(PRINTED);
        let output = File::create(&printed)?;
        command
            .current_dir(folder)
            .env("TMPDIR", folder)
            .env("LLVM_DISABLE_SYMBOLIZATION", "1")
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(output);
        set_limits(&mut command, limits);
        let mut child = command.spawn().map_err(|error| {
            let program = command.get_program().display();
            io::Error::new(error.kind(), format!("cannot run {program}: {error}"))
        })?;
        let exit = system::pidfd_open(Pid::from_child(&child), PidfdFlags::empty());
        Ok(Self {
            name,
            exit: exit.inspect_err(|_| stop(&mut child))?,
            child,
            printed,
            limits,
            deadline: Instant::now() + limits.time,
        })
    }

    /// Waits until `source` can be read, which gives true, or the program has exited.
    pub(crate) fn until_readable(&self, source: BorrowedFd) -> io::Result<bool> {
        let [readable, _] = poll([source, self.exit.as_fd()], Some(self.deadline))?;
        Ok(readable)
    }

    /// Waits for the program to succeed, and returns what it printed.
    pub(crate) fn finish(mut self) -> Result<String, Error> {
        poll([self.exit.as_fd()], Some(self.deadline)).map_err(|error| self.explain(error))?;
        let status = self.child.wait()?;
        let mut printed = Vec::new();
        (File::open(&self.printed)?.take(PRINTED_BYTES_READ)).read_to_end(&mut printed)?;
        let printed = String::from_utf8_lossy(&printed).into_owned();
        if status.success() {
            return Ok(printed);
        }
        let (name, message) = (self.name, excerpt(&printed));
        let exhausted = ["out of memory", "bad_alloc", "Allocation failed"];
        Err(match status.signal() {
            _ if message.contains("No space left on device") => {
                io::Error::new(io::ErrorKind::StorageFull, message).into()
            }
            _ if exhausted.iter().any(|sign| message.contains(sign)) => {
                let limit = self.limits.memory_bytes >> 20;
                Cause::OutOfMemory
                    .error(format!("{name} needs more than its {limit} MiB of memory"))
            }
            Some(_) => {
                Cause::Crash.error(format!("{name} crashed with {status}\n{message}").trim())
            }
            None if message.is_empty() => Cause::Error.error(format!("{name} ended with {status}")),
            None => Cause::Error.error(message),
        })
    }

    /// Turns an error from waiting into the module's fault, if it is one.
    pub(crate) fn explain(&self, error: io::Error) -> Error {
        match error.kind() {
            io::ErrorKind::TimedOut => {
                let (name, limit) = (self.name, self.limits.time.as_secs_f64());
                Cause::Timeout.error(format!("{name} ran past the timeout of {limit} s"))
            }
            io::ErrorKind::InvalidData => Cause::Error.error(error),
            _ => error.into(),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        stop(&mut self.child);
    }
}

fn stop(child: &mut Child) {
    // These fail only if it has gone already.
    let _ = child.kill();
    let _ = child.wait();
}

/// Clang spins for ever once its host is gone. It is killed with the thread that started it, and
/// the limit on CPU time catches one that a launcher has forked.
#[allow(unsafe_code)]
fn set_limits(command: &mut Command, limits: ProcessLimits) {
    let host = system::getpid();
    let caps = [
        (Resource::Cpu, limits.time.as_secs() + 5),
        (Resource::Data, limits.memory_bytes),
        (Resource::Fsize, MAX_FILE_BYTES),
        (Resource::Core, 0),
    ];
    let set_limits = move || {
        system::set_parent_process_death_signal(Some(Signal::KILL))?;
        if system::getppid() != Some(host) {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        for (resource, cap) in caps {
            let cap = Some(cap.min(system::getrlimit(resource).current.unwrap_or(u64::MAX)));
            let (current, maximum) = (cap, cap);
            system::setrlimit(resource, Rlimit { current, maximum })?;
        }
        Ok(())
    };
    // SAFETY: the closure only makes system calls. It neither allocates nor takes a lock.
    unsafe { command.pre_exec(set_limits) };
}

/// Which of the files are ready, once any is.
#[allow(unsafe_code)]
pub(crate) fn poll<const N: usize>(
    files: [BorrowedFd; N],
    deadline: Option<Instant>,
) -> io::Result<[bool; N]> {
    let mut entries = files.map(|file| libc::pollfd {
        fd: file.as_raw_fd(),
        events: libc::POLLIN,
        revents: 0,
    });
    let left = || {
        deadline.map_or(Some(Duration::MAX), |end| {
            end.checked_duration_since(Instant::now())
        })
    };
    while let Some(left) = left() {
        let milliseconds = i32::try_from(left.as_millis() + 1).unwrap_or(i32::MAX);
        // SAFETY: the pointer is to N entries, and the files are borrowed for the whole call.
        let ready = unsafe { libc::poll(entries.as_mut_ptr(), N as libc::nfds_t, milliseconds) };
        if ready > 0 {
            return Ok(entries.map(|entry| entry.revents != 0));
        }
        let error = io::Error::last_os_error();
        if ready < 0 && error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    Err(io::ErrorKind::TimedOut.into())
}

/// A few lines from the first error on. A corpus decides what they say, so they are made safe for
/// a terminal.
fn excerpt(printed: &str) -> String {
    let noise = [
        "PLEASE submit",
        "Stack dump",
        "Program arguments",
        "linker command failed",
    ];
    let lines = (printed.lines().map(str::trim_end))
        .filter(|line| !line.is_empty() && !noise.iter().any(|part| line.contains(part)));
    let is_error = |line: &str| line.contains("error:") || line.contains("ERROR:");
    let start = lines.clone().position(is_error).unwrap_or(0);
    let lines = lines.skip(start).take(MESSAGE_LINES);
    let lines: Vec<_> = lines
        .map(|line| line.replace(char::is_control, " "))
        .collect();
    let mut excerpt = lines.join("\n");
    excerpt.truncate(excerpt.floor_char_boundary(MESSAGE_BYTES));
    excerpt
}

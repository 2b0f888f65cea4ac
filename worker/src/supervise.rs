//! The worker's side of the process boundary: it starts the child, relays what it says, and holds
//! it to its memory limit. Dropping the future kills the child with all its descendants.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::pin::pin;
use std::process::ExitStatus;
use std::time::Duration;

use bytesize::ByteSize;
use futures::future::{FusedFuture, join};
use futures::{FutureExt, StreamExt};
use kiln_proto::v1::{Failure, FailureClass, LogLevel, Outcome};
use prost::Message;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::process::Command;
use tokio_util::codec::LengthDelimitedCodec;

use crate::child;
use crate::child_requests::RequestHandler;
use crate::log_limit::MAX_LINE_BYTES;
use crate::messages::{Event, Task, frame};
use crate::process_tree::ProcessTree;
use crate::report::Reporter;

const MIN_MEMORY_CHECK_INTERVAL: Duration = Duration::from_millis(2);
const MAX_MEMORY_CHECK_INTERVAL: Duration = Duration::from_millis(50);
/// About the most new memory that a process can fill in a millisecond.
const FASTEST_GROWTH: ByteSize = ByteSize::mib(8);
/// If the child crashed, a process that had left its group may hold the output open.
const LAST_WORDS: Duration = Duration::from_secs(5);

pub(crate) async fn run(
    task: &Task,
    handler: &RequestHandler<'_>,
    reporter: &Reporter<'_>,
) -> io::Result<Outcome> {
    let (scratch, memory_limit) = (handler.scratch, ByteSize(task.memory_limit));
    let (socket, childs_socket) = std::os::unix::net::UnixStream::pair()?;
    socket.set_nonblocking(true)?;
    let mut socket = UnixStream::from_std(socket)?;
    let (printed, childs_output) = io::pipe()?;
    let printed = pipe::Receiver::from_owned_fd(printed.into())?;

    // This link names the running binary even after an upgrade has replaced its file, so the
    // engine that runs is always the one that the worker advertised.
    let mut command = Command::new("/proc/self/exe");
    command
        .arg0("kiln")
        .arg(child::SUBCOMMAND)
        .current_dir(scratch)
        .env_clear()
        .env("PATH", "/usr/local/bin:/usr/bin:/bin")
        .env("HOME", scratch)
        .env("TMPDIR", scratch)
        .stdin(OwnedFd::from(childs_socket))
        .stdout(childs_output.try_clone()?)
        .stderr(childs_output);
    let mut tree = ProcessTree::spawn(command)?;

    // `socket` outlives the join: the child takes its closing for the worker's death.
    let mut relay = pin!(relay_printed(printed, reporter).fuse());
    let mut work = pin!(join(
        converse(&mut socket, task, handler, reporter),
        watch(&mut tree, memory_limit),
    ));
    let (outcome, exit) = tokio::select! {
        ended = &mut work => ended,
        () = &mut relay => work.await,
    };
    if !relay.is_terminated() {
        let _ = tokio::time::timeout(LAST_WORDS, relay).await;
    }
    Ok(match (outcome, exit?) {
        (Some(outcome), _) => outcome,
        (None, Exit::OverMemory) => {
            let problem = format!("the job went over its memory limit of {memory_limit}");
            Failure::new(FailureClass::OutOfMemory, problem).into()
        }
        (None, Exit::Itself(status)) => crash(status).into(),
    })
}

enum Exit {
    Itself(ExitStatus),
    OverMemory,
}

/// Waits for the child to exit or outgrow its limit, and then kills what is left of its tree.
async fn watch(tree: &mut ProcessTree, memory_limit: ByteSize) -> io::Result<Exit> {
    let mut used = 0;
    let exit = loop {
        let Some(headroom) = memory_limit.0.checked_sub(used) else {
            break Ok(Exit::OverMemory);
        };
        let interval = memory_check_interval(headroom);
        if let Ok(status) = tokio::time::timeout(interval, tree.leader_exit()).await {
            break status.map(Exit::Itself);
        }
        used = tree.memory();
    };
    tree.kill();
    exit
}

/// It shrinks near the limit, since the kernel kills a job that gets through a container's margin.
fn memory_check_interval(headroom: u64) -> Duration {
    Duration::from_millis(headroom / FASTEST_GROWTH.0)
        .clamp(MIN_MEMORY_CHECK_INTERVAL, MAX_MEMORY_CHECK_INTERVAL)
}

/// Sends the task, relays events and answers requests. Returns nothing if the child ends without an outcome.
async fn converse(
    socket: &mut UnixStream,
    task: &Task,
    handler: &RequestHandler<'_>,
    reporter: &Reporter<'_>,
) -> Option<Outcome> {
    socket.write_all(&frame(task)).await.ok()?;
    let mut frames = LengthDelimitedCodec::builder()
        .max_frame_length(u32::MAX as usize)
        .new_read(socket);
    loop {
        let event = Event::decode(frames.next().await?.ok()?).ok()?;
        if let Some(line) = event.line {
            reporter.log(line.level(), &line.text);
        }
        if let Some(progress) = event.progress {
            reporter.progress(progress);
        }
        if let Some(child_request) = event.child_request {
            let answer = frame(&handler.run(child_request).await);
            frames.get_mut().write_all(&answer).await.ok()?;
        }
        if event.outcome.is_some() {
            return event.outcome;
        }
    }
}

/// Logs whatever the tree writes to stdout and stderr.
async fn relay_printed(printed: pipe::Receiver, reporter: &Reporter<'_>) {
    let mut printed = BufReader::new(printed);
    let mut line = Vec::new();
    while let Ok(1..) = (&mut printed)
        .take(MAX_LINE_BYTES as u64)
        .read_until(b'\n', &mut line)
        .await
    {
        // A long line may have been cut inside a character, which then starts the next piece.
        let cut = line.utf8_chunks().last().map_or(0, |it| it.invalid().len());
        let rest = line.split_off(line.len() - cut);
        reporter.log(LogLevel::Info, String::from_utf8_lossy(&line).trim_end());
        line = rest;
    }
    if !line.is_empty() {
        reporter.log(LogLevel::Info, &String::from_utf8_lossy(&line));
    }
}

fn crash(status: ExitStatus) -> Failure {
    let problem = match status.signal() {
        Some(9) => {
            "the job's process was killed, perhaps because the machine ran out of memory".into()
        }
        _ => format!("the job's process crashed with {status}"),
    };
    Failure::new(FailureClass::Crash, problem)
}

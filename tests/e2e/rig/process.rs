//! A running `kiln` process, and what it has printed.

use std::fs;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::{PATIENCE, assert_contains, eventually, within};

/// Killed when it is dropped.
pub(crate) struct Process {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

#[derive(Debug)]
pub(crate) struct Finished {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    pub(crate) fn spawn(command: &mut Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        command
            .stdin(Stdio::null())
            .stdout(stdout.reopen().unwrap())
            .stderr(stderr.reopen().unwrap());
        Self {
            child: command.spawn().unwrap(),
            stdout,
            stderr,
        }
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Returns once it has stopped. `Signal::CONT` lets it go on.
    pub(crate) fn pause(&self) {
        pause(Pid::from_child(&self.child));
    }

    /// For one that was started as the leader of a group.
    pub(crate) fn signal_group(&self, signal: Signal) {
        let _ = kill_process_group(Pid::from_child(&self.child), signal);
    }

    /// All that it has printed so far, on both streams.
    pub(crate) fn printed(&self) -> String {
        read(&self.stdout) + &read(&self.stderr)
    }

    /// The rest of the first whole line, on either stream, after `marker`.
    pub(crate) async fn says(&mut self, marker: &str) -> String {
        let rest = self.says_unless_it_exits(marker).await;
        rest.unwrap_or_else(|| panic!("it exited without {marker:?}:\n{}", self.printed()))
    }

    pub(crate) async fn says_unless_it_exits(&mut self, marker: &str) -> Option<String> {
        eventually(marker, async || {
            let exited = self.child.try_wait().unwrap().is_some();
            let rest = (self.printed().split_once(marker))
                .and_then(|(_, rest)| Some(rest.split_once('\n')?.0.to_owned()));
            (rest.is_some() || exited).then_some(rest)
        })
        .await
    }

    pub(crate) async fn finish(self) -> Finished {
        self.finish_within(PATIENCE).await
    }

    pub(crate) async fn finish_within(mut self, limit: Duration) -> Finished {
        let exited = async || self.child.try_wait().unwrap();
        let status = within(limit, "the process exits", exited).await;
        Finished {
            status: status.code(),
            stdout: read(&self.stdout),
            stderr: read(&self.stderr),
        }
    }
}

/// One thread takes SIGSTOP and then stops the others, which run on until it has had a turn.
pub(super) fn pause(process: Pid) {
    kill_process(process, Signal::STOP).unwrap();
    let runs = |thread: fs::DirEntry| {
        let status = fs::read_to_string(thread.path().join("status"));
        status.is_ok_and(|text| {
            ["State:\tR", "State:\tS", "State:\tD"]
                .iter()
                .any(|state| text.contains(state))
        })
    };
    let (threads, since) = (
        format!("/proc/{}/task", process.as_raw_pid()),
        Instant::now(),
    );
    while fs::read_dir(&threads).unwrap().flatten().any(runs) {
        assert!(since.elapsed() < PATIENCE, "{threads} did not stop");
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn read(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned()
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            let stderr = read(&self.stderr);
            let lines: Vec<_> = stderr.lines().collect();
            let last = lines[lines.len().saturating_sub(60)..].join("\n");
            eprintln!("--- stderr of process {} ends\n{last}", self.child.id());
        }
    }
}

impl Finished {
    #[track_caller]
    pub(crate) fn ok(self) -> Self {
        assert_eq!(self.status, Some(0), "{self:#?}");
        self
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }

    /// Asserts the exit status, and that there is one error message, which holds all of `parts`.
    #[track_caller]
    pub(crate) fn fails(self, status: i32, parts: &[&str]) -> Self {
        assert_eq!(self.status, Some(status), "{self:#?}");
        let lines = format!("\n{}", self.stderr);
        let messages: Vec<_> = lines.split("\nerror: ").skip(1).collect();
        assert_eq!(messages.len(), 1, "{self:#?}");
        parts
            .iter()
            .for_each(|part| assert_contains(messages[0], part));
        self
    }
}

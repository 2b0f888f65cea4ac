//! A running `kiln` process, and what it has printed.

use std::fs;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::{assert_contains, eventually};

/// Killed when it is dropped.
pub struct Process {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

#[derive(Debug)]
pub struct Finished {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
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

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// The rest of the first whole line, on either stream, after `marker`.
    pub async fn says(&mut self, marker: &str) -> String {
        eventually(marker, async || {
            let exited = self.child.try_wait().unwrap().is_some();
            let printed = read(&self.stdout) + &read(&self.stderr);
            let rest = printed
                .split_once(marker)
                .and_then(|(_, rest)| rest.split_once('\n'));
            assert!(
                rest.is_some() || !exited,
                "it exited without {marker:?}:\n{printed}"
            );
            Some(rest?.0.to_owned())
        })
        .await
    }

    pub async fn finish(mut self) -> Finished {
        let status = eventually("the process exits", async || self.child.try_wait().unwrap()).await;
        Finished {
            status: status.code(),
            stdout: read(&self.stdout),
            stderr: read(&self.stderr),
        }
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
            eprintln!(
                "--- stderr of process {}\n{}",
                self.child.id(),
                read(&self.stderr)
            );
        }
    }
}

impl Finished {
    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.status, Some(0), "{self:#?}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }

    /// Asserts the exit status, and that there is one error message, which holds all of `parts`.
    #[track_caller]
    pub fn fails(self, status: i32, parts: &[&str]) -> Self {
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

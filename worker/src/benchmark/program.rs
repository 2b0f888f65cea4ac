//! A confined program under way. What it prints on stderr is logged, and its end kept for a message.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread;
use std::time::Duration;

use kiln_proto::v1::{Failure, FailureClass};

use crate::confine::Confinement;
use crate::log_limit::MAX_LINE_BYTES;

const LINES_KEPT: usize = 5;
/// A process that it left behind may hold its stderr open.
const LOG_WAIT: Duration = Duration::from_millis(500);

pub(crate) struct Program {
    pub child: Child,
    name: String,
    tail: Arc<Mutex<VecDeque<String>>>,
    stderr_closed: mpsc::Receiver<()>,
}

/// What programs read to size their thread pools.
pub(crate) fn with_machine_facts(confinement: Confinement) -> Confinement {
    let facts = ["/proc/cpuinfo", "/proc/meminfo", "/sys/devices/system/node"];
    facts
        .into_iter()
        .fold(confinement.with_system(), Confinement::reading)
}

impl Program {
    pub(crate) fn start(
        name: &str,
        command: &mut Command,
        confinement: &Confinement,
    ) -> Result<Self, Failure> {
        let unstarted = |error: io::Error| {
            Failure::new(FailureClass::Crash, format!("cannot start {name}: {error}"))
        };
        let started = confinement.spawn(command.stderr(Stdio::piped()))?;
        let mut child = started.map_err(unstarted)?;
        let (tail, (open, stderr_closed)) = (Arc::<Mutex<VecDeque<_>>>::default(), mpsc::channel());
        let (kept, stderr) = (tail.clone(), child.stderr.take());
        let relay = move || {
            let _open = open;
            let Some(mut stderr) = stderr.map(BufReader::new) else {
                return;
            };
            let mut line = Vec::new();
            while let Ok(1..) = (&mut stderr)
                .take(MAX_LINE_BYTES as u64)
                .read_until(b'\n', &mut line)
            {
                let _ = io::stderr().write_all(&line);
                let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
                if kept.len() == LINES_KEPT {
                    kept.pop_front();
                }
                kept.push_back(format!(
                    "\n  {:.300}",
                    String::from_utf8_lossy(&line).trim_end()
                ));
                line.clear();
            }
        };
        thread::Builder::new().spawn(relay).map_err(unstarted)?;
        Ok(Self {
            child,
            name: name.to_owned(),
            tail,
            stderr_closed,
        })
    }

    pub(crate) fn wait(&mut self) -> Result<ExitStatus, Failure> {
        self.child
            .wait()
            .map_err(|error| Failure::new(FailureClass::Crash, error))
    }

    /// Once it has ended, waits until all that it printed has been passed on.
    pub(crate) fn finish_log(&self) {
        let _ = self.stderr_closed.recv_timeout(LOG_WAIT);
    }

    /// For an end that was not the expected one.
    pub(crate) fn failure(&self, status: ExitStatus) -> Failure {
        self.finish_log();
        let tail = self.tail.lock().unwrap_or_else(PoisonError::into_inner);
        let tail: String = tail.iter().map(String::as_str).collect();
        let class = match status.signal() {
            // Something outside it did that, such as a machine short of memory.
            Some(libc::SIGKILL) => FailureClass::Crash,
            _ => FailureClass::Deterministic,
        };
        Failure::new(class, format!("{} ended with {status}{tail}", self.name))
    }
}

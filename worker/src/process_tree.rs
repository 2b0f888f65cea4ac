//! A child process and its descendants, measured and ended as one.

use std::process::ExitStatus;
use std::{fs, io};

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, Command};

/// Dropping it kills every process in it.
pub struct ProcessTree {
    leader: Child,
    group: Pid,
    killed: bool,
}

impl ProcessTree {
    /// Takes the command, so that our copies of the child's pipes are closed afterwards.
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        let leader = command.process_group(0).spawn()?;
        let group = leader.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        let group = group.ok_or_else(|| io::Error::other("the process has no id"))?;
        Ok(Self {
            leader,
            group,
            killed: false,
        })
    }

    /// Resolves when the leader exits. Others may live on.
    pub async fn leader_exit(&mut self) -> io::Result<ExitStatus> {
        self.leader.wait().await
    }

    pub fn kill(&mut self) {
        if !self.killed {
            // This fails only if the group is already empty.
            let _ = kill_process_group(self.group, Signal::KILL);
            self.killed = true;
        }
    }

    /// Resident memory in bytes, without mapped files, which the kernel can drop.
    pub fn memory(&self) -> u64 {
        let mut unvisited = vec![self.group.as_raw_nonzero().to_string()];
        let mut pages = 0;
        while let Some(process) = unvisited.pop() {
            pages += private_pages(&process).unwrap_or(0);
            for thread in fs::read_dir(format!("/proc/{process}/task"))
                .into_iter()
                .flatten()
                .flatten()
            {
                let children =
                    fs::read_to_string(thread.path().join("children")).unwrap_or_default();
                unvisited.extend(children.split_whitespace().map(str::to_owned));
            }
        }
        pages * rustix::param::page_size() as u64
    }
}

fn private_pages(process: &str) -> Option<u64> {
    let statm = fs::read_to_string(format!("/proc/{process}/statm")).ok()?;
    let mut counts = statm.split_whitespace().skip(1).flat_map(str::parse::<u64>);
    let (resident, shared) = (counts.next()?, counts.next()?);
    Some(resident.saturating_sub(shared))
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        self.kill();
    }
}

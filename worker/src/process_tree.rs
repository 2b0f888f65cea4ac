//! A child process and its descendants, measured and ended as one.

use std::collections::HashSet;
use std::io;
use std::process::ExitStatus;

use procfs::process::Process;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::process::{Child, Command};

/// Dropping it kills every process in it.
pub(crate) struct ProcessTree {
    leader: Child,
    group: Pid,
    killed: bool,
}

impl ProcessTree {
    /// Takes the command, so that our copies of the child's pipes are closed afterwards.
    pub(crate) fn spawn(mut command: Command) -> io::Result<Self> {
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
    pub(crate) async fn leader_exit(&mut self) -> io::Result<ExitStatus> {
        self.leader.wait().await
    }

    pub(crate) fn kill(&mut self) {
        if !self.killed {
            // Once it has been waited for, its id may be another's.
            if self.leader.id().is_some() {
                kill_descendants(self.group);
            }
            // This fails only if the group is already empty.
            let _ = kill_process_group(self.group, Signal::KILL);
            self.killed = true;
        }
    }

    /// Resident memory in bytes, without mapped files, which the kernel can drop.
    pub(crate) fn memory(&self) -> u64 {
        let processes = descendants(self.group).into_iter().chain([self.group]);
        let pages: u64 = processes.filter_map(private_pages).sum();
        pages * procfs::page_size()
    }
}

/// Reaches those that have left the group, as under `timeout` or `setsid`. The leader must be a
/// subreaper, or an orphan would not be among them.
pub(crate) fn kill_descendants(leader: Pid) {
    let mut killed = HashSet::new();
    loop {
        let mut found = descendants(leader);
        found.retain(|&process| killed.insert(process));
        if found.is_empty() {
            return;
        }
        for process in found {
            // It may have ended.
            let _ = kill_process(process, Signal::KILL);
        }
    }
}

fn descendants(leader: Pid) -> Vec<Pid> {
    let (mut found, mut unvisited) = (Vec::new(), vec![leader]);
    while let Some(process) = unvisited.pop() {
        let threads = Process::new(process.as_raw_pid()).and_then(|process| process.tasks());
        let threads = threads.into_iter().flatten().flatten();
        let children = threads.flat_map(|thread| thread.children()).flatten();
        unvisited.extend(children.filter_map(|child| Pid::from_raw(child.cast_signed())));
        found.extend((process != leader).then_some(process));
    }
    found
}

fn private_pages(process: Pid) -> Option<u64> {
    let pages = Process::new(process.as_raw_pid()).ok()?.statm().ok()?;
    Some(pages.resident.saturating_sub(pages.shared))
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        self.kill();
    }
}

//! Confining the programs that process users' input: Landlock limits their files and signals, and
//! a seccomp filter denies them connections, which older kernels' Landlock cannot.
//!
//! Both bind one thread and all that it starts, so the rest of the job's process stays free.

mod broker;
mod denials;
mod notify;
mod sockets;

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::Arc;
use std::{io, panic, thread};

use kiln_proto::v1::{Failure, FailureClass};
use landlock::{ABI, Access, AccessFs, LandlockStatus, Scope, path_beneath_rules};
use landlock::{BitFlags, RulesetError, RulesetStatus, make_bitflags};
use landlock::{Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr};

use crate::tools::{Tool, Toolbox};
pub(crate) use broker::Broker;

/// The newest rights that are asked for. An older kernel enforces those that it knows.
const RIGHTS: ABI = ABI::V6;
const WRITE_IN_PLACE: BitFlags<AccessFs> = make_bitflags!(AccessFs::{WriteFile | Truncate});
/// What even the loader needs.
const BASICS: [&str; 3] = ["/etc/ld.so.cache", "/dev/zero", "/dev/urandom"];
/// What a script, or a program that starts others, needs.
const SYSTEM: [&str; 6] = [
    "/usr",
    "/bin",
    "/lib",
    "/lib64",
    "/etc/alternatives",
    "/sys/devices/system/cpu",
];

/// What confined work may touch. Paths that do not exist are left out.
#[derive(Clone, Debug)]
pub struct Confinement {
    readable: Vec<PathBuf>,
    writable: Vec<PathBuf>,
    optional: bool,
    broker: Option<Arc<Broker>>,
}

impl Confinement {
    /// Next to nothing, and the folders that the operator has opened to all tools.
    pub fn new(toolbox: &Toolbox) -> Self {
        let opened = toolbox.readable.iter().map(PathBuf::from);
        Self {
            readable: opened.chain(BASICS.map(PathBuf::from)).collect(),
            writable: vec!["/dev/null".into()],
            optional: toolbox.allow_unconfined,
            broker: None,
        }
    }

    /// Adds a tool with its libraries or, if it is a script, with the system's folders.
    pub fn running(mut self, tool: &Tool) -> Self {
        self.readable.push(tool.path.clone().into());
        self.readable
            .extend(tool.libraries.iter().map(PathBuf::from));
        match tool.is_script {
            true => self.with_system(),
            false => self,
        }
    }

    pub(crate) fn with_system(mut self) -> Self {
        self.readable.extend(SYSTEM.map(PathBuf::from));
        self
    }

    /// Adds a file or folder to read and to run programs from.
    pub fn reading(mut self, path: impl Into<PathBuf>) -> Self {
        self.readable.push(path.into());
        self
    }

    /// Never give it a job's inputs: they are hard links into the worker's cache.
    pub fn writing(mut self, path: impl Into<PathBuf>) -> Self {
        self.writable.push(path.into());
        self
    }

    /// For the program that [`Self::spawn`] starts.
    pub(crate) fn served_by(self, broker: Option<Arc<Broker>>) -> Self {
        Self { broker, ..self }
    }

    /// Does `work` on a thread of its own, which is confined with every process that it starts.
    pub fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> Result<T, Failure> {
        let confined = || self.enter().map(|()| work());
        thread::scope(|scope| {
            let thread = thread::Builder::new().spawn_scoped(scope, confined)?;
            thread
                .join()
                .unwrap_or_else(|cause| panic::resume_unwind(cause))
        })
        .map_err(unconfinable)
    }

    /// Starts a confined program that may also read its own folder in `/proc` and name its threads
    /// there, without which CUDA does not start. Only the new process can open that folder.
    pub fn spawn(&self, command: &mut Command) -> Result<io::Result<Child>, Failure> {
        // The new process could report no more than an error's number.
        self.run(|| ())?;
        let rules = self.rules().ok();
        let start = |has_broker| self.start(command, rules, has_broker);
        Ok(match &self.broker {
            Some(broker) => broker.serve(self.clone(), start),
            None => start(false),
        })
    }

    #[allow(unsafe_code)]
    fn start(
        &self,
        command: &mut Command,
        mut rules: Option<RulesetCreated>,
        has_broker: bool,
    ) -> io::Result<Child> {
        let (filter, optional) = (sockets::Filter::new(has_broker).ok(), self.optional);
        let enter = move || {
            let files = rules.take().map(|rules| {
                let own = path_beneath_rules(["/proc/self"], AccessFs::from_read(RIGHTS));
                let threads = path_beneath_rules(["/proc/self/task"], WRITE_IN_PLACE);
                rules.add_rules(own)?.add_rules(threads)?.restrict_self()
            });
            match (files, filter.as_ref().map(sockets::Filter::apply)) {
                (Some(Ok(_)), Some(Ok(()))) => Ok(()),
                _ if optional => Ok(()),
                _ => Err(io::ErrorKind::PermissionDenied.into()),
            }
        };
        // SAFETY: the rules and the filter are made beforehand, so between fork and exec there are
        // only system calls, and no lock is taken.
        unsafe { command.pre_exec(enter) }.spawn()
    }

    fn enter(&self) -> io::Result<()> {
        match sockets::deny().and(self.restrict_files().map(drop)) {
            Err(_) if self.optional => Ok(()),
            entered => entered,
        }
    }

    fn rules(&self) -> Result<RulesetCreated, RulesetError> {
        let devices = AccessFs::MakeChar | AccessFs::MakeBlock;
        let (read, write) = (
            AccessFs::from_read(RIGHTS),
            AccessFs::from_all(RIGHTS) & !devices,
        );
        Ruleset::default()
            .handle_access(AccessFs::from_all(RIGHTS))?
            .scope(Scope::from_all(RIGHTS))?
            .create()?
            .add_rules(path_beneath_rules(&self.readable, read))?
            .add_rules(path_beneath_rules(&self.writable, write))
    }

    fn restrict_files(&self) -> io::Result<ABI> {
        let status = self.rules().and_then(RulesetCreated::restrict_self);
        let status = status.map_err(io::Error::other)?;
        match status.landlock {
            LandlockStatus::Available { effective_abi, .. }
                if status.ruleset != RulesetStatus::NotEnforced =>
            {
                Ok(effective_abi)
            }
            LandlockStatus::NotEnabled => Err(io::Error::other(
                "Landlock is turned off; add `landlock` to the kernel's `lsm=` boot parameter",
            )),
            _ => Err(io::Error::other(
                "Landlock is missing; it needs Linux 5.13 or later and, in a container, a seccomp \
                 profile that permits it",
            )),
        }
    }
}

fn unconfinable(error: io::Error) -> Failure {
    let problem = format!("the worker cannot confine the job: {error}");
    Failure::new(FailureClass::Crash, problem)
}

/// Tries confinement out, and says what enforces it or why nothing can.
pub fn support() -> io::Result<String> {
    let trial = thread::spawn(|| {
        let abi = Confinement::new(&Toolbox::default()).restrict_files()?;
        sockets::deny().map(|()| format!("Landlock ABI {abi}, and seccomp"))
    });
    (trial.join()).unwrap_or_else(|_| Err(io::Error::other("the trial of Landlock failed")))
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::process::Stdio;

    use super::*;

    #[test]
    fn a_confined_program_reads_and_writes_only_what_it_was_given() {
        let folder = tempfile::tempdir().unwrap();
        let [input, secret, work] =
            ["input", "secret", "work"].map(|name| folder.path().join(name));
        fs::write(&input, "input").unwrap();
        fs::write(&secret, "secret").unwrap();
        fs::create_dir(&work).unwrap();
        let confinement = Confinement::new(&Toolbox::default())
            .with_system()
            .reading(&input)
            .writing(&work);
        let succeeds = |line: &str| {
            let mut shell = Command::new("/bin/sh");
            shell.args(["-c", line]).current_dir(&folder);
            let output = confinement.run(|| shell.output().unwrap());
            output.unwrap().status.success()
        };
        assert!(succeeds("cat input > work/copy"));
        for line in ["cat secret", "echo >> input", "echo > new", "ls"] {
            assert!(!succeeds(line), "{line}");
        }
        assert_eq!(fs::read_to_string(work.join("copy")).unwrap(), "input");
        assert_eq!(fs::read_to_string(secret).unwrap(), "secret");
    }

    #[test]
    fn a_spawned_program_sees_its_own_process_and_no_other() {
        let confinement = Confinement::new(&Toolbox::default()).with_system();
        let succeeds = |line: &str| {
            let mut shell = Command::new("/bin/sh");
            let started = confinement.spawn(shell.args(["-c", line]).stderr(Stdio::null()));
            started.unwrap().unwrap().wait().unwrap().success()
        };
        assert!(succeeds("read line < /proc/self/maps"));
        assert!(succeeds("echo named > /proc/self/task/$$/comm"));
        assert!(!succeeds("read line < /proc/$PPID/status"));
        assert!(!succeeds("read line < /etc/passwd"));
    }
}

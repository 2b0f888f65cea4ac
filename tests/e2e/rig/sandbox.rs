//! A folder in which to run `kiln`, cut off from the settings of whoever runs the tests.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, thread};

use kiln::stack::Programs;
use rustix::process::Pid;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use tempfile::TempDir;

use super::{Finished, Process, until};

pub(crate) struct Sandbox {
    folder: TempDir,
    pub programs: Programs,
    pub variables: Vec<(&'static str, String)>,
}

impl Sandbox {
    pub(crate) async fn new() -> Self {
        let setting = env::var_os("KILN_POSTGRES_BIN").map(PathBuf::from);
        Self {
            folder: TempDir::with_prefix("kiln-test-").unwrap(),
            programs: Programs::find(setting.as_deref(), None).await.unwrap(),
            variables: Vec::new(),
        }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub(crate) fn copy_example(&self, name: &str) {
        self.write(
            name,
            fs::read(
                Path::new(env!("CARGO_MANIFEST_DIR"))
                    .join("examples")
                    .join(name),
            )
            .unwrap(),
        );
    }

    /// `kiln` with the words of `line` as its arguments.
    pub(crate) fn command(&self, line: &str) -> Command {
        self.command_of(env!("CARGO_BIN_EXE_kiln").as_ref(), line)
    }

    pub(crate) fn command_of(&self, program: &Path, line: &str) -> Command {
        let mut command = Command::new(program);
        command
            .args(line.split_whitespace())
            .current_dir(&self.folder)
            .env_clear();
        command.env(
            "PATH",
            env::join_paths([
                &self.programs.folder,
                Path::new("/usr/bin"),
                Path::new("/bin"),
            ])
            .unwrap(),
        );
        command
            .env("HOME", self.folder.path())
            .env("KILN_HOME", self.path("home"));
        command.envs(self.variables.iter().cloned());
        command
    }

    pub(crate) fn spawn(&self, line: &str) -> Process {
        Process::spawn(&mut self.command(line))
    }

    /// Starts `kiln` as on a kernel that was built without Landlock.
    pub(crate) fn spawn_without_landlock(&self, line: &str) -> Process {
        let mut command = self.command(line);
        let spawn = move || {
            let filter = SeccompFilter::new(
                [(libc::SYS_landlock_create_ruleset, Vec::new())].into(),
                SeccompAction::Allow,
                SeccompAction::Errno(libc::ENOSYS.cast_unsigned()),
                env::consts::ARCH.try_into().unwrap(),
            );
            seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
            Process::spawn(&mut command)
        };
        thread::spawn(spawn).join().unwrap()
    }

    pub(crate) async fn run(&self, line: &str) -> Finished {
        self.spawn(line).finish().await
    }

    /// The live processes that work in this sandbox and have `part` in their command line.
    pub(crate) fn processes(&self, part: &str) -> Vec<Pid> {
        let root = self.folder.path().canonicalize().unwrap();
        let find = |entry: fs::DirEntry| {
            let inside = fs::read_link(entry.path().join("cwd"))
                .ok()?
                .starts_with(&root);
            let line = fs::read_to_string(entry.path().join("cmdline"))
                .ok()?
                .replace('\0', " ");
            let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
            (inside && line.contains(part)).then_some(pid)
        };
        fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .filter_map(find)
            .collect()
    }

    /// Waits until this many `endless` jobs are under way, each with both its processes.
    pub(crate) async fn until_sleeping(&self, jobs: usize) {
        let counts = || ["run-attempt", "sleep 3000"].map(|part| self.processes(part).len());
        until(&format!("{jobs} jobs sleep"), async || {
            counts() == [jobs; 2]
        })
        .await;
    }
}

//! A Postgres child with a private socket, which stops when this process does.
//!
//! Postgres inherits a descriptor of its folder, and knows the folder only as `/proc/self/fd/N`.
//! That path is short enough for a socket however deep the folder lies, and works for `nobody`
//! below a home that only root can enter. The descriptor also carries a lock, which is free only
//! when every process of the last Postgres has gone, so a leftover pid file can safely be removed.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use kiln_client::{Error, Result};
use kiln_server::Database;
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{Pid, Signal, kill_process, set_parent_process_death_signal};
use tokio::process::{Child, Command};
use tokio::time::sleep;

use super::postgres_account::Account;
use super::{Programs, unusable};

const USER: &str = "kiln";
/// It only names the socket file; nothing listens on TCP.
const PORT: u16 = 5432;
const POLL: Duration = Duration::from_millis(10);
const PREDECESSOR_TIMEOUT: Duration = Duration::from_secs(60);
/// Postgres's "fast" shutdown: it ends all sessions, and leaves nothing to recover.
const STOP: Signal = Signal::INT;

pub struct Postgres {
    pub database: Database,
    server: Child,
    cluster: Cluster,
}

/// The locked folder that holds the data, the socket and the log.
struct Cluster {
    path: PathBuf,
    handle: File,
    account: Account,
    programs: PathBuf,
}

impl Postgres {
    /// Starts a server in `folder`, making its data first if there is none. Call this from a thread
    /// that outlives the server: the kernel stops it when that thread ends.
    pub async fn start(programs: &Programs, folder: &Path) -> Result<Self> {
        Self::start_with(programs, folder, PORT, &[]).await
    }

    /// The same, with a port and further `NAME=VALUE` settings.
    pub async fn start_with(
        programs: &Programs,
        folder: &Path,
        port: u16,
        settings: &[&str],
    ) -> Result<Self> {
        let cluster = Cluster::open(programs, folder).await?;
        if !folder.join("data").exists() {
            cluster.initialise().await?;
        }
        let mut server = cluster
            .spawn_server(port, settings)
            .map_err(unusable(folder))?;
        loop {
            if let Ok(database) = Database::connect_socket(&cluster.alias(), port, USER).await {
                return Ok(Self {
                    database,
                    server,
                    cluster,
                });
            }
            if !matches!(server.try_wait(), Ok(None)) {
                return Err(cluster.failure("did not start"));
            }
            sleep(POLL).await;
        }
    }

    /// Resolves only if the server exits by itself.
    pub async fn failure(&mut self) -> Error {
        let _ = self.server.wait().await;
        self.cluster.failure("has stopped")
    }
}

/// Stops the server, and waits for it.
impl Drop for Postgres {
    fn drop(&mut self) {
        let pid = self
            .server
            .id()
            .and_then(|id| Pid::from_raw(id.cast_signed()));
        if pid.is_some_and(|pid| kill_process(pid, STOP).is_ok()) {
            while matches!(self.server.try_wait(), Ok(None)) {
                std::thread::sleep(POLL);
            }
        }
    }
}

impl Cluster {
    async fn open(programs: &Programs, path: &Path) -> Result<Self> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(path)
            .map_err(unusable(path))?;
        let handle = File::open(path).map_err(unusable(path))?;
        let since = Instant::now();
        while handle.try_lock().is_err() {
            if since.elapsed() > PREDECESSOR_TIMEOUT {
                let path = path.display();
                return Err(Error::Unreachable(format!(
                    "an earlier Postgres still runs in {path}; stop it"
                )));
            }
            sleep(POLL).await;
        }
        for stale in [
            "data/postmaster.pid",
            &format!(".s.PGSQL.{PORT}.lock"),
            "log",
        ] {
            // Usually there is none.
            let _ = fs::remove_file(path.join(stale));
        }
        let account = Account::choose(&programs.folder.join("postgres")).await?;
        account.take_over(path).map_err(unusable(path))?;
        Ok(Self {
            path: path.to_owned(),
            handle,
            account,
            programs: programs.folder.clone(),
        })
    }

    /// The folder's path, for this process and its children.
    fn alias(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.handle.as_raw_fd()).into()
    }

    /// Makes the data under another name first, so that it is never found half made.
    async fn initialise(&self) -> Result<()> {
        let (draft, unusable) = (self.path.join("draft"), unusable(&self.path));
        if draft.exists() {
            fs::remove_dir_all(&draft).map_err(&unusable)?;
        }
        let mut initdb = self.command("initdb").map_err(&unusable)?;
        initdb.arg("--pgdata").arg(self.alias().join("draft"));
        // Only this user can enter the folder with the socket, so there is no need for a password.
        initdb.args([
            "--username",
            USER,
            "--auth",
            "trust",
            "--encoding",
            "UTF8",
            "--no-locale",
        ]);
        if !initdb.status().await.map_err(&unusable)?.success() {
            return Err(self.failure("could not make its data"));
        }
        fs::rename(draft, self.path.join("data"))
            .and_then(|()| self.handle.sync_all())
            .map_err(&unusable)
    }

    fn spawn_server(&self, port: u16, settings: &[&str]) -> io::Result<Child> {
        let mut postgres = self.command("postgres")?;
        postgres
            .arg("-D")
            .arg(self.alias().join("data"))
            .arg("-k")
            .arg(self.alias());
        postgres
            .args(["-p", &port.to_string(), "-c", "listen_addresses="])
            .args(settings.iter().flat_map(|setting| ["-c", setting]))
            .spawn()
    }

    #[allow(unsafe_code)]
    fn command(&self, program: &str) -> io::Result<Command> {
        let log = File::options()
            .create(true)
            .append(true)
            .open(self.path.join("log"))?;
        let mut command = self.account.command(&self.programs.join(program));
        // Its own group keeps Ctrl-C from it until the worker has handed its jobs back.
        command
            .process_group(0)
            .stdout(log.try_clone()?)
            .stderr(log);
        let handle = self.handle.as_raw_fd();
        // SAFETY: between fork and exec the closure only makes two system calls, and allocates
        // nothing. `handle` is open there, as every command is spawned while `self` is alive.
        unsafe {
            command.pre_exec(move || {
                fcntl_setfd(BorrowedFd::borrow_raw(handle), FdFlags::empty())?;
                Ok(set_parent_process_death_signal(Some(STOP))?)
            });
        }
        Ok(command)
    }

    fn failure(&self, what: &str) -> Error {
        let path = self.path.join("log");
        let log = fs::read_to_string(&path).unwrap_or_default();
        let is_cause = |line: &&str| {
            ["FATAL", "PANIC", "error"]
                .iter()
                .any(|word| line.contains(word))
        };
        let cause = log
            .lines()
            .rfind(is_cause)
            .map(|line| format!(" ({line})"))
            .unwrap_or_default();
        Error::Unreachable(format!(
            "the embedded Postgres {what}{cause}; see {}",
            path.display()
        ))
    }
}

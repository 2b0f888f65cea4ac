//! A Postgres child with a private socket, which stops when this process does.
//!
//! Postgres inherits a descriptor of its folder, and knows the folder only as `/proc/self/fd/N`.
//! That path is short enough for a socket however deep the folder lies, and works for another user
//! below a home that only root can enter. The descriptor also carries a lock, which is free only
//! when every process of the last Postgres has gone, so a leftover pid file can safely be removed.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use kiln_cli::terminal::note;
use kiln_client::{Error, Result};
use kiln_server::Database;
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{Pid, Signal, kill_process, set_parent_process_death_signal};
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};
use tokio::time::sleep;

use super::postgres_account::Account;
use super::postgres_password::Password;
use super::{Programs, full_disk, unusable};

const USER: &str = "kiln";
/// It only names the socket file; nothing listens on TCP.
const PORT: u16 = 5432;
const POLL: Duration = Duration::from_millis(10);
const PREDECESSOR_TIMEOUT: Duration = Duration::from_secs(60);
const STOP_TIMEOUT: Duration = Duration::from_secs(60);
/// The SQLSTATE of a server that is still starting.
const CANNOT_CONNECT_NOW: &str = "57P03";
/// Postgres's "fast" shutdown: it ends all sessions, and leaves nothing to recover.
const STOP: Signal = Signal::INT;

pub struct Postgres {
    pub database: Database,
    server: Child,
    cluster: Cluster,
    password: String,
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
    /// that outlives the server: the kernel stops it when that thread ends. Recovery from a crash
    /// can take any time, so the caller sets the deadline.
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
        let password = cluster.set_up().await?;
        let mut server = cluster
            .spawn_server(port, settings)
            .map_err(unusable(folder))?;
        loop {
            match Database::connect_socket(&cluster.alias(), port, USER, &password.secret).await {
                Ok(database) => {
                    return Ok(Self {
                        database,
                        server,
                        cluster,
                        password: password.secret,
                    });
                }
                Err(error) if is_refusal(&error) => {
                    return Err(Error::Unreachable(format!(
                        "the embedded Postgres refuses Kiln: {error}; see {}. If the password is \
                         wrong, delete {}",
                        folder.join("log").display(),
                        password.file().display()
                    )));
                }
                Err(_) => {}
            }
            if !matches!(server.try_wait(), Ok(None)) {
                return Err(cluster.failure("did not start"));
            }
            sleep(POLL).await;
        }
    }

    /// Copies the database into `empty`, with the client programs of that one, which is the newer.
    pub(crate) async fn copy_into(&self, empty: &Self) -> Result<()> {
        let client = |server: &Self, program: &str| {
            let program = empty.cluster.programs.join(program);
            let mut command = server.cluster.command_of(Account::Own, &program)?;
            let (host, port) = (server.cluster.alias(), PORT.to_string());
            command
                .env("PGPASSWORD", &server.password)
                .env("PGHOST", host);
            command.args([
                "--no-password",
                "--port",
                &port,
                "--username",
                USER,
                "--dbname",
                "postgres",
            ]);
            io::Result::Ok(command)
        };
        let copy = async {
            let (reader, writer) = io::pipe()?;
            let mut dump = client(self, "pg_dump")?.stdout(writer).spawn()?;
            let strictly = [
                "--no-psqlrc",
                "--quiet",
                "--single-transaction",
                "--set=ON_ERROR_STOP=1",
                "--file=-",
            ];
            let mut load = client(empty, "psql")?
                .args(strictly)
                .stdin(reader)
                .spawn()?;
            Ok((load.wait().await?.success(), dump.wait().await?.success()))
        };
        match copy.await.map_err(unusable(&empty.cluster.programs))? {
            (false, _) => Err(empty.cluster.failure("did not take the data")),
            (_, false) => Err(self.cluster.failure("did not give its data")),
            (true, true) => Ok(()),
        }
    }

    /// Resolves only if the server exits by itself.
    pub async fn failure(&mut self) -> Error {
        let _ = self.server.wait().await;
        self.cluster.failure("has stopped")
    }
}

/// Whether the server has answered, and waiting would not change its answer.
fn is_refusal(error: &kiln_server::Error) -> bool {
    let kiln_server::Error::Database(error) = error else {
        return false;
    };
    let code = error.as_database_error().and_then(|error| error.code());
    code.is_some_and(|code| code != CANNOT_CONNECT_NOW)
}

/// Stops the server, and waits for it.
impl Drop for Postgres {
    fn drop(&mut self) {
        let pid = self
            .server
            .id()
            .and_then(|id| Pid::from_raw(id.cast_signed()));
        if pid.is_some_and(|pid| kill_process(pid, STOP).is_ok()) {
            let since = Instant::now();
            while matches!(self.server.try_wait(), Ok(None)) {
                if since.elapsed() > STOP_TIMEOUT {
                    note("the embedded Postgres does not stop; killing it, which loses nothing");
                    let _ = self.server.start_kill();
                    return;
                }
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

    /// Makes the data if there is none, and has it ask for a password if it does not.
    async fn set_up(&self) -> Result<Password> {
        let (password, unusable) = (Password::of(&self.path)?, unusable(&self.path));
        if !password.is_enforced {
            let account = self.account.for_setup();
            account.take_over(&self.path).map_err(&unusable)?;
            if !self.path.join("data").exists() {
                self.initialise(account).await?;
            }
            let told = self.execute(account, &password.statement(USER)).await;
            if !told.map_err(&unusable)? {
                return Err(self.failure("did not take its password"));
            }
            password.enforce()?;
        }
        self.account.take_over(&self.path).map_err(&unusable)?;
        Ok(password)
    }

    /// Runs a statement with no server, and returns whether it succeeded. It is never logged.
    async fn execute(&self, account: Account, statement: &str) -> io::Result<bool> {
        let mut postgres = self.command(account, "postgres")?;
        postgres
            .args(["--single", "-D"])
            .arg(self.alias().join("data"));
        for setting in [
            "exit_on_error=on",
            "log_min_error_statement=panic",
            "password_encryption=scram-sha-256",
        ] {
            postgres.args(["-c", setting]);
        }
        let mut postgres = postgres.arg("postgres").stdin(Stdio::piped()).spawn()?;
        if let Some(mut input) = postgres.stdin.take() {
            // If it has gone already, its status says so.
            let _ = input.write_all(statement.as_bytes()).await;
        }
        Ok(postgres.wait().await?.success())
    }

    /// Makes the data under another name first, so that it is never found half made.
    async fn initialise(&self, account: Account) -> Result<()> {
        let (draft, unusable) = (self.path.join("draft"), unusable(&self.path));
        if draft.exists() {
            fs::remove_dir_all(&draft).map_err(&unusable)?;
        }
        let mut initdb = self.command(account, "initdb").map_err(&unusable)?;
        initdb.arg("--pgdata").arg(self.alias().join("draft"));
        initdb.args([
            "--username",
            USER,
            "--auth",
            "reject",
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
        let mut postgres = self.command(self.account, "postgres")?;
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

    fn command(&self, account: Account, program: &str) -> io::Result<Command> {
        self.command_of(account, &self.programs.join(program))
    }

    #[allow(unsafe_code)]
    fn command_of(&self, account: Account, program: &Path) -> io::Result<Command> {
        let log = File::options()
            .create(true)
            .append(true)
            .open(self.path.join("log"))?;
        let mut command = account.command(program);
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
        let failure = format!("the embedded Postgres {what}");
        if let Some(error) = full_disk::diagnose(&failure, &self.path, &log) {
            return error;
        }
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
        Error::Unreachable(format!("{failure}{cause}; see {}", path.display()))
    }
}

//! A command's use of the embedded stack: find or start it, and see it stopped afterwards.

use std::fs::{self, File};
use std::process::Stdio;
use std::time::Duration;

use kiln_cli::terminal::note;
use kiln_client::{Client, Error, Result};
use kiln_proto::v1::Role;
use tokio::process::{Child, Command};

use super::{Endpoint, Home, Wait, full_disk, unusable};
use crate::options::Globals;

/// A stack has deadlines of its own. With this much longer, a command learns which one passed.
const DEADLINE_MARGIN: Duration = Duration::from_secs(5);
/// A stack that is gone does not come back at the same address.
const RETRY_TIMEOUT: Duration = Duration::from_secs(5);
const LOG: &str = "stack.log";

pub(crate) struct StackSession {
    pub client: Client,
    /// The stack stops when its last user leaves.
    pub on_demand: bool,
    home: Home,
    membership: File,
}

impl StackSession {
    pub(crate) async fn begin(globals: &Globals) -> Result<Self> {
        let (home, project) = (Home::open(globals)?, globals.project()?);
        let membership = home.join_users().await?;
        let endpoint = find_or_start(&home, globals).await?;
        let client = (home.client(&endpoint.url, Role::Admin)?).with_retry_timeout(RETRY_TIMEOUT);
        let client = client.in_project(project);
        Ok(Self {
            client,
            on_demand: endpoint.on_demand,
            home,
            membership,
        })
    }

    /// If this was the last user of a stack that was started on demand, waits for it to stop.
    pub(crate) async fn end(self) {
        drop((self.client, self.membership));
        let stopping = || {
            let gate = self.home.gate()?;
            let replaced = gate.running()?.is_some_and(|endpoint| !endpoint.on_demand);
            Result::<_>::Ok(gate.is_owned()? && !gate.has_users()? && !replaced)
        };
        let mut wait = self.home.wait("the embedded stack to stop");
        while self.on_demand && stopping().unwrap_or(false) {
            if let Err(error) = wait.pause().await {
                return note(format_args!("warning: {error}"));
            }
        }
    }
}

async fn find_or_start(home: &Home, globals: &Globals) -> Result<Endpoint> {
    let advice = format!("see {}", home.folder().join(LOG).display());
    let limit = globals.stack_timeout.saturating_add(DEADLINE_MARGIN);
    let mut wait = Wait::new("the embedded stack to start", advice, limit);
    let mut started = None::<Child>;
    loop {
        let gate = home.gate()?;
        if let Some(endpoint) = gate.running()? {
            return Ok(endpoint);
        }
        match started.as_mut().map(Child::try_wait) {
            Some(Ok(None)) => {}
            Some(Ok(Some(status))) if !status.success() => {
                return Err(start_failure(home, status.code()));
            }
            _ if gate.is_owned()? => {}
            _ => started = Some(start(home, globals)?),
        }
        drop(gate);
        wait.pause().await?;
    }
}

fn start(home: &Home, globals: &Globals) -> Result<Child> {
    let path = home.folder().join(LOG);
    // Appending keeps the file whole if two stacks race and one steps aside.
    let log = File::create(&path).and_then(|_| File::options().append(true).open(&path));
    let program = globals
        .program
        .clone()
        .map_or_else(std::env::current_exe, Ok);
    let mut command = Command::new(program.map_err(unusable(&path))?);
    command.args(["up", "--on-demand", "--listen", "127.0.0.1:0"]);
    command.env("KILN_HOME", globals.home()?);
    let timeout = humantime::format_duration(globals.stack_timeout);
    command.env("KILN_STACK_TIMEOUT", timeout.to_string());
    command.envs(globals.config.iter().map(|path| ("KILN_CONFIG", path)));
    command.envs(
        globals
            .postgres_bin
            .iter()
            .map(|path| ("KILN_POSTGRES_BIN", path)),
    );
    // Its own group keeps this terminal's Ctrl-C from a stack that others may be using.
    command
        .process_group(0)
        .stdin(Stdio::null())
        .stdout(Stdio::null());
    command
        .stderr(log.map_err(unusable(&path))?)
        .spawn()
        .map_err(unusable(&path))
}

fn start_failure(home: &Home, exit_status: Option<i32>) -> Error {
    let path = home.folder().join(LOG);
    let log = fs::read_to_string(&path).unwrap_or_default();
    if let Some(error) =
        full_disk::diagnose("the embedded stack did not start", home.folder(), &log)
    {
        return error;
    }
    match format!("\n{log}").split_once("\nerror: ") {
        Some((_, cause)) if exit_status == Some(2) => Error::BadInput(cause.trim_end().to_owned()),
        Some((_, cause)) => Error::Unreachable(cause.trim_end().to_owned()),
        None => Error::Unreachable(format!(
            "the embedded stack did not start; see {}",
            path.display()
        )),
    }
}

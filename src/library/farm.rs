//! A connection to the farm that the settings name, or else to the embedded stack.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use clap::CommandFactory;
use kiln_cli::run::{Destination, Run};
use kiln_cli::{follow, jobs};
use kiln_client::{Client, Error, Result};
use kiln_proto::JobId;
use kiln_proto::v1::Job;

use super::{Call, Given, KeptResult};
use crate::cli::{Cli, Command, FarmCommand};
use crate::job::finalise;
use crate::options::Globals;
use crate::stack::StackSession;

/// The options that name programs for a worker of the command's own.
const PROGRAMS: &str = "Programs";

pub struct Farm {
    client: Client,
    globals: Globals,
    /// Those that gave `globals`.
    words: Vec<OsString>,
    session: Mutex<Option<StackSession>>,
}

impl Farm {
    /// `settings` outrank the variables and the settings file. `program` is the `kiln` command,
    /// which runs the embedded stack.
    pub async fn connect(settings: Vec<(String, Given)>, program: PathBuf) -> Result<Self> {
        let words = Call {
            options: settings,
            ..Call::default()
        };
        let words = words.flags(&Cli::command())?;
        let any_command = Call {
            command: vec!["dashboard".to_owned()],
            ..Call::default()
        };
        let mut globals = any_command.parse(&words)?.globals;
        globals.program = Some(program);
        let (client, session) = match globals.server() {
            Some(server) => (globals.connect(server).await?, None),
            None => {
                let session = StackSession::begin(&globals).await?;
                (session.client.clone(), Some(session))
            }
        };
        Ok(Self {
            client,
            globals,
            words,
            session: Mutex::new(session),
        })
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    /// Stops an embedded stack that nobody else uses.
    pub async fn close(&self) {
        let session = (self.session.lock().unwrap_or_else(PoisonError::into_inner)).take();
        if let Some(session) = session {
            session.end().await;
        }
    }

    /// `call` is a `jobs list`.
    pub async fn list(&self, call: &Call) -> Result<Vec<Job>> {
        match call.parse(&self.words)?.command {
            Command::Farm(FarmCommand::Jobs(jobs::Command::List(filter))) => {
                filter.list(&self.client).await
            }
            _ => Err(call.is_not("`jobs list`")),
        }
    }

    pub async fn submit(&self, call: &Call) -> Result<JobId> {
        let run = self.prepare(call, true).await?;
        if !matches!(run.destination(), Destination::None) {
            return Err(Error::BadInput(
                "a submit writes no files; leave the output out, and download the job when it has ended".into(),
            ));
        }
        let uploaded = run.upload(&self.client).await?;
        Ok(uploaded.submit(&self.client).await?.0)
    }

    /// Runs a job to its end, and keeps its result in `folder`. If `stop` comes first, the job is
    /// cancelled.
    pub async fn run(
        &self,
        call: &Call,
        folder: &Path,
        shows_progress: bool,
        stop: impl Future<Output = ()>,
    ) -> Result<KeptResult> {
        let mut stop = std::pin::pin!(stop);
        let uploaded = tokio::select! {
            run = async { self.prepare(call, false).await?.upload(&self.client).await } => run?,
            () = &mut stop => return Err(Error::Failed("interrupted".into())),
        };
        let (id, destination) = uploaded.submit(&self.client).await?;
        let job = tokio::select! {
            job = self.wait(id, shows_progress) => job?,
            () = stop => self.client.cancel(id).await?,
        };
        KeptResult::download(job, &self.client, folder)
            .await?
            .also_in(&destination)
    }

    pub async fn wait(&self, id: JobId, shows_progress: bool) -> Result<Job> {
        match shows_progress {
            true => follow::until_ended(&self.client, id).await,
            false => self.client.wait(id).await,
        }
    }

    async fn prepare(&self, call: &Call, detach: bool) -> Result<Run> {
        if let Some(name) = call.options_under(PROGRAMS)?.first() {
            return Err(Error::BadInput(format!(
                "`{name}` is for the `kiln` command alone; give the workers the setting `tools`"
            )));
        }
        let (mut run, _) = call.prepare(&self.words)?;
        run.detach = detach;
        finalise(&self.client, &self.globals, &mut run, None).await?;
        Ok(run)
    }
}

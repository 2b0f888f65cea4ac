//! `kiln up`: the real coordinator and worker in one process, on a Postgres child.

use std::time::Duration;

use kiln_client::cli::terminal::note;
use kiln_client::{Client, Error, Result};
use kiln_proto::v1::{CreateTokenRequest, Role};
use kiln_server::{Coordinator, Database, Location, StoreConfig, Tokens, sign_in_link};
use kiln_worker::{Shutdown, Worker};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::from_server;
use crate::options::{CoordinatorOptions, Globals, WorkerOptions};
use crate::signals;
use crate::stack::{Endpoint, Home, Ownership, Postgres, Programs};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Stop when no command is using the stack
    #[arg(long, hide = true)]
    on_demand: bool,
    #[command(flatten)]
    coordinator: CoordinatorOptions,
    #[command(flatten)]
    worker: WorkerOptions,
}

impl Args {
    pub async fn execute(self, globals: &Globals) -> Result<()> {
        globals.start_logging();
        crate::open_files::allow_all();
        let home = Home::open(&globals.home()?)?;
        let Some(mut ownership) = self.take_ownership(&home).await? else {
            return Ok(());
        };
        let shutdown = signals::shutdown()?;
        let programs =
            Programs::find(globals.postgres_bin.as_deref(), Some(&home.postgres())).await?;
        let folder = home.postgres();
        let starting = shutdown
            .drain
            .run_until_cancelled(Postgres::start(&programs, &folder));
        let Some(mut postgres) = starting.await.transpose()? else {
            return Ok(());
        };
        let database = postgres.database.clone();
        let outcome = tokio::select! {
            outcome = self.serve(globals, &home, &mut ownership, database, shutdown) => outcome,
            error = postgres.failure() => Err(error),
        };
        ownership.withdraw();
        drop(postgres);
        outcome
    }

    /// Returns nothing if this stack was started on demand and another has got there first.
    async fn take_ownership(&self, home: &Home) -> Result<Option<Ownership>> {
        let mut said_so = false;
        loop {
            let gate = home.gate()?;
            if let Some(ownership) = gate.try_own()? {
                return Ok(Some(ownership));
            }
            match gate.running()? {
                _ if self.on_demand => return Ok(None),
                Some(Endpoint {
                    on_demand: false,
                    url,
                }) => {
                    return Err(Error::BadInput(format!(
                        "`kiln up` is already running at {url}; use that one, or set another KILN_HOME"
                    )));
                }
                _ if !said_so => {
                    note("waiting for the commands that are using the stack to finish")
                }
                _ => {}
            }
            said_so = true;
            drop(gate);
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    async fn serve(
        self,
        globals: &Globals,
        home: &Home,
        ownership: &mut Ownership,
        database: Database,
        shutdown: Shutdown,
    ) -> Result<()> {
        let (listener, url) = self.coordinator.bind(false)?;
        database.migrate().await.map_err(from_server)?;
        let tokens = Tokens::new(&database);
        let admin = ensure_token(home, &tokens, Role::Admin).await?;
        // What a stack on demand prints goes to a log, and so must hold no secret.
        let link = match self.on_demand {
            true => url.clone(),
            false => sign_in_link(&url, &tokens, &admin)
                .await
                .map_err(from_server)?,
        };
        let client = Client::lazy(&url, &ensure_token(home, &tokens, Role::Worker).await?)?;
        let stop_serving = CancellationToken::new();
        let config = self.coordinator.config(StoreConfig {
            location: Location::Folder(home.folder().join("store")),
            // Nobody else shares it, so one that is empty has been cleared on purpose.
            adopt: true,
        });
        let coordinator = Coordinator::new(database, config, stop_serving.clone())
            .await
            .map_err(from_server)?;

        let work = async {
            // The coordinator outlives the worker, so that unfinished jobs can be handed back.
            let _stop_serving = stop_serving.drop_guard();
            let mut config = self
                .worker
                .config(home.folder().join("work"), Duration::ZERO);
            config.embedded = true;
            let worker = Worker::join(client, config).await?;
            ownership.publish(&Endpoint {
                url: url.clone(),
                on_demand: self.on_demand,
            })?;
            announce(globals, home, &url, &link)?;
            let until_unneeded = async {
                let unneeded = async {
                    match self.on_demand {
                        true => ownership.wait_until_unused().await,
                        false => std::future::pending().await,
                    }
                };
                shutdown.drain.run_until_cancelled(unneeded).await;
                ownership.withdraw();
                shutdown.drain.cancel();
                Ok(())
            };
            tokio::try_join!(worker.run(shutdown.clone()), until_unneeded)
        };
        let serve = async { coordinator.serve(listener).await.map_err(from_server) };
        tokio::try_join!(serve, work).map(drop)
    }
}

fn announce(globals: &Globals, home: &Home, url: &str, link: &str) -> Result<()> {
    let token_file = home.token_file(Role::Admin).display().to_string();
    globals.output().print(
        || json!({ "url": url, "token_file": token_file, "dashboard": link }),
        || format!("listening on {url}\nadmin token in {token_file}\ndashboard at {link}"),
    )
}

/// The stack's own token for a role, made anew if it is lost or was revoked.
async fn ensure_token(home: &Home, tokens: &Tokens, role: Role) -> Result<String> {
    if let Ok(secret) = home.read_token(role)
        && tokens.authenticate(&secret).await.is_ok()
    {
        return Ok(secret);
    }
    let request = CreateTokenRequest {
        name: "embedded stack".into(),
        role: role.into(),
        lifetime: None,
    };
    let secret = tokens.create(request).await.map_err(from_server)?.secret;
    home.write_token(role, &secret)?;
    Ok(secret)
}

//! `kiln up`: the real coordinator and worker in one process, on a Postgres child.

use std::io::{self, IsTerminal};
use std::time::Duration;

use kiln_client::{Error, Result};
use kiln_proto::v1::{CreateTokenRequest, Role, Token};
use kiln_server::{Caller, Coordinator, Database, Location, StoreConfig, Tokens};
use kiln_worker::{Shutdown, Worker};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::from_server;
use crate::options::{Globals, StackOptions};
use crate::signals;
use crate::stack::{Endpoint, Home, Ownership, Postgres, Programs, Settings, Wait};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Stop when no command is using the stack
    #[arg(long, hide = true)]
    on_demand: bool,
    #[command(flatten)]
    stack: StackOptions,
}

impl Args {
    pub(crate) async fn execute(self, globals: &Globals) -> Result<()> {
        globals.start_logging();
        crate::open_files::allow_all();
        let home = Home::open(globals)?;
        let Some(mut ownership) = self.take_ownership(&home, globals).await? else {
            return Ok(());
        };
        let shutdown = signals::shutdown()?;
        let programs =
            Programs::find(globals.postgres_bin.as_deref(), Some(&home.postgres())).await?;
        let folder = home.postgres();
        let wait = on_postgres("the embedded Postgres to start", &home, globals);
        let starting = wait.until(Postgres::start(&programs, &folder));
        let starting = shutdown.drain.run_until_cancelled(starting);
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
    async fn take_ownership(&self, home: &Home, globals: &Globals) -> Result<Option<Ownership>> {
        let what = "the commands that are using the stack to finish";
        let mut wait = Wait::new(what, "run `kiln up` after them", globals.stack_timeout);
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
                    ..
                }) => {
                    return Err(Error::BadInput(format!(
                        "`kiln up` is already running at {url}; use that one, or set another KILN_HOME"
                    )));
                }
                _ => wait.announce(),
            }
            drop(gate);
            wait.pause().await?;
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
        let settings = Settings::of(&self.stack, globals)?;
        let (listener, url) = self.stack.coordinator.bind(false, globals)?;
        let stop_serving = CancellationToken::new();
        let config = self.stack.coordinator.config(StoreConfig {
            location: Location::Folder(home.folder().join("store")),
            // Nobody else shares it, so one that is empty has been cleared on purpose.
            adopt: true,
            adoption_advice: "restart `kiln up`, or the commands that use the embedded stack",
        });
        let prepare = async {
            database.migrate().await.map_err(from_server)?;
            let tokens = Tokens::new(&database);
            ensure_token(home, &tokens, Role::Admin).await?;
            ensure_token(home, &tokens, Role::Worker).await?;
            let coordinator = Coordinator::new(database, config, stop_serving.clone());
            coordinator.await.map_err(from_server)
        };
        let wait = on_postgres("the embedded stack's database to be ready", home, globals);
        let coordinator = wait.until(prepare).await?;

        let work = async {
            // The coordinator outlives the worker, so that unfinished jobs can be handed back.
            let _stop_serving = stop_serving.drop_guard();
            let mut config = self
                .stack
                .worker
                .config(home.folder().join("work"), Duration::ZERO);
            config.embedded = true;
            let joining = Worker::join(home.client(&url, Role::Worker)?, config);
            let wait = on_postgres("the embedded worker to join", home, globals);
            let worker = wait.until(joining).await?;
            ownership.publish(&Endpoint {
                url: url.clone(),
                on_demand: self.on_demand,
                settings,
            })?;
            announce(globals, home, &url).await?;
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
            let work = async { Ok(worker.run(shutdown.clone()).await?) };
            tokio::try_join!(work, until_unneeded)
        };
        let serve = async { coordinator.serve(listener).await.map_err(from_server) };
        tokio::try_join!(serve, work).map(drop)
    }
}

fn on_postgres(what: &'static str, home: &Home, globals: &Globals) -> Wait {
    let advice = format!("see {}", home.postgres().join("log").display());
    Wait::new(what, advice, globals.stack_timeout)
}

async fn announce(globals: &Globals, home: &Home, url: &str) -> Result<()> {
    let token_file = home.token_file(Role::Admin).display().to_string();
    // Whatever is no terminal may be a log, and so must get no secret.
    let (link, hint) = match io::stdout().is_terminal() {
        true => (
            home.client(url, Role::Admin)?.sign_in_link().await?.0,
            "that link signs in once; `kiln dashboard` prints another",
        ),
        false => (
            url.to_owned(),
            "`kiln dashboard` prints a link that signs in",
        ),
    };
    globals.output().print(
        || json!({ "url": url, "token_file": token_file, "dashboard": link }),
        || format!("listening on {url}\nadmin token in {token_file}\ndashboard at {link}\n{hint}"),
    )
}

/// Makes the stack's own token for a role anew, if it is lost or was revoked.
async fn ensure_token(home: &Home, tokens: &Tokens, role: Role) -> Result<()> {
    if let Ok(secret) = home.read_token(role)
        && tokens.is_valid(&secret).await
    {
        return Ok(());
    }
    let request = CreateTokenRequest {
        name: Token::EMBEDDED.into(),
        role: role.into(),
        ..CreateTokenRequest::default()
    };
    let created = tokens
        .create(&Caller::with_database_access(None), request)
        .await;
    let secret = created.map_err(from_server)?.secret;
    home.write_token(role, &secret)
}

//! The subcommands, and what each one calls.

use kiln_cli::subcommands::JobCommand;
use kiln_cli::terminal::Output;
use kiln_cli::{audit, blob, demo, gc, get, jobs, pools, projects, queues, submit, workers};
use kiln_client::{Client, Result};

use crate::commands::{
    bench, cc, compare, corpus, dashboard, doctor, login, migrate, run, server, simulate, token,
    up, upgrade_postgres, worker,
};
use crate::farm::with_farm;
use crate::job::run_job;
use crate::one_off_worker;
use crate::options::Globals;
use crate::stack::settings::Comparison;

/// A job farm for ML-compiler and accelerator engineers.
///
/// Without --server, commands use a stack on this machine, which they start and stop by themselves.
#[derive(Debug, clap::Parser)]
#[command(name = "kiln", version, max_term_width = 100)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub globals: Globals,
}

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Compile and verify the built-in ResNet-18
    Demo(demo::Args),
    #[command(flatten)]
    Job(JobCommand<false>),
    /// Run any job, from a TOML, YAML or JSON file
    Submit(submit::Args),
    /// Make a corpus from a build
    #[command(subcommand)]
    Corpus(corpus::Command),
    Cc(cc::Args),
    /// Run a compiled network on new inputs, on this machine
    Run(run::Args),
    /// Time a pimsim-nn program, on this machine
    Simulate(simulate::Args),
    /// Show compiled pipelines side by side
    Compare(compare::Args),
    #[command(flatten)]
    Farm(FarmCommand),
    /// Run a benchmark
    #[command(subcommand)]
    Bench(bench::Command),
    /// Check what is installed and what is missing
    Doctor(doctor::Args),
    /// Run the embedded stack in the foreground
    Up(up::Args),
    /// Move the embedded stack's data to a newer Postgres
    UpgradePostgres(upgrade_postgres::Args),
    /// Print a link that signs one browser in to the dashboard
    Dashboard,
    /// Sign in to a farm through its identity provider
    Login,
    /// End that sign-in
    Logout,
    /// Run a farm's coordinator
    Server(Box<server::Args>),
    /// Run one of a farm's workers
    Worker(worker::Args),
    /// Bring a farm's database schema up to date
    Migrate(migrate::Args),
    /// Create, list and revoke access tokens
    Token(token::Args),
    /// Print the completions for a shell
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

// Those that only ask something of a farm.
#[derive(Debug, clap::Subcommand)]
pub(crate) enum FarmCommand {
    /// List, inspect, follow, cancel and retry jobs
    #[command(subcommand)]
    Jobs(jobs::Command),
    /// Download a job's files
    Get(get::Args),
    /// Store or fetch a single file
    #[command(subcommand)]
    Blob(blob::Command),
    /// List, drain and resume workers
    Workers(workers::Args),
    /// List the worker pools, and their backlogs
    Pools(pools::Args),
    /// List, pause and resume queues
    Queues(queues::Args),
    /// List and create projects, and set their limits
    Projects(projects::Args),
    /// List who cancelled, drained, paused, or made or revoked a token
    Audit(audit::Args),
    /// Remove old jobs, and files that nothing needs
    Gc(gc::Args),
}

impl FarmCommand {
    /// Refuses settings that would bear on this command, and that a running stack would not heed.
    async fn check_settings(&self, client: &Client, globals: &Globals) -> Result<()> {
        match self {
            Self::Jobs(jobs::Command::Retry(which)) => {
                let Some(settings) = Comparison::new(globals)? else {
                    return Ok(());
                };
                let request = client.job(which.job).await?.request.unwrap_or_default();
                settings.check_job(&request, Some("`kiln jobs retry`"))
            }
            Self::Blob(_) | Self::Gc(_) => Comparison::new(globals)?
                .iter()
                .try_for_each(Comparison::check_coordinator),
            _ => Ok(()),
        }
    }

    async fn execute(self, client: &Client, output: Output) -> Result<()> {
        match self {
            Self::Jobs(command) => command.execute(client, output).await,
            Self::Get(args) => args.execute(client, output).await,
            Self::Blob(command) => command.execute(client, output).await,
            Self::Workers(args) => args.execute(client, output).await,
            Self::Pools(args) => args.execute(client, output).await,
            Self::Queues(args) => args.execute(client, output).await,
            Self::Projects(args) => args.execute(client, output).await,
            Self::Audit(args) => args.execute(client, output).await,
            Self::Gc(args) => args.execute(client, output).await,
        }
    }
}

impl Cli {
    pub(crate) fn is_stack(&self) -> bool {
        matches!(self.command, Command::Up(_) | Command::UpgradePostgres(_))
    }

    /// What traces call this process.
    pub(crate) fn service_name(&self) -> &'static str {
        match self.command {
            Command::Server(_) => "kiln-coordinator",
            Command::Worker(_) => "kiln-worker",
            Command::Up(_) => "kiln-stack",
            _ => "kiln-client",
        }
    }

    pub(crate) async fn execute(self) -> Result<()> {
        let (globals, output) = (&self.globals, self.globals.output());
        match self.command {
            Command::Run(args) => args.execute(output),
            Command::Simulate(args) => args.execute(output),
            Command::Compare(args) if args.needs_farm() => {
                with_farm(globals, false, async |client| {
                    args.execute(Some(client), output).await
                })
                .await
            }
            Command::Compare(args) => args.execute(None, output).await,
            Command::Demo(args) => run_job(globals, args.prepare()?).await,
            Command::Job(job) => one_off_worker::run(job, globals).await,
            Command::Submit(args) => run_job(globals, args.prepare()?).await,
            Command::Cc(args) => args.execute(),
            Command::Corpus(command) => command.execute(output),
            Command::Farm(command) => {
                let leaves_a_job = matches!(command, FarmCommand::Jobs(jobs::Command::Retry(_)));
                with_farm(globals, leaves_a_job, async |client| {
                    command.check_settings(client, globals).await?;
                    command.execute(client, output).await
                })
                .await
            }
            Command::Bench(command) => command.execute(globals).await,
            Command::Doctor(args) => doctor::execute(args, globals).await,
            Command::Up(args) => args.execute(globals).await,
            Command::UpgradePostgres(args) => args.execute(globals).await,
            Command::Dashboard => dashboard::execute(globals).await,
            Command::Login => login::log_in(globals).await,
            Command::Logout => login::log_out(globals).await,
            Command::Server(args) => args.execute(globals).await,
            Command::Worker(args) => args.execute(globals).await,
            Command::Migrate(args) => args.execute(output).await,
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(
                    shell,
                    &mut <Self as clap::CommandFactory>::command(),
                    "kiln",
                    &mut script,
                );
                let script = String::from_utf8_lossy(&script);
                output.print(|| script.as_ref().into(), || &script)
            }
            Command::Token(args) => args.execute(globals).await,
        }
    }
}

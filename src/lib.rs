//! The `kiln` command: subcommand wiring, settings, and the embedded stack. [`library`] offers the
//! same commands to another language.

mod cli;
mod commands;
mod farm;
mod fleet_preflight;
mod input_size;
mod job;
pub mod library;
mod logins;
mod one_off_worker;
mod open_files;
mod options;
mod settings;
mod signals;
pub mod stack;
mod telemetry;

use std::panic;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use kiln_cli::terminal::note;
use kiln_client::{Error, Result};

use cli::Cli;

pub fn main() -> ExitCode {
    panic::set_hook(Box::new(|panic| {
        let cause = panic.payload_as_str().unwrap_or("no message");
        let place = panic
            .location()
            .map(ToString::to_string)
            .unwrap_or_default();
        note(format_args!(
            "error: a bug in Kiln: {cause} ({place}); please report it"
        ));
    }));
    match panic::catch_unwind(run) {
        Ok(Ok(())) => ExitCode::SUCCESS,
        Ok(Err(error)) => {
            note(format_args!("error: {error}"));
            ExitCode::from(error.exit_status())
        }
        Err(_) => ExitCode::FAILURE,
    }
}

fn run() -> Result<()> {
    // A job's process reads no settings and needs no runtime.
    if std::env::args_os()
        .nth(1)
        .is_some_and(|argument| argument == kiln_worker::child::SUBCOMMAND)
    {
        return kiln_worker::child::main().map_err(|error| {
            Error::Failed(format!("only a worker can start a job's process: {error}"))
        });
    }
    // Nor does the launcher, which a build starts for every file.
    if std::env::args_os()
        .nth(1)
        .is_some_and(|argument| argument == commands::cc::NAME)
    {
        let words = ["kiln cc".into()]
            .into_iter()
            .chain(std::env::args_os().skip(2));
        return commands::cc::Args::parse_from(words).execute();
    }
    let mut cli: Cli = settings::parse()?;
    cli.globals.command_line = Cli::command();
    if cli.is_stack() {
        // SAFETY: the first other thread starts with the runtime, below.
        #[allow(unsafe_code)]
        unsafe {
            stack::forget_postgres_variables();
        }
    }
    let runtime = tokio::runtime::Runtime::new()
        .map_err(|error| Error::Failed(format!("cannot start threads: {error}")))?;
    input_size::check_inputs(cli.globals.clone(), runtime.handle().clone());
    let export = runtime.block_on(async { telemetry::Export::start(cli.service_name()) });
    let outcome = runtime.block_on(cli.execute());
    drop(export);
    // A thread may still be waiting for a file lock.
    runtime.shutdown_background();
    outcome
}

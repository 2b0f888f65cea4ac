//! Options that several commands share. Any option with an environment variable is a setting, and
//! can also be given in the settings file.

mod coordinator;
mod database;
mod oidc;
mod ranged;
mod retention;
mod stack;
mod store;
mod values;
mod worker;

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use kiln_cli::terminal::{Output, note};
use kiln_client::{Client, Connector, Error, Result};
use kiln_proto::ProjectName;
use tracing::level_filters::LevelFilter;

use crate::logins::Login;
use crate::telemetry::{self, LogFormat};
pub(crate) use coordinator::CoordinatorOptions;
pub(crate) use database::DatabaseOptions;
pub(crate) use oidc::OidcOptions;
pub(crate) use stack::StackOptions;
pub(crate) use store::StoreOptions;
pub(crate) use values::Values;
pub(crate) use worker::{ToolOptions, WorkerOptions};

pub(crate) fn needed<T>(value: Option<T>, flag: &str, variable: &str) -> Result<T> {
    value.ok_or_else(|| Error::BadInput(format!("this command needs {flag} or {variable}")))
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "General")]
pub(crate) struct Globals {
    /// A farm's coordinator, as https://HOST:PORT or, on this machine, http://HOST:PORT
    #[arg(long, global = true, env = "KILN_SERVER", value_name = "URL")]
    server: Option<String>,
    /// The token for that farm [default: that of `kiln login`]
    #[arg(long, global = true, env = "KILN_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// The project to work in [default: the token's only one, or else `default`]
    #[arg(long, global = true, env = "KILN_PROJECT", value_name = "NAME")]
    project: Option<String>,
    /// The authorities to trust for that farm, in PEM [default: the system's]
    #[arg(long, global = true, env = "KILN_CA_CERT", value_name = "FILE")]
    ca_cert: Option<PathBuf>,
    /// Connect or listen beyond this machine without TLS, although tokens then travel unencrypted
    #[arg(long, global = true, env = "KILN_ALLOW_PLAINTEXT", value_parser = clap::builder::BoolishValueParser::new())]
    allow_plaintext: bool,
    /// Move files through the coordinator, never straight to or from an S3 bucket
    #[arg(long, global = true, env = "KILN_NO_PRESIGN", value_parser = clap::builder::BoolishValueParser::new())]
    no_presign: bool,
    /// Where Kiln keeps its data [default: ~/.local/share/kiln]
    #[arg(long, global = true, env = "KILN_HOME", value_name = "DIR")]
    home: Option<PathBuf>,
    /// The folder that holds initdb and postgres, for the embedded stack
    #[arg(long, global = true, env = "KILN_POSTGRES_BIN", value_name = "DIR")]
    pub postgres_bin: Option<PathBuf>,
    /// The longest wait for each step of the embedded stack's start
    #[arg(long, global = true, env = "KILN_STACK_TIMEOUT", value_name = "DURATION", default_value = "2m", value_parser = humantime::parse_duration)]
    pub stack_timeout: Duration,
    /// The settings file [default: ~/.config/kiln/config.toml]
    #[arg(long, global = true, env = "KILN_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// How much a server or worker logs: off, error, warn, info or debug
    #[arg(
        long,
        global = true,
        env = "KILN_LOG",
        value_name = "LEVEL",
        default_value = "info"
    )]
    log: LevelFilter,
    /// How it writes each line
    #[arg(
        long,
        global = true,
        env = "KILN_LOG_FORMAT",
        value_name = "FORMAT",
        default_value = "text",
        ignore_case = true
    )]
    log_format: LogFormat,
    /// Print the result as one JSON value
    #[arg(long, global = true)]
    json: bool,
    /// The definition of the whole command line, which says what settings there are.
    #[arg(skip)]
    pub command_line: clap::Command,
    /// The `kiln` program, if this process is another.
    #[arg(skip)]
    pub program: Option<PathBuf>,
}

/// Kiln's folder under an XDG base folder.
fn xdg_folder(variable: &str, in_home: &str) -> Option<PathBuf> {
    let named = env::var_os(variable)
        .map(PathBuf::from)
        .filter(|path| path.is_absolute());
    Some(
        named
            .or_else(|| Some(env::home_dir()?.join(in_home)))?
            .join("kiln"),
    )
}

pub(crate) fn data_folder() -> Option<PathBuf> {
    xdg_folder("XDG_DATA_HOME", ".local/share")
}

pub(crate) fn config_folder() -> Option<PathBuf> {
    xdg_folder("XDG_CONFIG_HOME", ".config")
}

/// Its clients warn in the log where there is one, and otherwise on stderr.
pub(crate) fn connector() -> Connector {
    Connector::default().with_warnings(|warning| match tracing::dispatcher::has_been_set() {
        true => tracing::warn!("{warning}"),
        false => note(format_args!("warning: {warning}")),
    })
}

impl Globals {
    pub(crate) fn server(&self) -> Option<&str> {
        self.server
            .as_deref()
            .map(str::trim)
            .filter(|server| !server.is_empty())
    }

    /// An empty name is none, so that a flag can undo the settings file.
    pub(crate) fn project(&self) -> Result<Option<ProjectName>> {
        let name = self
            .project
            .as_deref()
            .filter(|name| !name.trim().is_empty());
        Ok(name.map(str::parse).transpose()?)
    }

    pub(crate) fn given_token(&self) -> &str {
        self.token.as_deref().unwrap_or("").trim()
    }

    /// The one that is given, or else that of `kiln login`, or else none.
    pub(crate) fn token_for(&self, server: &str) -> Result<String> {
        Ok(match self.given_token() {
            "" => Login::of(server, self)?.read()?.unwrap_or_default(),
            given => given.to_owned(),
        })
    }

    pub(crate) async fn connect(&self, server: &str) -> Result<Client> {
        self.connector()?
            .connect(server, &self.token_for(server)?)
            .await
    }

    /// The way to the farm that `server` names.
    pub(crate) fn connector(&self) -> Result<Connector> {
        let connector = connector()
            .with_direct_transfers(!self.no_presign)
            .with_project(self.project()?)
            .with_plaintext(self.allow_plaintext);
        match &self.ca_cert {
            Some(path) => connector.with_ca_cert(path),
            None => Ok(connector),
        }
    }

    pub(crate) fn home(&self) -> Result<PathBuf> {
        let home = self.home.clone().or_else(data_folder);
        let home =
            home.ok_or_else(|| Error::BadInput("there is no home folder; set KILN_HOME".into()))?;
        std::path::absolute(&home).map_err(|error| Error::file(&home, error))
    }

    pub(crate) fn output(&self) -> Output {
        if self.json {
            Output::Json
        } else {
            Output::Text
        }
    }

    pub(crate) fn start_logging(&self) {
        telemetry::start_logging(self.log, self.log_format);
    }
}

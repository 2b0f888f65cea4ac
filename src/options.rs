//! Options that several commands share. Any option with an environment variable is a setting, and
//! can also be given in the settings file.

use std::env;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use kiln_client::cli::terminal::Output;
use kiln_client::cli::values;
use kiln_client::{Error, Result};
use kiln_worker::machine;
use tokio::net::TcpListener;
use tracing::level_filters::LevelFilter;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "General")]
pub struct Globals {
    /// A farm's coordinator, as http://HOST:PORT
    #[arg(long, global = true, env = "KILN_SERVER", value_name = "URL")]
    server: Option<String>,
    /// The token for that farm
    #[arg(long, global = true, env = "KILN_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// Where Kiln keeps its data [default: ~/.local/share/kiln]
    #[arg(long, global = true, env = "KILN_HOME", value_name = "DIR")]
    home: Option<PathBuf>,
    /// The folder that holds initdb and postgres, for the embedded stack
    #[arg(long, global = true, env = "KILN_POSTGRES_BIN", value_name = "DIR")]
    pub postgres_bin: Option<PathBuf>,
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
    /// Print the result as one JSON value
    #[arg(long, global = true)]
    json: bool,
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

pub fn data_folder() -> Option<PathBuf> {
    xdg_folder("XDG_DATA_HOME", ".local/share")
}

pub fn config_folder() -> Option<PathBuf> {
    xdg_folder("XDG_CONFIG_HOME", ".config")
}

impl Globals {
    pub fn server(&self) -> Option<&str> {
        self.server
            .as_deref()
            .map(str::trim)
            .filter(|server| !server.is_empty())
    }

    pub fn token(&self) -> &str {
        self.token.as_deref().unwrap_or("")
    }

    pub fn home(&self) -> Result<PathBuf> {
        let home = self.home.clone().or_else(data_folder);
        let home =
            home.ok_or_else(|| Error::BadInput("there is no home folder; set KILN_HOME".into()))?;
        std::path::absolute(&home).map_err(|error| Error::file(&home, error))
    }

    pub fn output(&self) -> Output {
        if self.json {
            Output::Json
        } else {
            Output::Text
        }
    }

    pub fn start_logging(&self) {
        tracing_subscriber::fmt()
            .with_max_level(self.log)
            .with_target(false)
            .with_writer(std::io::stderr)
            .log_internal_errors(false)
            .init();
    }
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Coordinator")]
pub struct CoordinatorOptions {
    /// The address for gRPC and health checks; port 0 picks a free one
    #[arg(
        long,
        env = "KILN_LISTEN",
        value_name = "ADDR",
        default_value = "127.0.0.1:7420"
    )]
    listen: SocketAddr,
    /// Allow an address other than loopback, although tokens then cross the network unencrypted
    #[arg(long, env = "KILN_ALLOW_PLAINTEXT", value_parser = clap::builder::BoolishValueParser::new())]
    allow_plaintext: bool,
    /// How long a silent worker keeps its jobs; shorter costs more heartbeats
    #[arg(long, env = "KILN_LEASE", value_name = "DURATION", default_value = "15s", value_parser = lease)]
    lease: Duration,
    /// The largest file to store
    #[arg(
        long,
        env = "KILN_MAX_BLOB",
        value_name = "SIZE",
        default_value = "64GiB"
    )]
    max_blob: ByteSize,
    /// The largest job spec
    #[arg(
        long,
        env = "KILN_MAX_SPEC",
        value_name = "SIZE",
        default_value = "1MiB"
    )]
    max_spec: ByteSize,
    /// The most children in one fan-out
    #[arg(
        long,
        env = "KILN_MAX_CHILDREN",
        value_name = "N",
        default_value_t = 100_000
    )]
    max_children: usize,
}

fn lease(text: &str) -> Result<Duration, String> {
    let lease = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    let sensible = Duration::from_secs(1)..=Duration::from_secs(3600);
    sensible
        .contains(&lease)
        .then_some(lease)
        .ok_or_else(|| "it must be from 1s to 1h".into())
}

fn check_exposure(address: SocketAddr, allow_plaintext: bool) -> Result<()> {
    if address.ip().is_loopback() || allow_plaintext {
        return Ok(());
    }
    Err(Error::BadInput(format!(
        "{address} is not a loopback address, and tokens would cross the network unencrypted; \
         add --allow-plaintext if that network is trusted"
    )))
}

impl CoordinatorOptions {
    pub fn config(&self, store: PathBuf) -> kiln_server::Config {
        kiln_server::Config {
            store,
            lease: self.lease,
            limits: kiln_server::Limits {
                max_blob: self.max_blob,
                max_spec: self.max_spec,
                max_children: self.max_children,
            },
        }
    }

    /// The listener, and the URL at which this machine reaches it.
    pub async fn bind(&self) -> Result<(TcpListener, String)> {
        let wanted = self.listen;
        check_exposure(wanted, self.allow_plaintext)?;
        let unusable = |error| {
            Error::BadInput(format!(
                "cannot listen on {wanted}: {error}; change --listen"
            ))
        };
        let listener = TcpListener::bind(wanted).await.map_err(unusable)?;
        let url = format!("http://{}", listener.local_addr().map_err(unusable)?);
        Ok((listener, url))
    }
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Worker")]
pub struct WorkerOptions {
    /// The worker's name in lists [default: the host name]
    #[arg(long, env = "KILN_WORKER_NAME", value_name = "NAME")]
    worker_name: Option<String>,
    /// The queues to serve
    #[arg(long, env = "KILN_QUEUES", value_name = "NAME,...", value_delimiter = ',', default_value = kiln_proto::DEFAULT_QUEUE)]
    queues: Vec<String>,
    /// How many jobs to run at once [default: the number of cores]
    #[arg(long, env = "KILN_SLOTS", value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    slots: Option<u32>,
    /// The memory to share out among jobs [default: all]
    #[arg(long, env = "KILN_MEMORY", value_name = "SIZE")]
    memory: Option<ByteSize>,
    /// Labels that jobs can require
    #[arg(long, env = "KILN_LABELS", value_name = "KEY=VALUE,...", value_delimiter = ',', value_parser = values::pair)]
    labels: Vec<(String, String)>,
    /// Programs that jobs can require; each must answer --version
    #[arg(long, env = "KILN_TOOLS", value_name = "NAME=PATH,...", value_delimiter = ',', value_parser = values::pair)]
    tools: Vec<(String, String)>,
    /// The disk space for input files kept between jobs
    #[arg(
        long,
        env = "KILN_CACHE_SIZE",
        value_name = "SIZE",
        default_value = "10GiB"
    )]
    cache_size: ByteSize,
}

impl WorkerOptions {
    pub fn config(self, work_dir: PathBuf, grace: Duration) -> kiln_worker::Config {
        kiln_worker::Config {
            name: self.worker_name.unwrap_or_else(machine::host_name),
            queues: self.queues,
            slots: self.slots.unwrap_or_else(machine::cores),
            memory: self.memory.unwrap_or_else(machine::memory),
            labels: self.labels.into_iter().collect(),
            tools: self
                .tools
                .into_iter()
                .map(|(name, path)| (name, path.into()))
                .collect(),
            work_dir,
            cache_size: self.cache_size,
            grace,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_is_allowed_without_the_flag() {
        let allowed = |address: &str, flag| check_exposure(address.parse().unwrap(), flag).is_ok();
        assert!(allowed("127.0.0.1:1", false) && allowed("[::1]:1", false));
        assert!(!allowed("0.0.0.0:1", false) && !allowed("[::]:1", false));
        assert!(allowed("0.0.0.0:1", true));
    }
}

//! A coordinator's listener, leases and limits.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use bytesize::ByteSize;
use kiln_client::{Error, Result};
use kiln_server::{Config, StoreConfig};
use tokio::net::{TcpListener, TcpSocket};

use super::Globals;
use super::ranged::{RangeError, parse_within};
use super::retention::RetentionOptions;
use super::values::{Values, setting};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Coordinator")]
pub(crate) struct CoordinatorOptions {
    /// The address for gRPC, REST and the dashboard; port 0 picks a free one
    #[arg(
        long,
        env = "KILN_LISTEN",
        value_name = "ADDR",
        default_value = "127.0.0.1:7420"
    )]
    listen: SocketAddr,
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
    pub max_blob: ByteSize,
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
    #[command(flatten)]
    retention: RetentionOptions,
}

fn lease(text: &str) -> Result<Duration, RangeError> {
    let range = Duration::from_secs(1)..=Duration::from_secs(3600);
    parse_within::<humantime::Duration, _>(text, range, "it must be from 1s to 1h")
}

fn check_exposure(address: SocketAddr, tls_or_allowed: bool) -> Result<()> {
    if address.ip().to_canonical().is_loopback() || tls_or_allowed {
        return Ok(());
    }
    Err(Error::BadInput(format!(
        "{address} is not a loopback address, and tokens would cross the network unencrypted; \
         run `kiln server` with --tls-cert and --tls-key, or add --allow-plaintext if that \
         network is trusted"
    )))
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    /// A whole fleet reconnects at once when a coordinator restarts.
    const BACKLOG: u32 = 4096;
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => TcpSocket::new_v6()?,
    };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

impl CoordinatorOptions {
    pub(crate) fn config(&self, store: StoreConfig) -> Config {
        Config {
            store,
            tls: None,
            oidc: None,
            retention: self.retention.policy(),
            gc_every: self.retention.period(),
            shutdown_delay: Duration::ZERO,
            lease: self.lease,
            limits: kiln_server::ServerLimits {
                max_blob: self.max_blob,
                max_spec: self.max_spec,
                max_children: self.max_children,
            },
        }
    }

    /// All but `listen`, since a command reaches a stack wherever it listens.
    pub(crate) fn values(&self) -> Values {
        let mut values = self.retention.values();
        values.extend([
            setting("lease", [humantime::format_duration(self.lease)]),
            setting("max_blob", [self.max_blob.0]),
            setting("max_spec", [self.max_spec.0]),
            setting("max_children", [self.max_children]),
        ]);
        values
    }

    /// The listener, and the URL at which this machine reaches it.
    pub(crate) fn bind(&self, tls: bool, globals: &Globals) -> Result<(TcpListener, String)> {
        let wanted = self.listen;
        check_exposure(wanted, tls || globals.allow_plaintext)?;
        let unusable = |error| {
            Error::BadInput(format!(
                "cannot listen on {wanted}: {error}; change --listen"
            ))
        };
        let listener = listen(wanted).map_err(unusable)?;
        let scheme = if tls { "https" } else { "http" };
        let url = format!("{scheme}://{}", listener.local_addr().map_err(unusable)?);
        Ok((listener, url))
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

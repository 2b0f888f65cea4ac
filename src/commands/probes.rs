//! The listener on which `kiln worker` answers health checks.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use kiln_client::{Error, Result};
use kiln_worker::{Health, Shutdown};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

#[derive(Debug, clap::Args)]
pub(crate) struct ProbeOptions {
    /// Serve /healthz and /readyz on this loopback port, or at this IP:PORT
    #[arg(long, env = "KILN_HEALTH_LISTEN", value_name = "ADDR", value_parser = address)]
    health_listen: Option<SocketAddr>,
    /// Allow health checks at an address other than loopback; they have no token and no TLS
    #[arg(long, env = "KILN_HEALTH_PUBLIC", value_parser = clap::builder::BoolishValueParser::new())]
    health_public: bool,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let on_loopback = text
        .parse()
        .map(|port: u16| (Ipv4Addr::LOCALHOST, port).into());
    (on_loopback.or_else(|_| text.parse())).map_err(|_| "it must be a port, or IP:PORT")
}

impl ProbeOptions {
    fn allowed_address(&self) -> Result<Option<SocketAddr>> {
        match self.health_listen {
            Some(address) if !address.ip().is_loopback() && !self.health_public => {
                Err(Error::BadInput(format!(
                    "{address} is not a loopback address, and health checks have no token and no \
                     TLS; add --health-public if that network may see them"
                )))
            }
            allowed => Ok(allowed),
        }
    }

    /// Serves, if asked to, until the handle is dropped.
    pub(crate) async fn serve(
        &self,
        health: &Health,
        shutdown: &Shutdown,
    ) -> Result<Option<AbortOnDropHandle<io::Result<()>>>> {
        let Some(wanted) = self.allowed_address()? else {
            return Ok(None);
        };
        let unusable = |error| {
            Error::BadInput(format!(
                "cannot listen on {wanted}: {error}; change --health-listen"
            ))
        };
        let listener = TcpListener::bind(wanted).await.map_err(unusable)?;
        let address = listener.local_addr().map_err(unusable)?;
        tracing::info!("health checks at http://{address}");
        let serve = health.clone().serve(listener, shutdown.drain.clone());
        Ok(Some(AbortOnDropHandle::new(tokio::spawn(serve))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_port_is_loopback_and_any_other_address_needs_the_flag() {
        let allowed = |text, health_public| {
            let health_listen = Some(address(text).unwrap());
            let options = ProbeOptions {
                health_listen,
                health_public,
            };
            options
                .allowed_address()
                .map(|address| address.unwrap().to_string())
        };
        assert_eq!(allowed("81", false).unwrap(), "127.0.0.1:81");
        assert_eq!(allowed("[::1]:81", false).unwrap(), "[::1]:81");
        assert_eq!(allowed("0.0.0.0:81", true).unwrap(), "0.0.0.0:81");
        let refusal = allowed("0.0.0.0:81", false).unwrap_err().to_string();
        assert!(refusal.contains("--health-public"), "{refusal}");
        assert!(address("localhost").is_err() && address("65536").is_err());
    }
}

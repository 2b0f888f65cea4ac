//! Making a client: its address, its token, and whom it trusts.

use std::path::Path;
use std::sync::{Arc, Once};
use std::time::Duration;

use kiln_proto::{ProjectName, is_local_host};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tonic::Status;
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;

use super::{Bearer, Client};
use crate::bucket::BucketClient;
use crate::error::deepest_cause;
use crate::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// The idle time before a ping, and the wait for its answer. Together they are well within a lease,
/// so that a worker replaces a stalled connection in time to keep its jobs.
const CALL_KEEPALIVE: [Duration; 2] = [Duration::from_secs(4), Duration::from_secs(5)];
/// Longer, since a ping queues behind a file's bytes.
const FILE_KEEPALIVE: [Duration; 2] = [Duration::from_secs(10), Duration::from_secs(20)];
/// Long enough to outlast a coordinator's restart.
const DEFAULT_RETRY_TIMEOUT: Duration = Duration::from_secs(30);

/// The choices behind a [`Client`].
#[derive(Clone)]
pub struct Connector {
    authorities: Vec<CertificateDer<'static>>,
    direct_transfers: bool,
    allow_plaintext: bool,
    project: Option<ProjectName>,
    unreachable_advice: Option<&'static str>,
    warn: fn(&str),
}

impl Default for Connector {
    fn default() -> Self {
        Self {
            authorities: Vec::new(),
            direct_transfers: true,
            allow_plaintext: false,
            project: None,
            unreachable_advice: None,
            warn: |warning| tracing::warn!("{warning}"),
        }
    }
}

impl Connector {
    /// Trusts the authorities in a PEM file: alone for the coordinator, and besides the system's
    /// for a bucket. Default: the system's.
    pub fn with_ca_cert(self, path: &Path) -> Result<Self> {
        let pem = std::fs::read(path).map_err(|error| Error::unreadable(path, &error))?;
        let authorities: Vec<_> = CertificateDer::pem_slice_iter(&pem).flatten().collect();
        if authorities.is_empty() {
            return Err(Error::file(
                path,
                "there is no PEM certificate in it; check ca_cert",
            ));
        }
        Ok(Self {
            authorities,
            ..self
        })
    }

    /// Whether large files go straight to and from a bucket, where there is one. Default: yes.
    pub fn with_direct_transfers(self, direct_transfers: bool) -> Self {
        Self {
            direct_transfers,
            ..self
        }
    }

    /// Whether the token may go to another machine without TLS. Default: no.
    pub fn with_plaintext(self, allow_plaintext: bool) -> Self {
        Self {
            allow_plaintext,
            ..self
        }
    }

    /// The project that every call is confined to. Default: none.
    pub fn with_project(self, project: Option<ProjectName>) -> Self {
        Self { project, ..self }
    }

    /// What an error advises when the coordinator cannot be reached. Default: to check the address
    /// or the certificate, whichever the cause suggests.
    pub fn with_unreachable_advice(self, advice: &'static str) -> Self {
        Self {
            unreachable_advice: Some(advice),
            ..self
        }
    }

    /// Where warnings go, such as that of a coordinator of another version. Default: `tracing`.
    pub fn with_warnings(self, warn: fn(&str)) -> Self {
        Self { warn, ..self }
    }

    /// Connects to `http[s]://HOST:PORT`, and fails at once if no coordinator answers there.
    /// A bare `HOST:PORT` uses TLS, unless it is on this machine or plaintext is allowed.
    pub async fn connect(self, server: &str, token: &str) -> Result<Client> {
        let client = self.lazy(server, token)?;
        let mut health = HealthClient::new(client.transport());
        let check = health.check(HealthCheckRequest::default());
        match tokio::time::timeout(CONNECT_TIMEOUT * 2, check).await {
            Ok(reply) => client.reply(reply).map(|_| client),
            Err(_) => Err(client.unreachable(&Status::unavailable("it does not answer"))),
        }
    }

    /// What [`Client::address`] would be.
    pub fn address_of(&self, server: &str) -> Result<String> {
        let url = endpoint(server, self.allow_plaintext)?.uri().to_string();
        Ok(url.trim_end_matches('/').to_owned())
    }

    /// A client that connects at its first call.
    pub fn lazy(self, server: &str, token: &str) -> Result<Client> {
        let mut endpoint = endpoint(server, self.allow_plaintext)?.connect_timeout(CONNECT_TIMEOUT);
        if endpoint.uri().scheme_str() == Some("https") {
            endpoint = endpoint.tls_config(self.tls()).map_err(|error| {
                let cause = deepest_cause(&error);
                Error::BadInput(format!(
                    "cannot set up TLS: {cause}; check server and ca_cert"
                ))
            })?;
        }
        let address = self.address_of(server)?;
        let (token, project) = (authorization(token.trim())?, self.project);
        let channels = Arc::new(ChannelFactory { endpoint });
        Ok(Client {
            calls: channels.for_calls(),
            files: channels.for_files(),
            bearer: Bearer { token, project },
            channels,
            direct: self
                .direct_transfers
                .then(|| Arc::new(BucketClient::new(self.authorities))),
            address,
            unreachable_advice: self.unreachable_advice,
            traceparent: None,
            retry_timeout: DEFAULT_RETRY_TIMEOUT,
            warn: self.warn,
            version_warning: Arc::new(Once::new()),
        })
    }

    fn tls(&self) -> ClientTlsConfig {
        let config = ClientTlsConfig::new().timeout(CONNECT_TIMEOUT);
        if self.authorities.is_empty() {
            return config.with_native_roots();
        }
        let mut trusted = rustls::RootCertStore::empty();
        trusted.add_parsable_certificates(self.authorities.iter().cloned());
        config.trust_anchors(trusted.roots)
    }
}

/// Makes a client's connections, each of which opens at its first call.
pub(super) struct ChannelFactory {
    endpoint: Endpoint,
}

impl ChannelFactory {
    pub(crate) fn for_calls(&self) -> Channel {
        self.open(CALL_KEEPALIVE)
    }

    fn for_files(&self) -> Channel {
        self.open(FILE_KEEPALIVE)
    }

    fn open(&self, [interval, timeout]: [Duration; 2]) -> Channel {
        let endpoint = self.endpoint.clone().http2_keep_alive_interval(interval);
        endpoint.keep_alive_timeout(timeout).connect_lazy()
    }
}

fn endpoint(server: &str, allow_plaintext: bool) -> Result<Endpoint> {
    let (scheme, place) = match server.split_once("://") {
        Some((scheme, place)) => (Some(scheme), place),
        None => (None, server),
    };
    let unencrypted = parse(format!("http://{place}"));
    let may_be_unencrypted =
        |endpoint: &Endpoint| allow_plaintext || endpoint.uri().host().is_some_and(is_local_host);
    match (scheme, unencrypted) {
        (None | Some("http"), Ok(endpoint)) if may_be_unencrypted(&endpoint) => Ok(endpoint),
        (None | Some("https"), _) => parse(format!("https://{place}")),
        (Some("http"), Ok(_)) => Err(Error::BadInput(format!(
            "server {server} is not on this machine, and the token would cross the network \
             unencrypted; use https://, or add --allow-plaintext if that network is trusted"
        ))),
        (Some("http"), malformed) => malformed,
        (Some(scheme), _) => Err(Error::BadInput(format!(
            "server uses {scheme}://; use https:// or http://"
        ))),
    }
}

fn parse(url: String) -> Result<Endpoint> {
    let plain = |endpoint: &Endpoint| endpoint.uri().path() == "/" && !url.contains('@');
    let endpoint = Endpoint::from_shared(url.clone()).ok().filter(plain);
    let malformed = "server must look like https://HOST:PORT or http://HOST:PORT";
    endpoint.ok_or_else(|| Error::BadInput(malformed.into()))
}

fn authorization(token: &str) -> Result<Option<AsciiMetadataValue>> {
    if token.is_empty() {
        return Ok(None);
    }
    let mut value: AsciiMetadataValue = format!("Bearer {token}").parse().map_err(|_| {
        Error::BadInput("the token holds characters that no token has; copy it again".into())
    })?;
    value.set_sensitive(true);
    Ok(Some(value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_machine_is_reached_without_tls_unless_that_is_allowed() {
        for (server, allowed, scheme) in [
            ("127.0.0.1:1", false, Some("http")),
            ("localhost:1", false, Some("http")),
            ("http://[::1]:1", false, Some("http")),
            ("farm.example:1", false, Some("https")),
            ("farm.example:1", true, Some("http")),
            ("http://farm.example:1", false, None),
            ("http://farm.example:1", true, Some("http")),
            ("https://farm.example:1", true, Some("https")),
            ("http://localhost@farm.example:1", false, None),
        ] {
            let endpoint = endpoint(server, allowed).ok();
            let found = endpoint.as_ref().and_then(|found| found.uri().scheme_str());
            assert_eq!(found, scheme, "{server}");
        }
    }
}

//! TLS on the coordinator's port. A renewed certificate is picked up without a restart.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use axum::serve::Listener;
use kiln_proto::Invalid;
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::task::JoinSet;
use tokio::time::{Interval, MissedTickBehavior, interval, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const RELOAD_PERIOD: Duration = Duration::from_secs(2);

/// A certificate chain and its key, from PEM files.
#[derive(Clone)]
pub struct Identity {
    files: [PathBuf; 2],
    /// What they held when they were last read.
    content: [Vec<u8>; 2],
    acceptor: TlsAcceptor,
}

#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but is quick to build"
)]
fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Libraries that make their own HTTP clients expect the process to have a provider.
pub fn install_crypto() {
    let _ = provider().install_default();
}

fn read([chain, key]: &[PathBuf; 2]) -> Result<[Vec<u8>; 2], Invalid> {
    let read = |setting, path: &Path| {
        let unreadable = |error| format!("{} cannot be read: {error}", path.display());
        fs::read(path).map_err(|error| Invalid::new(setting, unreadable(error)))
    };
    Ok([read("tls_cert", chain)?, read("tls_key", key)?])
}

fn acceptor([chain, key]: &[Vec<u8>; 2]) -> Result<TlsAcceptor, Invalid> {
    let chain = CertificateDer::pem_slice_iter(chain).collect::<Result<Vec<_>, _>>();
    let chain = chain.ok().filter(|chain| !chain.is_empty());
    let chain = chain.ok_or_else(|| Invalid::new("tls_cert", "holds no PEM certificate"))?;
    let key = PrivateKeyDer::from_pem_slice(key)
        .map_err(|_| Invalid::new("tls_key", "holds no unencrypted PEM private key"))?;
    let mut config = ServerConfig::builder_with_provider(Arc::new(provider()))
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
        .map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => Invalid::new(
                "tls_key",
                "is not the key of the first certificate in tls_cert",
            ),
            other => Invalid::new("tls_cert", format!("cannot be used with tls_key: {other}")),
        })?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}

impl Identity {
    pub fn load(chain: &Path, key: &Path) -> Result<Self, Invalid> {
        let files = [chain.to_owned(), key.to_owned()];
        let content = read(&files)?;
        Ok(Self {
            acceptor: acceptor(&content)?,
            files,
            content,
        })
    }

    /// Keeps the old certificate while the files are missing or only half renewed.
    fn reload(&mut self) {
        let Some(content) = read(&self.files).ok().filter(|new| *new != self.content) else {
            return;
        };
        match acceptor(&content) {
            Ok(acceptor) => {
                self.acceptor = acceptor;
                tracing::info!("serving a renewed certificate");
            }
            Err(error) => tracing::warn!("keeping the old certificate: {error}"),
        }
        self.content = content;
    }
}

/// Handshakes run side by side, so that a silent peer holds up nobody else.
pub(crate) struct TlsListener<L: Listener> {
    plain: L,
    identity: Identity,
    reloads: Interval,
    handshakes: JoinSet<io::Result<(TlsStream<L::Io>, SocketAddr)>>,
}

impl<L: Listener> TlsListener<L> {
    pub(crate) fn new(plain: L, identity: Identity) -> Self {
        let mut reloads = interval(RELOAD_PERIOD);
        reloads.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self {
            plain,
            identity,
            reloads,
            handshakes: JoinSet::new(),
        }
    }
}

impl<L: Listener<Addr = SocketAddr>> Listener for TlsListener<L> {
    type Io = TlsStream<L::Io>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            tokio::select! {
                (socket, peer) = self.plain.accept() => {
                    let handshake = timeout(HANDSHAKE_TIMEOUT, self.identity.acceptor.accept(socket));
                    self.handshakes.spawn(async move { Ok((handshake.await??, peer)) });
                }
                Some(Ok(handshake)) = self.handshakes.join_next() => match handshake {
                    Ok(connection) => return connection,
                    Err(error) => tracing::debug!("a TLS handshake failed: {error}"),
                },
                _ = self.reloads.tick() => self.identity.reload(),
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.plain.local_addr()
    }
}

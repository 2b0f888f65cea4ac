//! A certificate authority that lasts for one test.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::CryptoProvider;

use super::install_crypto;

pub(crate) struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub(crate) fn named(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, name);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub(crate) fn pem(&self) -> String {
        self.0.pem()
    }

    /// The `https://` URL of a proxy for a plain server on loopback.
    pub(crate) async fn front(&self, url: &str) -> String {
        install_crypto();
        let key = KeyPair::generate().unwrap();
        let params = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
        let chain = vec![params.signed_by(&key, &self.0).unwrap().der().clone()];
        let config =
            ServerConfig::builder_with_provider(CryptoProvider::get_default().unwrap().clone());
        let config = config
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth();
        let mut config = config.with_single_cert(chain, key.into()).unwrap();
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        let acceptor = TlsAcceptor::from(Arc::new(config));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let front = format!("https://{}", listener.local_addr().unwrap());
        let inside = url.trim_start_matches("http://").to_owned();
        tokio::spawn(async move {
            while let Ok((outer, _)) = listener.accept().await {
                let (handshake, inside) =
                    (acceptor.accept(outer), TcpStream::connect(inside.clone()));
                tokio::spawn(async {
                    copy_bidirectional(&mut handshake.await?, &mut inside.await?).await
                });
            }
        });
        front
    }

    /// Writes a certificate for `host`, and its key.
    pub(crate) fn issue(&self, host: &str, files: &[PathBuf; 2]) {
        let key = KeyPair::generate().unwrap();
        let params = CertificateParams::new([host.to_owned()]).unwrap();
        let certificate = params.signed_by(&key, &self.0).unwrap();
        for (path, pem) in files.iter().zip([certificate.pem(), key.serialize_pem()]) {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, pem).unwrap();
            fs::set_permissions(path, fs::Permissions::from_mode(0o600)).unwrap();
        }
    }
}

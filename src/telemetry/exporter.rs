//! The OTLP exporter, with what the library leaves to its user: the variables for TLS, and telling
//! of failures.

use std::error::Error;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{fs, thread};

use opentelemetry_otlp::{OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT, WithHttpConfig, WithTonicConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SpanData, SpanExporter};
use tonic::transport::{Certificate, ClientTlsConfig, Identity};

use super::{HAS_ENDED, setting, warn};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

#[derive(Debug)]
pub(super) struct Exporter {
    otlp: opentelemetry_otlp::SpanExporter,
    /// One warning does for a whole outage.
    is_failing: AtomicBool,
}

/// In PEM.
struct Tls {
    /// Without them, the system's.
    authorities: Option<Vec<u8>>,
    /// A certificate, and its key.
    identity: Option<(Vec<u8>, Vec<u8>)>,
}

fn file(name: &str) -> Result<Option<Vec<u8>>> {
    let read = |path| {
        fs::read(&path).map_err(|error| format!("OTEL_EXPORTER_OTLP_{name} names {path}: {error}"))
    };
    Ok(setting(name).map(read).transpose()?)
}

impl Tls {
    fn from_variables() -> Result<Self> {
        let (certificate, key) = (file("CLIENT_CERTIFICATE")?, file("CLIENT_KEY")?);
        if certificate.is_some() != key.is_some() {
            return Err("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and _CLIENT_KEY go together".into());
        }
        Ok(Self {
            authorities: file("CERTIFICATE")?,
            identity: certificate.zip(key),
        })
    }

    fn for_grpc(self) -> ClientTlsConfig {
        let config = match self.authorities {
            Some(pem) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)),
            None => ClientTlsConfig::new().with_native_roots(),
        };
        let identity =
            (self.identity).map(|(certificate, key)| Identity::from_pem(certificate, key));
        identity.into_iter().fold(config, ClientTlsConfig::identity)
    }

    fn for_http(self) -> Result<reqwest::blocking::Client> {
        let millis = setting("TIMEOUT").and_then(|millis| millis.parse().ok());
        let timeout = millis.map_or(OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT, Duration::from_millis);
        let mut client = reqwest::blocking::Client::builder().timeout(timeout);
        if let Some(pem) = self.authorities {
            client = client.tls_certs_only(reqwest::Certificate::from_pem_bundle(&pem)?);
        }
        if let Some((certificate, key)) = self.identity {
            client = client.identity(reqwest::Identity::from_pem(
                &[certificate, key].join(&b'\n'),
            )?);
        }
        // It refuses to be built inside a runtime.
        let built = thread::spawn(|| client.build()).join();
        Ok(built.map_err(|_| "the HTTP client cannot be made")??)
    }
}

impl Exporter {
    pub(super) fn to(endpoint: &str) -> Result<Self> {
        let builder = opentelemetry_otlp::SpanExporter::builder();
        let otlp = match setting("PROTOCOL").as_deref().map(str::trim) {
            _ if endpoint.trim().starts_with("http://") => builder.build(),
            Some(protocol) if protocol.eq_ignore_ascii_case("grpc") => {
                let tls = Tls::from_variables()?.for_grpc();
                builder.with_tonic().with_tls_config(tls).build()
            }
            _ => {
                let client = Tls::from_variables()?.for_http()?;
                builder.with_http().with_http_client(client).build()
            }
        };
        Ok(Self {
            otlp: otlp?,
            is_failing: AtomicBool::new(false),
        })
    }
}

impl SpanExporter for Exporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let outcome = self.otlp.export(batch).await;
        let was_failing = self.is_failing.swap(outcome.is_err(), Relaxed);
        if let (Err(error), false) = (&outcome, was_failing || HAS_ENDED.load(Relaxed)) {
            warn(&format_args!(
                "{error}; check the collector, its address and its certificate"
            ));
        }
        outcome
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.otlp.shutdown_with_timeout(timeout)
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.otlp.set_resource(resource);
    }
}

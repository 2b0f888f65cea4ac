//! The HTTP client for presigned requests to a bucket. Their URLs are secrets, so no error here
//! repeats one.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use kiln_proto::v1::SignedRequest;
use kiln_proto::{BlobRef, CHUNK_BYTES};
use reqwest::{Method, RequestBuilder, Response, StatusCode, redirect};
use rustls::pki_types::CertificateDer;
use rustls::{ClientConfig, RootCertStore};
use tokio::sync::Notify;
use tokio::time::timeout;
use tonic::Code;

use crate::Error;
use crate::error::deepest_cause;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
pub(crate) const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
/// How long transfers go through the coordinator after the bucket has proved unreachable.
const SUSPENSION: Duration = Duration::from_secs(5 * 60);

/// Why a direct transfer did not happen.
#[derive(Debug, thiserror::Error)]
pub(crate) enum DirectError {
    #[error("the coordinator signs no requests")]
    NotOffered,
    /// There is no connection to the bucket.
    #[error(transparent)]
    Unreachable(Cause),
    /// This transfer failed, and the next may not.
    #[error(transparent)]
    Failed(Cause),
    /// Going through the coordinator would end the same way.
    #[error(transparent)]
    Fatal(Error),
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error("{}", deepest_cause(.0))]
    Http(reqwest::Error),
    #[error(transparent)]
    Tls(rustls::Error),
    #[error("it does not answer")]
    Timeout,
    #[error("it answered {0}")]
    Status(StatusCode),
    #[error("the content does not match its digest")]
    DigestMismatch,
    /// The coordinator no longer knows the upload, or its store has changed.
    #[error(transparent)]
    Coordinator(Error),
}

impl From<reqwest::Error> for DirectError {
    fn from(error: reqwest::Error) -> Self {
        let error = error.without_url();
        match error.is_connect() || error.is_builder() {
            true => Self::Unreachable(Cause::Http(error)),
            false => Self::Failed(Cause::Http(error)),
        }
    }
}

/// The coordinator's answer to one of the calls for direct transfers.
impl From<Error> for DirectError {
    fn from(error: Error) -> Self {
        match error.code() {
            Some(Code::NotFound | Code::FailedPrecondition) => {
                Self::Failed(Cause::Coordinator(error))
            }
            _ => Self::Fatal(error),
        }
    }
}

pub(crate) struct BucketClient {
    /// Trusted besides the system's.
    authorities: Vec<CertificateDer<'static>>,
    /// Built at its first use, since loading the system's certificates is slow.
    http: OnceLock<reqwest::Client>,
    suspended_since: Mutex<Option<Instant>>,
}

impl BucketClient {
    pub(crate) fn new(authorities: Vec<CertificateDer<'static>>) -> Self {
        Self {
            authorities,
            http: OnceLock::new(),
            suspended_since: Mutex::default(),
        }
    }

    /// A blob that fits one message is quicker to send than to sign for.
    pub(crate) fn suits(&self, blob: BlobRef) -> bool {
        let since = *self.suspended_since();
        blob.size > CHUNK_BYTES as u64 && since.is_none_or(|since| since.elapsed() > SUSPENSION)
    }

    /// Stops direct transfers for a while, and returns whether they were running until now.
    pub(crate) fn suspend(&self) -> bool {
        let earlier = self.suspended_since().replace(Instant::now());
        earlier.is_none_or(|since| since.elapsed() > SUSPENSION)
    }

    fn suspended_since(&self) -> MutexGuard<'_, Option<Instant>> {
        let since = self.suspended_since.lock();
        since.unwrap_or_else(PoisonError::into_inner)
    }

    fn http(&self) -> Result<&reqwest::Client, DirectError> {
        if let Some(http) = self.http.get() {
            return Ok(http);
        }
        let mut trusted = RootCertStore::empty();
        trusted.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        trusted.add_parsable_certificates(self.authorities.iter().cloned());
        #[allow(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but is quick to build"
        )]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| DirectError::Unreachable(Cause::Tls(error)))?;
        let http = reqwest::Client::builder()
            .tls_backend_preconfigured(tls.with_root_certificates(trusted).with_no_client_auth())
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .http1_only()
            .build()?;
        Ok(self.http.get_or_init(|| http))
    }

    pub(crate) fn request(
        &self,
        method: Method,
        signed: SignedRequest,
    ) -> Result<RequestBuilder, DirectError> {
        let request = self.http()?.request(method, signed.url);
        let headers = signed.headers.into_iter();
        Ok(headers.fold(request, |request, (name, value)| {
            request.header(name, value)
        }))
    }
}

/// Sends a request, and gives up if neither `progress` nor an answer comes for too long.
pub(crate) async fn send(
    request: RequestBuilder,
    progress: &Notify,
) -> Result<Response, DirectError> {
    let stall = async { while timeout(IDLE_TIMEOUT, progress.notified()).await.is_ok() {} };
    let response = tokio::select! {
        response = request.send() => response?,
        () = stall => return Err(DirectError::Unreachable(Cause::Timeout)),
    };
    match response.status() {
        status if status.is_success() => Ok(response),
        status => Err(DirectError::Failed(Cause::Status(status))),
    }
}

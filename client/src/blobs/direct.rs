//! Transfers straight to and from a bucket, by requests that the coordinator signs. Their URLs are
//! secrets, so no message here repeats one.

use std::io::SeekFrom;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};
use kiln_proto::v1::*;
use kiln_proto::{BlobRef, CHUNK_BYTES};
use reqwest::header::{CONTENT_LENGTH, ETAG};
use reqwest::{Body, Method, RequestBuilder, Response, redirect};
use rustls::pki_types::CertificateDer;
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncReadExt, AsyncSeekExt};
use tokio::sync::Notify;
use tokio::time::timeout;
use tokio_util::io::ReaderStream;

use super::LocalBlob;
use super::partial::Partial;
use crate::connection::deepest_cause;
use crate::{Client, Error};

const PARTS_AT_ONCE: usize = 4;
const TRIES_FOR_A_PART: u32 = 3;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const SILENCE_LIMIT: Duration = Duration::from_secs(30);
/// How long to stay with the coordinator after finding no way to a bucket.
const REST: Duration = Duration::from_secs(5 * 60);

/// Why a direct transfer did not happen.
pub enum DirectError {
    NotOffered,
    /// There is no connection to the bucket.
    NoWay(String),
    /// This transfer failed, and the next may not.
    Failed(String),
    /// Going through the coordinator would end the same way.
    Hopeless(Error),
}

impl From<reqwest::Error> for DirectError {
    fn from(error: reqwest::Error) -> Self {
        let error = error.without_url();
        match error.is_connect() || error.is_builder() {
            true => Self::NoWay(deepest_cause(&error)),
            false => Self::Failed(deepest_cause(&error)),
        }
    }
}

/// The coordinator's answer to one of the calls for direct transfers.
impl From<Error> for DirectError {
    fn from(error: Error) -> Self {
        match error.code() {
            Some(tonic::Code::Unimplemented) => Self::NotOffered,
            Some(tonic::Code::NotFound | tonic::Code::FailedPrecondition) => {
                Self::Failed(error.to_string())
            }
            _ => Self::Hopeless(error),
        }
    }
}

/// A client's way to the bucket.
pub struct Direct {
    /// Trusted besides the system's.
    authorities: Vec<CertificateDer<'static>>,
    http: OnceLock<Result<reqwest::Client, String>>,
    resting_since: Mutex<Option<Instant>>,
}

impl Direct {
    pub fn new(authorities: Vec<CertificateDer<'static>>) -> Self {
        Self {
            authorities,
            http: OnceLock::new(),
            resting_since: Mutex::default(),
        }
    }

    /// A blob that fits one message is quicker to send than to sign for.
    pub fn suits(&self, blob: BlobRef) -> bool {
        let since = *self
            .resting_since
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        blob.size > CHUNK_BYTES as u64 && since.is_none_or(|since| since.elapsed() > REST)
    }

    /// Returns whether the rest is new.
    pub fn rest(&self) -> bool {
        let mut since = self
            .resting_since
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        since
            .replace(Instant::now())
            .is_none_or(|since| since.elapsed() > REST)
    }

    fn build(&self) -> Result<reqwest::Client, String> {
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
            .map_err(|error| error.to_string())?;
        reqwest::Client::builder()
            .tls_backend_preconfigured(tls.with_root_certificates(trusted).with_no_client_auth())
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .http1_only()
            .build()
            .map_err(|error| deepest_cause(&error))
    }

    fn request(
        &self,
        method: Method,
        signed: SignedRequest,
    ) -> Result<RequestBuilder, DirectError> {
        let http = self.http.get_or_init(|| self.build());
        let request = http
            .clone()
            .map_err(DirectError::NoWay)?
            .request(method, signed.url);
        let headers = signed.headers.into_iter();
        Ok(headers.fold(request, |request, (name, value)| {
            request.header(name, value)
        }))
    }
}

fn silent() -> DirectError {
    DirectError::NoWay("it does not answer".into())
}

/// Sends a request, and gives up if neither `progress` nor an answer comes for too long.
async fn send(request: RequestBuilder, progress: &Notify) -> Result<Response, DirectError> {
    let stall = async { while timeout(SILENCE_LIMIT, progress.notified()).await.is_ok() {} };
    let response = tokio::select! {
        response = request.send() => response?,
        () = stall => return Err(silent()),
    };
    match response.status() {
        status if status.is_success() => Ok(response),
        status => Err(DirectError::Failed(format!("it answered {status}"))),
    }
}

impl Client {
    pub(super) async fn send_direct(
        &self,
        direct: &Direct,
        file: &LocalBlob,
    ) -> Result<(), DirectError> {
        let request = || BeginUploadRequest {
            blob: Some(file.blob.into()),
        };
        let begin = || async { self.artifact_service().begin_upload(request()).await };
        let upload = self.call(begin).await?.upload;
        let upload = upload
            .filter(|upload| upload.part_size > 0)
            .ok_or(DirectError::NotOffered)?;

        let count = u32::try_from(file.blob.size.div_ceil(upload.part_size)).unwrap_or(u32::MAX);
        let parts = stream::iter(0..count).map(|part| self.send_part(direct, file, &upload, part));
        let etags: Vec<_> = match parts.buffered(PARTS_AT_ONCE).try_collect().await {
            Ok(etags) => etags,
            Err(error) => {
                // If this fails too, retention removes the parts.
                let request = AbortUploadRequest {
                    upload_id: upload.id.clone(),
                };
                let _ = self.artifact_service().abort_upload(request).await;
                return Err(error);
            }
        };
        let request = || FinishUploadRequest {
            upload_id: upload.id.clone(),
            etags: etags.clone(),
        };
        let finish = || async { self.artifact_service().finish_upload(request()).await };
        match self.call(finish).await {
            Ok(_) => Ok(()),
            // An earlier try may have finished it, and its answer been lost.
            Err(error) if error.code() == Some(tonic::Code::NotFound) => {
                let missing = self.missing(&[file.blob]).await?;
                missing.is_empty().then_some(()).ok_or(error.into())
            }
            Err(error) => Err(error.into()),
        }
    }

    async fn send_part(
        &self,
        direct: &Direct,
        file: &LocalBlob,
        upload: &DirectUpload,
        part: u32,
    ) -> Result<String, DirectError> {
        let mut tries = 1;
        loop {
            match self.try_part(direct, file, upload, part).await {
                Err(DirectError::Failed(_)) if tries < TRIES_FOR_A_PART => {}
                outcome => return outcome,
            }
            tokio::time::sleep(Duration::from_millis(200) * tries).await;
            tries += 1;
        }
    }

    /// Returns the store's receipt.
    async fn try_part(
        &self,
        direct: &Direct,
        file: &LocalBlob,
        upload: &DirectUpload,
        part: u32,
    ) -> Result<String, DirectError> {
        let request = || SignUploadRequest {
            upload_id: upload.id.clone(),
            part,
        };
        let sign = || async { self.artifact_service().sign_upload(request()).await };
        let signed = self.call(sign).await?.put.ok_or(DirectError::NotOffered)?;

        let start = u64::from(part) * upload.part_size;
        let length = upload.part_size.min(file.blob.size - start);
        let unreadable = |error| DirectError::Hopeless(Error::unreadable(&file.path, &error));
        let mut content = tokio::fs::File::open(&file.path)
            .await
            .map_err(unreadable)?;
        content
            .seek(SeekFrom::Start(start))
            .await
            .map_err(unreadable)?;
        let progress = Arc::new(Notify::new());
        let signal = progress.clone();
        let chunks = ReaderStream::with_capacity(content.take(length), CHUNK_BYTES)
            .inspect(move |_| signal.notify_one());
        let put = direct
            .request(Method::PUT, signed)?
            .header(CONTENT_LENGTH, length);
        let response = send(put.body(Body::wrap_stream(chunks)), &progress).await?;
        let etag = response
            .headers()
            .get(ETAG)
            .and_then(|etag| etag.to_str().ok());
        Ok(etag.unwrap_or_default().to_owned())
    }

    pub(super) async fn receive_direct(
        &self,
        direct: &Direct,
        mut file: Partial<'_>,
    ) -> Result<(), DirectError> {
        let request = || SignDownloadRequest {
            blob: Some(file.blob.into()),
        };
        let sign = || async { self.artifact_service().sign_download(request()).await };
        let signed = match self.call(sign).await {
            Err(error) if error.code() == Some(tonic::Code::NotFound) => {
                return Err(DirectError::Hopeless(error));
            }
            other => other?.get.ok_or(DirectError::NotOffered)?,
        };
        let mut response = send(direct.request(Method::GET, signed)?, &Notify::new()).await?;
        while !file.is_overfull()
            && let Some(chunk) = timeout(SILENCE_LIMIT, response.chunk())
                .await
                .map_err(|_| silent())??
        {
            file.append(&chunk).await?;
        }
        match file.finish().await? {
            true => Ok(()),
            false => Err(DirectError::Failed(
                "the content does not match its digest".into(),
            )),
        }
    }
}

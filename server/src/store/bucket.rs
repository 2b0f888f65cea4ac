//! What only an S3 bucket has: credentials, uploads in parts, and presigned requests.

use std::sync::Arc;
use std::time::Duration;

use axum::http::{HeaderName, HeaderValue, Method, Request, StatusCode};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kiln_proto::v1::SignedRequest;
use kiln_proto::{Digest, Invalid};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::client::{HttpClient, HttpConnector, ReqwestConnector};
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path;
use object_store::signer::{SignedUrlOptions, Signer};
use object_store::{
    Certificate, ClientOptions, ObjectStore, ObjectStoreExt, PutPayload, RetryConfig,
};
use tokio::sync::OnceCell;

use super::StoreError;
use crate::{Error, Result};

/// S3's limit for one object.
const MAX_PARTS: u64 = 10_000;
/// A request only has to start in this time.
const URL_LIFETIME: Duration = Duration::from_secs(15 * 60);
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
/// The HTTP client counts all the time until an answer as silence, however steadily it is sending.
/// This lets three parts at once through a link of 20 KiB/s. A store that has died or stopped
/// reading is noticed by TCP within 30 seconds.
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(15 * 60);
/// Such a link sends this much well within `IDLE_TIMEOUT`.
const SMALL_UPLOAD: usize = 128 << 10;
const CHECKSUM: HeaderName = HeaderName::from_static("x-amz-checksum-sha256");

#[derive(Clone)]
pub struct BucketConfig {
    pub bucket: String,
    pub prefix: String,
    /// Without one, the bucket is in AWS.
    pub endpoint: Option<String>,
    /// Where clients and workers reach the store, if not at `endpoint`.
    pub public_endpoint: Option<String>,
    pub region: String,
    pub credentials: Credentials,
    /// The only authorities to trust, in PEM. Without them, the system's.
    pub authorities: Option<Vec<u8>>,
    /// The most that a client sends in one request. Without it, nothing is presigned.
    pub direct_part_size: Option<u64>,
}

#[derive(Clone)]
pub enum Credentials {
    Keys {
        access_key: String,
        secret_key: String,
        session_token: Option<String>,
    },
    /// Those of the pod, task or machine, which may be fetched from a metadata address.
    Instance,
}

pub(crate) struct Bucket {
    private: Arc<AmazonS3>,
    /// For requests that send much, or that the store takes long over.
    patient: AmazonS3,
    /// Only signs.
    public: AmazonS3,
    http: HttpClient,
    checks_digests: OnceCell<bool>,
    pub direct_part_size: Option<u64>,
}

/// `wanted`, or as much more as keeps an object of this size within the limit on parts.
pub(crate) fn part_size(size: u64, wanted: u64) -> u64 {
    wanted.max(size.div_ceil(MAX_PARTS))
}

impl BucketConfig {
    fn client_options(&self) -> Result<ClientOptions, Invalid> {
        let endpoint = self.endpoint.as_deref();
        let plain = endpoint.is_some_and(|url| url.starts_with("http://"));
        let options = ClientOptions::new()
            .with_allow_http(plain)
            .with_timeout_disabled()
            .with_read_timeout(IDLE_TIMEOUT);
        let Some(pem) = &self.authorities else {
            // A machine with no certificates at all can still use an http:// endpoint.
            let needs_none = plain && matches!(self.credentials, Credentials::Keys { .. });
            return Ok(options.with_no_system_certificates(needs_none));
        };
        let authorities = Certificate::from_pem_bundle(pem).unwrap_or_default();
        if authorities.is_empty() {
            return Err(Invalid::new("s3_ca_cert", "holds no PEM certificate"));
        }
        let options = options.with_no_system_certificates(true);
        Ok(authorities
            .into_iter()
            .fold(options, ClientOptions::with_root_certificate))
    }

    fn builder(&self, options: ClientOptions) -> AmazonS3Builder {
        // A builder without keys asks the metadata address, so only `Instance` makes one.
        let mut builder = match &self.credentials {
            Credentials::Instance => AmazonS3Builder::from_env(),
            Credentials::Keys {
                access_key,
                secret_key,
                session_token,
            } => {
                let builder = AmazonS3Builder::new()
                    .with_access_key_id(access_key)
                    .with_secret_access_key(secret_key);
                session_token
                    .iter()
                    .fold(builder, AmazonS3Builder::with_token)
            }
        };
        if let Some(endpoint) = &self.endpoint {
            // `with_endpoint` would give way to the variable AWS_ENDPOINT_URL_S3.
            builder = builder.with_config(AmazonS3ConfigKey::S3Endpoint, endpoint);
        }
        // Clients retry by themselves, and should learn the cause soon.
        let retry = RetryConfig {
            max_retries: 2,
            retry_timeout: Duration::from_secs(10),
            ..RetryConfig::default()
        };
        builder
            .with_bucket_name(&self.bucket)
            .with_region(&self.region)
            .with_client_options(options)
            .with_disable_bulk_delete(true)
            .with_retry(retry)
    }
}

impl Bucket {
    pub(crate) fn new(config: &BucketConfig) -> Result<Self> {
        // It fails only if there is a default already.
        crate::install_crypto();
        let options = config.client_options()?;
        let builder = config.builder(options.clone());
        let private = builder.clone().build()?;
        let builder = builder.with_credentials(private.credentials().clone());
        let patient = options.clone().with_read_timeout(UPLOAD_TIMEOUT);
        let patient = builder.clone().with_client_options(patient).build()?;
        let public = match &config.public_endpoint {
            None => private.clone(),
            Some(endpoint) => builder
                .with_config(AmazonS3ConfigKey::S3Endpoint, endpoint)
                .build()?,
        };
        Ok(Self {
            private: Arc::new(private),
            patient,
            public,
            http: ReqwestConnector::default().connect(&options)?,
            checks_digests: OnceCell::new(),
            direct_part_size: config.direct_part_size,
        })
    }

    pub(crate) fn objects(&self) -> Arc<dyn ObjectStore> {
        self.private.clone()
    }

    pub(crate) async fn put_whole(&self, path: &Path, data: PutPayload) -> Result<()> {
        let client = match data.content_length() {
            ..=SMALL_UPLOAD => &self.private,
            _ => &self.patient,
        };
        Ok(client.put(path, data).await.map(drop)?)
    }

    /// Returns the id that the other calls on parts take.
    pub(crate) async fn begin_parts(&self, path: &Path) -> Result<String> {
        Ok(self.private.create_multipart(path).await?)
    }

    /// Returns the part's receipt.
    pub(crate) async fn put_part(
        &self,
        path: &Path,
        id: &str,
        index: usize,
        data: PutPayload,
    ) -> Result<String> {
        let part = self.patient.put_part(path, &id.into(), index, data).await?;
        Ok(part.content_id)
    }

    /// Makes the object. The requests that were signed for its parts are useless from then on.
    pub(crate) async fn join_parts(&self, path: &Path, id: &str, etags: Vec<String>) -> Result<()> {
        let parts = etags.into_iter().map(|content_id| PartId { content_id });
        self.patient
            .complete_multipart(path, &id.into(), parts.collect())
            .await?;
        Ok(())
    }

    pub(crate) async fn abandon_parts(&self, path: &Path, id: &str) -> object_store::Result<()> {
        self.private.abort_multipart(path, &id.into()).await
    }

    pub(crate) async fn sign_get(&self, path: &Path) -> Result<SignedRequest> {
        sign(&self.public, Method::GET, path, SignedUrlOptions::new()).await
    }

    pub(crate) async fn sign_part(
        &self,
        path: &Path,
        id: &str,
        index: u32,
    ) -> Result<SignedRequest> {
        let number = (index + 1).to_string();
        let query = [("partNumber", number.as_str()), ("uploadId", id)];
        let options = SignedUrlOptions::new().with_query(query);
        sign(&self.public, Method::PUT, path, options).await
    }

    /// A request that can write only content with this digest, if [`Self::checks_digests`].
    pub(crate) async fn sign_whole(&self, path: &Path, digest: Digest) -> Result<SignedRequest> {
        sign(&self.public, Method::PUT, path, only_with(digest)?).await
    }

    /// Whether the store is known to refuse content that differs from a signed checksum. Some ignore
    /// it, so that is tried out on the object at `scratch`, until the store gives a clear answer.
    pub(crate) async fn checks_digests(&self, scratch: &Path) -> bool {
        let experiment = async || {
            let options = only_with(Digest::of("right"))?;
            let signed = sign(&self.private, Method::PUT, scratch, options).await?;
            let wrong = self.put(&signed, "wrong").await?;
            let right = match wrong {
                StatusCode::BAD_REQUEST => self.put(&signed, "right").await?,
                _ => wrong,
            };
            // If it stays, `kiln gc` removes it.
            let _ = self.private.delete(scratch).await;
            if is_passing(right) {
                return Err(Error::from(StoreError::Other(right.to_string())));
            }
            Ok(wrong == StatusCode::BAD_REQUEST && right.is_success())
        };
        matches!(
            self.checks_digests.get_or_try_init(experiment).await,
            Ok(true)
        )
    }

    async fn put(&self, signed: &SignedRequest, content: &str) -> Result<StatusCode, StoreError> {
        let mut request = Request::put(&signed.url);
        for (name, value) in &signed.headers {
            request = request.header(name, value);
        }
        let request = request.body(content.to_owned().into());
        let request = request.map_err(|error| StoreError::of(&error))?;
        let response = self.http.execute(request).await;
        Ok(response.map_err(|error| StoreError::of(&error))?.status())
    }
}

/// Whether the same request may get another answer later.
fn is_passing(status: StatusCode) -> bool {
    matches!(
        status,
        StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS
    ) || status.is_server_error() && status != StatusCode::NOT_IMPLEMENTED
}

fn only_with(digest: Digest) -> Result<SignedUrlOptions, StoreError> {
    let checksum = HeaderValue::try_from(BASE64_STANDARD.encode(digest.0));
    let checksum = checksum.map_err(|error| StoreError::of(&error))?;
    Ok(SignedUrlOptions::new().with_signed_header(CHECKSUM, checksum))
}

async fn sign(
    signer: &AmazonS3,
    method: Method,
    path: &Path,
    options: SignedUrlOptions,
) -> Result<SignedRequest> {
    let url = signer
        .signed_url_opts(method, path, URL_LIFETIME, &options)
        .await?;
    let headers = options.signed_headers.iter().map(|(name, value)| {
        let value = String::from_utf8_lossy(value.as_bytes());
        (name.to_string(), value.into_owned())
    });
    Ok(SignedRequest {
        url: url.into(),
        headers: headers.collect(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_grow_only_when_there_would_be_too_many() {
        assert_eq!(part_size(1 << 30, 8 << 20), 8 << 20);
        let size = (1 << 40) + 1;
        assert_eq!(u64::div_ceil(size, part_size(size, 8 << 20)), MAX_PARTS);
    }
}

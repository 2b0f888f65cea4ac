//! The connection to a coordinator: its token, its stubs, and retries while it is away.

mod connector;

use std::error::Error as _;
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use kiln_proto::trace::{self, Span};
use kiln_proto::v1::artifact_service_client::ArtifactServiceClient;
use kiln_proto::v1::coordinator_service_client::CoordinatorServiceClient;
use kiln_proto::v1::job_service_client::JobServiceClient;
use kiln_proto::v1::token_service_client::TokenServiceClient;
use kiln_proto::v1::worker_service_client::WorkerServiceClient;
use kiln_proto::version::{self, Version};
use kiln_proto::{MAX_MESSAGE_BYTES, ProjectName};
use tonic::metadata::{AsciiMetadataValue, MetadataMap};
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Channel;
use tonic::{Code, Request, Response, Status};

use connector::ChannelFactory;
pub use connector::Connector;

use crate::bucket::BucketClient;
use crate::error::deepest_cause;
use crate::{Error, Result};

/// A channel that sends the token, the project and this version with every call.
pub type Transport = InterceptedService<Channel, Bearer>;

#[derive(Clone)]
pub struct Bearer {
    token: Option<AsciiMetadataValue>,
    project: Option<ProjectName>,
}

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        let version = AsciiMetadataValue::from_static(version::CURRENT);
        request.metadata_mut().insert(version::HEADER, version);
        if let Some(value) = &self.token {
            request
                .metadata_mut()
                .insert("authorization", value.clone());
        }
        if let Some(project) = &self.project {
            let name = project.as_str().parse();
            let name =
                name.map_err(|_| Status::invalid_argument("the project's name fits no header"))?;
            request.metadata_mut().insert(ProjectName::HEADER, name);
        }
        Ok(request)
    }
}

/// A handle on a farm. Clones share their connections, which reconnect by themselves.
#[derive(Clone)]
pub struct Client {
    calls: Channel,
    /// Files have a connection of their own, so that a stalled upload holds up no heartbeat.
    files: Channel,
    bearer: Bearer,
    pub(crate) direct: Option<Arc<BucketClient>>,
    channels: Arc<ChannelFactory>,
    address: String,
    unreachable_advice: Option<&'static str>,
    retry_timeout: Duration,
    traceparent: Option<AsciiMetadataValue>,
    pub(crate) warn: fn(&str),
    version_warning: Arc<Once>,
}

impl Client {
    /// [`Connector::connect`], with the default choices.
    pub async fn connect(server: &str, token: &str) -> Result<Self> {
        Connector::default().connect(server, token).await
    }

    /// [`Connector::lazy`], with the default choices.
    pub fn lazy(server: &str, token: &str) -> Result<Self> {
        Connector::default().lazy(server, token)
    }

    /// Sets how long a call keeps trying while the service is away. Default: 30 seconds.
    pub fn with_retry_timeout(self, retry_timeout: Duration) -> Self {
        Self {
            retry_timeout,
            ..self
        }
    }

    /// A clone that does not share this client's connection.
    pub fn with_own_connection(&self) -> Self {
        Self {
            calls: self.channels.for_calls(),
            ..self.clone()
        }
    }

    /// A clone whose calls are confined to this project or, with none, name no project.
    pub fn in_project(&self, project: Option<ProjectName>) -> Self {
        let mut client = self.clone();
        client.bearer.project = project;
        client
    }

    pub fn project(&self) -> Option<&ProjectName> {
        self.bearer.project.as_ref()
    }

    /// A clone whose jobs become part of this span's trace.
    pub fn within(&self, span: &Span) -> Self {
        let traceparent = Some(span.traceparent()).filter(|text| !text.is_empty());
        Self {
            traceparent: traceparent.and_then(|text| text.parse().ok()),
            ..self.clone()
        }
    }

    pub(crate) fn traced<T>(&self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        if let Some(value) = &self.traceparent {
            request.metadata_mut().insert(trace::HEADER, value.clone());
        }
        request
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    pub fn transport(&self) -> Transport {
        InterceptedService::new(self.calls.clone(), self.bearer.clone())
    }

    pub fn job_service(&self) -> JobServiceClient<Transport> {
        JobServiceClient::new(self.transport()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    pub fn worker_service(&self) -> WorkerServiceClient<Transport> {
        WorkerServiceClient::new(self.transport()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    pub fn artifact_service(&self) -> ArtifactServiceClient<Transport> {
        let transport = InterceptedService::new(self.files.clone(), self.bearer.clone());
        ArtifactServiceClient::new(transport).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    pub fn token_service(&self) -> TokenServiceClient<Transport> {
        TokenServiceClient::new(self.transport())
    }

    pub fn coordinator_service(&self) -> CoordinatorServiceClient<Transport> {
        CoordinatorServiceClient::new(self.transport())
    }

    /// Makes a call that is safe to repeat, and repeats it while the service is away.
    pub async fn call<T, F>(&self, call: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        self.with_retries(|| async { self.reply(call().await) })
            .await
    }

    /// Repeats `step` while it finds the service away, until the retry timeout.
    pub(crate) async fn with_retries<T, F>(&self, step: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let mut backoff = Backoff::default();
        loop {
            match step().await {
                Err(error) => backoff.wait(self, error).await?,
                done => return done,
            }
        }
    }

    pub(crate) fn reply<T>(&self, reply: Result<Response<T>, Status>) -> Result<T> {
        let response = reply.map_err(|status| self.explain(status))?;
        let client = version::current();
        if let Some(server) = version_in(response.metadata()).filter(|server| *server != client) {
            let older = match server < client {
                true => "the coordinator",
                false => "this program",
            };
            self.version_warning.call_once(|| {
                (self.warn)(&format!(
                    "this is Kiln {client} and the coordinator is Kiln {server}; upgrade {older}"
                ));
            });
        }
        Ok(response.into_inner())
    }

    /// Tells the coordinator's own answers from the transport's errors.
    pub(crate) fn explain(&self, status: Status) -> Error {
        let address = &self.address;
        match status.code() {
            _ if status.source().is_some() => self.unreachable(&status),
            Code::Unknown | Code::Cancelled => self.unreachable(&status),
            Code::Unavailable => Error::Unreachable(format!(
                "Kiln at {address} cannot serve this now: {}",
                status.message()
            )),
            Code::Unimplemented => {
                Error::Refused(Status::unimplemented(match version_in(status.metadata()) {
                    Some(server) => format!(
                        "this is Kiln {}, and the coordinator is Kiln {server}, which lacks this call; upgrade the coordinator",
                        version::CURRENT
                    ),
                    None => format!(
                        "the server at {address} lacks this call; check that it runs this version of Kiln"
                    ),
                }))
            }
            _ => Error::Refused(status),
        }
    }

    fn unreachable(&self, status: &Status) -> Error {
        let cause = status
            .source()
            .map_or_else(|| status.message().to_owned(), deepest_cause);
        let advice = match self.address.starts_with("https://") {
            true if cause.contains("UnknownIssuer") => {
                "name the authority that signed its certificate with --ca-cert"
            }
            true if cause.contains("certificate") => {
                "check its certificate, the address and ca_cert"
            }
            true if cause.contains("corrupt message") => {
                "it does not seem to serve TLS, so try http://, which to another machine needs --allow-plaintext"
            }
            false if !cause.contains("refused") => {
                "check the address, and use https:// if it serves TLS"
            }
            _ => "check the address, and that the coordinator runs",
        };
        let advice = self.unreachable_advice.unwrap_or(advice);
        Error::Unreachable(format!(
            "cannot reach Kiln at {}: {cause}; {advice}",
            self.address
        ))
    }
}

fn version_in(metadata: &MetadataMap) -> Option<Version> {
    version::parse(metadata.get(version::HEADER)?.to_str().ok()?)
}

/// The pauses between tries, which grow for as long as the service cannot be reached.
#[derive(Default)]
pub(crate) struct Backoff {
    since: Option<Instant>,
}

impl Backoff {
    /// Pauses before another try, or returns the error if there should be none.
    pub(crate) async fn wait(&mut self, client: &Client, error: Error) -> Result<()> {
        let lasted = self.since.get_or_insert_with(Instant::now).elapsed();
        if !matches!(error, Error::Unreachable(_)) || lasted >= client.retry_timeout {
            return Err(error);
        }
        let pause = lasted.clamp(Duration::from_millis(50), Duration::from_secs(2));
        tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        Ok(())
    }
}

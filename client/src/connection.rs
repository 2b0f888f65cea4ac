//! The connection to a coordinator: its token, its stubs, and retries while it is away.

use std::error::Error as _;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kiln_proto::MAX_MESSAGE_BYTES;
use kiln_proto::v1::artifact_service_client::ArtifactServiceClient;
use kiln_proto::v1::job_service_client::JobServiceClient;
use kiln_proto::v1::token_service_client::TokenServiceClient;
use kiln_proto::v1::worker_service_client::WorkerServiceClient;
use tonic::metadata::AsciiMetadataValue;
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request, Response, Status};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;

use crate::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const KEEPALIVE: Duration = Duration::from_secs(10);
/// Long enough to ride out a coordinator's restart.
const DEFAULT_PATIENCE: Duration = Duration::from_secs(30);

/// A channel that sends the token with every call.
pub type Transport = InterceptedService<Channel, Bearer>;

#[derive(Clone)]
pub struct Bearer(Option<AsciiMetadataValue>);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(value) = &self.0 {
            request
                .metadata_mut()
                .insert("authorization", value.clone());
        }
        Ok(request)
    }
}

/// A handle on a farm. Clones share one connection, which reconnects by itself.
#[derive(Clone)]
pub struct Client {
    transport: Transport,
    endpoint: Arc<Endpoint>,
    bearer: Bearer,
    address: String,
    patience: Duration,
}

impl Client {
    /// Connects to `http://HOST:PORT`, and fails at once if no coordinator answers there.
    pub async fn connect(server: &str, token: &str) -> Result<Self> {
        let client = Self::lazy(server, token)?;
        let mut health = HealthClient::new(client.transport());
        let check = health.check(HealthCheckRequest::default());
        match tokio::time::timeout(CONNECT_TIMEOUT * 2, check).await {
            Ok(Ok(_)) => Ok(client),
            Ok(Err(status)) => Err(client.unreachable(&status)),
            Err(_) => Err(client.unreachable(&Status::unavailable("it does not answer"))),
        }
    }

    /// A client that connects at its first call.
    pub fn lazy(server: &str, token: &str) -> Result<Self> {
        let endpoint = endpoint(server)?
            .connect_timeout(CONNECT_TIMEOUT)
            .http2_keep_alive_interval(KEEPALIVE)
            .keep_alive_timeout(KEEPALIVE);
        let bearer = bearer(token.trim())?;
        Ok(Self {
            transport: InterceptedService::new(endpoint.connect_lazy(), bearer.clone()),
            address: endpoint.uri().to_string().trim_end_matches('/').to_owned(),
            endpoint: Arc::new(endpoint),
            bearer,
            patience: DEFAULT_PATIENCE,
        })
    }

    /// Sets how long a call keeps trying while the service is away. Default: 30 seconds.
    pub fn with_patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// A clone that does not share this client's connection.
    pub fn with_own_connection(&self) -> Self {
        Self {
            transport: InterceptedService::new(self.endpoint.connect_lazy(), self.bearer.clone()),
            ..self.clone()
        }
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    pub fn transport(&self) -> Transport {
        self.transport.clone()
    }

    pub fn job_service(&self) -> JobServiceClient<Transport> {
        JobServiceClient::new(self.transport()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    pub fn worker_service(&self) -> WorkerServiceClient<Transport> {
        WorkerServiceClient::new(self.transport()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    pub fn artifact_service(&self) -> ArtifactServiceClient<Transport> {
        ArtifactServiceClient::new(self.transport()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    pub fn token_service(&self) -> TokenServiceClient<Transport> {
        TokenServiceClient::new(self.transport())
    }

    /// Makes a call that is safe to repeat, and repeats it while the service is away.
    pub async fn call<T, F>(&self, call: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        self.persist(|| async { self.reply(call().await) }).await
    }

    /// Repeats `step` while it finds the service away, for as long as patience lasts.
    pub(crate) async fn persist<T, F>(&self, step: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let mut outage = Outage::default();
        loop {
            match step().await {
                Err(error) => outage.wait(self, error).await?,
                done => return done,
            }
        }
    }

    pub(crate) fn reply<T>(&self, reply: Result<Response<T>, Status>) -> Result<T> {
        reply
            .map(Response::into_inner)
            .map_err(|status| self.explain(status))
    }

    /// Tells the coordinator's own answers from the transport's troubles.
    pub(crate) fn explain(&self, status: Status) -> Error {
        match status.code() {
            Code::Unavailable | Code::Unknown | Code::Cancelled => self.unreachable(&status),
            _ if status.source().is_some() => self.unreachable(&status),
            Code::Unimplemented => Error::Unreachable(format!(
                "the server at {} lacks this call; check that it runs this version of Kiln",
                self.address
            )),
            _ => Error::Refused(status),
        }
    }

    fn unreachable(&self, status: &Status) -> Error {
        let deepest = std::iter::successors(status.source(), |&error| error.source()).last();
        let cause = deepest.map_or_else(|| status.message().to_owned(), ToString::to_string);
        Error::Unreachable(format!(
            "cannot reach Kiln at {}: {cause}; check the address, and that the coordinator runs",
            self.address
        ))
    }
}

/// A run of failures to reach the service.
#[derive(Default)]
pub(crate) struct Outage {
    since: Option<Instant>,
}

impl Outage {
    /// Pauses before another try, or returns the error if there should be none.
    pub async fn wait(&mut self, client: &Client, error: Error) -> Result<()> {
        let lasted = self.since.get_or_insert_with(Instant::now).elapsed();
        if !matches!(error, Error::Unreachable(_)) || lasted >= client.patience {
            return Err(error);
        }
        let pause = lasted.clamp(Duration::from_millis(50), Duration::from_secs(2));
        tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        Ok(())
    }
}

fn endpoint(server: &str) -> Result<Endpoint> {
    let url = match server.split_once("://") {
        None => format!("http://{server}"),
        Some(("http", _)) => server.to_owned(),
        Some((scheme, _)) => {
            let problem = format!("server uses {scheme}://, and only http:// is supported");
            return Err(Error::BadInput(problem));
        }
    };
    let plain = |endpoint: &Endpoint| endpoint.uri().path() == "/" && !url.contains('@');
    let endpoint = Endpoint::from_shared(url.clone()).ok().filter(plain);
    endpoint.ok_or_else(|| Error::BadInput("server must look like http://HOST:PORT".into()))
}

fn bearer(token: &str) -> Result<Bearer> {
    if token.is_empty() {
        return Ok(Bearer(None));
    }
    let mut value: AsciiMetadataValue = format!("Bearer {token}").parse().map_err(|_| {
        Error::BadInput("the token holds characters that no token has; copy it again".into())
    })?;
    value.set_sensitive(true);
    Ok(Bearer(Some(value)))
}

//! An OTLP receiver on loopback, for gRPC and HTTP alike.

use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::routing::post;
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{
    TraceService, TraceServiceServer,
};
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use prost::Message;
use tokio::net::TcpListener;
use tonic::{Request, Response, Status};

/// Ids are in hexadecimal.
#[derive(Clone, Debug)]
pub(crate) struct Received {
    pub service: String,
    pub name: String,
    pub trace: String,
    pub id: String,
    pub parent: String,
    pub error: String,
}

#[derive(Clone)]
pub(crate) struct Collector {
    pub url: String,
    spans: Arc<Mutex<Vec<Received>>>,
}

impl Collector {
    pub(crate) async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let collector = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            spans: Arc::default(),
        };
        let over_http = collector.clone();
        let routes = tonic::service::Routes::new(TraceServiceServer::new(collector.clone()));
        let keep = async move |body: Bytes| over_http.keep(Message::decode(body).unwrap());
        let routes = routes.into_axum_router().route("/v1/traces", post(keep));
        tokio::spawn(axum::serve(listener, routes).into_future());
        collector
    }

    pub(crate) fn spans(&self) -> Vec<Received> {
        self.spans.lock().unwrap().clone()
    }

    fn keep(&self, request: ExportTraceServiceRequest) {
        let hex = |id: &[u8]| Vec::from_iter(id.iter().map(|byte| format!("{byte:02x}"))).concat();
        for batch in request.resource_spans {
            let mut facts = batch.resource.unwrap().attributes.into_iter();
            let service = facts.find(|fact| fact.key == "service.name").unwrap();
            let Some(Value::StringValue(service)) = service.value.unwrap().value else {
                panic!("a service's name is text");
            };
            let spans = batch.scope_spans.into_iter().flat_map(|scope| scope.spans);
            self.spans
                .lock()
                .unwrap()
                .extend(spans.map(|span| Received {
                    service: service.clone(),
                    name: span.name,
                    trace: hex(&span.trace_id),
                    id: hex(&span.span_id),
                    parent: hex(&span.parent_span_id),
                    error: span.status.unwrap_or_default().message,
                }));
        }
    }
}

#[tonic::async_trait]
impl TraceService for Collector {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        self.keep(request.into_inner());
        Ok(Response::new(ExportTraceServiceResponse::default()))
    }
}

//! Logs, and the export of traces by OTLP. Nothing is exported unless an endpoint is set.

mod exporter;

use std::env;
use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use kiln_cli::terminal::note;
use opentelemetry::{KeyValue, global};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::resource::{EnvResourceDetector, ResourceDetector};
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::level_filters::LevelFilter;

use exporter::Exporter;

/// All that a dead collector can cost: the wait at exit for the last spans to leave.
const LAST_EXPORT: Duration = Duration::from_millis(300);

/// An export that is still under way then fails with the runtime, which is no fault of the
/// collector's.
static HAS_ENDED: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    /// One object to a line
    Json,
}

pub(crate) fn start_logging(level: LevelFilter, format: LogFormat) {
    let logs = tracing_subscriber::fmt()
        .with_max_level(level)
        .with_target(false)
        .with_writer(std::io::stderr)
        .log_internal_errors(false);
    match format {
        LogFormat::Text => logs.init(),
        LogFormat::Json => logs.json().flatten_event(true).with_span_list(false).init(),
    }
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// One of the exporter's, which may be set for traces alone.
fn setting(name: &str) -> Option<String> {
    let general = || variable(&format!("OTEL_EXPORTER_OTLP_{name}"));
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}")).or_else(general)
}

fn is_turned_off() -> bool {
    let is =
        |name, word| variable(name).is_some_and(|value| value.trim().eq_ignore_ascii_case(word));
    is("OTEL_SDK_DISABLED", "true") || is("OTEL_TRACES_EXPORTER", "none")
}

/// In the log, if this process keeps one.
fn warn(cause: &impl Display) {
    match LevelFilter::current() {
        LevelFilter::OFF => note(format_args!("warning: no traces are exported: {cause}")),
        _ => tracing::warn!("no traces are exported: {cause}"),
    }
}

/// Exports spans from a thread of its own, until it is dropped.
pub(crate) struct Export(SdkTracerProvider);

impl Export {
    /// Call it inside the runtime. A faulty setting is only a warning, since jobs matter more.
    pub(crate) fn start(default_service: &'static str) -> Option<Self> {
        let endpoint = setting("ENDPOINT").filter(|_| !is_turned_off())?;
        kiln_server::install_crypto();
        let exporter = Exporter::to(&endpoint).inspect_err(warn).ok()?;
        let given = EnvResourceDetector::new().detect();
        let service = variable("OTEL_SERVICE_NAME").map(Into::into);
        let service = service.or(given.get(&"service.name".into()));
        let resource = Resource::builder()
            .with_service_name(service.unwrap_or(default_service.into()))
            .with_attribute(KeyValue::new(
                "service.version",
                kiln_proto::version::CURRENT,
            ));
        let provider = SdkTracerProvider::builder()
            .with_resource(resource.build())
            .with_batch_exporter(exporter)
            .build();
        global::set_tracer_provider(provider.clone());
        Some(Self(provider))
    }
}

impl Drop for Export {
    fn drop(&mut self) {
        // Spans that cannot leave in time are dropped.
        let _ = self.0.shutdown_with_timeout(LAST_EXPORT);
        HAS_ENDED.store(true, Relaxed);
    }
}

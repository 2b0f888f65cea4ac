//! Spans, and the W3C `traceparent` by which a trace follows a job from process to process.
//!
//! A process that exports nothing still passes on the context that it was given.

use std::borrow::Cow;
use std::collections::HashMap;
use std::time::SystemTime;

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanBuilder, Status, TraceContextExt};
use opentelemetry::{Context, KeyValue, Value, global};
use opentelemetry_sdk::propagation::TraceContextPropagator;

pub use opentelemetry::trace::SpanKind;

pub const HEADER: &str = "traceparent";

/// It ends when its last clone is dropped. The default stands for no trace.
#[derive(Clone, Debug, Default)]
pub struct Span(Context);

impl Span {
    /// Another process's span, or no trace if `traceparent` is empty or malformed.
    pub fn remote(traceparent: &str) -> Self {
        let headers = HashMap::from([(HEADER.to_owned(), traceparent.to_owned())]);
        Self(TraceContextPropagator::new().extract_with_context(&Context::new(), &headers))
    }

    pub fn child(&self, name: impl Into<Cow<'static, str>>) -> Self {
        self.start(SpanBuilder::from_name(name))
    }

    /// A child that is one end of a call, or of a job's way through the queue.
    pub fn child_as(&self, kind: SpanKind, name: impl Into<Cow<'static, str>>) -> Self {
        self.start(SpanBuilder::from_name(name).with_kind(kind))
    }

    pub fn child_since(&self, start: SystemTime, name: &'static str) -> Self {
        self.start(SpanBuilder::from_name(name).with_start_time(start))
    }

    fn start(&self, builder: SpanBuilder) -> Self {
        let span = builder.start_with_context(&global::tracer("kiln"), &self.0);
        Self(self.0.with_span(span))
    }

    /// Ends when `work` does.
    pub async fn around<T>(self, work: impl Future<Output = T>) -> T {
        work.await
    }

    pub fn set(&self, key: &'static str, value: impl Into<Value>) -> &Self {
        self.0.span().set_attribute(KeyValue::new(key, value));
        self
    }

    pub fn fail(&self, why: impl ToString) {
        self.0.span().set_status(Status::error(why.to_string()));
    }

    /// Empty if there is no trace.
    pub fn traceparent(&self) -> String {
        let mut headers = HashMap::new();
        TraceContextPropagator::new().inject_context(&self.0, &mut headers);
        headers.remove(HEADER).unwrap_or_default()
    }

    /// Empty if there is no trace.
    pub fn trace_id(&self) -> String {
        let span = self.0.span();
        let valid = Some(span.span_context()).filter(|own| own.is_valid());
        valid.map_or(String::new(), |own| own.trace_id().to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_context_passes_through_a_process_that_exports_nothing() {
        let given = format!("00-{}-{}-01", "0a".repeat(16), "0b".repeat(8));
        let span = Span::remote(&given).child("work");
        assert_eq!(span.traceparent(), given);
        assert_eq!(span.trace_id(), "0a".repeat(16));
        for bad in [
            String::new(),
            given.replace("0a", "00"),
            given.replace("0b", "+b"),
            given.replacen("00", "ff", 1),
            given[..50].to_owned(),
        ] {
            assert_eq!(Span::remote(&bad).child("work").traceparent(), "", "{bad}");
        }
    }
}

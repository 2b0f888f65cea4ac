//! Spans, and the W3C `traceparent` by which a trace follows a job from process to process.
//!
//! A process that exports nothing still passes on the context that it was given.

use std::borrow::Cow;
use std::time::SystemTime;

use opentelemetry::trace::{
    SpanBuilder, SpanContext, SpanId, Status, TraceContextExt, TraceFlags, TraceId, TraceState,
};
use opentelemetry::{Context, KeyValue, Value, global};

pub use opentelemetry::trace::SpanKind;

pub const HEADER: &str = "traceparent";

/// It ends when its last clone is dropped. The default stands for no trace.
#[derive(Clone, Debug, Default)]
pub struct Span(Context);

impl Span {
    /// Another process's span, or no trace if `traceparent` is empty or malformed.
    pub fn remote(traceparent: &str) -> Self {
        let context = |parent| Self(Context::new().with_remote_span_context(parent));
        parse(traceparent).map(context).unwrap_or_default()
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
        self.describe(|own| {
            let (trace, span, flags) = (own.trace_id(), own.span_id(), own.trace_flags());
            format!("00-{trace}-{span}-{:02x}", flags.to_u8())
        })
    }

    /// Empty if there is no trace.
    pub fn trace_id(&self) -> String {
        self.describe(|own| own.trace_id().to_string())
    }

    fn describe(&self, words: fn(&SpanContext) -> String) -> String {
        let span = self.0.span();
        let valid = Some(span.span_context()).filter(|own| own.is_valid());
        valid.map(words).unwrap_or_default()
    }
}

fn parse(traceparent: &str) -> Option<SpanContext> {
    let mut fields = traceparent.trim().split('-');
    let mut next = |digits| {
        let is_hex = |field: &&str| field.bytes().all(|byte| byte.is_ascii_hexdigit());
        let field = fields.next().filter(|field| field.len() == digits);
        field.filter(is_hex)
    };
    next(2).filter(|version| *version != "ff")?;
    let trace = TraceId::from_hex(next(32)?).ok()?;
    let span = SpanId::from_hex(next(16)?).ok()?;
    let flags = TraceFlags::new(u8::from_str_radix(next(2)?, 16).ok()?) & TraceFlags::SAMPLED;
    Some(SpanContext::new(trace, span, flags, true, TraceState::NONE)).filter(SpanContext::is_valid)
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

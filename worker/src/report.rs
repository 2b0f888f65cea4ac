//! An attempt's log and progress on their way to the coordinator. Writing never waits for the
//! network. Each stage of the progress is also a span.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use kiln_proto::trace::Span;
use kiln_proto::v1::{LogLevel, LogLine, LogPosition, Progress};

use crate::leases::Lease;
use crate::link::{Link, patiently};
use crate::log_limit::{Line, LogLimit};

const SEND_EVERY: Duration = Duration::from_millis(100);

pub(crate) struct Reporter<'a> {
    link: &'a Link,
    lease: &'a Lease,
    span: &'a Span,
    pending: Mutex<Pending>,
}

#[derive(Default)]
struct Pending {
    lines: Vec<LogLine>,
    progress: Option<Progress>,
    lines_written: u32,
    limit: LogLimit,
    stage: Option<(String, Span)>,
}

impl Pending {
    fn push(&mut self, (level, text): Line) {
        self.lines_written += 1;
        self.lines.push(LogLine {
            // The request names the attempt.
            position: Some(LogPosition {
                attempt: 0,
                line: self.lines_written,
            }),
            time: None,
            level: level.into(),
            text,
        });
    }

    fn finish(&mut self) {
        (self.progress, self.stage) = (None, None);
        for line in std::mem::take(&mut self.limit).finish() {
            self.push(line);
        }
    }
}

impl<'a> Reporter<'a> {
    pub(crate) fn new(link: &'a Link, lease: &'a Lease, span: &'a Span) -> Self {
        Self {
            link,
            lease,
            span,
            pending: Mutex::default(),
        }
    }

    pub(crate) fn log(&self, level: LogLevel, text: &str) {
        let mut pending = self.pending();
        for line in pending.limit.admit(level, text) {
            pending.push(line);
        }
    }

    pub(crate) fn progress(&self, progress: Progress) {
        self.begin_stage(progress.stage_name());
        self.pending().progress = Some(progress);
    }

    /// Ends the span of the stage before, unless that is this one.
    pub(crate) fn begin_stage(&self, name: &str) {
        let stage = &mut self.pending().stage;
        if stage.as_ref().is_none_or(|(current, _)| current != name) {
            *stage = Some((name.to_owned(), self.span.child(name.to_owned())));
        }
    }

    /// Runs `work`, sending what it reports as it goes, and all of it before returning.
    pub(crate) async fn during<T>(&self, work: impl Future<Output = T>) -> T {
        let keep_sending = async {
            loop {
                tokio::time::sleep(SEND_EVERY).await;
                self.send().await;
            }
        };
        let done = tokio::select! {
            done = work => done,
            never = keep_sending => never,
        };
        self.pending().finish();
        self.send().await;
        done
    }

    /// Lines stay pending until they are acknowledged, so this can be dropped at any point.
    async fn send(&self) {
        let (lines, progress) = {
            let mut pending = self.pending();
            (pending.lines.clone(), pending.progress.take())
        };
        if lines.is_empty() && progress.is_none() {
            return;
        }
        match patiently(|| {
            self.link
                .report(self.lease.attempt, &lines, progress.as_ref())
        })
        .await
        {
            Ok(true) => self.lease.revoke(),
            Ok(false) => {}
            Err(error) => tracing::warn!("{} log lines were refused: {error}", lines.len()),
        }
        self.pending().lines.drain(..lines.len());
    }

    fn pending(&self) -> MutexGuard<'_, Pending> {
        self.pending.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

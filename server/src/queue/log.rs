//! Storing and reading the log lines and progress of attempts.

use kiln_proto::v1::{LogLevel, LogLine, LogPosition, Progress};
use kiln_proto::{AttemptId, JobId};
use prost::Message;

use super::{Queue, RegisteredWorker};
use crate::columns::{Time, column, storable, timestamp};
use crate::{Caller, Result};

const PAGE_LINES: usize = 400;
/// A page ends with the line that passes this. A watcher may get a job with it, and gRPC's clients
/// take 4 MiB unless they are told otherwise.
const PAGE_BYTES: usize = 1 << 20;

/// Whether more lines may have been left for the next page.
pub(super) fn is_full(page: &[LogLine]) -> bool {
    page.len() == PAGE_LINES || page.iter().map(|line| line.text.len()).sum::<usize>() >= PAGE_BYTES
}

impl Queue {
    /// Returns false, and stores nothing, if the attempt no longer holds its job.
    pub(crate) async fn store_report(
        &self,
        worker: &RegisteredWorker,
        attempt: AttemptId,
        lines: &[LogLine],
        progress: Option<Progress>,
    ) -> Result<bool> {
        let held = sqlx::query_scalar(sql!("log_append"))
            .bind(attempt.job.0)
            .bind(attempt.number.cast_signed())
            .bind(worker.id.0)
            .bind(progress.map(|progress| progress.encode_to_vec()))
            .bind(column(lines, |line| {
                line.position.unwrap_or_default().line.cast_signed()
            }))
            .bind(column(lines, |line| {
                line.level().max(LogLevel::Info).to_string()
            }))
            .bind(column(lines, |line| storable(&line.text)))
            .bind(self.lease.as_secs_f64())
            .fetch_one(&self.pool)
            .await?;
        self.announce(false);
        Ok(held)
    }

    /// One page of a job's log.
    pub(crate) async fn log_page(
        &self,
        caller: &Caller,
        id: JobId,
        after: LogPosition,
    ) -> Result<Vec<LogLine>> {
        self.require_job(caller, id).await?;
        self.log_of_known_job(id, after).await
    }

    /// For a job that the caller has been found to reach.
    pub(super) async fn log_of_known_job(
        &self,
        id: JobId,
        after: LogPosition,
    ) -> Result<Vec<LogLine>> {
        let rows: Vec<(i32, i32, Time, String, String)> = sqlx::query_as(sql!("log_read"))
            .bind(id.0)
            .bind(i64::from(after.attempt))
            .bind(i64::from(after.line))
            .bind(PAGE_LINES as i64)
            .fetch_all(&self.pool)
            .await?;
        let mut bytes = 0;
        rows.into_iter()
            .take_while(|(.., text)| {
                let has_room = bytes < PAGE_BYTES;
                bytes += text.len();
                has_room
            })
            .map(|(attempt, line, time, level, text)| {
                Ok(LogLine {
                    position: Some(LogPosition {
                        attempt: attempt.cast_unsigned(),
                        line: line.cast_unsigned(),
                    }),
                    time: Some(timestamp(time)),
                    level: level.parse::<LogLevel>()?.into(),
                    text,
                })
            })
            .collect()
    }
}

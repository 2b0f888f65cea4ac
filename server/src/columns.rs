//! Conversions between database columns and the API's values.

use std::time::Duration;

use kiln_proto::{AttemptId, JobId};
use prost::Message;
use sqlx::postgres::types::PgInterval;
use sqlx::types::chrono::{DateTime, Utc};
use uuid::Uuid;

use crate::Result;

pub(crate) type Time = DateTime<Utc>;

pub(crate) fn timestamp(time: Time) -> prost_types::Timestamp {
    std::time::SystemTime::from(time).into()
}

/// For the difference of two times, which has no months. A negative one is zero.
pub(crate) fn duration(interval: PgInterval) -> Duration {
    let micros = i64::from(interval.days) * 86_400_000_000 + interval.microseconds;
    Duration::from_micros(micros.try_into().unwrap_or(0))
}

pub(crate) fn decode<M: Message + Default>(bytes: &[u8]) -> Result<M> {
    Ok(M::decode(bytes)?)
}

pub(crate) fn decode_optional<M: Message + Default>(bytes: Option<Vec<u8>>) -> Result<Option<M>> {
    bytes.as_deref().map(decode).transpose()
}

pub(crate) fn attempt_id(job: Uuid, number: i32) -> AttemptId {
    AttemptId {
        job: JobId(job),
        number: number.cast_unsigned(),
    }
}

/// One field of every row, as an array for `unnest`.
pub(crate) fn column<'a, R, T>(rows: &'a [R], field: impl Fn(&'a R) -> T) -> Vec<T> {
    rows.iter().map(field).collect()
}

/// An empty string in the API is NULL in the database.
pub(crate) fn non_empty(text: &str) -> Option<&str> {
    (!text.is_empty()).then_some(text)
}

/// Postgres cannot store NUL in text.
pub(crate) fn storable(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}

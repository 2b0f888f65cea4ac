//! Conversions between the API's durations and Rust's.

use std::time::Duration;

/// Saturates, so that validation can refuse an absurd value by name.
pub fn to_wire(duration: Duration) -> prost_types::Duration {
    prost_types::Duration {
        seconds: duration.as_secs().try_into().unwrap_or(i64::MAX),
        nanos: duration.subsec_nanos().cast_signed(),
    }
}

/// An unset or negative duration is zero.
pub fn from_wire(duration: Option<prost_types::Duration>) -> Duration {
    duration.and_then(|d| d.try_into().ok()).unwrap_or_default()
}

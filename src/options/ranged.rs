//! Parsing an option's value that must lie in a range.

use std::error::Error;
use std::ops::RangeInclusive;
use std::str::FromStr;

#[derive(Debug, thiserror::Error)]
pub(crate) enum RangeError {
    #[error(transparent)]
    Malformed(Box<dyn Error + Send + Sync>),
    /// With the rule that the value breaks.
    #[error("{0}")]
    Outside(&'static str),
}

pub(crate) fn parse_within<P, T>(
    text: &str,
    range: RangeInclusive<T>,
    rule: &'static str,
) -> Result<T, RangeError>
where
    P: FromStr<Err: Into<Box<dyn Error + Send + Sync>>> + Into<T>,
    T: PartialOrd,
{
    let parsed = text
        .parse::<P>()
        .map_err(|error| RangeError::Malformed(error.into()))?;
    let value = Some(parsed.into()).filter(|value| range.contains(value));
    value.ok_or(RangeError::Outside(rule))
}

//! The matrix file's keys.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use crate::values::{Many, Parsed};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct MatrixFile {
    /// The name of GitHub's output.
    #[serde(default = "default_output")]
    pub output: String,
    #[serde(default)]
    pub os: Many<String>,
    #[serde(default)]
    pub events: Many<String>,
    pub runner: ByOs<String>,
    pub timeout: ByOs<Parsed<Timeout>>,
    /// The template of a row that no override gives another.
    pub job: Option<String>,
    pub axes: Vec<Axis>,
    #[serde(default)]
    pub options: Vec<Options>,
    #[serde(default)]
    pub rules: Vec<Rule>,
    #[serde(default)]
    pub extra: Vec<Extra>,
    #[serde(default)]
    pub overrides: Vec<Override>,
    #[serde(default)]
    pub runners: BTreeMap<String, Runner>,
    /// Each has the keys of a job file.
    #[serde(default)]
    pub jobs: BTreeMap<String, Map<String, Value>>,
}

impl MatrixFile {
    /// Only then do its rows say whether they are expected to fail.
    pub(crate) fn expects_failures(&self) -> bool {
        (self.overrides.iter()).any(|one| one.expect_failure.is_some())
    }
}

fn default_output() -> String {
    "matrix".into()
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Axis {
    pub name: String,
    pub values: Many<Scalar>,
}

/// Renames or drops one value of an axis, by the row's value on another.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Options {
    pub axis: String,
    pub value: String,
    pub by: String,
    /// In the order that they join the name.
    #[serde(default)]
    pub flags: Many<String>,
    pub set: BTreeMap<String, Many<String>>,
}

/// The values that match, by axis.
pub(crate) type Selector = BTreeMap<String, Many<Scalar>>;

/// An empty list matches anything.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct When {
    pub os: Many<String>,
    pub event: Many<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Rule {
    #[serde(default)]
    pub when: When,
    pub include: Option<Selector>,
    pub exclude: Option<Selector>,
    pub reason: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Extra {
    #[serde(default)]
    pub when: When,
    /// A list makes a row of each of its values.
    pub row: Selector,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Override {
    #[serde(default)]
    pub when: When,
    #[serde(default, rename = "match")]
    pub rows: Selector,
    pub runner: Option<String>,
    pub timeout: Option<Parsed<Timeout>>,
    pub job: Option<String>,
    pub expect_failure: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Runner {
    /// Default: `runner=NAME`.
    pub labels: Option<BTreeMap<String, String>>,
    /// Where a row goes if it runs out of memory here.
    pub larger: Option<String>,
}

/// One value, or a table with one for each OS.
pub(crate) enum ByOs<T> {
    All(T),
    Each(BTreeMap<String, T>),
}

impl<T> ByOs<T> {
    pub(crate) fn get(&self, os: &str) -> Option<&T> {
        match self {
            Self::All(value) => Some(value),
            Self::Each(values) => values.get(os),
        }
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for ByOs<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            table @ Value::Object(_) => serde_json::from_value(table).map(Self::Each),
            one => serde_json::from_value(one).map(Self::All),
        }
        .map_err(Error::custom)
    }
}

/// A string, a whole number or a boolean. It keeps its type, and is matched by its text.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) struct Scalar(pub Value);

#[derive(Debug, thiserror::Error)]
pub(crate) enum NotScalar {
    #[error("put {0} in quotes, since a version such as 3.10 would lose its zero")]
    Fraction(Value),
    #[error("{0} must be a string, a whole number or a boolean")]
    Other(Value),
}

impl TryFrom<Value> for Scalar {
    type Error = NotScalar;

    fn try_from(value: Value) -> Result<Self, NotScalar> {
        match value {
            Value::Number(_) if value.is_f64() => Err(NotScalar::Fraction(value)),
            Value::String(_) | Value::Number(_) | Value::Bool(_) => Ok(Self(value)),
            _ => Err(NotScalar::Other(value)),
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Value::String(text) => f.write_str(text),
            other => other.fmt(f),
        }
    }
}

/// A bare number is minutes, as it is to GitHub.
#[derive(Clone, Copy)]
pub(crate) struct Timeout(pub Duration);

impl Timeout {
    pub(crate) fn minutes(self) -> u64 {
        (self.0.as_secs_f64() / 60.0).ceil() as u64
    }
}

impl FromStr for Timeout {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let minutes = text
            .parse()
            .map(|minutes: u32| Duration::from_secs(60) * minutes);
        let limit = minutes.or_else(|_| humantime::parse_duration(text)).ok();
        let limit = limit.filter(|limit| !limit.is_zero()).map(Self);
        limit.ok_or("write whole minutes above 0, or a duration such as \"45s\"")
    }
}

impl fmt::Display for Timeout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

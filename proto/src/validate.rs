//! The checks that many fields share, and the error that they give.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::Roles;
use crate::v1::{
    Capabilities, CreateTokenRequest, GetStatisticsRequest, ListAuditEventsRequest,
    ListJobsRequest, ReadBenchmarkRequest,
};

pub(crate) const MAX_TEXT_BYTES: usize = 255;
const MAX_PATH_BYTES: usize = 1024;
const MAX_LABELS: usize = 64;
const DAY: Duration = Duration::from_secs(24 * 60 * 60);
pub(crate) const MAX_SLOTS: u32 = 1 << 20;
pub(crate) const MAX_MEMORY_BYTES: u64 = 1 << 50;

/// A field whose value cannot be accepted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field} {problem}")]
pub struct Invalid {
    pub field: String,
    pub problem: String,
}

impl Invalid {
    pub fn new(field: impl Into<String>, problem: impl Into<String>) -> Self {
        Self {
            field: field.into(),
            problem: problem.into(),
        }
    }

    pub fn missing(field: &str) -> Self {
        Self::new(field, "is missing")
    }

    /// Places the field inside `parent`.
    pub fn within(self, parent: &str) -> Self {
        Self::new(format!("{parent}.{}", self.field), self.problem)
    }
}

impl From<Invalid> for tonic::Status {
    fn from(error: Invalid) -> Self {
        Self::invalid_argument(error.to_string())
    }
}

pub(crate) fn ensure(holds: bool, field: &str, problem: &str) -> Result<(), Invalid> {
    holds
        .then_some(())
        .ok_or_else(|| Invalid::new(field, problem))
}

pub(crate) fn at_most(field: &str, value: u64, limit: u64) -> Result<(), Invalid> {
    if value <= limit {
        return Ok(());
    }
    Err(Invalid::new(
        field,
        format!("is {value}; the most is {limit}"),
    ))
}

/// One short line, possibly empty.
pub(crate) fn text(field: &str, value: &str) -> Result<(), Invalid> {
    let short = value.len() <= MAX_TEXT_BYTES;
    ensure(short, field, "must be at most 255 bytes long")?;
    let plain = !value.contains(char::is_control);
    ensure(plain, field, "must not hold control characters")
}

/// The name of a queue, tool or label.
pub(crate) fn word(field: &str, value: &str) -> Result<(), Invalid> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_./+".contains(c);
    if (1..=MAX_TEXT_BYTES).contains(&value.len()) && value.chars().all(allowed) {
        return Ok(());
    }
    let problem = format!(
        "has the name {:?}; use 1 to 255 letters, digits and - _ . / +",
        format!("{value:.40}")
    );
    Err(Invalid::new(field, problem))
}

pub(crate) fn labels(field: &str, labels: &BTreeMap<String, String>) -> Result<(), Invalid> {
    let few = labels.len() <= MAX_LABELS;
    ensure(few, field, "must have at most 64 entries")?;
    labels.iter().try_for_each(|(key, value)| {
        word(field, key)?;
        text(&format!("{field}.{key}"), value)
    })
}

pub(crate) fn duration(
    field: &str,
    value: Option<prost_types::Duration>,
    max_days: u32,
) -> Result<(), Invalid> {
    let value = value.unwrap_or_default();
    let normal = (0..1_000_000_000).contains(&value.nanos);
    ensure(normal, field, "must have from 0 to 999,999,999 nanos")?;
    match Duration::try_from(value) {
        Ok(value) if value <= DAY * max_days => Ok(()),
        _ => Err(Invalid::new(
            field,
            format!("must be from 0 to {max_days} days"),
        )),
    }
}

pub(crate) fn cost(cost: f64) -> Result<(), Invalid> {
    let valid = cost.is_finite() && cost >= 0.0;
    ensure(valid, "estimated_cost", "must be a number, 0 or above")
}

/// A path that stays inside any folder that it is joined to.
pub(crate) fn relative_path(field: &str, path: &str) -> Result<(), Invalid> {
    let good_part = |part: &str| {
        !matches!(part, "" | "." | "..") && part.len() <= MAX_TEXT_BYTES && !part.contains('\0')
    };
    if path.len() > MAX_PATH_BYTES || !path.split('/').all(good_part) {
        let problem = format!("{path:?} must be a relative path without . or ..");
        return Err(Invalid::new(field, problem));
    }
    Ok(())
}

impl Capabilities {
    pub fn validate(&self) -> Result<(), Invalid> {
        ensure(!self.queues.is_empty(), "queues", "must name a queue")?;
        self.queues.iter().try_for_each(|q| word("queues", q))?;
        ensure(self.slots > 0, "slots", "must be at least 1")?;
        at_most("slots", self.slots.into(), MAX_SLOTS.into())?;
        ensure(self.memory_bytes > 0, "memory", "must be above 0")?;
        at_most("memory", self.memory_bytes, MAX_MEMORY_BYTES)?;
        labels("labels", &self.labels)?;
        let is_version = self.version.is_empty() || crate::version::parse(&self.version).is_some();
        ensure(is_version, "version", "must be like 0.2.0")?;
        labels("engines", &self.engines)?;
        labels("tools", &self.tools)
    }
}

impl CreateTokenRequest {
    /// Checks every field, and returns the roles that it asks for.
    pub fn checked_roles(&self) -> Result<Roles, Invalid> {
        text("name", &self.name)?;
        duration("lifetime", self.lifetime, 36_500)?;
        at_most("project_roles", self.project_roles.len() as u64, 1000)?;
        let roles = Roles::parse(self.role(), &self.project_roles)?;
        ensure(!roles.is_empty(), "role", "is missing").map(|()| roles)
    }
}

impl ListAuditEventsRequest {
    pub fn validate(&self) -> Result<(), Invalid> {
        text("actor", &self.actor)?;
        at_most("page_size", self.page_size.into(), 1000)
    }
}

impl ListJobsRequest {
    pub fn validate(&self) -> Result<(), Invalid> {
        text("search", &self.search)?;
        text("kind", &self.kind)?;
        text("queue", &self.queue)?;
        labels("labels", &self.labels)?;
        at_most("page_size", self.page_size.into(), 1000)
    }
}

impl GetStatisticsRequest {
    pub fn validate(&self) -> Result<(), Invalid> {
        duration("window", self.window, 7)
    }
}

impl ReadBenchmarkRequest {
    pub fn validate(&self) -> Result<(), Invalid> {
        text("benchmark", &self.benchmark)?;
        text("machine_class", &self.machine_class)?;
        text("metric", &self.metric)?;
        labels("labels", &self.labels)?;
        at_most("limit", self.limit.into(), 1000)
    }
}

//! A job request's defaults and validation.

use std::time::Duration;

use crate::kinds::gather::dataset_label;
use crate::v1::{Job, JobRequest, JobSpec, JobState, Requirements};
use crate::validate::{self, MAX_MEMORY_BYTES, MAX_SLOTS, at_most, ensure};
use crate::{Invalid, time};

pub const DEFAULT_QUEUE: &str = "default";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60 * 60);
const DEFAULT_MAX_ATTEMPTS: u32 = 3;
const DEFAULT_BACKOFF: Duration = Duration::from_secs(1);

impl JobRequest {
    /// How a queue's name starts if a command's own worker serves it, for that command's one job.
    pub const ONE_OFF_QUEUE: &str = "own-programs/";

    /// A request for `spec` with every other field at its default.
    pub fn new(spec: impl Into<JobSpec>) -> Self {
        Self {
            spec: Some(spec.into()),
            ..Self::default()
        }
    }

    /// Checks every field, and fills in those that were left unset.
    pub fn normalized(mut self) -> Result<Self, Invalid> {
        if self.queue.is_empty() {
            DEFAULT_QUEUE.clone_into(&mut self.queue);
        }
        self.timeout.get_or_insert(time::to_wire(DEFAULT_TIMEOUT));
        let requirements = self.requirements.get_or_insert_default();
        requirements.slots = requirements.slots.max(1);
        if let Some(file) = self.spec.as_ref().and_then(JobSpec::dataset) {
            requirements.labels.extend([dataset_label(&file.name)?]);
        }
        for tool in self.spec.iter().flat_map(JobSpec::tools) {
            if !requirements.tools.iter().any(|listed| listed == tool) {
                requirements.tools.push(tool.to_owned());
            }
        }
        if self.spec.as_ref().is_some_and(JobSpec::is_benchmark) {
            requirements.exclusive.get_or_insert(true);
        }
        let retry = self.retry.get_or_insert_default();
        retry.backoff.get_or_insert(time::to_wire(DEFAULT_BACKOFF));
        if retry.max_attempts == 0 {
            retry.max_attempts = DEFAULT_MAX_ATTEMPTS;
        }

        at_most("retry.max_attempts", retry.max_attempts.into(), 100)?;
        validate::duration("retry.backoff", retry.backoff, 1)?;
        check_requirements(requirements).map_err(|error| error.within("requirements"))?;
        validate::text("name", &self.name)?;
        validate_queue_name(&self.queue)?;
        validate::labels("labels", &self.labels)?;
        validate::text("idempotency_key", &self.idempotency_key)?;
        validate::duration("timeout", self.timeout, 30)?;
        ensure(!self.time_limit().is_zero(), "timeout", "must be above 0")?;
        validate::cost(self.estimated_cost)?;
        self.required_spec()?.validate()?;
        Ok(self)
    }

    pub fn required_spec(&self) -> Result<&JobSpec, Invalid> {
        self.spec.as_ref().ok_or_else(|| Invalid::missing("spec"))
    }

    pub fn time_limit(&self) -> Duration {
        time::from_wire(self.timeout)
    }

    pub fn slots(&self) -> u32 {
        self.requirements.as_ref().map_or(1, |needs| needs.slots)
    }

    pub fn is_exclusive(&self) -> bool {
        self.requirements
            .as_ref()
            .is_some_and(Requirements::exclusive)
    }

    pub fn memory_bytes(&self) -> u64 {
        self.requirements
            .as_ref()
            .map_or(0, |needs| needs.memory_bytes)
    }
}

impl Job {
    /// Why its request cannot be submitted again, if it cannot.
    pub fn why_no_retry(&self) -> Option<String> {
        let (id, state) = (&self.id, self.state());
        if !matches!(state, JobState::Failed | JobState::Cancelled) {
            return Some(format!(
                "job {id} is in state {state}; only a failed or cancelled job can be retried"
            ));
        }
        let is_one_off = self
            .request
            .as_ref()?
            .queue
            .starts_with(JobRequest::ONE_OFF_QUEUE);
        is_one_off.then(|| {
            format!("the command of job {id} brought its own programs, as with --clang_path, or read a table in place, so run that command again")
        })
    }

    pub fn can_be_retried(&self) -> bool {
        self.why_no_retry().is_none()
    }
}

pub fn validate_queue_name(name: &str) -> Result<(), Invalid> {
    validate::word("queue", name)
}

pub fn validate_pool_name(name: &str) -> Result<(), Invalid> {
    validate::word("pool", name)
}

fn check_requirements(needs: &Requirements) -> Result<(), Invalid> {
    at_most("slots", needs.slots.into(), MAX_SLOTS.into())?;
    at_most("memory", needs.memory_bytes, MAX_MEMORY_BYTES)?;
    validate::labels("labels", &needs.labels)?;
    needs
        .tools
        .iter()
        .try_for_each(|tool| validate::word("tools", tool))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::v1::NoopSpec;

    fn refused_field(change: fn(&mut JobRequest)) -> String {
        let mut request = JobRequest::new(NoopSpec::default());
        change(&mut request);
        request.normalized().unwrap_err().field
    }

    #[test]
    fn normalizing_fills_defaults_once() {
        let once = JobRequest::new(NoopSpec::default()).normalized().unwrap();
        assert_eq!((once.queue.as_str(), once.slots()), ("default", 1));
        assert_eq!(once.time_limit(), Duration::from_secs(3600));
        assert_eq!(once.clone().normalized().unwrap(), once);
    }

    #[test]
    fn a_refusal_names_its_field() {
        assert_eq!(refused_field(|r| r.spec = None), "spec");
        assert_eq!(refused_field(|r| r.queue = "a b".into()), "queue");
        assert_eq!(refused_field(|r| r.name = "a\0".into()), "name");
        assert_eq!(
            refused_field(|r| r.estimated_cost = f64::NAN),
            "estimated_cost"
        );
        for change in [
            |r: &mut JobRequest| r.timeout = Some(time::to_wire(Duration::ZERO)),
            |r: &mut JobRequest| r.timeout = Some(time::to_wire(Duration::MAX)),
            |r: &mut JobRequest| r.timeout.get_or_insert_default().seconds = -1,
            |r: &mut JobRequest| {
                r.timeout = Some(prost_types::Duration {
                    seconds: 1,
                    nanos: -1,
                })
            },
        ] {
            assert_eq!(refused_field(change), "timeout");
        }
        assert_eq!(
            refused_field(|r| r.requirements.get_or_insert_default().memory_bytes = u64::MAX),
            "requirements.memory"
        );
    }
}

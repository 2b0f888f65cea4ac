//! The rules of a `noop` spec.

use crate::Invalid;
use crate::request::check_cost;
use crate::v1::job_spec::Kind;
use crate::v1::{JobSpec, NoopSpec};
use crate::validate::{self, MAX_MEMORY_BYTES, at_most, ensure};

/// Protobuf decoders refuse messages nested 100 deep, and each generation takes two levels.
const MAX_GENERATIONS: u32 = 32;
/// Bounds the worker's memory. The coordinator's own limit is lower by default.
const MAX_CHILDREN: u64 = 1_000_000;

impl NoopSpec {
    pub(super) fn validate(&self) -> Result<(), Invalid> {
        self.validate_generation(0)
    }

    fn validate_generation(&self, generation: u32) -> Result<(), Invalid> {
        let shallow = generation <= MAX_GENERATIONS;
        ensure(shallow, "children", "must nest at most 32 deep")?;
        validate::duration("sleep", self.sleep, 30)?;
        at_most("allocate", self.allocate_bytes, MAX_MEMORY_BYTES)?;
        let count = self.children.iter().map(|group| u64::from(group.count));
        at_most("children.count", count.sum(), MAX_CHILDREN)?;
        self.children.iter().try_for_each(|group| {
            check_cost(group.estimated_cost)?;
            let mut spec = group.spec.iter();
            spec.try_for_each(|spec| spec.validate_generation(generation + 1))
        })
    }
}

impl From<NoopSpec> for JobSpec {
    fn from(spec: NoopSpec) -> Self {
        Self {
            kind: Some(Kind::Noop(spec)),
        }
    }
}

//! The `noop` kind.

use serde::{Deserialize, Serialize};

use crate::v1::NoopSpec;
use crate::validate::{self, MAX_MEMORY_BYTES, at_most, ensure};
use crate::{Input, Invalid, Spec};

pub const OUTPUT_FILE: &str = "output.txt";

/// Protobuf decoders refuse messages nested 100 deep, and each generation takes two levels.
const MAX_GENERATIONS: u32 = 32;
/// Bounds the worker's memory. The coordinator's own limit is lower by default.
const MAX_CHILDREN: u64 = 1_000_000;

impl Spec for NoopSpec {
    type Summary = Summary;

    fn validate(&self) -> Result<(), Invalid> {
        self.validate_generation(0)
    }

    fn inputs(&self) -> Result<Vec<Input>, Invalid> {
        Ok(Vec::new())
    }

    fn outputs(&self) -> Vec<&str> {
        Vec::from_iter((!self.output.is_empty()).then_some(OUTPUT_FILE))
    }

    fn is_cacheable(&self) -> bool {
        self.cacheable && self.children.is_empty()
    }
}

impl NoopSpec {
    fn validate_generation(&self, generation: u32) -> Result<(), Invalid> {
        let shallow = generation <= MAX_GENERATIONS;
        ensure(shallow, "children", "must nest at most 32 deep")?;
        validate::duration("sleep", self.sleep, 30)?;
        at_most("allocate", self.allocate_bytes, MAX_MEMORY_BYTES)?;
        let count = self.children.iter().map(|group| u64::from(group.count));
        at_most("children.count", count.sum(), MAX_CHILDREN)?;
        self.children.iter().try_for_each(|group| {
            validate::cost(group.estimated_cost)?;
            let mut spec = group.spec.iter();
            spec.try_for_each(|spec| spec.validate_generation(generation + 1))
        })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Summary {
    /// With the number of the attempt that succeeded.
    Ran { attempt: u32 },
    /// How its children ended.
    Children {
        succeeded: usize,
        failed: usize,
        cancelled: usize,
    },
}

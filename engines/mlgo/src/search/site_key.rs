//! Groups call sites by their features, which are all that clang says of them.

use crate::channel::Site;

/// How alike sites must be. Each includes the features of those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Granularity {
    /// The same function is called, and simplifies in the same way.
    Callee,
    /// From a similar function.
    Caller,
    /// At one moment of that function's inlining.
    Site,
}

/// The callee's block count is left out, since some versions of clang hide it. So are the module's
/// totals, which any earlier change would shift.
const FEATURES: [&str; 12] = [
    "callee_conditionally_executed_blocks",
    "is_multiple_blocks",
    "callsite_cost",
    "call_penalty",
    "lowered_call_arg_setup",
    "unsimplified_common_instructions",
    "inlining_default",
    "callsite_height",
    "caller_users",
    "caller_basic_block_count",
    "caller_conditionally_executed_blocks",
    "callee_users",
];

impl Granularity {
    pub(crate) const ALL: [Self; 3] = [Self::Callee, Self::Caller, Self::Site];

    fn features(self) -> &'static [&'static str] {
        match self {
            Self::Callee => &FEATURES[..7],
            Self::Caller => &FEATURES[..9],
            Self::Site => &FEATURES,
        }
    }

    /// Broad moves go first, as they save more when they are right.
    pub(crate) fn weight(self) -> f64 {
        match self {
            Self::Callee => 1.0,
            Self::Caller => 0.25,
            Self::Site => 0.1,
        }
    }
}

/// The features that a granularity compares. Sites with equal keys are decided together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SiteKey(Granularity, [i64; FEATURES.len()]);

impl SiteKey {
    pub(crate) fn of(site: Site, granularity: Granularity) -> Self {
        let mut values = [0; FEATURES.len()];
        for (value, feature) in values.iter_mut().zip(granularity.features()) {
            *value = site.get(feature);
        }
        Self(granularity, values)
    }
}

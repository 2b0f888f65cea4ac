//! Call sites as clang describes them: by numbers, without names.

use crate::hash::hash_of;

/// The heuristic's own answer for a site.
pub(crate) const DEFAULT: &str = "inlining_default";
pub(crate) const BLOCK_COUNT: &str = "callee_basic_block_count";

/// What is the same for all calls of one function that simplify it in the same way.
const OF_CALLEE: [&str; 9] = [
    "callee_conditionally_executed_blocks",
    "callsite_cost",
    "call_penalty",
    "lowered_call_arg_setup",
    "unsimplified_common_instructions",
    "simplified_instructions",
    "is_multiple_blocks",
    "num_loops",
    "sroa_savings",
];

/// The call sites of one module, in the order that clang offered them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sites {
    pub features: Vec<String>,
    /// For each site, a value for each feature.
    pub values: Vec<i64>,
    pub answers: Vec<bool>,
}

/// One call site.
#[derive(Clone, Copy)]
pub(crate) struct Site<'a> {
    features: &'a [String],
    values: &'a [i64],
}

impl Site<'_> {
    /// 0 for a feature that this clang lacks.
    pub(crate) fn get(self, feature: &str) -> i64 {
        let column = self.features.iter().position(|name| name == feature);
        column.map_or(0, |column| self.values[column])
    }

    pub(crate) fn heuristic_inlines(self) -> bool {
        self.get(DEFAULT) != 0
    }

    /// Equal for sites that seem to call the same function.
    pub(crate) fn callee_key(self) -> u64 {
        hash_of(OF_CALLEE.map(|feature| self.get(feature) as u64))
    }

    /// Of all that clang says, except the two features that depend on how it is asked.
    pub(crate) fn digest(self) -> u64 {
        let named = self.features.iter().zip(self.values);
        let sure = named.filter(|(name, _)| *name != DEFAULT && *name != BLOCK_COUNT);
        hash_of(sure.map(|(_, &value)| value as u64))
    }
}

impl Sites {
    pub(crate) fn site(&self, index: usize) -> Site<'_> {
        let width = self.features.len();
        Site {
            features: &self.features,
            values: &self.values[index * width..][..width],
        }
    }

    /// The site that waits for its answer.
    pub(crate) fn asked(&self) -> Site<'_> {
        self.site(self.answers.len())
    }

    /// The sites that have been answered.
    pub(crate) fn iter(&self) -> impl Iterator<Item = Site<'_>> {
        (0..self.answers.len()).map(|index| self.site(index))
    }

    pub(crate) fn set(&mut self, index: usize, feature: &str, value: i64) {
        if let Some(column) = self.features.iter().position(|name| name == feature) {
            self.values[index * self.features.len() + column] = value;
        }
    }

    /// Clang 19 writes the heuristic's answer over the block count, which is then unknown, and 0.
    pub(crate) fn move_misplaced_default(&mut self) {
        let (index, default) = (self.answers.len(), self.asked().get(BLOCK_COUNT));
        self.set(index, DEFAULT, default);
        self.set(index, BLOCK_COUNT, 0);
    }
}

//! What Kiln's policies decide on: clang's features, the module's traits, and some figures from the module's earlier
//! sites. Stored policies name these inputs, so none may change its meaning.
//!
//! Neither the heuristic's answer nor the callee's block count is among them. So a policy costs no
//! second analysis, and works in one run of clang 19.

use std::collections::HashMap;

use super::Traits;
use crate::sites::{Site, Sites};

pub(crate) const INPUTS: [&str; 40] = [
    "cost_estimate",
    "callee_users",
    "last_call_to_static_bonus",
    "callee_conditionally_executed_blocks",
    "caller_users",
    "caller_basic_block_count",
    "caller_conditionally_executed_blocks",
    "callsite_height",
    "callsite_cost",
    "call_penalty",
    "call_argument_setup",
    "lowered_call_arg_setup",
    "indirect_call_penalty",
    "jump_table_penalty",
    "case_cluster_penalty",
    "switch_penalty",
    "unsimplified_common_instructions",
    "simplified_instructions",
    "sroa_savings",
    "sroa_losses",
    "load_elimination",
    "num_loops",
    "dead_blocks",
    "constant_args",
    "constant_offset_ptr_args",
    "nr_ctant_params",
    "is_multiple_blocks",
    "threshold",
    "is_callee_avail_external",
    "is_caller_avail_external",
    // From here on they are Kiln's, in the order of `History::inputs`.
    "cost_of_all_calls",
    "callee_cost",
    "like_calls_inlined",
    "like_calls_refused",
    "share_of_free_calls",
    "share_of_last_static_calls",
    "earlier_calls_of_caller",
    "calls_per_function",
    "has_inline_functions",
    "has_unwind_tables",
];
/// How many of them are clang's.
pub(super) const FROM_CLANG: usize = 30;

pub(super) const INLINE_FUNCTIONS: usize = 38;
pub(crate) const UNWIND_TABLES: usize = 39;

pub(crate) type Inputs = [f32; INPUTS.len()];

/// Counts over the sites of a module that have been answered.
#[derive(Default)]
pub(crate) struct History {
    traits: Traits,
    seen: usize,
    free_calls: u32,
    last_static_calls: u32,
    /// How many sites with each callee's key were refused, and how many inlined.
    callees: HashMap<u64, [u32; 2]>,
    /// How many sites in a row have seemed to be in one caller.
    run: u32,
}

fn caller(site: Site) -> [i64; 2] {
    ["callsite_height", "caller_users"].map(|feature| site.get(feature))
}

impl History {
    pub(crate) fn new(traits: Traits) -> Self {
        Self {
            traits,
            ..Self::default()
        }
    }

    /// For the site at `index`, which is no earlier than that of the last call.
    pub(crate) fn inputs(&mut self, sites: &Sites, index: usize) -> Inputs {
        for earlier in self.seen..index {
            let site = sites.site(earlier);
            self.free_calls += u32::from(site.get("cost_estimate") <= 0);
            self.last_static_calls += u32::from(site.get("last_call_to_static_bonus") != 0);
            let answers = self.callees.entry(site.callee_key()).or_default();
            answers[usize::from(sites.answers[earlier])] += 1;
            let same_caller = caller(site) == caller(sites.site(earlier + 1));
            self.run = if same_caller { self.run + 1 } else { 0 };
        }
        self.seen = index;

        let site = sites.site(index);
        let get = |feature| site.get(feature) as f32;
        let [refused, inlined] = self.callees.get(&site.callee_key()).unwrap_or(&[0; 2]);
        // Rounded, and drawn towards 0 at first, so that they do not tell one module from another.
        let share = |count: u32| (count as f32 / (index + 10) as f32 * 10.0).round();
        let own = [
            get("cost_estimate") * (get("callee_users") - 1.0).max(1.0),
            get("cost_estimate") - get("callsite_cost"),
            *inlined as f32,
            *refused as f32,
            share(self.free_calls),
            share(self.last_static_calls),
            self.run as f32,
            (get("edge_count") / get("node_count").max(1.0)).round(),
            self.traits.has_inline_functions.into(),
            self.traits.has_unwind_tables.into(),
        ];
        std::array::from_fn(|input| match input.checked_sub(FROM_CLANG) {
            Some(input) => own[input],
            None => get(INPUTS[input]),
        })
    }
}

//! The flags, and the keys of a `[pair.rules]` table, that say what counts as a regression.

use kiln_proto::v1::RegressionRules;
use kiln_proto::{Invalid, Threshold};
use serde::Deserialize;

use crate::values::{self, Parsed};

#[derive(Debug, Default, clap::Args, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Rules {
    /// A change for the worse is a regression beyond this; repeatable [default: 5%]
    #[arg(long, value_name = "[METRIC=]PERCENT")]
    #[serde(deserialize_with = "values::one_or_more")]
    threshold: Vec<Parsed<Threshold>>,
    /// Take this metric to have no noise, so that any worsening is a regression; repeatable
    #[arg(long, value_name = "METRIC")]
    #[serde(deserialize_with = "values::one_or_more")]
    exact: Vec<String>,
    /// Judge only this metric; repeatable
    #[arg(long, value_name = "NAME")]
    #[serde(deserialize_with = "values::one_or_more")]
    metric: Vec<String>,
    /// Pass even if B lacks figures that A has, as when a benchmark was removed
    #[arg(long)]
    allow_missing: bool,
}

impl TryFrom<Rules> for RegressionRules {
    type Error = Invalid;

    fn try_from(given: Rules) -> Result<Self, Invalid> {
        let mut rules = Self {
            exact: given.exact,
            metrics: given.metric,
            allow_missing: given.allow_missing,
            ..Self::default()
        };
        for threshold in given.threshold {
            rules.add_threshold(threshold.0)?;
        }
        Ok(rules)
    }
}

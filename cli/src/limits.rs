//! The limits that a client sets. They are settings, and hold for job files too.

use std::collections::BTreeMap;
use std::error::Error;

use bytesize::ByteSize;
use serde::{Deserialize, Deserializer};

use crate::values::{self, Parsed};

// For the commands that read a job file. A limit that the file sets comes first.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Limits")]
pub(crate) struct LimitFlags {
    #[command(flatten)]
    pub pim: PimLimits,
    /// The most points in a sweep [default: 10000]
    #[arg(long, env = "KILN_MAX_POINTS", value_name = "N")]
    pub max_points: Option<u64>,
    #[command(flatten)]
    pub corpus: CorpusLimits,
    #[command(flatten)]
    pub gather: GatherLimits,
}

#[derive(Clone, Copy, Debug, Default, clap::Args)]
pub(crate) struct CorpusLimits {
    /// The most modules in a trace, a tuning or a training [default: 200000]
    #[arg(
        long,
        alias = "max_modules",
        env = "KILN_MAX_MODULES",
        value_name = "N"
    )]
    pub max_modules: Option<usize>,
}

#[derive(Clone, Copy, Debug, Default, clap::Args)]
pub(crate) struct GatherLimits {
    /// The most indices in a gather [default: 1000000000]
    #[arg(long, env = "KILN_MAX_INDICES", value_name = "N")]
    pub max_indices: Option<u64>,
    /// Its largest output [default: 64GiB]
    #[arg(long, env = "KILN_MAX_OUTPUT", value_name = "SIZE")]
    pub max_output: Option<Parsed<ByteSize>>,
}

#[derive(Clone, Debug, Default, clap::Args)]
pub(crate) struct PimLimits {
    /// Change a limit on models and targets, such as model_bytes=8GiB
    #[arg(long, env = "KILN_LIMITS", value_name = "NAME=N,...", value_delimiter = ',', value_parser = limit)]
    limits: Vec<(String, u64)>,
}

fn limit(text: &str) -> Result<(String, u64), Box<dyn Error + Send + Sync>> {
    let (name, value) = values::pair(text)?;
    Ok((name, value.parse::<ByteSize>()?.0))
}

impl<'de> Deserialize<'de> for PimLimits {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let table = BTreeMap::<String, Parsed<ByteSize>>::deserialize(deserializer)?;
        let limits = table.into_iter().map(|(name, value)| (name, value.0.0));
        Ok(Self {
            limits: limits.collect(),
        })
    }
}

impl PimLimits {
    pub(crate) fn by_name(&self) -> BTreeMap<String, u64> {
        self.limits.iter().cloned().collect()
    }

    pub(crate) fn fall_back_on(&mut self, settings: &LimitFlags) {
        self.limits.splice(..0, settings.pim.limits.clone());
    }
}

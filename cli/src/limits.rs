//! The limits that a client sets. They are settings, and hold for job files too.

use std::collections::BTreeMap;
use std::path::Path;

use bytesize::ByteSize;
use kiln_proto::v1::job_spec::Kind;
use serde::{Deserialize, Deserializer};

use crate::run::Draft;
use crate::values::{self, Parsed};
use kiln_client::{Error, Result};

const USUAL_MAX_POINTS: u64 = 10_000;

// For the commands that read a job file. A limit that the file sets comes first.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Limits")]
pub(crate) struct LimitFlags {
    #[command(flatten)]
    pub pim: PimLimits,
    /// The most points in a sweep [default: 10000]
    #[arg(long, env = "KILN_MAX_POINTS", value_name = "N")]
    max_points: Option<u64>,
    /// The most modules in a trace or a tuning [default: 200000]
    #[arg(long, env = "KILN_MAX_MODULES", value_name = "N")]
    pub max_modules: Option<usize>,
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

fn limit(text: &str) -> Result<(String, u64), String> {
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
    pub fn by_name(&self) -> BTreeMap<String, u64> {
        self.limits.iter().cloned().collect()
    }

    pub fn fall_back_on(&mut self, settings: &LimitFlags) {
        self.limits.splice(..0, settings.pim.limits.clone());
    }
}

impl LimitFlags {
    /// Guards a farm against a slip in a file, since a sweep's axes multiply.
    pub fn check_points(&self, draft: &Draft, path: &Path) -> Result<()> {
        let Some(Kind::Sweep(sweep)) = draft.request.required_spec()?.kind.as_ref() else {
            return Ok(());
        };
        let (count, limit) = (
            sweep.point_count(),
            self.max_points.unwrap_or(USUAL_MAX_POINTS),
        );
        if count <= limit {
            return Ok(());
        }
        let count = match count {
            u64::MAX => "more than 10^19".to_owned(),
            count => count.to_string(),
        };
        let problem = format!(
            "the sweep has {count} points, over the limit of {limit}; list fewer values, or raise --max-points"
        );
        Err(Error::file(path, problem))
    }
}

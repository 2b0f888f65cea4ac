//! `kiln sweep`, and the few lines that sum a sweep up.

mod axis;
pub(super) mod file;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use kiln_proto::v1::job_spec::Kind;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::document::{self, Format};
use super::job_file;
use super::pipeline::PimFormats;
use super::run::{Draft, Run, Scheduling};
use crate::{Error, Result};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A sweep file in TOML, YAML or JSON
    file: PathBuf,
    /// The folder for sweep.csv, sweep.json and report.html
    #[arg(long, value_name = "DIR", required_unless_present = "detach")]
    out: Option<PathBuf>,
    #[command(flatten)]
    limit: PointLimit,
    #[command(flatten)]
    scheduling: Scheduling,
}

// Guards a farm against a slip in a file, since the axes multiply.
#[derive(Clone, Copy, Debug, clap::Args)]
pub(super) struct PointLimit {
    /// Refuse a sweep of more points than this
    #[arg(
        long,
        env = "KILN_MAX_POINTS",
        value_name = "N",
        default_value_t = 10_000
    )]
    max_points: u64,
}

impl PointLimit {
    pub(super) fn check(self, draft: &Draft, path: &Path) -> Result<()> {
        let Some(Kind::Sweep(sweep)) = draft.request.required_spec()?.kind.as_ref() else {
            return Ok(());
        };
        let (count, limit) = (sweep.point_count(), self.max_points);
        if count <= limit {
            return Ok(());
        }
        let problem = format!(
            "the sweep has {count} points, over the limit of {limit}; list fewer values, or raise --max-points"
        );
        Err(Error::file(path, problem))
    }
}

impl Args {
    pub fn prepare(self, formats: &PimFormats) -> Result<Run> {
        let draft = read(&self.file, formats)?;
        self.limit.check(&draft, &self.file)?;
        Run::new(draft, self.scheduling, self.out)
    }
}

/// Reads a sweep's keys from the top of the file or, in a job file, from its `sweep` table.
fn read(path: &Path, formats: &PimFormats) -> Result<Draft> {
    let format = Format::of(path)?;
    let keys: BTreeMap<String, IgnoredAny> = document::read(path, format)?;
    if keys.contains_key("sweep") {
        return job_file::read(path, formats);
    }
    let draft = document::read::<file::Sweep>(path, format)?.into_draft(path, formats)?;
    let checked = draft.request.required_spec()?.validate();
    checked.map_err(|error| Error::file(path, error.to_string().trim_start_matches("sweep.")))?;
    Ok(draft)
}

pub(super) fn summary_rows(summary: &Value) -> Vec<(String, String)> {
    let count = |key: &str| summary[key].as_u64();
    let Some(points) = count("points") else {
        return Vec::new();
    };
    let ends: Vec<_> = ["compiled", "refused", "failed"]
        .into_iter()
        .filter_map(|end| Some(format!("{} {end}", count(end).filter(|&n| n > 0)?)))
        .collect();
    let share = |key| format!("{} of {points}", count(key).unwrap_or(0));
    vec![
        ("points".into(), format!("{points}: {}", ends.join(", "))),
        ("cache hits".into(), share("cache_hits")),
        ("Pareto front".into(), share("on_front")),
    ]
}

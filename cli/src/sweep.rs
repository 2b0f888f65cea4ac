//! `kiln sweep`, and the few lines that sum a sweep up.

mod axis;
pub(crate) mod file;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::de::IgnoredAny;
use serde_json::Value;

use crate::config_file;
use crate::formats::Formats;
use crate::job_file;
use crate::limits::LimitFlags;
use crate::run::{Draft, Run};
use crate::scheduling::Scheduling;
use kiln_client::{Error, Result};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A sweep file in TOML, YAML or JSON
    file: PathBuf,
    /// The folder for sweep.csv, sweep.json and report.html
    #[arg(long, value_name = "DIR", required_unless_present = "detach")]
    out: Option<PathBuf>,
    #[command(flatten)]
    limits: LimitFlags,
    #[command(flatten)]
    scheduling: Scheduling,
}

impl Args {
    pub fn prepare(self, formats: &Formats) -> Result<Run> {
        let mut draft = read(&self.file, formats, &self.limits)?;
        draft.inputs.protect(&self.file);
        Run::new(draft, self.scheduling, self.out)
    }
}

/// Reads a sweep's keys from the top of the file or, in a job file, from its `sweep` table.
fn read(path: &Path, formats: &Formats, limits: &LimitFlags) -> Result<Draft> {
    let format = config_file::format_of(path)?;
    let keys: BTreeMap<String, IgnoredAny> = config_file::read(path, format)?;
    if keys.contains_key("sweep") {
        return job_file::read(path, None, formats, limits);
    }
    let draft =
        config_file::read::<file::Sweep>(path, format)?.into_draft(path, formats, limits)?;
    let checked = draft.request.required_spec()?.validate();
    checked.map_err(|error| Error::file(path, error.to_string().trim_start_matches("sweep.")))?;
    Ok(draft)
}

pub(crate) fn summary_rows(summary: &Value) -> Vec<(String, String)> {
    let count = |key: &str| summary[key].as_u64();
    let Some(points) = count("points") else {
        return Vec::new();
    };
    let ends: Vec<_> = ["compiled", "refused", "failed"]
        .into_iter()
        .filter_map(|end| Some(format!("{} {end}", count(end).filter(|&n| n > 0)?)))
        .collect();
    let share = |key| format!("{} of {points}", count(key).unwrap_or(0));
    let meshes = count("generated_meshes").filter(|&meshes| meshes > 0);
    let meshes = meshes.map(|meshes| format!("a generated mesh at {meshes} of {points} points"));
    vec![
        ("points".into(), format!("{points}: {}", ends.join(", "))),
        ("NoC".into(), meshes.unwrap_or_default()),
        ("cache hits".into(), share("cache_hits")),
        ("Pareto front".into(), share("on_front")),
    ]
}

//! `kiln sweep`, and the few lines that sum a sweep up.

mod axis;
mod file;

use std::collections::BTreeMap;
use std::path::PathBuf;

use kiln_proto::JobKind;
use kiln_proto::kinds::sweep::Summary;
use kiln_proto::v1::SweepSpec;
use serde::de::IgnoredAny;

use crate::command::{Command, JobArgs, Presentation, Subcommand};
use crate::config_file;
use crate::draft::{Draft, JobFileContext};
use crate::job_file;
use crate::limits::LimitFlags;
use crate::pim_options::WithOptions;
use crate::run::Run;
use crate::scheduling::Scheduling;
use crate::terminal::Output;
use kiln_client::{Error, Result};

impl Command for SweepSpec {
    const SUBCOMMAND: Option<Subcommand> = Some(Subcommand::new::<Args>(
        "sweep",
        "Compile networks for many chips, and find the Pareto front",
    ));

    type Table = WithOptions<file::Sweep>;

    fn draft(table: Self::Table, file: &JobFileContext) -> Result<Draft> {
        table.own.into_draft(&table.options, file)
    }

    fn present(summary: Summary) -> Presentation {
        let points = summary.points;
        let ends = [
            (summary.compiled, "compiled"),
            (summary.refused, "refused"),
            (summary.failed, "failed"),
        ];
        let ends = ends.iter().filter(|(count, _)| *count > 0);
        let ends = Vec::from_iter(ends.map(|(count, end)| format!("{count} {end}")));
        let meshes = match summary.generated_meshes {
            0 => String::new(),
            meshes => format!("a generated mesh at {meshes} of {points} points"),
        };
        let searched = summary
            .space_points
            .filter(|&all| all > points as u64)
            .map(|all| format!("{points} of {all} points"));
        let suitable = summary
            .suitable_chips
            .zip(summary.chips)
            .map(|(some, all)| format!("{some} of {all} suit every model"));
        Presentation::of([
            ("points", format!("{points}: {}", ends.join(", "))),
            ("searched", searched.unwrap_or_default()),
            ("NoC", meshes),
            ("cache hits", format!("{} of {points}", summary.cache_hits)),
            ("Pareto front", format!("{} of {points}", summary.on_front)),
            ("chips", suitable.unwrap_or_default()),
            ("least area", summary.smallest_chip.unwrap_or_default()),
        ])
    }
}

#[derive(Debug, clap::Args)]
struct Args {
    /// A sweep file in TOML, YAML or JSON
    file: PathBuf,
    /// The folder for the tables and the reports
    #[arg(long, value_name = "DIR", required_unless_present = "detach")]
    out: Option<PathBuf>,
    #[command(flatten)]
    limits: LimitFlags,
    #[command(flatten)]
    scheduling: Scheduling,
}

impl JobArgs for Args {
    fn prepare(self: Box<Self>, _: Output) -> Result<Option<Run>> {
        let mut draft = read(&JobFileContext {
            path: &self.file,
            out: None,
            limits: &self.limits,
        })?;
        draft.inputs.protect(&self.file);
        Run::new(draft, self.scheduling, self.out).map(Some)
    }
}

/// Reads a sweep's keys from the top of the file or, in a job file, from its `sweep` table.
fn read(file: &JobFileContext) -> Result<Draft> {
    let path = file.path;
    let format = config_file::format_of(path)?;
    let keys: BTreeMap<String, IgnoredAny> = config_file::read(path, format)?;
    if keys.contains_key(SweepSpec::NAME) {
        return job_file::read(file);
    }
    let draft = SweepSpec::draft(config_file::read(path, format)?, file)?;
    let checked = draft.request.required_spec()?.validate();
    checked.map_err(|error| Error::file(path, error.to_string().trim_start_matches("sweep.")))?;
    Ok(draft)
}

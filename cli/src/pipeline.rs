//! `kiln pipeline`, and the `[pipeline]` table of a job file, which has the same keys.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use kiln_proto::v1::{PipelineOptions, PipelineSpec, Transfers};
use serde::Deserialize;

use crate::formats::Formats;
use crate::limits::PimLimits;
use crate::pim_files::Files;
use crate::run::{Draft, Run};
use crate::scheduling::Scheduling;
use crate::text::short;
use crate::values::Parsed;
use kiln_client::Result;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    pipeline: Pipeline,
    /// The folder for the program and the report
    #[arg(long, value_name = "DIR", required_unless_present = "detach")]
    out: Option<PathBuf>,
    #[command(flatten)]
    scheduling: Scheduling,
}

#[derive(Debug, clap::Args, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Pipeline {
    /// An ONNX file, or zoo:NAME for a built-in network
    model: PathBuf,
    /// A pimsim-nn config file, or the name of a built-in chip such as mesh64
    #[arg(long)]
    target: PathBuf,
    /// Samples to take quantisation scales from; some are also run and judged [default: those of --verify; with neither, an ONNX file gets a timing study without weights]
    #[arg(long, value_name = "X.npy|seeded")]
    calibration: Option<PathBuf>,
    /// Run the emitted program on these samples, or on N seeded ones, and check its outputs
    #[arg(long, value_name = "X.npy|seeded:N")]
    verify: Option<PathBuf>,
    /// The largest error of an output or channel that passes, over its spread [default: 0.4]
    #[arg(long, value_name = "FRACTION")]
    max_error: Option<f64>,
    /// The number of pipeline stages [default: auto]
    #[arg(long, value_name = "N|auto")]
    stages: Option<Parsed<Stages>>,
    /// How many candidates the search keeps in each round [default: 4]
    #[arg(long, value_name = "N")]
    beam_width: Option<u32>,
    /// The most cost evaluations that the search may spend [default: 400]
    #[arg(long, value_name = "N")]
    evaluation_budget: Option<u32>,
    /// How much better a candidate must be to displace an earlier one [default: 0.01]
    #[arg(long, value_name = "FRACTION")]
    selection_margin: Option<f64>,
    /// How data moves between cores [default: auto]
    #[arg(long, value_name = "auto|global|direct")]
    transfers: Option<Parsed<Transfers>>,
    /// Also report the cost with free synchronisation, and leave it out of the program, which then serves only for timing
    #[arg(long)]
    #[serde(default)]
    sync_ablation: bool,
    /// Report the time and IR size of each lowering pass
    #[arg(long)]
    #[serde(default)]
    lowering_times: bool,
    /// Write the IR after each pass
    #[arg(long)]
    #[serde(default)]
    dump_ir: bool,
    /// Write the dataflow graph as DOT and JSON
    #[arg(long)]
    #[serde(default)]
    dataflow: bool,
    /// Write the critical cycle
    #[arg(long)]
    #[serde(default)]
    critical_cycle: bool,
    #[command(flatten)]
    #[serde(default)]
    pub limits: PimLimits,
}

/// A count, or none for `auto`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stages(pub Option<NonZeroU32>);

impl FromStr for Stages {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_lowercase().as_str() {
            "auto" => Ok(Self(None)),
            _ => Ok(Self(Some(
                text.parse()
                    .map_err(|_| "write auto, or a number from 1 up")?,
            ))),
        }
    }
}

impl Args {
    pub fn prepare(self, formats: &Formats) -> Result<Run> {
        Run::new(
            self.pipeline.into_draft(Path::new(""), formats)?,
            self.scheduling,
            self.out,
        )
    }
}

impl Pipeline {
    /// Finds and hashes every file that the job needs. Relative paths start at `folder`.
    pub(crate) fn into_draft(self, folder: &Path, formats: &Formats) -> Result<Draft> {
        let mut files = Files::new(folder, formats);
        let limits = self.limits.by_name();
        let target = files.target(&self.target)?;
        let model = files.model(&self.model, &limits)?;
        let (calibration, seeded_calibration) = files.calibration(self.calibration.as_deref())?;
        let spec = PipelineSpec {
            target: Some(target),
            model: Some(model),
            calibration,
            verify: self
                .verify
                .map(|samples| files.verify(&samples))
                .transpose()?,
            options: Some(PipelineOptions {
                stages: self
                    .stages
                    .and_then(|Parsed(Stages(count))| count)
                    .map(u32::from),
                beam_width: self.beam_width,
                evaluation_budget: self.evaluation_budget,
                selection_margin: self.selection_margin,
                transfers: self
                    .transfers
                    .map_or(Transfers::Auto, |choice| choice.0)
                    .into(),
                sync_ablation: self.sync_ablation,
                lowering_times: self.lowering_times,
                dump_ir: self.dump_ir,
                dataflow: self.dataflow,
                critical_cycle: self.critical_cycle,
                limits,
                seeded_calibration,
                max_error: self.max_error,
            }),
            refusal_is_result: false,
        };
        let name = format!("{} on {}", short(&self.model), short(&self.target));
        Ok(Draft::new(&name, spec, files.inputs))
    }
}

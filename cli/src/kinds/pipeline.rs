//! `kiln pipeline`, and the `[pipeline]` table of a job file, which has the same keys.

mod summary;

use std::path::{Path, PathBuf};

use kiln_proto::kinds::pipeline::summary::Summary;
use kiln_proto::v1::{PipelineOptions, PipelineSpec};
use serde::Deserialize;

use crate::command::{Command, JobArgs, Presentation, Subcommand};
use crate::draft::{Draft, JobFileContext};
use crate::limits::PimLimits;
use crate::pim_files::Files;
use crate::pim_options::WithOptions;
use crate::run::Run;
use crate::scheduling::Scheduling;
use crate::terminal::Output;
use crate::text::short;
use crate::values;
use kiln_client::Result;

impl Command for PipelineSpec {
    const SUBCOMMAND: Option<Subcommand> = Some(Subcommand::new::<Args>(
        "pipeline",
        "Compile a network into a pipeline for a crossbar chip",
    ));

    type Table = WithOptions<Pipeline>;

    fn draft(mut table: Self::Table, file: &JobFileContext) -> Result<Draft> {
        table.own.limits.fall_back_on(file.limits);
        table.own.into_draft(table.options, file.folder())
    }

    fn present(summary: Summary) -> Presentation {
        summary::present(summary)
    }
}

#[derive(Debug, clap::Args)]
struct Args {
    #[command(flatten)]
    pipeline: WithOptions<Pipeline>,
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
    /// Generate a mesh for the target's NoC, in place of the file that its config names
    #[arg(long)]
    #[serde(default)]
    mesh: bool,
    /// A device file, or ideal, pcm, rram or sram [default: cells without errors, and the target's ADCs]
    #[arg(long, value_name = "FILE|NAME")]
    device: Option<PathBuf>,
    /// Samples to take quantisation scales from; some are also run and judged [default: those of --verify; with neither, an ONNX file gets a timing study without weights]
    #[arg(long, value_name = "X.npy|seeded")]
    calibration: Option<PathBuf>,
    /// Run the emitted program on these samples, or on N seeded ones, and check its outputs
    #[arg(long, value_name = "X.npy|seeded:N")]
    verify: Option<PathBuf>,
    /// Measure accuracy on these samples: a file, a folder of them, or dataset:NAME/PATH
    #[arg(long, value_name = "X.npy|DIR")]
    evaluate: Option<PathBuf>,
    /// The class of each sample of --evaluate
    #[arg(long, value_name = "Y.npy")]
    labels: Option<PathBuf>,
    /// The size of an open dimension of the inputs; repeatable [default: as in the samples; 1 for a batch]
    #[arg(long, value_name = "NAME=N", value_parser = values::dimension)]
    #[serde(default, deserialize_with = "values::table")]
    dim: Vec<(String, u32)>,
    #[command(flatten)]
    #[serde(default)]
    pub limits: PimLimits,
}

impl JobArgs for Args {
    fn prepare(self: Box<Self>, _: Output) -> Result<Option<Run>> {
        let WithOptions { own, options } = self.pipeline;
        let draft = own.into_draft(options, Path::new(""))?;
        Run::new(draft, self.scheduling, self.out).map(Some)
    }
}

impl Pipeline {
    /// Relative paths start at `folder`.
    fn into_draft(self, options: PipelineOptions, folder: &Path) -> Result<Draft> {
        let mut files = Files::new(folder);
        let limits = self.limits.by_name();
        let target = files.target(&self.target, self.mesh)?;
        let model = files.model(&self.model, &limits)?;
        let (calibration, seeded_calibration) = files.calibration(self.calibration.as_deref())?;
        let spec = PipelineSpec {
            target_name: if self.mesh {
                short(&self.target).to_string()
            } else {
                String::new()
            },
            device: self.device.map(|it| files.device(&it)).transpose()?,
            target: Some(target),
            model: Some(model),
            calibration,
            verify: self
                .verify
                .map(|samples| files.verify(&samples))
                .transpose()?,
            options: Some(PipelineOptions {
                dims: values::distinct_dimensions(self.dim)?,
                limits,
                seeded_calibration,
                ..options
            }),
            evaluate: files.evaluation(self.evaluate.as_deref(), self.labels.as_deref())?,
            refusal_is_result: false,
            segment: None,
        };
        let name = format!("{} on {}", short(&self.model), short(&self.target));
        Ok(Draft::new(&name, spec, files.inputs))
    }
}

//! `kiln tool`, and the `[tool]` table of a job file, which has the same keys.

mod inputs;

use std::num::NonZeroU32;
use std::path::{Component, Path, PathBuf};

use kiln_output::{Folder, Sources};
use kiln_proto::Spec;
use kiln_proto::kinds::tool::Summary;
use kiln_proto::v1::ToolSpec;
use serde::Deserialize;

use crate::benchmark;
use crate::command::{Command, JobArgs, Presentation, Subcommand};
use crate::draft::{Draft, JobFileContext};
use crate::run::Run;
use crate::scheduling::Scheduling;
use crate::terminal::Output;
use crate::values;
use kiln_client::{Inputs, Result};

impl Command for ToolSpec {
    const SUBCOMMAND: Option<Subcommand> = Some(Subcommand::new::<Args>(
        "tool",
        "Run a program that a worker's operator has registered",
    ));

    type Table = Tool;

    fn draft(table: Self::Table, file: &JobFileContext) -> Result<Draft> {
        table.into_draft(file.folder(), file.out)
    }

    fn present(summary: Summary) -> Presentation {
        let figures = summary.figures.iter();
        let figures =
            figures.map(|(name, one)| (name.as_str(), benchmark::spread(&one.values, &one.unit)));
        let others =
            (summary.metrics.iter()).filter(|(name, _)| !summary.figures.contains_key(*name));
        let others =
            others.map(|(name, value)| (name.as_str(), format!("{:.100}", value.to_string())));
        let setting = benchmark::setting(&summary.versions, &summary.machine);
        Presentation::of(figures.chain(others).chain(setting))
    }
}

#[derive(Debug, clap::Args)]
struct Args {
    #[command(flatten)]
    tool: Tool,
    /// The folder to download the outputs into
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    scheduling: Scheduling,
}

#[derive(Debug, clap::Args, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Tool {
    /// The name that a worker's operator gave the program, with --tools NAME=PATH
    #[arg(value_name = "NAME")]
    tool: String,
    /// Its arguments
    #[arg(last = true)]
    #[serde(default)]
    args: Vec<String>,
    /// A file or folder to put in its working folder; repeatable
    #[arg(long = "input", value_name = "PATH")]
    #[serde(default)]
    inputs: Vec<PathBuf>,
    /// A file or folder that it must leave there; repeatable
    #[arg(long = "output", value_name = "PATH")]
    #[serde(default)]
    outputs: Vec<PathBuf>,
    /// A variable to set for it; repeatable. Whoever may read the job can read it
    #[arg(long, value_name = "NAME=VALUE", value_parser = variable)]
    #[serde(default, deserialize_with = "values::table")]
    env: Vec<(String, String)>,
    /// A file that it must leave there, with a JSON object of metrics
    #[arg(long, value_name = "FILE")]
    metrics: Option<PathBuf>,
    /// Run it as a benchmark, and keep its time and metrics under this name
    #[arg(long, value_name = "NAME")]
    benchmark: Option<String>,
    /// Runs that do not count [default: 1 for a benchmark, else 0]
    #[arg(long, value_name = "N")]
    warmup: Option<u32>,
    /// Those that do [default: 5 for a benchmark, else 1]
    #[arg(long, value_name = "N")]
    repeats: Option<NonZeroU32>,
}

impl JobArgs for Args {
    fn prepare(self: Box<Self>, _: Output) -> Result<Option<Run>> {
        let draft = self.tool.into_draft(Path::new(""), self.out.as_deref())?;
        Run::new(draft, self.scheduling, self.out).map(Some)
    }
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

/// Without `./` and a final slash.
fn plain(path: &Path) -> String {
    let parts = path.components().filter(|part| *part != Component::CurDir);
    PathBuf::from_iter(parts).to_string_lossy().into_owned()
}

impl Tool {
    /// Relative paths start at `folder`. `out` is where the results are to go.
    pub(super) fn into_draft(self, folder: &Path, out: Option<&Path>) -> Result<Draft> {
        let mut inputs = Inputs::default();
        let mut spec = ToolSpec {
            inputs: Vec::new(),
            tool: self.tool,
            args: self.args,
            env: self.env.into_iter().collect(),
            outputs: self.outputs.iter().map(|path| plain(path)).collect(),
            metrics: self.metrics.as_deref().map(plain).unwrap_or_default(),
            benchmark: self.benchmark.unwrap_or_default(),
            warmup: self.warmup,
            repeats: benchmark::count(self.repeats),
        };
        let producer = spec.producer();
        let out = out.map(|out| Folder::new(out, &producer, &spec.outputs, Sources::default()));
        let earlier = out.map(|out| out.earlier_results()).transpose()?;
        spec.inputs = inputs::gather(
            &self.inputs,
            folder,
            &earlier.unwrap_or_default(),
            &mut inputs,
        )?;
        Ok(Draft::new(&spec.tool.clone(), spec, inputs))
    }
}

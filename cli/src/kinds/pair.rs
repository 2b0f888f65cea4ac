//! `kiln bench pair`, and the `[pair]` table of a job file.

use std::path::{Path, PathBuf};

use clap::Parser;
use kiln_client::{Error, Inputs, Result};
use kiln_proto::kinds::pair::Summary;
use kiln_proto::v1::{JobRequest, PairSide, PairSpec};
use kiln_report::figures::{plural, seconds};
use serde::Deserialize;
use serde_json::Value;

use super::{model, rollout, tool};
use crate::command::{Command, JobArgs, Presentation, Subcommand};
use crate::compare::{self, rules::Rules};
use crate::config_file::Format;
use crate::draft::{Draft, JobFileContext};
use crate::job_file;
use crate::limits::LimitFlags;
use crate::run::Run;
use crate::scheduling::Scheduling;
use crate::terminal::Output;
use crate::values::{self, Parsed};

impl Command for PairSpec {
    const SUBCOMMAND: Option<Subcommand> = Some(Subcommand::bench::<Args>(
        "pair",
        "Run two benchmarks in turns, until it is clear whether the second has regressed",
    ));

    type Table = Table;

    fn draft(table: Table, file: &JobFileContext) -> Result<Draft> {
        let sides = [table.a, table.b].map(|side| job_file::from_value(side, file));
        draft(sides, table.rules, table.budget, table.allow_undecided)
    }

    fn present(summary: Summary) -> Presentation {
        let table = compare::text(&summary.comparison);
        let turns = format!(
            "{} in {}, on {}",
            plural(summary.turns, "turn"),
            seconds(summary.seconds),
            summary.machine.class
        );
        let lines = table.lines().map(str::to_owned).chain([turns]);
        Presentation::of(lines.map(|line| ("", line)))
    }
}

#[derive(Debug, clap::Args)]
struct Args {
    /// The baseline: a job file, or a quoted `model ...`, `rollout ...` or `tool ...` with its flags
    a: String,
    /// What to judge against it
    b: String,
    #[command(flatten)]
    rules: Rules,
    /// Start no turn after this [default: 5m]
    #[arg(long, value_name = "DURATION")]
    budget: Option<Parsed<humantime::Duration>>,
    /// Pass if the budget ends before the answer is clear
    #[arg(long)]
    allow_undecided: bool,
    /// A folder for comparison.md, and for each side's outputs
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    limits: LimitFlags,
    #[command(flatten)]
    scheduling: Scheduling,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Table {
    /// Each has the table of one kind, as a job file does.
    a: Value,
    b: Value,
    #[serde(default)]
    rules: Rules,
    budget: Option<Parsed<humantime::Duration>>,
    #[serde(default)]
    allow_undecided: bool,
}

/// A side that is given as a command.
#[derive(Parser)]
#[command(name = "a side", no_binary_name = true, disable_help_subcommand = true)]
enum Quoted {
    Model(model::ModelBench),
    Rollout(rollout::Rollout),
    Tool(tool::Tool),
}

impl JobArgs for Args {
    fn prepare(self: Box<Self>, _: Output) -> Result<Option<Run>> {
        let sides = [&self.a, &self.b].map(|given| side(given, self.out.as_deref(), &self.limits));
        let draft = draft(sides, self.rules, self.budget, self.allow_undecided)?;
        Run::new(draft, self.scheduling, self.out).map(Some)
    }
}

fn side(given: &str, out: Option<&Path>, limits: &LimitFlags) -> Result<Draft> {
    let (path, here) = (Path::new(given), Path::new(""));
    if Format::of(path).is_some() && (path.exists() || !given.contains(' ')) {
        let mut draft = job_file::read(&JobFileContext { path, out, limits })?;
        draft.inputs.protect(path);
        return Ok(draft);
    }
    let words =
        shlex::split(given).ok_or_else(|| Error::BadInput("a quote is left open".into()))?;
    let words = (words.iter()).skip_while(|word| ["kiln", "bench"].contains(&word.as_str()));
    let misspelt = |error: clap::Error| {
        let text = error.to_string();
        let cause = text.trim_start_matches("error: ").split("\n\nUsage").next();
        Error::BadInput(format!(
            "{}\nwrite a side as a job file, or as in \"model net.onnx --backend onnxruntime\"",
            cause.unwrap_or_default().trim_end()
        ))
    };
    match Quoted::try_parse_from(words).map_err(misspelt)? {
        Quoted::Model(mut model) => {
            model.limits.fall_back_on(limits);
            model.into_draft(here)
        }
        Quoted::Rollout(rollout) => rollout.into_draft(here),
        Quoted::Tool(tool) => tool.into_draft(here, out),
    }
}

fn draft(
    sides: [Result<Draft>; 2],
    rules: Rules,
    budget: Option<Parsed<humantime::Duration>>,
    allow_undecided: bool,
) -> Result<Draft> {
    let (mut inputs, mut names, mut specs) = (Inputs::default(), Vec::new(), Vec::new());
    for (letter, side) in ["A", "B"].into_iter().zip(sides) {
        let taken = side.and_then(|side| {
            inputs.append(side.inputs);
            names.push(side.request.name.clone());
            benchmark_of(side.request)
        });
        specs.push(taken.map_err(|error| Error::BadInput(format!("side {letter}: {error}")))?);
    }
    let spec = PairSpec {
        b: specs.pop(),
        a: specs.pop(),
        rules: Some(rules.try_into()?),
        budget: values::wire_duration(budget),
        allow_undecided,
    };
    let name = format!("{:.27} against {:.27}", names[1], names[0]);
    Ok(Draft::new(&name, spec, inputs))
}

fn benchmark_of(request: JobRequest) -> Result<PairSide> {
    let spec = request.required_spec()?.clone();
    let bare = JobRequest {
        name: request.name.clone(),
        ..JobRequest::new(spec.clone())
    };
    if request.normalized()? != bare.normalized()? {
        let problem = "both sides run as one job, so give its queue, labels, requirements and timeout to the pair, and none to a side";
        return Err(Error::BadInput(problem.into()));
    }
    Ok(spec.try_into()?)
}

//! `kiln bench rollout`, and the `[rollout]` table of a job file, which has the same keys.

pub(crate) mod assets;

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use kiln_proto::kinds::rollout::Summary;
use kiln_proto::v1::rollout_spec::Controls;
use kiln_proto::v1::{Job, RolloutEngine, RolloutSpec, Solver};
use serde::Deserialize;

use crate::benchmark;
use crate::command::{Command, JobArgs, Presentation, Subcommand};
use crate::draft::{Draft, JobFileContext};
use crate::run::Run;
use crate::scheduling::Scheduling;
use crate::terminal::Output;
use crate::values::{self, Parsed};
use kiln_client::{Error, Inputs, Result};

impl Command for RolloutSpec {
    const SUBCOMMAND: Option<Subcommand> = Some(Subcommand::bench::<Args>(
        "rollout",
        "Measure MuJoCo's steps per second, as MJX's testspeed does",
    ));

    type Table = Rollout;

    fn draft(table: Self::Table, file: &JobFileContext) -> Result<Draft> {
        table.into_draft(file.folder())
    }

    fn present(summary: Summary) -> Presentation {
        let rows = testspeed_rows(&summary)
            .into_iter()
            .chain(other_rows(&summary));
        Presentation::of(rows).with_headline("steps_per_second", Some(summary.steps_per_second))
    }
}

#[derive(Debug, clap::Args)]
struct Args {
    #[command(flatten)]
    rollout: Rollout,
    /// The form of the result; --json is a third
    #[arg(long, value_enum, default_value = "text")]
    output: Form,
    /// A folder for initial_states.npy and final_states.npy, and for seeded controls
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    scheduling: Scheduling,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Form {
    Text,
    Tsv,
}

#[derive(Debug, clap::Args, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Rollout {
    /// The model: an .xml or .mjb file, or a name in MJX's test data such as humanoid/humanoid.xml
    #[arg(long, value_name = "FILE")]
    mjcf: PathBuf,
    /// The folder that --mjcf starts at [default: this one, and then MJX's test data]
    #[arg(long = "base_path", alias = "base-path", value_name = "DIR")]
    base_path: Option<PathBuf>,
    /// libmujoco on threads, or MJX under JAX [default: native]
    #[arg(long, value_name = "native|mjx")]
    engine: Option<Parsed<RolloutEngine>>,
    /// Steps in each rollout [default: 1000]
    #[arg(long, value_name = "N")]
    nstep: Option<NonZeroU32>,
    /// Rollouts [default: 1024]
    #[arg(long = "batch_size", alias = "batch-size", value_name = "N")]
    batch_size: Option<NonZeroU32>,
    /// Steps that MJX compiles into one turn of its loop [default: 1]
    #[arg(long, value_name = "N")]
    unroll: Option<NonZeroU32>,
    /// The constraint solver; `model` keeps the model's own, with its iterations [default: cg]
    #[arg(long, value_name = "cg|newton|model")]
    solver: Option<Parsed<Solver>>,
    /// Its iterations [default: 1]
    #[arg(long, value_name = "N")]
    iterations: Option<NonZeroU32>,
    /// Those of its line search [default: 4]
    #[arg(long = "ls_iterations", alias = "ls-iterations", value_name = "N")]
    ls_iterations: Option<NonZeroU32>,
    /// Start from this keyframe of the model
    #[arg(long, value_name = "NAME|N")]
    keyframe: Option<Parsed<String>>,
    /// Random controls, or an array of shape (nu), (nstep, nu) or (batch_size, nstep, nu)
    #[arg(long, value_name = "seeded|FILE.npy")]
    controls: Option<PathBuf>,
    /// For the starting velocities, and for seeded controls [default: 0]
    #[arg(long, value_name = "N")]
    seed: Option<u32>,
    /// Threads of the native engine [default: the worker's cores]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroU32>,
    /// Passes over the batch that are not timed [default: 1]
    #[arg(long, value_name = "N")]
    warmup: Option<u32>,
    /// Those that are [default: 5]
    #[arg(long, value_name = "N")]
    repeats: Option<NonZeroU32>,
    /// Fail if more than this share of the rollouts diverge [default: 0.25]
    #[arg(long = "max_diverged", alias = "max-diverged", value_name = "FRACTION")]
    max_diverged: Option<f64>,
}

impl JobArgs for Args {
    fn prepare(self: Box<Self>, _: Output) -> Result<Option<Run>> {
        let run = Run::new(
            self.rollout.into_draft(Path::new(""))?,
            self.scheduling,
            self.out,
        )?;
        Ok(Some(run.printing(match self.output {
            Form::Text => text,
            Form::Tsv => tsv,
        })))
    }
}

impl Rollout {
    /// Relative paths start at `folder`.
    pub(super) fn into_draft(self, folder: &Path) -> Result<Draft> {
        let mut inputs = Inputs::default();
        let path = folder
            .join(self.base_path.as_deref().unwrap_or(Path::new("")))
            .join(&self.mjcf);
        let name = self.mjcf.to_string_lossy();
        let plain_name = name.split('/').all(|part| !matches!(part, "" | "." | ".."));
        let (mjcf, files) = match self.base_path.is_none() && plain_name && !path.exists() {
            true => (name.into_owned(), Vec::new()),
            false if path.is_dir() => {
                return Err(Error::file(
                    &path,
                    "this is a folder; name the model's file",
                ));
            }
            false => assets::gather(&path, &mut inputs)?,
        };
        // The model's name holds those of its folders that lie below its other files.
        let mut root = PathBuf::from(benchmark::folder_of(&path));
        for _ in mjcf.matches('/') {
            root.pop();
        }
        let controls = self.controls.map(|given| {
            match given
                .to_str()
                .and_then(|it| values::one_of(&["seeded"], it))
            {
                Some(_) => Ok(Controls::SeededControls(true)),
                None => inputs.add(&folder.join(given)).map(Controls::ControlsFile),
            }
        });
        let spec = RolloutSpec {
            controls: controls.transpose()?,
            keyframe: self.keyframe.map(|given| given.0).unwrap_or_default(),
            seed: self.seed.unwrap_or(0),
            folder: root.to_string_lossy().into_owned(),
            max_diverged: self.max_diverged,
            mjcf,
            files,
            engine: self.engine.map_or(0, |engine| engine.0.into()),
            nstep: benchmark::count(self.nstep),
            batch_size: benchmark::count(self.batch_size),
            unroll: benchmark::count(self.unroll),
            solver: self.solver.map_or(0, |solver| solver.0.into()),
            iterations: benchmark::count(self.iterations),
            ls_iterations: benchmark::count(self.ls_iterations),
            threads: benchmark::count(self.threads),
            warmup: self.warmup,
            repeats: benchmark::count(self.repeats),
        };
        // A pair has its own default for the repeats.
        let sent = RolloutSpec {
            repeats: spec.repeats,
            ..spec.spelled_out()
        };
        Ok(Draft::new(&spec.mjcf, sent, inputs))
    }
}

/// It starts as testspeed's does, so that scripts which read that go on working.
fn text(job: &Job) -> Option<String> {
    let summary = job.summary::<RolloutSpec>()?;
    let figures = testspeed_rows(&summary).map(|(name, value)| format!(" Total {name}: {value}\n"));
    let others = other_rows(&summary).map(|(name, value)| [format!(" {name}"), value]);
    Some(format!(
        "Summary for {} parallel rollouts\n\n{}\n{}",
        summary.batch_size,
        figures.concat(),
        crate::text::table(others)
    ))
}

fn tsv(job: &Job) -> Option<String> {
    let Summary {
        mjcf,
        jit_seconds,
        steps_per_second,
        ..
    } = job.summary::<RolloutSpec>()?;
    Some(format!(
        "{mjcf}\tjit: {jit_seconds:.2}s\tsteps/second: {steps_per_second:.0}"
    ))
}

fn testspeed_rows(summary: &Summary) -> [(&'static str, String); 5] {
    [
        ("JIT time", format!("{:.2} s", summary.jit_seconds)),
        (
            "simulation time",
            format!("{:.2} s", summary.simulation_seconds),
        ),
        (
            "steps per second",
            format!("{:.0}", summary.steps_per_second),
        ),
        (
            "realtime factor",
            format!("{:.2} x", summary.realtime_factor),
        ),
        (
            "time per step",
            format!("{:.2} µs", summary.microseconds_per_step),
        ),
    ]
}

fn other_rows(summary: &Summary) -> impl Iterator<Item = (&'static str, String)> {
    let ran_on = match summary.devices.as_slice() {
        all @ [first, ..] => format!("{} x {first}", all.len()),
        [] => format!(
            "{} threads; its JIT time is that of compiling the model",
            summary.threads.unwrap_or_default()
        ),
    };
    let rows = [
        (
            "diverged",
            format!("{} of {} rollouts", summary.diverged, summary.batch_size),
        ),
        (
            "spread",
            benchmark::spread(&summary.steps_per_second_spread, "steps/s"),
        ),
        ("engine", format!("{} on {ran_on}", summary.engine)),
        (
            "solver",
            format!(
                "{}, {} and {} iterations",
                summary.solver, summary.iterations, summary.ls_iterations
            ),
        ),
    ];
    rows.into_iter()
        .chain(benchmark::setting(&summary.versions, &summary.machine))
}

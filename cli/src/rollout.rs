//! `kiln bench rollout`, and the `[rollout]` table of a job file, which has the same keys.

pub(crate) mod assets;

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use kiln_proto::v1::job_spec::Kind;
use kiln_proto::v1::{RolloutEngine, RolloutSpec, Solver};
use serde::Deserialize;
use serde_json::Value;

use crate::measured::{self, number, word};
use crate::run::{Draft, Run};
use crate::scheduling::Scheduling;
use crate::values::Parsed;
use kiln_client::{Error, Inputs, Result};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    rollout: Rollout,
    /// The form of the result; --json is a third
    #[arg(long, value_enum, default_value = "text")]
    output: Form,
    /// A folder for initial_states.npy and final_states.npy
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
    /// The constraint solver [default: cg]
    #[arg(long, value_name = "cg|newton")]
    solver: Option<Parsed<Solver>>,
    /// Its iterations [default: 1]
    #[arg(long, value_name = "N")]
    iterations: Option<NonZeroU32>,
    /// Those of its line search [default: 4]
    #[arg(long = "ls_iterations", alias = "ls-iterations", value_name = "N")]
    ls_iterations: Option<NonZeroU32>,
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

impl Args {
    pub fn prepare(self) -> Result<Run> {
        let run = Run::new(
            self.rollout.into_draft(Path::new(""))?,
            self.scheduling,
            self.out,
        )?;
        Ok(run.printing(match self.output {
            Form::Text => text,
            Form::Tsv => tsv,
        }))
    }
}

impl Rollout {
    /// Relative paths start at `folder`.
    pub(crate) fn into_draft(self, folder: &Path) -> Result<Draft> {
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
        let mut root = PathBuf::from(measured::folder_of(&path));
        for _ in mjcf.matches('/') {
            root.pop();
        }
        let spec = RolloutSpec {
            folder: root.to_string_lossy().into_owned(),
            max_diverged: self.max_diverged,
            mjcf,
            files,
            engine: self.engine.map_or(0, |engine| engine.0.into()),
            nstep: measured::count(self.nstep),
            batch_size: measured::count(self.batch_size),
            unroll: measured::count(self.unroll),
            solver: self.solver.map_or(0, |solver| solver.0.into()),
            iterations: measured::count(self.iterations),
            ls_iterations: measured::count(self.ls_iterations),
            threads: measured::count(self.threads),
            warmup: self.warmup,
            repeats: measured::count(self.repeats),
        };
        let name = spec.mjcf.clone();
        Ok(Draft::new(
            &name,
            Kind::Rollout(spec.spelled_out().into()),
            inputs,
        ))
    }
}

/// It starts as testspeed's does, so that scripts which read that go on working.
fn text(summary: &Value) -> String {
    let rows = summary_rows(summary);
    let (figures, rest) = rows.split_at(5.min(rows.len()));
    let figures = figures
        .iter()
        .map(|(name, value)| format!(" Total {name}: {value}\n"));
    let rest = rest
        .iter()
        .map(|(name, value)| [format!(" {name}"), value.clone()]);
    format!(
        "Summary for {} parallel rollouts\n\n{}\n{}",
        summary["batch_size"],
        String::from_iter(figures),
        super::text::table(rest)
    )
}

fn tsv(summary: &Value) -> String {
    let (jit, rate) = (
        number(summary, "jit_seconds"),
        number(summary, "steps_per_second"),
    );
    format!(
        "{}\tjit: {jit:.2}s\tsteps/second: {rate:.0}",
        word(summary, "mjcf")
    )
}

pub(crate) fn summary_rows(summary: &Value) -> Vec<(String, String)> {
    if summary.is_null() {
        return Vec::new();
    }
    let figure = |key, places: usize, unit| format!("{:.places$}{unit}", number(summary, key));
    let devices = summary["devices"]
        .as_array()
        .filter(|devices| !devices.is_empty());
    let ran_on = match devices {
        Some(devices) => format!(
            "{} x {}",
            devices.len(),
            devices[0].as_str().unwrap_or_default()
        ),
        None => format!(
            "{} threads; its JIT time is that of compiling the model",
            summary["threads"]
        ),
    };
    let rows = [
        ("JIT time", figure("jit_seconds", 2, " s")),
        ("simulation time", figure("simulation_seconds", 2, " s")),
        ("steps per second", figure("steps_per_second", 0, "")),
        ("realtime factor", figure("realtime_factor", 2, " x")),
        ("time per step", figure("microseconds_per_step", 2, " µs")),
        (
            "diverged",
            format!(
                "{} of {} rollouts",
                summary["diverged"], summary["batch_size"]
            ),
        ),
        (
            "spread",
            measured::spread(&summary["steps_per_second_spread"], "steps/s"),
        ),
        ("engine", format!("{} on {ran_on}", word(summary, "engine"))),
    ];
    measured::with_setting(rows, summary)
}
